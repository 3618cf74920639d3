//! Deleting what is no longer needed: consumed repartition records, and expired changelog records.

use std::collections::BTreeMap;
use std::future::pending;
use std::time::Duration;

use futures_util::future::join;
use millpond_kafka::{CommittedOffset, TopicPartition};
use parking_lot::Mutex;

use super::Shared;
use crate::Result;

/// Trim points move in steps, so that a long retention asks the brokers much less often.
const TRIM_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Purgeable {
    repartitions: Points,
    changelogs: Points,
}

/// For each partition, a committed offset below which records may go, and whether they have.
#[derive(Default)]
struct Points(Mutex<BTreeMap<TopicPartition, (i64, bool)>>);

/// Notes offsets that are known to be committed. Nothing else may be purged.
pub(super) fn note_committed(shared: &Shared, offsets: &BTreeMap<TopicPartition, CommittedOffset>) {
    for input in shared.plan.inputs().filter(|input| input.internal) {
        for (at, committed) in offsets.iter().filter(|(at, _)| at.topic == input.topic) {
            shared.purgeable.repartitions.note(at.clone(), committed.offset);
        }
    }
}

/// Notes a trim point that is known to be committed.
pub(super) fn note_trim(shared: &Shared, changelog: TopicPartition, offset: i64) {
    shared.purgeable.changelogs.note(changelog, offset);
}

pub(super) async fn keep_purging(shared: &Shared) -> Result<()> {
    let (Purgeable { repartitions, changelogs }, platform) = (&shared.purgeable, shared.platform());
    let purging = async {
        loop {
            platform.sleep(shared.config.purge_interval).await;
            repartitions.delete(shared).await;
        }
    };
    let trimming = async {
        while shared.plan.stores().any(|store| store.policy.is_trimmed()) {
            let has_worked = changelogs.delete(shared).await;
            platform
                .sleep(if has_worked { TRIM_INTERVAL } else { shared.config.purge_interval })
                .await;
        }
    };
    join(purging, trimming).await;
    pending().await
}

pub(super) async fn purge(shared: &Shared) {
    let Purgeable { repartitions, changelogs } = &shared.purgeable;
    join(repartitions.delete(shared), changelogs.delete(shared)).await;
}

impl Points {
    fn note(&self, partition: TopicPartition, offset: i64) {
        let mut points = self.0.lock();
        let point = points.entry(partition).or_insert((0, true));
        if offset > point.0 {
            *point = (offset, false);
        }
    }

    /// Says whether it worked.
    async fn delete(&self, shared: &Shared) -> bool {
        let due = self.0.lock().clone().into_iter().filter(|(_, (_, is_done))| !is_done);
        let below: BTreeMap<_, _> = due.map(|(at, (offset, _))| (at, offset)).collect();
        if below.is_empty() {
            return true;
        }
        if let Err(error) = shared.client.delete_records(&below).await {
            tracing::warn!("internal topics keep growing until this works: {error}");
            return false;
        }
        for (at, (offset, is_done)) in self.0.lock().iter_mut() {
            *is_done |= below.get(at) == Some(offset);
        }
        true
    }
}
