//! Final counts of each kind of window, behind a repartition that every partition writes.

use std::collections::{BTreeMap, BTreeSet};

use millpond::prelude::*;
use millpond_batch::partition_for_key;

use super::time::{GRACE, note, numbers, span};
use super::{Expected, Input, Updates, Workload};
use crate::layout::{Kept, Layout};
use crate::shape::APPLICATION;

const SIZE: i64 = 200;
const ADVANCE: i64 = 80;
const DIFFERENCE: i64 = 90;
const GAP: i64 = 70;
const TOTALS_SIZE: i64 = 500;

#[derive(Clone, Copy, Debug)]
pub(super) enum Windows {
    /// Its results pass another repartition, and are summed in longer windows.
    Tumbling,
    Hopping,
    Sliding,
    Sessions,
}

/// A window of one word.
struct Window {
    start: i64,
    /// The clock's time at which it closes.
    due: i64,
    times: Vec<i64>,
}

impl Workload for Windows {
    fn input(&self) -> &'static str {
        ["tumbles", "hops", "slides", "visits"][*self as usize]
    }

    fn outputs(&self) -> &'static [&'static str] {
        [&["tumbled", "totals"][..], &["hopped"], &["slid"], &["visited"]][*self as usize]
    }

    fn build(&self, topology: &Topology) {
        let words = topology.stream(Topic::<String, i64>::new(self.input()));
        let (words, name) = (words.group_by(|_, &id| word(id)), self.outputs()[0]);
        let windows = match self {
            Self::Tumbling => Tumbling::of(span(SIZE)),
            Self::Hopping => Hopping::of(span(SIZE), span(ADVANCE)),
            Self::Sliding => Sliding::of(span(DIFFERENCE)),
            Self::Sessions => {
                let sessions = words.sessions(Sessions::with_gap(span(GAP)).grace(span(GRACE)));
                let counts = sessions.count(name).final_results();
                return counts.map(|it, count| (label(&it.key, it.start), count)).to(name);
            }
        };
        let counts = words.window(windows.grace(span(GRACE))).count(name).final_results();
        if let Self::Tumbling = self {
            let all = counts.clone().group_by(|_, _| "all".to_owned());
            let all = all.window(Tumbling::of(span(TOTALS_SIZE)).grace(span(GRACE)));
            let totals = all.reduce("totals", |total, count| *total += count).final_results();
            totals.map(|it, total| (label(&it.key, it.start), total)).to("totals");
        }
        counts.map(|it, count| (label(&it.key, it.start), count)).to(name);
    }

    fn model(&self, input: &[Input], partitions: i32) -> Vec<Expected> {
        let (mut words, mut clocks) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::new());
        let partition = |word: &str| partition_for_key(word.as_bytes(), partitions);
        for &Input { id, time, .. } in input {
            words.entry(word(id)).or_default().push(time);
            let clock = clocks.entry(partition(&word(id))).or_insert(time);
            *clock = time.max(*clock);
        }
        let (mut finals, mut closed, mut first_open) = (Updates::new(), Vec::new(), i64::MAX);
        for (word, mut times) in words {
            times.sort_unstable();
            for Window { start, due, times } in self.windows(&times) {
                if due <= clocks[&partition(&word)] {
                    note(&mut finals, &label(&word, start), Some(times.len() as i64));
                    closed.push((times[times.len() - 1], times.len() as i64));
                } else {
                    first_open = first_open.min(start);
                }
            }
        }
        let mut expected = vec![numbers(self.outputs()[0], finals)];
        expected.extend(matches!(self, Self::Tumbling).then(|| totals(&closed, first_open)));
        expected
    }

    fn is_timed(&self) -> bool {
        true
    }

    fn stores(&self) -> Vec<Kept> {
        let (tail, lifetime) = match self {
            Self::Tumbling | Self::Hopping => (4, SIZE + GRACE - 1),
            Self::Sliding => (4, 3 * DIFFERENCE + GRACE),
            Self::Sessions => (8, GAP + GRACE),
        };
        let kept = |(&name, lifetime)| Kept {
            name,
            layout: Layout::Windows(tail),
            expiry: Some((format!("{APPLICATION}-{name}-repartition"), lifetime)),
        };
        self.outputs().iter().zip([lifetime, TOTALS_SIZE + GRACE - 1]).map(kept).collect()
    }
}

impl Windows {
    /// The windows that have any of these times, which are in order.
    fn windows(self, times: &[i64]) -> Vec<Window> {
        let hops = |advance: i64| {
            let starts = times.iter().flat_map(|time| (time - SIZE) / advance + 1..=time / advance);
            starts.map(|number| number * advance).collect()
        };
        let (starts, size): (BTreeSet<_>, _) = match self {
            Self::Tumbling => (hops(SIZE), SIZE),
            Self::Hopping => (hops(ADVANCE), SIZE),
            Self::Sliding => (
                times.iter().flat_map(|time| [time - DIFFERENCE, time + 1]).collect(),
                DIFFERENCE + 1,
            ),
            Self::Sessions => {
                let session = |times: &[i64]| Window {
                    start: times[0],
                    due: times[times.len() - 1] + GAP + GRACE + 1,
                    times: times.to_vec(),
                };
                return times.chunk_by(|a, b| b - a <= GAP).map(session).collect();
            }
        };
        let before = |end| times.partition_point(|&time| time < end);
        let window = |start| Window {
            start,
            due: start + size + GRACE,
            times: times[before(start)..before(start + size)].to_vec(),
        };
        starts.into_iter().map(window).filter(|window| !window.times.is_empty()).collect()
    }
}

/// Sums results, each a time and a count. A window that is open upstream holds the clock.
fn totals(results: &[(i64, i64)], first_open: i64) -> Expected {
    let clock = results.iter().map(|&(time, _)| time).max().unwrap_or(0).min(first_open);
    let (mut sums, mut finals) = (BTreeMap::<_, i64>::new(), Updates::new());
    for (time, count) in results {
        *sums.entry(time - time % TOTALS_SIZE).or_default() += count;
    }
    for (&start, &sum) in sums.range(..=clock - TOTALS_SIZE - GRACE) {
        note(&mut finals, &label("all", start), Some(sum));
    }
    numbers("totals", finals)
}

/// Uneven, so that sessions have gaps.
fn word(id: i64) -> String {
    format!("w{}", id * id % 101 % 5)
}

fn label(word: &str, start: i64) -> String {
    format!("{word}@{start}")
}
