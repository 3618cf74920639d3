//! What Kafka's log cleaner would leave of a log.

use std::collections::BTreeMap;

use millpond_batch::{Batch, Record};

use super::{Log, Stored, VALIDATED};

/// How much [`Cluster::compact`](crate::Cluster::compact) removes, besides overwritten and aborted
/// records. The default is a cleaner's first pass; the options are what later passes do.
///
/// ```
/// let long_after = millpond_broker::Compaction::default().drop_tombstones().remove_markers();
/// ```
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct Compaction {
    drop_tombstones: bool,
    remove_markers: bool,
    drop_empty_batches: bool,
}

impl Compaction {
    /// Also removes tombstones, as when `delete.retention.ms` has passed.
    pub fn drop_tombstones(self) -> Self {
        Self { drop_tombstones: true, ..self }
    }

    /// Also removes transaction markers, even one that ends the log.
    pub fn remove_markers(self) -> Self {
        Self { remove_markers: true, ..self }
    }

    /// Also removes the empty batches that Kafka keeps in place of the log's last batch and each
    /// producer's. A fetch below the end of the log may then return nothing at all.
    pub fn drop_empty_batches(self) -> Self {
        Self { drop_empty_batches: true, ..self }
    }
}

impl Log {
    /// Cleans up to the last stable offset.
    pub(crate) fn compact(&mut self, options: Compaction) {
        let mut latest = BTreeMap::new();
        self.for_each_committed(|record| {
            if let Some(key) = record.key {
                latest.insert(key.to_vec(), record.offset);
            }
        });
        let is_live = |record: &Record<'_>| {
            record.key.and_then(|key| latest.get(key)) == Some(&record.offset)
                && (record.value.is_some() || !options.drop_tombstones)
        };

        let stable_end = self.stable_end();
        let dirty: Vec<_> = self.batches.drain(..self.position(stable_end)).collect();
        for Stored { batch, corrupt } in dirty.into_iter().rev() {
            let cleaned = if batch.header().is_control() {
                batch.retain(|_| !options.remove_markers)
            } else {
                batch.retain(is_live)
            };
            let batch = cleaned.expect(VALIDATED);
            let holds_place =
                !options.drop_empty_batches && self.needs_placeholder(&batch, stable_end);
            if batch.header().record_count > 0 || holds_place {
                self.batches.push_front(Stored { batch, corrupt });
            }
        }
        if options.remove_markers {
            self.finished.retain(|it| it.marker_offset >= stable_end);
        }
    }

    fn needs_placeholder(&self, batch: &Batch, cleaned_end: i64) -> bool {
        batch.header().next_offset() == cleaned_end || self.producers.is_latest(batch.header())
    }
}
