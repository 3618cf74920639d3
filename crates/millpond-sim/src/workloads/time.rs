//! Event times, chosen so that every legal interleaving gives the same results.
//!
//! Times follow the ids, and so the order of writing, but for less than [`GRACE`]. No record is then
//! late unless a clock has run ahead of the input. No two records have the same time.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Expected, Input, Outcome, Updates, number};

pub(super) const GRACE: i64 = 30;

/// Long enough ago for any machine's clock, however far back it has jumped.
const ZERO: i64 = 1_700_000_000_000;

/// Each input has a day of its own, so that one workload's times are no guide to another's.
pub(crate) fn time_of(input: &str, id: i64) -> i64 {
    let day = input.bytes().map(i64::from).sum::<i64>() % 100;
    ZERO + day * 86_400_000 + id * 10 + [0, 31, 12, 23][id as usize % 4]
}

pub(super) const fn span(ms: i64) -> Duration {
    millpond::millis(ms.unsigned_abs())
}

/// Each partition's records in order, each with the largest time so far.
pub(super) fn by_partition(input: &[Input]) -> impl Iterator<Item = Vec<(&Input, i64)>> {
    let mut partitions = BTreeMap::<_, Vec<(_, i64)>>::new();
    for record in input {
        let records = partitions.entry(record.partition).or_default();
        records.push((record, records.last().map_or(0, |last| last.1).max(record.time)));
    }
    partitions.into_values()
}

pub(super) fn note(updates: &mut Updates, key: &str, count: Option<i64>) {
    updates.entry(key.to_owned()).or_default().push(Outcome { count, cause: None });
}

/// A topic of numbers and tombstones, each of which must appear once.
pub(super) fn numbers(topic: &str, updates: Updates) -> Expected {
    let read =
        |bytes: &[u8]| Outcome { count: (!bytes.is_empty()).then(|| number(bytes)), cause: None };
    Expected { topic: topic.to_owned(), updates, may_merge: false, read }
}
