//! A stream joined with a table that must have loaded first.
//!
//! Before the start, each key is given a [`STALE`] row and then a good one, both stamped later than
//! any order. All later rows are good too, so it does not matter which of them an order meets.

use millpond::prelude::*;

use super::number::read;
use super::{Expected, FinalRows, Input, Outcome, Side, Updates, Workload, latest};

/// A row that no order may meet.
pub(crate) const STALE: i64 = -2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Lookup {
    Logged,
    FromOwnTopic,
    Repartitioned,
    Global,
}

impl Lookup {
    /// The orders, the rows, and the two outputs.
    fn topics(self) -> &'static [&'static str; 4] {
        match self {
            Self::Logged => &["orders", "customers", "orders-met", "customers-seen"],
            Self::FromOwnTopic => &["edits", "pages", "edits-met", "pages-seen"],
            Self::Repartitioned => &["calls", "numbers-in-use", "calls-met", "numbers-seen"],
            Self::Global => &["payments", "rates", "payments-met", "rates-seen"],
        }
    }
}

impl Workload for Lookup {
    fn input(&self) -> &'static str {
        self.topics()[0]
    }

    fn side(&self) -> Option<Side> {
        Some(Side { topic: self.topics()[1], is_preloaded: true })
    }

    fn compacted(&self) -> Option<&'static str> {
        matches!(self, Self::FromOwnTopic | Self::Global).then_some(self.topics()[1])
    }

    fn outputs(&self) -> &'static [&'static str] {
        &self.topics()[2..]
    }

    fn build(&self, topology: &Topology) {
        let &[orders, name, met, seen] = self.topics();
        let orders = topology.stream(Topic::<String, i64>::new(orders));
        let (rows, pair) = (Topic::<String, i64>::new(name), |id, row| (id, row));
        let joined = match self {
            Self::Logged | Self::FromOwnTopic => {
                orders.left_join(topology.table(rows, name).loaded_first(), pair)
            }
            Self::Repartitioned => {
                let table = topology.stream(rows).select_key(|key, _| key.clone()).to_table(name);
                orders.left_join(table.loaded_first(), pair)
            }
            Self::Global => {
                let table = topology.global_table(rows, name);
                orders.left_join_global(&table, |key, _| key.clone(), pair)
            }
        };
        let judge =
            |(id, row): (i64, Option<i64>)| format!("{}:{id}", i64::from(row > Some(STALE)));
        joined.clone().map_values(judge).to(met);
        joined.map_values(|(_, row)| row).to(seen);
    }

    fn model(&self, input: &[Input], _: i32) -> Vec<Expected> {
        let mut updates = Updates::new();
        for Input { key, id, .. } in input.iter().filter(|it| !it.is_side) {
            updates
                .entry(key.clone())
                .or_default()
                .push(Outcome { count: Some(1), cause: Some(*id) });
        }
        vec![Expected { topic: self.topics()[2].to_owned(), updates, may_merge: false, read }]
    }

    fn final_rows(&self, input: &[Input]) -> Option<FinalRows> {
        Some(FinalRows { topic: self.topics()[3], rows: latest(input, true), needs_touch: true })
    }

    fn is_changed_by_repeats(&self) -> bool {
        *self == Self::Repartitioned
    }
}
