//! What a byte store holds.
//!
//! A row is its timestamp, in eight big-endian bytes, and then its value. The changelog has the
//! bare value, with the timestamp on the record, as Java writes it.

use millpond_batch::Batch;
use millpond_state::{Marker, Store};

use crate::error::{Outcome, state_error};
use crate::{RecordId, TaskError};

pub(super) const TIMESTAMP_BYTES: usize = 8;

/// Leaves `buffer` ready for the value to be appended.
pub(super) fn begin_row(buffer: &mut Vec<u8>, timestamp: i64) {
    buffer.clear();
    buffer.extend_from_slice(&timestamp.to_be_bytes());
}

pub(super) fn split_row(row: &[u8]) -> Option<(i64, &[u8])> {
    row.split_first_chunk().map(|(timestamp, value)| (i64::from_be_bytes(*timestamp), value))
}

/// Applies a batch of a changelog to a store, from the record at `from` on, without decoding it.
///
/// Returns how many records it applied.
pub fn restore(store: &mut Store, batch: &Batch, from: &RecordId) -> Outcome<u64> {
    let corrupt = |cause| {
        let record = RecordId { offset: batch.header().base_offset, ..from.clone() };
        Box::new(TaskError::CorruptBatch { record, cause })
    };
    let (mut records, mut row, mut applied) = (batch.records().map_err(corrupt)?, Vec::new(), 0);
    while let Some(record) = records.read().map_err(corrupt)? {
        let Some(key) = record.key.filter(|_| record.offset >= from.offset) else { continue };
        match record.value {
            Some(value) => {
                begin_row(&mut row, record.timestamp);
                row.extend_from_slice(value);
                store.put(key, &row).map_err(state_error)?;
            }
            None => store.delete(key).map_err(state_error)?,
        }
        applied += 1;
    }
    Ok(applied)
}

/// The marker of a store with no changelog, which names the input that it has seen: how many
/// partitions the keys are spread over, and the sum of its task's offsets.
pub fn unlogged_marker(partitions: i32, offsets: impl Iterator<Item = i64>, now_ms: i64) -> Marker {
    let (log_id, next_offset) = (partitions.unsigned_abs().into(), progress(offsets));
    Marker { log_id, next_offset, leader_epoch: -1, current_at_ms: now_ms }
}

/// A number that rises whenever one of a task's offsets does.
pub(crate) fn progress(offsets: impl Iterator<Item = i64>) -> i64 {
    offsets.fold(0, i64::wrapping_add)
}

/// Whether a store with no changelog has seen exactly the input that `expected` stands for.
pub fn is_current(found: Marker, expected: Marker) -> bool {
    (found.log_id, found.next_offset) == (expected.log_id, expected.next_offset)
}
