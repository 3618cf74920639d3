//! Takes out of an answer what a listed difference affects, and nothing else. Both answers get the
//! same treatment. `answers/different.txt` shows each difference.

use std::collections::BTreeMap;

use crate::trial::Input;
use crate::{Answer, Trial};

pub(crate) type Excuse = fn(&Trial, &mut Answer);

/// Java writes a new sliding window twice, if it both follows one record and ends at the next.
pub(crate) fn repeated_updates(_: &Trial, answer: &mut Answer) {
    answer.steps.iter_mut().for_each(Vec::dedup);
}

/// Final sessions with the same end come out by start in Java, and by key in Millpond.
pub(crate) fn order_of_final_sessions(_: &Trial, answer: &mut Answer) {
    for step in &mut answer.steps {
        for tied in step.chunk_by_mut(|a, b| a.timestamp == b.timestamp) {
            tied.sort_by(|a, b| a.key.cmp(&b.key));
        }
    }
}

/// Java can be slow to give the records that had waited in vain for a match.
pub(crate) fn timing_of_unmatched_records(trial: &Trial, answer: &mut Answer) {
    let mut unmatched = Vec::new();
    for (step, input) in answer.steps.iter_mut().zip(&trial.input) {
        // Any other result is at least as late as the record that caused it.
        unmatched.extend(step.extract_if(.., |result| result.timestamp < input.timestamp));
    }
    unmatched.sort();
    answer.steps.push(unmatched);
}

/// Java logs a session with the time of the last record to arrive, and Millpond with its end.
pub(crate) fn session_timestamps(_: &Trial, answer: &mut Answer) {
    answer.state.iter_mut().for_each(|row| row.timestamp = 0);
}

/// Java stamps a buffer's entries with the wall clock.
pub(crate) fn buffer_timestamps(_: &Trial, answer: &mut Answer) {
    let entries = answer.state.iter_mut().filter(|row| row.topic.starts_with("waiting"));
    entries.for_each(|row| row.timestamp = 0);
}

/// Serial numbers are in the same order, but each side skips some that the other uses.
pub(crate) fn gaps_in_serial_numbers(_: &Trial, answer: &mut Answer) {
    let changelogs = answer.state.chunk_by_mut(|a, b| a.topic == b.topic);
    // A join's unmatched records and a table's rows have none.
    let has_serials = |topic: &str| !topic.contains("-shared-") && !topic.contains("-rows-");
    for rows in changelogs.filter(|rows| has_serials(&rows[0].topic)) {
        let keys = rows.iter_mut().filter_map(|row| row.key.0.as_mut());
        let mut serials: Vec<&mut [u8; 4]> = keys.filter_map(|key| key.last_chunk_mut()).collect();
        serials.sort();
        serials.into_iter().zip(1_u32..).for_each(|(serial, rank)| *serial = rank.to_be_bytes());
    }
}

/// Java logs a write that a processor's store refuses as expired.
pub(crate) fn expired_writes(trial: &Trial, answer: &mut Answer) {
    let [size, _, grace] = trial.spans.in_millis();
    let writes = trial.input.iter().filter(|record| record.key.is_some());
    drop_expired(answer, "rows", writes, size + grace);
}

/// The same, for the two sides of a join.
pub(crate) fn expired_join_writes(trial: &Trial, answer: &mut Answer) {
    let topics = [trial.case.topics.first(), trial.case.topics.last()];
    for (store, topic) in ["this-join", "other-join"].into_iter().zip(topics.into_iter().flatten())
    {
        let writes = trial.input.iter().filter(|it| it.topic == *topic && it.is_whole());
        drop_expired(answer, store, writes, trial.spans.in_millis().iter().sum());
    }
}

/// Java logs an update that is older than a versioned table's history, so it can be a key's last.
pub(crate) fn expired_versions(trial: &Trial, answer: &mut Answer) {
    let [size, _, grace] = trial.spans.in_millis();
    let (mut clocks, mut has_expired) = (BTreeMap::new(), BTreeMap::new());
    for Input { topic, key, timestamp, .. } in &trial.input {
        let Some(key) = key else { continue };
        let clock = clocks.entry(topic).or_insert(0);
        *clock = *timestamp.max(clock);
        let row = (format!("{topic}-rows-changelog"), Some(key.clone().into_bytes()));
        has_expired.insert(row, *timestamp < *clock - size - grace);
    }
    answer
        .state
        .retain(|row| has_expired.get(&(row.topic.clone(), row.key.0.clone())) != Some(&true));
}

fn drop_expired<'a>(
    answer: &mut Answer,
    store: &str,
    writes: impl Iterator<Item = &'a Input>,
    retention: i64,
) {
    let mut clock = 0;
    for Input { key, timestamp, .. } in writes {
        clock = clock.max(*timestamp);
        if *timestamp <= clock - retention {
            // A time follows the key, and starts with a zero.
            let prefix = [key.as_deref().unwrap_or_default().as_bytes(), &[0]].concat();
            answer.state.retain(|row| {
                let has_key = row.key.0.as_ref().is_some_and(|key| key.starts_with(&prefix));
                !(has_key && row.timestamp == *timestamp && row.topic.contains(store))
            });
        }
    }
}
