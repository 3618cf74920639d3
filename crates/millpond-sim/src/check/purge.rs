//! Repartition records are deleted only below committed offsets.

use std::sync::atomic::Ordering::Relaxed;

use super::Verdict;
use crate::shape::APPLICATION;
use crate::world::World;

pub(super) fn spares_unread_records(world: &World) -> Verdict {
    // The offsets of a transaction that has committed show only once its markers are written.
    if !world.cluster.open_transactions().is_empty() || world.has_lost_records.load(Relaxed) {
        return Ok(());
    }
    for (topic, partition) in world.read_partitions() {
        let start = world.cluster.log_offsets(&topic, partition).start;
        let committed = world.cluster.committed_offset(APPLICATION, &topic, partition);
        if start > committed.unwrap_or(0) {
            return Err(format!("{topic}-{partition} is purged to {start}, past {committed:?}"));
        }
    }
    Ok(())
}
