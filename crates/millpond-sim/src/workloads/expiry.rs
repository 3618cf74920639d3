//! A count whose rows have a time to live, and so start again.

use std::collections::BTreeMap;

use millpond::prelude::*;

use super::time::{by_partition, note, numbers, span};
use super::{Expected, Input, Updates, Workload};
use crate::layout::{Kept, Layout};

const TIME_TO_LIVE: i64 = 150;

#[derive(Debug)]
pub(super) struct Expiry;

impl Workload for Expiry {
    fn input(&self) -> &'static str {
        "items"
    }

    fn outputs(&self) -> &'static [&'static str] {
        &["cart-sizes"]
    }

    fn build(&self, topology: &Topology) {
        let carts = Store::<String, i64>::new("carts");
        let carts = carts.time_to_live(Clock::Event, span(TIME_TO_LIVE));
        let items = topology.stream(Topic::<String, i64>::new(self.input()));
        items.group_by_key().count(carts).to_stream(Emit::EveryUpdate).to("cart-sizes");
    }

    fn model(&self, input: &[Input], _: i32) -> Vec<Expected> {
        let mut updates = Updates::new();
        for records in by_partition(input) {
            let mut rows = BTreeMap::<&str, (i64, i64)>::new();
            for (Input { key, time, .. }, now) in records {
                for (key, _) in rows.extract_if(.., |_, (_, last)| *last + TIME_TO_LIVE <= now) {
                    note(&mut updates, key, None);
                }
                let (count, last) = rows.entry(key).or_default();
                (*count, *last) = (*count + 1, *time.max(last));
                note(&mut updates, key, Some(*count));
            }
        }
        vec![numbers("cart-sizes", updates)]
    }

    fn is_timed(&self) -> bool {
        true
    }

    fn is_changed_by_repeats(&self) -> bool {
        true
    }

    fn stores(&self) -> Vec<Kept> {
        vec![Kept { name: "carts", layout: Layout::Ranked, expiry: None }]
    }
}
