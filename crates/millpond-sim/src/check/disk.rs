//! A store on disk equals its committed changelog, replayed to the store's marker, but for rows that
//! a committed clock has expired.

use std::collections::BTreeMap;

use super::Verdict;
use crate::faults::Fault;
use crate::layout::{Kept, versions};
use crate::machine::{Machine, rows_of};
use crate::workloads::changelog;
use crate::world::World;

pub(crate) fn holds_only_committed_state(world: &World, machine: &Machine) -> Verdict {
    if world.may_have_unfenced_writes() {
        return Ok(());
    }
    let disk = machine.disk.lock();
    for id in disk.stores() {
        let Some((marker, entries)) = rows_of(&disk.engine, &id) else { continue };
        let (topic, offset) = (changelog(&id.name), marker.next_offset);
        // Its last transaction may still wait for markers. The disk is looked at again at the end.
        if offset > world.cluster.log_offsets(&topic, id.partition).stable {
            continue;
        }
        let records = world.history(&topic).into_iter();
        let logged =
            versions(records.filter(|it| it.partition == id.partition && it.offset < offset));
        let store = Kept::named(world, &id.name);
        let horizon = store.horizon(world, id.partition);
        let rows = entries.iter().filter_map(|(key, stored)| store.read(key, stored));
        let rows = BTreeMap::from_iter(rows);

        // Partway through a compacted log, a copy lacks the updates that later ones replaced.
        let is_compacted = world.fired.lock().contains_key(&Fault::Compaction);
        let allowed_versions = if is_compacted { usize::MAX } else { 1 };
        let stray = rows.iter().find(|&(key, row)| {
            let versions = logged.get(key).into_iter().flatten().rev();
            store.time(key, row) >= horizon
                && !versions.take(allowed_versions).any(|(_, version)| version == row)
        });
        let place = format!("on m{}, {id} at offset {offset}", machine.index);
        if let Some(row) = stray {
            return Err(format!("{place} has {row:?}, unlike its committed changelog"));
        }
        let mut last = logged.iter().filter_map(|(key, versions)| Some((key, &versions.last()?.1)));
        let lost = last.find(|&(key, row)| {
            row.value.is_some() && store.time(key, row) >= horizon && !rows.contains_key(key)
        });
        if let Some(row) = lost.filter(|_| !is_compacted) {
            return Err(format!("{place} lacks {row:?}"));
        }
    }
    Ok(())
}
