//! Output records, encoded straight into a batch for their partition.

use std::collections::HashMap;
use std::error::Error;
use std::sync::Arc;

use millpond_batch::{BatchBuilder, BufferPool, HEADER_BYTES, NewRecord, UnsentBatch};

use crate::error::{Outcome, show_key};
use crate::plan::{OutputId, OutputKind, OutputPlan, check_name};
use crate::{RecordId, TaskError};

/// Larger batches save brokers little, and would fall out of the CPU's cache before their checksum.
const TARGET_BATCH_BYTES: usize = 256 << 10;

/// What an epoch needs of the world in the middle of a record. These calls may block.
pub trait Outlet: Send {
    /// Describes a topic, or gives `None` if it does not exist.
    fn shape(&mut self, topic: &str) -> Result<Option<TopicShape>, Box<dyn Error + Send + Sync>>;

    /// Takes output ahead of the seal, because one record's results do not fit in the epoch.
    ///
    /// They must be committed with the rest of the epoch, or not at all.
    fn send_early(
        &mut self,
        batches: Vec<PartitionBatches>,
    ) -> Result<(), Box<dyn Error + Send + Sync>>;
}

/// What a writer must know about a topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TopicShape {
    /// At least one.
    pub partitions: i32,
    /// Its `max.message.bytes`.
    pub max_batch_bytes: usize,
}

impl TopicShape {
    /// Kafka's default for `max.message.bytes`.
    pub const DEFAULT_MAX_BATCH_BYTES: usize = (1 << 20) + 12;
}

/// What an epoch wrote to one partition.
#[derive(Debug)]
pub struct PartitionBatches {
    /// The topic.
    pub topic: Arc<str>,
    /// What the topic is for.
    pub kind: OutputKind,
    /// The partition.
    pub partition: i32,
    /// At least one batch, in order.
    pub batches: Vec<UnsentBatch>,
}

pub(crate) struct Output {
    /// The plan's outputs, and then the topics that records have chosen.
    topics: Vec<TopicOutput>,
    by_name: HashMap<Arc<str>, OutputId, foldhash::fast::RandomState>,
    pool: BufferPool,
    outlet: Box<dyn Outlet>,
    bytes: usize,
    overflow_bytes: usize,
    sent_early: bool,
}

struct TopicOutput {
    plan: OutputPlan,
    shape: TopicShape,
    partitions: Vec<PartitionOutput>,
}

#[derive(Default)]
struct PartitionOutput {
    open: Option<BatchBuilder>,
    full: Vec<UnsentBatch>,
    /// Starting a batch at the size of the last one saves growing it.
    last_batch_bytes: usize,
}

/// A record that its topic would refuse.
pub(crate) struct Oversized {
    topic: Arc<str>,
    key: String,
    bytes: usize,
    limit: usize,
}

impl Oversized {
    pub(crate) fn caused_by(self, record: RecordId) -> TaskError {
        let Self { topic, key, bytes, limit } = self;
        TaskError::TooLarge { record, topic, key, bytes, limit }
    }
}

impl Output {
    pub(super) fn new(
        outputs: &[OutputPlan],
        pool: BufferPool,
        outlet: Box<dyn Outlet>,
        overflow_bytes: usize,
    ) -> Outcome<Self> {
        let (topics, by_name) = Default::default();
        let mut output =
            Self { topics, by_name, pool, outlet, bytes: 0, overflow_bytes, sent_early: false };
        for plan in outputs {
            let missing = || TaskError::Outlet(format!("topic `{}` is gone", plan.topic).into());
            output.add(plan.clone())?.ok_or_else(missing)?;
        }
        Ok(output)
    }

    /// Looks up a topic that a record has chosen.
    pub(crate) fn find(&mut self, topic: &str) -> Outcome<Option<OutputId>> {
        match self.by_name.get(topic) {
            // A record must not slip into the application's own topics.
            Some(&id) => Ok((self.topics[id].plan.kind == OutputKind::Results).then_some(id)),
            None if check_name("a topic", topic).is_err() => Ok(None),
            None => self.add(OutputPlan { topic: topic.into(), kind: OutputKind::Results }),
        }
    }

    pub(crate) fn topic(&self, id: OutputId) -> &Arc<str> {
        &self.topics[id].plan.topic
    }

    #[inline]
    pub(crate) fn partitions(&self, id: OutputId) -> i32 {
        self.topics[id].shape.partitions
    }

