//! Reading committed batches ahead of their use.
//!
//! Each reader has a `slot`, which holds its position and what has been fetched for it. One
//! background `driver` asks the `plan` what to do next, runs each `exchange` with a broker, and
//! puts the outcome in the slots. `memory` counts what readers still hold, and `committed` drops
//! what they must not see.

mod committed;
mod driver;
mod exchange;
mod memory;
mod plan;
mod slot;

use std::collections::BTreeMap;
use std::fmt;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use memory::Memory;
use millpond_batch::Batch;
use parking_lot::Mutex;
use slot::{Slot, SlotId};
use tokio::sync::{Notify, oneshot};

use crate::{Client, Result, TopicPartition};

/// What a [`Fetcher`] may spend.
#[derive(Clone, Copy, Debug)]
pub struct FetchConfig {
    /// Prefetching stops while this much is held, by the fetcher or in batches that it handed out.
    ///
    /// A reader that is waiting gets a fetch regardless, and a batch of any size arrives whole.
    pub max_buffered_bytes: usize,
    /// The least time between two polls of a broker for partitions that are caught up. More saves
    /// CPU on a trickle of records, and delays them.
    pub min_poll_interval: Duration,
}

/// The next stretch of a partition's log.
#[derive(Clone, Debug)]
pub struct Fetched {
    /// Its committed, non-empty data batches. The first may start before the reader's position.
    pub batches: Vec<Batch>,
    /// The reader's new position, past markers, aborted batches and whatever compaction removed.
    pub next_offset: i64,
    /// The leader epoch under which the log reached that position, once the reader has moved.
    pub leader_epoch: Option<i32>,
    /// How far the log could be read at the time.
    pub last_stable_offset: i64,
}

/// Prefetches for any number of [`PartitionReader`]s, within one memory budget that clones share.
#[derive(Clone)]
pub struct Fetcher {
    shared: Arc<Shared>,
    _keep_driving: Arc<oneshot::Sender<()>>,
}

struct Shared {
    slots: Mutex<Slots>,
    memory: Arc<Memory>,
    /// Tells the driver that there may be something new to do.
    replan: Arc<Notify>,
}

#[derive(Default)]
struct Slots {
    open: BTreeMap<SlotId, Slot>,
    ever_opened: u64,
}

impl Fetcher {
    /// Starts a background task, which ends when the fetcher and all its readers are dropped.
    pub fn new(client: &Client, config: FetchConfig) -> Self {
        let replan = Arc::new(Notify::new());
        let memory = Arc::new(Memory::new(config.max_buffered_bytes, replan.clone()));
        let shared = Arc::new(Shared { slots: Mutex::default(), memory, replan });
        let (keep_driving, dropped) = oneshot::channel();
        let driver = driver::run(client.clone(), config, shared.clone(), dropped);
        client.platform().spawn(Box::pin(driver));
        Self { shared, _keep_driving: Arc::new(keep_driving) }
    }

    /// Starts to fetch `partition` from `offset`.
    pub fn open(&self, partition: TopicPartition, offset: i64) -> PartitionReader {
        let mut slots = self.shared.slots.lock();
        let id = SlotId(slots.ever_opened);
        slots.ever_opened += 1;
        slots.open.insert(id, Slot::new(partition.clone(), offset, self.shared.memory.account()));
        self.shared.replan.notify_one();
        PartitionReader { fetcher: self.clone(), id, partition }
    }

    /// The bytes that count against [`FetchConfig::max_buffered_bytes`] now.
    pub fn buffered_bytes(&self) -> usize {
        self.shared.memory.held()
    }
}

/// Reads one partition's committed data, in order. Dropping it stops its fetching.
///
/// It waits out any outage. An error comes after all that was read before it, and is final.
pub struct PartitionReader {
    fetcher: Fetcher,
    id: SlotId,
    partition: TopicPartition,
}

impl PartitionReader {
    /// The partition that it reads.
    pub fn partition(&self) -> &TopicPartition {
        &self.partition
    }

    /// Gives the next stretch of the log, or arranges to wake `cx` when there is one.
    ///
    /// There is one for the broker's first answer, and then whenever the position or the last
    /// stable offset has moved, even if there are no batches to show for it.
    pub fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Result<Fetched>> {
        let shared = &self.fetcher.shared;
        let mut slots = shared.slots.lock();
        let slot = slots.open.get_mut(&self.id).expect("a slot lives as long as its reader");
        let urgency = slot.urgency();
        let next = slot.poll_next(cx);
        if !slot.is_busy && slot.urgency() > urgency {
            shared.replan.notify_one();
        }
        next
    }

    /// Waits for [`poll_next`](Self::poll_next). Nothing is lost if the future is dropped.
    pub async fn next(&mut self) -> Result<Fetched> {
        poll_fn(|cx| self.poll_next(cx)).await
    }
}

impl Drop for PartitionReader {
    fn drop(&mut self) {
        self.fetcher.shared.slots.lock().open.remove(&self.id);
        self.fetcher.shared.replan.notify_one();
    }
}

impl fmt::Debug for Fetcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fetcher").field("buffered", &self.buffered_bytes()).finish_non_exhaustive()
    }
}

impl fmt::Debug for PartitionReader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PartitionReader")
            .field("partition", &self.partition)
            .finish_non_exhaustive()
    }
}
