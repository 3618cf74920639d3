use std::sync::Arc;

use millpond_codec::Headers;
use millpond_state::Store;
use parking_lot::RwLockReadGuard;

use super::TaskTime;
use crate::epoch::Epoch;
use crate::error::Outcome;
use crate::operator::StepId;
use crate::plan::SubTopology;
use crate::store::Shelf;
use crate::time::is_valid;
use crate::{RecordId, TaskError};

/// All that a step can reach, besides its key and value.
pub(crate) struct Context<'a> {
    pub(crate) sub: &'a SubTopology,
    pub(crate) partition: i32,
    /// The topic of each of the task's inputs.
    pub(crate) topics: &'a [Arc<str>],
    pub(crate) origin: Origin,
    pub(crate) headers: &'a mut Headers,
    /// The size of the input record.
    pub(crate) input_bytes: usize,
    /// The wall clock, as it was a few records ago at most.
    pub(crate) wall_ms: i64,
    pub(crate) stores: &'a mut [Option<Shelf>],
    /// By index in the plan's globals.
    pub(crate) globals: &'a [RwLockReadGuard<'a, Option<Store>>],
    pub(crate) time: &'a mut TaskTime,
    pub(crate) epoch: &'a mut Epoch,
}

/// The input record that the current one came from, and the current one's timestamp.
#[derive(Clone, Copy)]
pub(crate) struct Origin {
    /// An index into the task's inputs.
    pub(crate) input: u32,
    pub(crate) offset: i64,
    pub(crate) timestamp: i64,
}

impl Context<'_> {
    #[inline]
    pub(crate) fn enter(&self, step: StepId) {
        self.epoch.probe.set(step);
    }

    #[inline]
    pub(crate) fn running_step(&self) -> StepId {
        self.epoch.probe.get()
    }

    pub(crate) fn record_id(&self) -> RecordId {
        self.origin.record_id(self.topics, self.partition)
    }

    /// The record's timestamp, for a step that goes by it.
    #[inline]
    pub(crate) fn event_time(&self) -> Outcome<i64> {
        self.check_time(self.origin.timestamp)
    }

    #[inline]
    pub(crate) fn check_time(&self, time: i64) -> Outcome<i64> {
        if is_valid(time, self.wall_ms) { Ok(time) } else { Err(self.invalid_time(time)) }
    }

    /// Counts a record that a keyed step cannot use.
    pub(crate) fn drop_null(&mut self) {
        self.epoch.drop_null(|| self.origin.record_id(self.topics, self.partition));
    }

    /// Counts a record that came after its time.
    pub(crate) fn count_late(&mut self) {
        self.epoch.count_late(|| self.origin.record_id(self.topics, self.partition));
    }

    /// Counts what a lookup came to. A record that is left out for its null key is no miss.
    #[inline]
    pub(crate) fn count_miss(&mut self, is_miss: bool, is_left_out_as_null: bool) {
        if is_left_out_as_null {
            self.drop_null();
        } else {
            self.epoch.counts.misses += u64::from(is_miss);
        }
    }

    /// Runs a closure of another step, which a panic is then put down to.
    pub(crate) fn within<T>(&self, step: StepId, closure: impl FnOnce() -> T) -> T {
        let caller = self.running_step();
        self.enter(step);
        let result = closure();
        self.enter(caller);
        result
    }

    /// The same, for a shorter while.
    #[inline]
    pub(crate) fn reborrow(&mut self) -> Context<'_> {
        let Self { headers, stores, time, epoch, .. } = self;
        Context { headers, stores, time, epoch, ..*self }
    }

    /// Lends out a store's decoded rows, so that they can be shown to the steps that follow.
    #[inline]
    pub(crate) fn with_cache<Cache: 'static>(
        &mut self,
        store: usize,
        work: impl FnOnce(&mut Cache, &mut Self) -> Outcome,
    ) -> Outcome {
        let mut cache = self.store(store).cache.take().expect("no store feeds itself directly");
        let outcome = work(cache.downcast_mut().expect("a store made its own cache"), self);
        self.store(store).cache = Some(cache);
        outcome
    }

    #[inline]
    pub(crate) fn store(&mut self, index: usize) -> &mut Shelf {
        self.stores[index].as_mut().expect("a fed store is open")
    }

    #[cold]
    fn invalid_time(&self, time: i64) -> Box<TaskError> {
        let step = self.epoch.plan.describe_step(self.running_step()).to_owned();
        Box::new(TaskError::InvalidTime { record: self.record_id(), step, time })
    }
}

impl Origin {
    /// For what no record has set off.
    pub(crate) fn of_clock(timestamp: i64) -> Self {
        Self { input: 0, offset: RecordId::NO_OFFSET, timestamp }
    }

    pub(crate) fn is_record(&self) -> bool {
        self.offset != RecordId::NO_OFFSET
    }

    fn record_id(&self, topics: &[Arc<str>], partition: i32) -> RecordId {
        let topic = Arc::clone(&topics[self.input as usize]);
        RecordId { topic, partition, offset: self.offset }
    }
}
