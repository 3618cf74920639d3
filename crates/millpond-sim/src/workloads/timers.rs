//! Each record sets a timer of its own, which fires once. By the wall clock, no input is needed.

use millpond::prelude::*;

use super::time::{by_partition, note, numbers};
use super::{Expected, Input, Updates, Workload};
use crate::layout::{Kept, Layout};

const DELAY: i64 = 400;

#[derive(Debug)]
pub(super) struct Remind(pub(super) Clock);

impl Workload for Remind {
    fn input(&self) -> &'static str {
        if self.is_timed() { "deadlines" } else { "alarms" }
    }

    fn outputs(&self) -> &'static [&'static str] {
        if self.is_timed() { &["overdue"] } else { &["rung"] }
    }

    fn build(&self, topology: &Topology) {
        let name = self.outputs()[0];
        let timers = Timers::<String>::new(name, self.0);
        topology
            .stream(Topic::<String, i64>::new(self.input()))
            .processor(self.input(), timers.clone())
            .on_timer(timers, |id, time, _, out| out.forward(id, time))
            .process(|_, id, timers, out| timers.set(&id.to_string(), out.timestamp() + DELAY))
            .to(name);
    }

    fn model(&self, input: &[Input], _: i32) -> Vec<Expected> {
        let mut updates = Updates::new();
        for records in by_partition(input) {
            let now = records.last().filter(|_| self.is_timed()).map_or(i64::MAX, |last| last.1);
            for (record, _) in records.iter().filter(|(it, _)| it.time + DELAY <= now) {
                note(&mut updates, &record.id.to_string(), Some(record.time + DELAY));
            }
        }
        vec![numbers(self.outputs()[0], updates)]
    }

    fn is_timed(&self) -> bool {
        self.0 == Clock::Event
    }

    fn stores(&self) -> Vec<Kept> {
        vec![Kept { name: self.outputs()[0], layout: Layout::Ranked, expiry: None }]
    }
}
