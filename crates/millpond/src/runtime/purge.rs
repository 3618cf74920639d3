//! Deleting the records of repartition topics once they have been consumed.

use std::collections::BTreeMap;

use millpond_kafka::{CommittedOffset, TopicPartition};
use parking_lot::Mutex;

use super::Shared;
use crate::Result;

/// Committed offsets of repartition topics, below which nothing has been deleted yet.
#[derive(Default)]
pub(super) struct Purgeable(Mutex<BTreeMap<TopicPartition, i64>>);

/// Notes offsets that are known to be committed. Nothing else may be purged.
pub(super) fn note_committed(shared: &Shared, offsets: &BTreeMap<TopicPartition, CommittedOffset>) {
    let mut purgeable = shared.purgeable.0.lock();
    for input in shared.plan.inputs().filter(|input| input.internal) {
        let of_input = offsets.iter().filter(|(partition, _)| partition.topic == input.topic);
        purgeable
            .extend(of_input.map(|(partition, committed)| (partition.clone(), committed.offset)));
    }
}

pub(super) async fn keep_purging(shared: &Shared) -> Result<()> {
    loop {
        shared.platform().sleep(shared.config.purge_interval).await;
        purge(shared).await;
    }
}

pub(super) async fn purge(shared: &Shared) {
    let below = shared.purgeable.0.lock().clone();
    if below.is_empty() {
        return;
    }
    match shared.client.delete_records(&below).await {
        Ok(()) => shared.purgeable.0.lock().retain(|at, offset| below.get(at) != Some(offset)),
        Err(error) => tracing::warn!("repartition topics keep growing until this works: {error}"),
    }
}
