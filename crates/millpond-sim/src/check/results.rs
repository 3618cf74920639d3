//! Committed output and changelogs equal the model's. At-least-once may repeat work, but not lose it.

use std::collections::{BTreeMap, BTreeSet};

use millpond_broker::Record;

use super::Verdict;
use crate::workloads::{Expected, Input, Outcome, Updates, key_of};
use crate::world::World;

pub(super) fn match_the_model(
    world: &World,
    input: &[Input],
    expected: &Expected,
    records: &[Record],
) -> Verdict {
    let mut found = Updates::new();
    for record in records {
        let outcome = (expected.read)(record.value.as_deref().unwrap_or_default());
        found.entry(key_of(record)).or_default().push(outcome);
    }
    let topic = &expected.topic;
    have_every_key(expected, records)?;
    if let Some(key) = found.keys().find(|&key| !expected.updates.contains_key(key)) {
        return Err(format!("{topic} has the key {key}, which the model lacks"));
    }
    let keys = BTreeMap::from_iter(input.iter().map(|record| (record.id, &record.key)));
    for ((key, found), wanted) in found.iter().zip(expected.updates.values()) {
        let mut causes = found.iter().filter_map(|update| update.cause);
        if let Some(id) = causes.find(|id| keys.get(id) != Some(&key)) {
            return Err(format!("in {topic}, key {key} has {id}, which is no committed input"));
        }
        let verdict = match (world.shape.is_exactly_once(), expected.may_merge) {
            (true, false) => are_equal(found, wanted),
            (true, true) => are_merged_from(found, wanted),
            (false, _) => lose_nothing(world, found, wanted, expected.may_merge),
        };
        verdict.map_err(|problem| format!("in {topic}, key {key} {problem}"))?;
    }
    Ok(())
}

pub(super) fn have_every_key(expected: &Expected, records: &[Record]) -> Verdict {
    let found = BTreeSet::from_iter(records.iter().map(key_of));
    let lost = expected.updates.keys().find(|&key| !found.contains(key));
    lost.map_or(Ok(()), |key| Err(format!("{} lacks the key {key}", expected.topic)))
}

fn are_equal(found: &[Outcome], wanted: &[Outcome]) -> Verdict {
    match (0..found.len().max(wanted.len())).find(|&at| found.get(at) != wanted.get(at)) {
        Some(at) => {
            Err(format!("has {:?} as update {at}, not {:?}", found.get(at), wanted.get(at)))
        }
        None => Ok(()),
    }
}

fn are_merged_from(found: &[Outcome], wanted: &[Outcome]) -> Verdict {
    let mut ahead = wanted.iter();
    if let Some(stray) = found.iter().find(|&update| !ahead.any(|it| it == update)) {
        return Err(format!("has {stray:?}, which is wrong, repeated or out of order"));
    }
    ahead.last().map_or(Ok(()), |last| Err(format!("never reaches {last:?}")))
}

fn lose_nothing(world: &World, found: &[Outcome], wanted: &[Outcome], may_merge: bool) -> Verdict {
    let lacks = |among: &[Outcome], one: &Outcome| among.iter().all(|it| it.cause != one.cause);
    let required = if may_merge { &wanted[wanted.len() - 1..] } else { wanted };
    if let Some(lost) = required.iter().find(|update| lacks(found, update)) {
        return Err(format!("has lost {lost:?}"));
    }
    let last_count = |updates: &[Outcome]| updates.last().and_then(|last| last.count);
    if last_count(found) < last_count(wanted) && !world.may_have_unfenced_writes() {
        return Err(format!("ends at {:?}, short of {:?}", found.last(), wanted.last()));
    }
    Ok(())
}
