//! A store on disk equals its committed changelog, replayed to the store's marker.

use std::collections::BTreeMap;

use super::Verdict;
use crate::faults::Fault;
use crate::machine::{Machine, rows_of};
use crate::workloads::changelog;
use crate::world::World;

pub(crate) fn holds_only_committed_state(world: &World, machine: &Machine) -> Verdict {
    if world.may_have_unfenced_writes() {
        return Ok(());
    }
    let disk = machine.disk.lock();
    for id in disk.stores() {
        let Some((marker, rows)) = rows_of(&disk.engine, &id) else { continue };
        let (topic, offset) = (changelog(&id.name), marker.next_offset);
        // Its last transaction may still wait for markers. The disk is looked at again at the end.
        if offset > world.cluster.log_offsets(&topic, id.partition).stable {
            continue;
        }
        let mut logged = BTreeMap::<_, Vec<_>>::new();
        for record in world.history(&topic) {
            if record.partition == id.partition && record.offset < offset {
                logged.entry(record.key.unwrap_or_default()).or_default().extend(record.value);
            }
        }
        // Partway through a compacted log, a copy lacks the updates that later ones replaced.
        let is_compacted = world.fired.lock().contains_key(&Fault::Compaction);
        let allowed_versions = if is_compacted { usize::MAX } else { 1 };
        let stray = rows.iter().find(|(key, stored)| {
            let versions = logged.get(key).into_iter().flatten().rev();
            // A store puts a timestamp before each value.
            !versions.take(allowed_versions).any(|value| stored.ends_with(value))
        });
        let place = format!("on m{}, {id} at offset {offset}", machine.index);
        if let Some(row) = stray {
            return Err(format!("{place} has {row:?}, unlike its committed changelog"));
        }
        if rows.len() < logged.len() && !is_compacted {
            return Err(format!("{place} has only {} of {} rows", rows.len(), logged.len()));
        }
    }
    Ok(())
}
