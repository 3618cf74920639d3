//! A count that comes out at most once in an interval.

use std::collections::BTreeMap;

use millpond::prelude::*;

use super::time::{by_partition, note, numbers, span};
use super::{Expected, Input, Updates, Workload};
use crate::layout::{Kept, Layout};

const INTERVAL: i64 = 180;

#[derive(Debug)]
pub(super) struct Suppress;

impl Workload for Suppress {
    fn input(&self) -> &'static str {
        "votes"
    }

    fn outputs(&self) -> &'static [&'static str] {
        &["scores"]
    }

    fn build(&self, topology: &Topology) {
        let votes = topology.stream(Topic::<String, i64>::new(self.input()));
        votes.group_by_key().count("tally").suppress("waiting", span(INTERVAL)).to("scores");
    }

    fn model(&self, input: &[Input], _: i32) -> Vec<Expected> {
        let mut updates = Updates::new();
        for records in by_partition(input) {
            let (mut rows, mut held) = (BTreeMap::<&str, (i64, i64)>::new(), BTreeMap::new());
            for (Input { key, time, .. }, now) in records {
                let (count, last) = rows.entry(key).or_default();
                (*count, *last) = (*count + 1, *time.max(last));
                held.entry(&**key).or_insert(*last);
                for (key, _) in held.extract_if(.., |_, since| *since + INTERVAL <= now) {
                    note(&mut updates, key, Some(rows[key].0));
                }
            }
        }
        vec![numbers("scores", updates)]
    }

    fn is_timed(&self) -> bool {
        true
    }

    fn is_changed_by_repeats(&self) -> bool {
        true
    }

    fn stores(&self) -> Vec<Kept> {
        vec![Kept { name: "waiting", layout: Layout::Ranked, expiry: None }]
    }
}
