//! Bringing a byte store up to date while no task has it.

use std::panic::{AssertUnwindSafe, catch_unwind};

use millpond_batch::{Batch, Record};
use millpond_state::{Marker, Storage, Store};

use super::StoreSize;
use crate::error::{Outcome, state_error};
use crate::plan::StorePlan;
use crate::task::panic_message;
use crate::time::Clocks;
use crate::{ErrorPolicy, RecordId, TaskError};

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
        let format = self.store.format;
        for_each_record(batch, (from, i64::MAX), ErrorPolicy::Stop, |record, _| {
            let write = format.read_record(record);
            write.map_or(Ok(()), |write| format.apply(store, &write, None).map_err(state_error))
        })
        .map(drop)
    }

    /// Applies the records of a table's own topic from `from` to just before `to`. They are
    /// decoded, so that the same ones are refused as when they were first read.
    pub fn restore_from_own_topic(
        &self,
        store: &mut Store,
        batch: &Batch,
        span: (&RecordId, i64),
        (policy, wall_ms): (ErrorPolicy, i64),
    ) -> Outcome {
        let (format, own) =
            (self.store.format, self.own_topic.as_ref().expect("it is a source table"));
        for_each_record(batch, span, policy, |record, id| {
            let row = blame_panic(&self.name, id, || (own.read)(record, id, wall_ms))?;
            let write = row.as_ref().and_then(|row| format.read_record(row));
            write.map_or(Ok(()), |write| format.apply(store, &write, None).map_err(state_error))
        })
        .map(drop)
    }

    /// Whether rows go by a committed clock, with no tombstone.
    pub fn has_horizon(&self) -> bool {
        self.timing.is_some_and(|timing| timing.keeps_for.is_some())
    }

    /// The sizes of a copy whose changelog is needed from `trim` on.
    pub fn size(&self, store: &Store, trim: i64) -> StoreSize {
        let size = StoreSize::of_bytes(store);
        let end =
            store.marker().filter(|_| self.changelog.is_some()).map_or(0, |it| it.next_offset);
        StoreSize {
            entries: size.entries / self.store.format.entries_per_row(),
            changelog_length: end.saturating_sub(trim).try_into().unwrap_or(0),
            ..size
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

/// Shows `take` the records from `from` to just before `to`, and says how many it refused.
#[inline]
pub(super) fn for_each_record(
    batch: &Batch,
    (from, to): (&RecordId, i64),
    policy: ErrorPolicy,
    mut take: impl FnMut(&Record<'_>, &RecordId) -> Outcome,
) -> Outcome<u64> {
    let mut id = RecordId { offset: batch.header().base_offset, ..from.clone() };
    let corrupt = |id: &RecordId, cause| TaskError::CorruptBatch { record: id.clone(), cause };
    let (mut records, mut skipped) = (batch.records().map_err(|cause| corrupt(&id, cause))?, 0);
    while let Some(record) = records.read().map_err(|cause| corrupt(&id, cause))? {
        id.offset = record.offset;
        match (from.offset..to).contains(&record.offset).then(|| take(&record, &id)) {
            None | Some(Ok(())) => {}
            Some(Err(error)) if policy == ErrorPolicy::Skip && error.is_about_record() => {
                skipped += 1
            }
            Some(Err(error)) => return Err(error),
        }
    }
    Ok(skipped)
}

/// Runs a table's codecs or closures outside any task, and reports their panic as a task would.
#[inline]
pub(super) fn blame_panic<T>(
    table: &str,
    record: &RecordId,
    work: impl FnOnce() -> Outcome<T>,
) -> Outcome<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let (step, message) = (format!("table `{table}`"), panic_message(&*panic).to_owned());
        Err(Box::new(TaskError::Panicked { record: record.clone(), step, message }))
    })
}

/// A number that rises with each commit of a task.
pub(crate) fn progress(offsets: impl Iterator<Item = i64>, sequence: i64) -> i64 {
    offsets.fold(sequence, i64::wrapping_add)
}

/// Whether a store with no changelog has seen exactly the input that `expected` stands for.
pub fn is_current(found: Marker, expected: Marker) -> bool {
    (found.log_id, found.next_offset) == (expected.log_id, expected.next_offset)
}
