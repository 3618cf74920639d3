//! A store on disk equals its committed changelog, replayed to the store's marker, but for rows that
//! a committed clock has expired. A table of a topic may equal that topic instead.

use std::collections::BTreeMap;

use millpond_state::StoreId;

use super::Verdict;
use crate::faults::Fault;
use crate::layout::{Kept, Row, Versions, versions};
use crate::machine::{Machine, rows_of};
use crate::workloads::{changelog, number};
use crate::world::World;

type Entries = [(Vec<u8>, Vec<u8>)];

pub(crate) fn holds_only_committed_state(world: &World, machine: &Machine) -> Verdict {
    if world.may_have_unfenced_writes() {
        return Ok(());
    }
    let (disk, topics) = (machine.disk.lock(), world.cluster.topics());
    for id in disk.stores() {
        let Some((marker, entries)) = rows_of(&disk.engine, &id) else { continue };
        let offset = marker.next_offset;
        let verdict = if world.plan.globals.iter().any(|global| global.id() == id) {
            is_a_copy_of(world, &id.name, &entries)
        } else {
            let mut logs = vec![changelog(&id.name)];
            let is_source =
                world.plan.stores().any(|it| it.name == id.name && it.own_topic.is_some());
            let is_in_topic = || offset <= world.cluster.log_offsets(&id.name, id.partition).stable;
            logs.extend((is_source && is_in_topic()).then(|| id.name.clone()));
            let logs = logs.iter().filter(|&log| topics.contains_key(log));
            let verdicts = logs.map(|log| is_a_replay_of(world, (log, offset), &id, &entries));
            verdicts.reduce(|first, second| second.or(first)).unwrap_or(Err("has no log".into()))
        };
        verdict.map_err(|it| format!("on m{}, {id} at offset {offset} {it}", machine.index))?;
    }
    Ok(())
}

fn is_a_replay_of(
    world: &World,
    (topic, offset): (&str, i64),
    id: &StoreId,
    entries: &Entries,
) -> Verdict {
    // Its last transaction may still wait for markers. The disk is looked at again at the end.
    if offset > world.cluster.log_offsets(topic, id.partition).stable {
        return Ok(());
    }
    let records = world.history(topic).into_iter();
    let logged = versions(records.filter(|it| it.partition == id.partition && it.offset < offset));
    let store = Kept::named(world, &id.name);
    let horizon = store.horizon(world, id.partition);
    let rows = entries.iter().filter_map(|(key, stored)| store.read(key, stored));
    agree(world, &rows.collect(), &logged, |key, row| store.time(key, row) >= horizon)
}

/// A global table keeps no timestamps, and has the position of each partition among its entries.
fn is_a_copy_of(world: &World, topic: &str, entries: &Entries) -> Verdict {
    let position = |partition: i32| {
        let key = [&[1][..], &partition.to_be_bytes()].concat();
        entries.iter().find(|entry| entry.0 == key).map_or(0, |entry| number(&entry.1))
    };
    let mut records = world.history(topic);
    records.retain(|record| record.offset < position(record.partition));
    records.iter_mut().for_each(|record| record.timestamp = 0);
    let rows = entries.iter().filter_map(|(key, value)| {
        Some((key.strip_prefix(&[0])?.to_vec(), Row { timestamp: 0, value: Some(value.clone()) }))
    });
    agree(world, &rows.collect(), &versions(records.into_iter()), |_, _| true)
}

fn agree(
    world: &World,
    rows: &BTreeMap<Vec<u8>, Row>,
    logged: &Versions,
    is_live: impl Fn(&[u8], &Row) -> bool,
) -> Verdict {
    // Partway through a compacted log, a copy lacks the updates that later ones replaced.
    let is_compacted = world.fired.lock().contains_key(&Fault::Compaction);
    let allowed_versions = if is_compacted { usize::MAX } else { 1 };
    let stray = rows.iter().find(|&(key, row)| {
        let versions = logged.get(key).into_iter().flatten().rev();
        is_live(key, row) && !versions.take(allowed_versions).any(|(_, version)| version == row)
    });
    if let Some(row) = stray {
        return Err(format!("has {row:?}, unlike its committed log"));
    }
    let mut last = logged.iter().filter_map(|(key, versions)| Some((key, &versions.last()?.1)));
    let lost = last
        .find(|&(key, row)| row.value.is_some() && is_live(key, row) && !rows.contains_key(key));
    lost.filter(|_| !is_compacted).map_or(Ok(()), |row| Err(format!("lacks {row:?}")))
}
