//! Keeps a case's input clear of a listed difference. `answers/different.txt` shows each of those.
//!
//! To apply one twice changes nothing more, so a trial can be shrunk within its restriction.

use millpond::millis;

use crate::Trial;
use crate::trial::{Input, MAX_DISORDER_MS};

/// Later than any generated record, by more than any window.
const END_OF_TIME: i64 = 10_000;

pub(crate) fn no_null_keys(trial: &mut Trial) {
    trial.input.retain(|record| record.key.is_some());
}

pub(crate) fn nothing_late(trial: &mut Trial) {
    trial.spans.grace = trial.spans.grace.max(millis(MAX_DISORDER_MS.unsigned_abs()));
}

/// Java overlooks a record that was too late for the sliding window that ends at it, and so makes
/// no window that starts just after it.
pub(crate) fn nothing_follows_a_partly_late_record(trial: &mut Trial) {
    let [size, _, grace] = trial.spans.in_millis();
    let (mut clock, mut overlooked) = (0, Vec::<Input>::new());
    trial.input.retain(|record| {
        let follows = |other: &Input| {
            other.key == record.key && (1..=size).contains(&(record.timestamp - other.timestamp))
        };
        if !record.is_whole() {
            return true;
        } else if overlooked.iter().any(follows) {
            return false;
        }
        clock = record.timestamp.max(clock);
        if (1..=size).contains(&(clock - grace - record.timestamp)) {
            overlooked.push(record.clone());
        }
        true
    });
}

/// Java can be slow to give up on a record with no match, and a late partner then still finds it.
///
/// The last records come at the end of time, so that Java gives up on all the others.
pub(crate) fn no_partner_after_the_grace(trial: &mut Trial) {
    let [after, before, grace] = trial.spans.in_millis();
    let reach = |record: &Input| if record.topic == "left" { after } else { before };
    let (mut clock, mut earlier) = (0, Vec::<Input>::new());
    trial.input.retain(|record| {
        let is_closed_partner = |other: &Input| {
            (other.key == record.key && other.topic != record.topic)
                && (-reach(record)..=reach(other)).contains(&(record.timestamp - other.timestamp))
                && other.timestamp + reach(other) + grace < clock
        };
        if record.is_whole() && earlier.iter().any(is_closed_partner) {
            return false;
        }
        clock = record.timestamp.max(clock);
        earlier.extend(record.is_whole().then(|| record.clone()));
        true
    });
    if trial.input.iter().all(|record| record.timestamp != END_OF_TIME || !record.is_whole()) {
        let last = trial.input.iter().filter(|record| record.is_whole()).take(6).cloned();
        let last: Vec<_> = last.map(|record| Input { timestamp: END_OF_TIME, ..record }).collect();
        trial.input.extend(last);
    }
}
