//! The driver's stand-in for a cluster: committed batches in memory.

use std::collections::BTreeMap;
use std::error::Error;
use std::sync::Arc;

use millpond_batch::{Batch, Compression, ProducerStamp, UnsentBatch};
use parking_lot::Mutex;

use crate::epoch::{Outlet, PartitionBatches, TopicShape};

#[derive(Clone)]
pub(super) struct Topics(Arc<Mutex<Logs>>);

struct Logs {
    partition_counts: BTreeMap<String, i32>,
    committed: BTreeMap<(String, i32), Vec<Batch>>,
    /// Where each log starts, once it has been trimmed.
    starts: BTreeMap<(String, i32), i64>,
    /// Sent ahead of their seal, and not yet committed.
    early: Vec<PartitionBatches>,
}

impl Topics {
    pub(super) fn new(partition_counts: BTreeMap<String, i32>) -> Self {
        Self(Arc::new(Mutex::new(Logs {
            partition_counts,
            committed: BTreeMap::new(),
            starts: BTreeMap::new(),
            early: vec![],
        })))
    }

    pub(super) fn partitions(&self, topic: &str) -> Option<i32> {
        self.0.lock().partition_counts.get(topic).copied()
    }

    pub(super) fn append(&self, topic: &str, partition: i32, batch: UnsentBatch) {
        let end = self.end(topic, partition);
        let batch = batch.stamp(ProducerStamp::NONE, Compression::None).with_position(end, 0);
        self.0.lock().committed.entry((topic.to_owned(), partition)).or_default().push(batch);
    }

    pub(super) fn commit(&self, sealed: Vec<PartitionBatches>) {
        let early = std::mem::take(&mut self.0.lock().early);
        for PartitionBatches { topic, partition, batches, .. } in early.into_iter().chain(sealed) {
            batches.into_iter().for_each(|batch| self.append(&topic, partition, batch));
        }
    }

    pub(super) fn abort(&self) {
        self.0.lock().early.clear();
    }

    pub(super) fn end(&self, topic: &str, partition: i32) -> i64 {
        self.with_log(topic, partition, |log| {
            log.last().map_or(0, |last| last.header().next_offset())
        })
    }

    pub(super) fn start(&self, topic: &str, partition: i32) -> i64 {
        self.0.lock().starts.get(&(topic.to_owned(), partition)).copied().unwrap_or(0)
    }

    pub(super) fn trim(&self, topic: &str, partition: i32, start: i64) {
        self.0.lock().starts.insert((topic.to_owned(), partition), start);
    }

    /// The batches that hold `offset` and all after it.
    pub(super) fn fetch(&self, topic: &str, partition: i32, offset: i64) -> Vec<Batch> {
        self.with_log(topic, partition, |log| {
            log[log.partition_point(|batch| batch.header().next_offset() <= offset)..].to_vec()
        })
    }

    fn with_log<T>(&self, topic: &str, partition: i32, read: impl FnOnce(&[Batch]) -> T) -> T {
        read(self.0.lock().committed.get(&(topic.to_owned(), partition)).map_or(&[], Vec::as_slice))
    }
}

impl Outlet for Topics {
    fn shape(&mut self, topic: &str) -> Result<Option<TopicShape>, Box<dyn Error + Send + Sync>> {
        let max_batch_bytes = TopicShape::DEFAULT_MAX_BATCH_BYTES;
        Ok(self.partitions(topic).map(|partitions| TopicShape { partitions, max_batch_bytes }))
    }

    fn send_early(
        &mut self,
        batches: Vec<PartitionBatches>,
    ) -> Result<(), Box<dyn Error + Send + Sync>> {
        self.0.lock().early.extend(batches);
        Ok(())
    }
}
