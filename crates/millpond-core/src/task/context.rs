use std::sync::Arc;

use millpond_codec::Headers;

use super::TaskStore;
use crate::RecordId;
use crate::epoch::Epoch;
use crate::error::Outcome;
use crate::operator::StepId;
use crate::plan::SubTopology;

/// All that a step can reach, besides its key and value.
pub(crate) struct Context<'a> {
    pub(crate) sub: &'a SubTopology,
    pub(crate) partition: i32,
    pub(crate) origin: Origin,
    pub(crate) headers: &'a mut Headers,
    /// The size of the input record.
    pub(crate) input_bytes: usize,
    pub(crate) stores: &'a mut [Option<TaskStore>],
    pub(crate) epoch: &'a mut Epoch,
}

/// The input record that the current one came from, and the current one's timestamp.
#[derive(Clone, Copy, Default)]
pub(crate) struct Origin {
    /// An index into [`SubTopology::inputs`].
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
        self.origin.record_id(self.sub, self.partition)
    }

    /// Counts a record that a keyed step cannot use.
    pub(crate) fn drop_null(&mut self) {
        self.epoch.drop_null(|| self.origin.record_id(self.sub, self.partition));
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
    fn store(&mut self, index: usize) -> &mut TaskStore {
        self.stores[index].as_mut().expect("a fed store is open")
    }
}

impl Origin {
    fn record_id(&self, sub: &SubTopology, partition: i32) -> RecordId {
        let topic = Arc::clone(&sub.inputs[self.input as usize].topic);
        RecordId { topic, partition, offset: self.offset }
    }
}
