//! Loads each global table, and then follows its topic for as long as the instance runs.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures_util::future::try_join_all;
use millpond_core::RecordId;
use millpond_core::epoch::Counts;
use millpond_core::store::{GlobalPlan, StoreSize};
use millpond_kafka::{Fetched, PartitionReader, TopicPartition};
use millpond_state::{Marker, Store};
use parking_lot::RwLock;

use super::Keepers;
use super::positions::log_bounds;
use crate::runtime::yield_now;
use crate::{Error, ErrorKind, Result};

/// A quiet copy is sealed this often, so that it can spill, and looks for new partitions.
const QUIET_INTERVAL: Duration = Duration::from_secs(1);

/// Ends only in an error.
pub(super) async fn keep_following(keepers: &Keepers) -> Result<()> {
    let tables = keepers.shared.plan.globals.iter().zip(&*keepers.shared.globals);
    try_join_all(tables.map(|(plan, copy)| keep(keepers, plan, copy))).await?;
    std::future::pending().await
}

/// Writes the copies to disk. No task may be running.
pub(super) async fn close(keepers: &Keepers) {
    for copy in &*keepers.shared.globals {
        let Some(store) = copy.write().take() else { continue };
        if let Err(error) = store.close().await {
            tracing::warn!("the next start will load more of a global table: {error}");
        }
    }
}

/// Waits until tasks may read every copy. Fails if one is damaged, and has yet to be loaded again.
pub(super) async fn wait_until_loaded(keepers: &Keepers) -> Result<()> {
    let shared = &keepers.shared;
    shared.board.wait_until(|it| it.loaded_globals == shared.plan.globals.len()).await;
    for copy in &*shared.globals {
        copy.read().as_ref().map(|store| store.read(&[], &mut Vec::new())).transpose()?;
    }
    Ok(())
}

/// Loads the copy again after damage or a gap. Tasks that look for it meanwhile are given back.
async fn keep(keepers: &Keepers, plan: &GlobalPlan, in_use: &RwLock<Option<Store>>) -> Result<()> {
    let (shared, aside) = (&keepers.shared, RwLock::new(None));
    // No task runs before the first load has ended.
    let mut loading = in_use;
    loop {
        let error = match load(keepers, plan, loading).await {
            Ok(follower) => {
                let store = loading.write().take();
                (*in_use.write(), loading) = (store, &aside);
                shared.board.update(|status| status.loaded_globals += 1);
                let Err(error) = Follower { copy: in_use, ..follower }.follow().await;
                shared.board.update(|status| status.loaded_globals -= 1);
                error
            }
            Err(error) => error,
        };
        if !error.is_passing() {
            return Err(error);
        }
        let stores = [in_use, &aside].map(|copy| copy.write().take());
        for store in stores.into_iter().flatten() {
            store.abandon().await;
        }
        shared.wait_out(error).await?;
    }
}

async fn load<'a>(
    keepers: &'a Keepers,
    plan: &'a GlobalPlan,
    copy: &'a RwLock<Option<Store>>,
) -> Result<Follower<'a>> {
    let (store, marker, ends) = open(keepers, plan).await?;
    *copy.write() = Some(store);
    let mut follower = Follower { keepers, plan, copy, marker, partitions: Vec::new(), next: 0 };
    follower.add_partitions(&ends)?;
    while follower.partitions.iter().any(|it| it.position < ends.get(&it.at).map_or(0, |it| it.1)) {
        follower.advance().await?;
    }
    tracing::info!(table = plan.name, "a global table has loaded");
    Ok(follower)
}

type Bounds = BTreeMap<TopicPartition, (i64, i64)>;

/// Opens the copy, and wipes it unless reading on from it gives what reading afresh would.
async fn open(keepers: &Keepers, plan: &GlobalPlan) -> Result<(Store, Marker, Bounds)> {
    let Keepers { shared, storage, .. } = keepers;
    let (topic, now_ms) =
        (shared.catalog.get().described[&plan.topic], shared.platform().wall_clock_ms());
    let partitions =
        (0..topic.shape.partitions).map(|at| TopicPartition::new(Arc::clone(&plan.topic), at));
    let bounds = log_bounds(&shared.client, &Vec::from_iter(partitions)).await?;
    let mut store = storage.open(&plan.id(), plan.residence)?;
    if let Some(marker) = store.marker() {
        let is_stale = now_ms.saturating_sub(marker.current_at_ms) > topic.tombstone_retention_ms;
        let mut is_usable = marker.log_id == topic.id;
        for (at, &(start, end)) in &bounds {
            let position = GlobalPlan::position(&mut store, at.partition)?.unwrap_or(start);
            is_usable &= position == end || (!is_stale && (start..end).contains(&position));
        }
        if is_usable {
            return Ok((store, marker, bounds));
        }
        tracing::warn!(table = plan.name, "loading afresh, since the copy may have missed records");
        store.abandon().await;
        storage.wipe(&plan.id())?;
        store = storage.open(&plan.id(), plan.residence)?;
    }
    Ok((
        store,
        Marker { log_id: topic.id, next_offset: 0, leader_epoch: -1, current_at_ms: now_ms },
        bounds,
    ))
}

