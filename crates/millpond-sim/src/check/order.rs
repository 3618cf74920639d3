//! Order is kept from one input partition to one output partition, whatever the keys.

use std::collections::{BTreeMap, BTreeSet};

use millpond_broker::Record;

use super::Verdict;
use crate::workloads::{Expected, Input};

/// Repeats are for another check to judge, so only the first copy of each modelled result counts here.
pub(super) fn is_kept(input: &[Input], expected: &Expected, records: &[Record]) -> Verdict {
    if expected.may_merge {
        return Ok(());
    }
    let places: BTreeMap<_, _> = input.iter().enumerate().map(|(at, it)| (it.id, at)).collect();
    let causes = expected.updates.values().flatten().filter_map(|update| update.cause);
    let (mut unseen, mut latest) = (BTreeSet::from_iter(causes), BTreeMap::new());
    for record in records {
        let cause = (expected.read)(record.value.as_deref().unwrap_or_default()).cause;
        let Some(id) = cause.filter(|id| unseen.remove(id)) else { continue };
        let place = places[&id];
        let before = latest.insert((input[place].partition, record.partition), place);
        if let Some(before) = before.filter(|&before| before > place) {
            let (topic, overtaker) = (&expected.topic, input[before].id);
            return Err(format!("in {topic}, record {overtaker} overtook record {id}"));
        }
    }
    Ok(())
}
