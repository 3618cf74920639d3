//! Bringing a byte store up to date while no task has it.

use millpond_batch::Batch;
use millpond_state::{Marker, Storage, Store};

use super::StoreSize;
use crate::error::{Outcome, state_error};
use crate::plan::StorePlan;
use crate::time::Clocks;
use crate::{RecordId, TaskError};

impl StorePlan {
    /// Opens one partition of it.
    pub fn open(&self, storage: &Storage, partition: i32) -> millpond_state::Result<Store> {
        match self.store.format.time_of() {
            Some(time_of) => storage.open_expiring(&self.id(partition), self.residence, time_of),
            None => storage.open(&self.id(partition), self.residence),
        }
    }

    /// What the marker of a copy must say, to be from the topic with this id and in this format.
    ///
    /// The low half is the topic's alone.
    pub fn log_id(&self, topic_id: u128) -> u128 {
        topic_id ^ u128::from(self.store.format.number()) << 64
    }

    /// Applies a batch of the changelog, from the record at `from` on, without decoding it.
    pub fn restore(&self, store: &mut Store, batch: &Batch, from: &RecordId) -> Outcome {
        let corrupt = |cause| {
            let record = RecordId { offset: batch.header().base_offset, ..from.clone() };
            Box::new(TaskError::CorruptBatch { record, cause })
        };
        let (format, mut records) = (self.store.format, batch.records().map_err(corrupt)?);
        while let Some(record) = records.read().map_err(corrupt)? {
            if let Some(write) =
                format.read_record(&record).filter(|_| record.offset >= from.offset)
            {
                format.apply(store, &write, None).map_err(state_error)?;
            }
        }
        Ok(())
    }

    /// The sizes of a copy whose changelog is needed from `trim` on.
    pub fn size(&self, store: &Store, trim: i64) -> StoreSize {
        let millpond_state::Size { entries, memory_bytes, disk_bytes, .. } = store.size();
        let end =
            store.marker().filter(|_| self.changelog.is_some()).map_or(0, |it| it.next_offset);
        StoreSize {
            entries: entries / self.store.format.entries_per_row(),
            memory_bytes,
            disk_bytes,
            changelog_length: end.saturating_sub(trim).try_into().unwrap_or(0),
            ..StoreSize::default()
        }
    }

    /// The marker of a store with no changelog, which names the input that it has seen: how many
    /// partitions the keys are spread over, and how far its task has come.
    pub fn unlogged_marker(
        &self,
        partitions: i32,
        (offsets, clocks): (impl Iterator<Item = i64>, &Clocks),
        now_ms: i64,
    ) -> Marker {
        Marker {
            log_id: self.log_id(partitions.unsigned_abs().into()),
            next_offset: progress(offsets, clocks.sequence),
            leader_epoch: -1,
            current_at_ms: now_ms,
        }
    }
}

/// A number that rises with each commit of a task.
pub(crate) fn progress(offsets: impl Iterator<Item = i64>, sequence: i64) -> i64 {
    offsets.fold(sequence, i64::wrapping_add)
}

/// Whether a store with no changelog has seen exactly the input that `expected` stands for.
pub fn is_current(found: Marker, expected: Marker) -> bool {
    (found.log_id, found.next_offset) == (expected.log_id, expected.next_offset)
}
