//! Joins of two streams. Each result has a key of its own, and so must come exactly once.

use millpond::prelude::*;

use super::time::{GRACE, by_partition, note, numbers, span};
use super::{Expected, Input, Side, Updates, Workload};
use crate::layout::{Kept, Layout};

const BEFORE: i64 = 90;
const AFTER: i64 = 150;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Pairs {
    /// An outer join of one topic's halves, so windows close all the time, and yet nothing is late.
    Split,
    /// One topic can fall any way behind the other, so the grace outlasts the run. It is an inner
    /// join, since a record that is a whole window behind would come out alone at once, as in Java.
    TwoTopics,
}

impl Pairs {
    fn grace(self) -> i64 {
        if self == Self::Split { GRACE } else { 3_600_000 }
    }
}

impl Workload for Pairs {
    fn input(&self) -> &'static str {
        if *self == Self::Split { "signals" } else { "views" }
    }

    fn side(&self) -> Option<Side> {
        (*self == Self::TwoTopics).then_some(Side { topic: "clicks", is_preloaded: false })
    }

    fn outputs(&self) -> &'static [&'static str] {
        if *self == Self::Split { &["echoes"] } else { &["hits"] }
    }

    fn build(&self, topology: &Topology) {
        let read = |topic| topology.stream(Topic::<String, i64>::new(topic));
        let (input, output) = (read(self.input()), self.outputs()[0]);
        let (left, right) = match self.side() {
            Some(side) => (input, read(side.topic)),
            None => {
                (input.clone().filter(|_, id| !is_echo(*id)), input.filter(|_, id| is_echo(*id)))
            }
        };
        let window = JoinWindow::within(span(AFTER)).before(span(BEFORE)).grace(span(self.grace()));
        let pairs = match self {
            Self::Split => {
                left.outer_join_within(right, output, window, |l, r| (l.copied(), r.copied()))
            }
            Self::TwoTopics => left.join_within(right, output, window, |l, r| (Some(*l), Some(*r))),
        };
        pairs.map(|key, (left, right)| (name(&key, left, right), 1_i64)).to(output);
    }

    fn model(&self, input: &[Input], _: i32) -> Vec<Expected> {
        let is_right = |it: &Input| if *self == Self::Split { is_echo(it.id) } else { it.is_side };
        let mut updates = Updates::new();
        for records in by_partition(input) {
            let now = records.last().expect("a partition has records").1;
            let (rights, lefts): (Vec<_>, Vec<_>) =
                records.into_iter().map(|it| it.0).partition(|it| is_right(it));
            let mut give = |key, left, right| note(&mut updates, &name(key, left, right), Some(1));
            let has_closed = |record: &Input, reach| record.time + reach + self.grace() < now;
            for left in &lefts {
                let mut matches = rights.iter().filter(|right| meet(left, right)).peekable();
                if matches.peek().is_none() && has_closed(left, AFTER) {
                    give(&left.key, Some(left.id), None);
                }
                matches.for_each(|right| give(&left.key, Some(left.id), Some(right.id)));
            }
            for right in rights.iter().filter(|right| has_closed(right, BEFORE)) {
                if !lefts.iter().any(|left| meet(left, right)) {
                    give(&right.key, None, Some(right.id));
                }
            }
        }
        vec![numbers(self.outputs()[0], updates)]
    }

    fn is_timed(&self) -> bool {
        true
    }

    fn is_changed_by_repeats(&self) -> bool {
        true
    }

    fn stores(&self) -> Vec<Kept> {
        let expiry = Some((self.input().to_owned(), BEFORE + AFTER + self.grace() - 1));
        let side = |name| Kept { name, layout: Layout::Windows(4), expiry: expiry.clone() };
        match self {
            Self::Split => vec![
                side("echoes-outer-this-join-store"),
                side("echoes-outer-other-join-store"),
                Kept {
                    name: "echoes-outer-shared-join-store",
                    layout: Layout::Ranked,
                    expiry: None,
                },
            ],
            Self::TwoTopics => vec![side("hits-this-join-store"), side("hits-other-join-store")],
        }
    }
}

fn is_echo(id: i64) -> bool {
    id % 3 == 0
}

fn meet(left: &Input, right: &Input) -> bool {
    left.key == right.key && (-BEFORE..=AFTER).contains(&(right.time - left.time))
}

fn name(key: &str, left: Option<i64>, right: Option<i64>) -> String {
    format!("{key} {left:?} {right:?}")
}