    #[inline]
    pub(crate) fn check_size(
        &self,
        id: OutputId,
        record: &NewRecord<'_>,
    ) -> Result<(), Box<Oversized>> {
        let limit = self.topics[id].shape.max_batch_bytes;
        if HEADER_BYTES + record.size_bound() <= limit || record.size_alone() <= limit {
            return Ok(());
        }
        let (topic, key) = (Arc::clone(self.topic(id)), show_key(record.key));
        Err(Box::new(Oversized { topic, key, bytes: record.size_alone(), limit }))
    }

    /// Adds a record that has passed [`check_size`](Self::check_size).
    #[inline]
    pub(crate) fn write(
        &mut self,
        id: OutputId,
        partition: i32,
        record: &NewRecord<'_>,
    ) -> Outcome {
        let topic = &mut self.topics[id];
        let max_bytes = topic.shape.max_batch_bytes.min(TARGET_BATCH_BYTES);
        let target = &mut topic.partitions[partition as usize];
        let batch = match &mut target.open {
            Some(open) if open.len() + record.size_bound() <= max_bytes => open,
            _ => target.start_batch(&self.pool),
        };
        let before = batch.len();
        batch.push(record);
        self.bytes += batch.len() - before;
        if self.bytes > self.overflow_bytes { self.send_early() } else { Ok(()) }
    }

    #[inline]
    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    #[inline]
    pub(super) fn has_sent_early(&self) -> bool {
        self.sent_early
    }

    pub(super) fn take(&mut self) -> Vec<PartitionBatches> {
        self.sent_early = false;
        self.drain(|_| true)
    }

    pub(super) fn refresh(&mut self) -> Outcome {
        for topic in &mut self.topics {
            if let Some(shape) = self.outlet.shape(&topic.plan.topic).map_err(TaskError::Outlet)? {
                topic.reshape(shape);
            }
        }
        Ok(())
    }

    fn add(&mut self, plan: OutputPlan) -> Outcome<Option<OutputId>> {
        let Some(shape) = self.outlet.shape(&plan.topic).map_err(TaskError::Outlet)? else {
            return Ok(None);
        };
        let id = self.topics.len();
        self.by_name.insert(Arc::clone(&plan.topic), id);
        let mut topic = TopicOutput { plan, shape, partitions: Vec::new() };
        topic.reshape(shape);
        self.topics.push(topic);
        Ok(Some(id))
    }

    /// Changelogs stay for the seal: at least once, they must follow all the output of their rows.
    #[cold]
    fn send_early(&mut self) -> Outcome {
        self.sent_early = true;
        let batches = self.drain(|kind| !matches!(kind, OutputKind::Changelog(_)));
        Ok(self.outlet.send_early(batches).map_err(TaskError::Outlet)?)
    }

    fn drain(&mut self, wanted: impl Fn(OutputKind) -> bool) -> Vec<PartitionBatches> {
        self.bytes = 0;
        let mut drained = Vec::new();
        for TopicOutput { plan, partitions, .. } in &mut self.topics {
            for (partition, output) in (0..).zip(partitions).filter(|_| wanted(plan.kind)) {
                output.finish_batch();
                if !output.full.is_empty() {
                    let (topic, batches) =
                        (Arc::clone(&plan.topic), std::mem::take(&mut output.full));
                    drained.push(PartitionBatches { topic, kind: plan.kind, partition, batches });
                }
            }
        }
        drained
    }
}

impl TopicOutput {
    fn reshape(&mut self, shape: TopicShape) {
        self.shape = shape;
        let count = self.partitions.len().max(shape.partitions as usize);
        self.partitions.resize_with(count, PartitionOutput::default);
    }
}

impl PartitionOutput {
    #[cold]
    fn start_batch(&mut self, pool: &BufferPool) -> &mut BatchBuilder {
        self.finish_batch();
        // Memory is counted by what batches hold, so a partition gets a large one only while busy.
        let capacity =
            if self.full.is_empty() { self.last_batch_bytes / 4 } else { self.last_batch_bytes };
        self.open.insert(BatchBuilder::new(pool, capacity.min(TARGET_BATCH_BYTES)))
    }

    fn finish_batch(&mut self) {
        if let Some(open) = self.open.take() {
            self.last_batch_bytes = open.len();
            self.full.push(open.finish());
        }
    }
}