struct Follower<'a> {
    keepers: &'a Keepers,
    plan: &'a GlobalPlan,
    copy: &'a RwLock<Option<Store>>,
    marker: Marker,
    partitions: Vec<Partition>,
    /// Whose turn it is to be looked at first.
    next: usize,
}

struct Partition {
    at: TopicPartition,
    reader: PartitionReader,
    position: i64,
    is_at_end: bool,
}

impl Follower<'_> {
    async fn follow(mut self) -> Result<Infallible> {
        loop {
            self.advance().await?;
        }
    }

    fn add_partitions(&mut self, bounds: &Bounds) -> Result<()> {
        let count = self.keepers.shared.catalog.get().layout.partitions(&self.plan.topic);
        for partition in self.partitions.len() as i32..count {
            let at = TopicPartition::new(Arc::clone(&self.plan.topic), partition);
            let copied = self.change(|store| Ok(GlobalPlan::position(store, partition)?))?;
            let position = copied.or(bounds.get(&at).map(|&(start, _)| start)).unwrap_or(0);
            let reader = self.keepers.fetcher.open(at.clone(), position);
            self.partitions.push(Partition { at, reader, position, is_at_end: false });
        }
        Ok(())
    }

    async fn advance(&mut self) -> Result<()> {
        let Keepers { shared, storage, .. } = self.keepers;
        storage.room().await;
        let fetched = poll_fn(|cx| {
            for _ in 0..self.partitions.len() {
                self.next = (self.next + 1) % self.partitions.len();
                if let Poll::Ready(fetched) = self.partitions[self.next].reader.poll_next(cx) {
                    return Poll::Ready(fetched);
                }
            }
            Poll::Pending
        });
        match shared.platform().timeout(QUIET_INTERVAL, fetched).await {
            Some(Ok(fetched)) => self.apply(fetched)?,
            // Opening the copy again finds out what it is still worth.
            Some(Err(
                error @ (millpond_kafka::Error::OffsetOutOfRange { .. }
                | millpond_kafka::Error::LogTruncated { .. }),
            )) => {
                let message =
                    format!("global table `{}` has missed records: {error}", self.plan.name);
                return Err(Error::passing(ErrorKind::DataLoss, message));
            }
            Some(Err(error)) => return Err(error.into()),
            None => self.change(|_| Ok(()))?,
        }
        yield_now().await;
        self.add_partitions(&Bounds::new())
    }

    fn apply(
        &mut self,
        Fetched { batches, next_offset, last_stable_offset, .. }: Fetched,
    ) -> Result<()> {
        let (shared, plan, partition) =
            (&self.keepers.shared, self.plan, &mut self.partitions[self.next]);
        let offset = std::mem::replace(&mut partition.position, next_offset);
        partition.is_at_end = next_offset >= last_stable_offset;
        let from =
            RecordId { topic: Arc::clone(&plan.topic), partition: partition.at.partition, offset };
        let (mut counts, policy) = (Counts::default(), shared.config.error_policy);
        counts.skipped =
            self.change(|store| Ok(plan.apply(store, &batches, (&from, next_offset), policy)?))?;
        shared.board.add_counts(counts);
        Ok(())
    }

    /// Workers see the copy only between these calls, when all of it is committed.
    fn change<T>(&mut self, change: impl FnOnce(&mut Store) -> Result<T>) -> Result<T> {
        let shared = &self.keepers.shared;
        let (mut copy, now_ms) = (self.copy.write(), shared.platform().wall_clock_ms());
        let store = copy.as_mut().expect("it is open until the instance closes");
        let changed = change(store);
        store.seal(now_ms);
        self.marker.next_offset =
            self.partitions.iter().map(|it| it.position).fold(0, i64::wrapping_add);
        if !self.partitions.is_empty() && self.partitions.iter().all(|it| it.is_at_end) {
            self.marker.current_at_ms = now_ms;
        }
        store.commit(self.marker)?;
        shared.sizes.note(self.plan.id(), StoreSize::of_bytes(store));
        changed
    }
}
