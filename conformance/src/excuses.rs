//! How cases step around the listed differences. `answers/different.txt` shows each of those.

use millpond::millis;

use crate::trial::{Input, MAX_DISORDER_MS};
use crate::{Answer, Trial};

/// Java's `repartition` drops them.
pub(crate) fn no_null_keys(trial: &mut Trial) {
    trial.input.retain(|record| record.key.is_some());
}

/// Java gives each input of a cogroup its own clock.
pub(crate) fn nothing_late(trial: &mut Trial) {
    trial.spans.grace += millis(MAX_DISORDER_MS.unsigned_abs());
}

/// Java overlooks a record that was too late for the sliding window that ends at it, and so makes
/// no window that starts just after it.
pub(crate) fn nothing_follows_a_partly_late_record(trial: &mut Trial) {
    let [size, grace] = [trial.spans.size, trial.spans.grace].map(|span| span.as_millis() as i64);
    let (mut clock, mut overlooked) = (0, Vec::new());
    trial.input.retain(|Input { key, value, timestamp, .. }| {
        if key.is_none() || value.is_none() {
            return true;
        }
        let mut times = overlooked.iter().filter(|(other, _)| other == key).map(|(_, time)| time);
        if times.any(|time| (1..=size).contains(&(timestamp - time))) {
            return false;
        }
        clock = clock.max(*timestamp);
        if (1..=size).contains(&(clock - grace - timestamp)) {
            overlooked.push((key.clone(), *timestamp));
        }
        true
    });
}

/// Java also spends a serial number on each of its [`expired_writes`].
pub(crate) fn expired_duplicates(trial: &Trial, answer: &mut Answer) {
    expired_writes(trial, answer);
    let keys = answer.state.iter_mut().filter_map(|row| row.key.0.as_mut());
    let mut serials: Vec<&mut [u8; 4]> = keys.filter_map(|key| key.last_chunk_mut()).collect();
    serials.sort();
    serials.into_iter().zip(1_u32..).for_each(|(serial, rank)| *serial = rank.to_be_bytes());
}

/// Java logs a write that its store refuses as expired.
pub(crate) fn expired_writes(trial: &Trial, answer: &mut Answer) {
    let retention = (trial.spans.size + trial.spans.grace).as_millis() as i64;
    let mut latest = 0;
    for record in &trial.input {
        let Some(key) = &record.key else { continue };
        latest = record.timestamp.max(latest);
        if record.timestamp <= latest - retention {
            // All keys start with a letter, and all times with a zero.
            let prefix = [key.as_bytes(), &[0]].concat();
            let has_key = |key: &Vec<u8>| key.starts_with(&prefix);
            answer.state.retain(|row| {
                row.timestamp != record.timestamp || !row.key.0.as_ref().is_some_and(has_key)
            });
        }
    }
}

/// Java writes a new sliding window twice, if it both follows one record and ends at the next.
pub(crate) fn repeated_updates(_: &Trial, answer: &mut Answer) {
    answer.steps.iter_mut().for_each(Vec::dedup);
}

/// Java logs a session with the time of the last record to arrive, and Millpond with its end.
pub(crate) fn session_timestamps(_: &Trial, answer: &mut Answer) {
    answer.state.iter_mut().for_each(|row| row.timestamp = 0);
}

/// Final sessions with the same end come out by start in Java, and by key in Millpond.
pub(crate) fn order_of_final_sessions(trial: &Trial, answer: &mut Answer) {
    session_timestamps(trial, answer);
    for step in &mut answer.steps {
        for tied in step.chunk_by_mut(|a, b| a.timestamp == b.timestamp) {
            tied.sort_by(|a, b| a.key.cmp(&b.key));
        }
    }
}

/// Java stamps a buffer's entries with the wall clock, and keeps two earlier values in each.
pub(crate) fn buffer_entries(_: &Trial, answer: &mut Answer) {
    for row in answer.state.iter_mut().filter(|row| row.topic.starts_with("waiting")) {
        row.timestamp = 0;
        if let Some(rest) = row.value.0.as_deref().and_then(without_earlier_values) {
            row.value.0 = Some(rest);
        }
    }
}

fn without_earlier_values(entry: &[u8]) -> Option<Vec<u8>> {
    // A timestamp, an offset, a topic, a partition, and a count of headers, which is zero here.
    let earlier = skip_sized(entry, 16)? + 8;
    let after = skip_sized(entry, skip_sized(entry, earlier)?)?;
    Some([entry.get(..earlier)?, entry.get(after..)?].concat())
}

/// Where the field at `at` ends. A negative length has no bytes after it.
fn skip_sized(entry: &[u8], at: usize) -> Option<usize> {
    let length = i32::from_be_bytes(*entry.get(at..)?.first_chunk()?);
    Some(at + 4 + usize::try_from(length).unwrap_or(0))
}
