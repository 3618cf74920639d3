//! Deduplication by key, with and without a limit on the ids.

use std::collections::BTreeMap;

use millpond::prelude::*;

use super::time::{GRACE, by_partition, span};
use super::{Expected, Input, Outcome, Updates, Workload, number};
use crate::layout::{Kept, Layout};

const WINDOW: i64 = 250;
const MAX_ENTRIES: usize = 3;

#[derive(Debug)]
pub(super) struct Deduplicate {
    pub(super) is_capped: bool,
}

impl Workload for Deduplicate {
    fn input(&self) -> &'static str {
        if self.is_capped { "floods" } else { "retries" }
    }

    fn outputs(&self) -> &'static [&'static str] {
        if self.is_capped { &["fewer"] } else { &["firsts"] }
    }

    fn build(&self, topology: &Topology) {
        let (name, window) = (self.outputs()[0], Dedup::within(span(WINDOW)).grace(span(GRACE)));
        let store = Store::<String, ()>::new(name);
        let store = if self.is_capped { store.max_entries(MAX_ENTRIES as u64) } else { store };
        topology.stream(Topic::<String, i64>::new(self.input())).dedup(store, window).to(name);
    }

    fn model(&self, input: &[Input], _: i32) -> Vec<Expected> {
        let mut updates = Updates::new();
        for records in by_partition(input) {
            let mut passed = BTreeMap::<&str, i64>::new();
            for (Input { key, id, time, .. }, _) in records {
                if passed.get(&**key).is_some_and(|copy| (copy - time).abs() <= WINDOW) {
                    continue;
                }
                passed.insert(key, *time);
                let outcome = Outcome { count: None, cause: Some(*id) };
                updates.entry(key.clone()).or_default().push(outcome);
                if self.is_capped && passed.len() > MAX_ENTRIES {
                    let oldest = passed.values().copied().min();
                    passed.retain(|_, time| Some(*time) != oldest);
                }
            }
        }
        let read = |bytes: &[u8]| Outcome { count: None, cause: Some(number(bytes)) };
        vec![Expected { topic: self.outputs()[0].to_owned(), updates, may_merge: false, read }]
    }

    fn is_timed(&self) -> bool {
        true
    }

    fn is_changed_by_repeats(&self) -> bool {
        self.is_capped
    }

    fn stores(&self) -> Vec<Kept> {
        let layout = if self.is_capped { Layout::Ranked } else { Layout::Plain };
        let expiry = Some((self.input().to_owned(), WINDOW + GRACE));
        vec![Kept { name: self.outputs()[0], layout, expiry }]
    }
}
