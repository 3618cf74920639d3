//! Picking the committed data out of a fetched stretch of log.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use bytes::Bytes;
use kafka_protocol::messages::fetch_response::AbortedTransaction;
use millpond_batch::{Batch, BatchError, Control};

/// What a walk over fetched bytes found.
#[derive(Debug, Default)]
pub(super) struct Stretch {
    pub(super) batches: Vec<Batch>,
    pub(super) next_offset: i64,
    /// Of the last batch passed, whether or not it was kept.
    pub(super) leader_epoch: Option<i32>,
    pub(super) largest_batch_bytes: usize,
    /// What is wrong with the batch at `next_offset`, if the walk ended there.
    pub(super) damage: Option<BatchError>,
}

impl Stretch {
    /// Walks `log`, which was fetched from `offset` and may end in part of a batch.
    pub(super) fn read(log: Bytes, offset: i64, aborted: Vec<AbortedTransaction>) -> Self {
        let mut stretch = Self { next_offset: offset, ..Self::default() };
        stretch.damage = stretch.walk(log, aborted).err();
        stretch
    }

    fn walk(
        &mut self,
        mut log: Bytes,
        mut upcoming: Vec<AbortedTransaction>,
    ) -> Result<(), BatchError> {
        upcoming.sort_by_key(|transaction| Reverse(transaction.first_offset));
        // Producers whose transaction, at this point of the log, is one that was aborted.
        let mut aborting = BTreeSet::new();
        while let Some(batch) = Batch::split_from(&mut log)? {
            let header = *batch.header();
            while let Some(begun) = upcoming.pop_if(|it| it.first_offset < header.next_offset()) {
                aborting.insert(begun.producer_id.0);
            }
            if batch.control()? == Some(Control::Abort) {
                aborting.remove(&header.producer_id);
            }
            self.largest_batch_bytes = self.largest_batch_bytes.max(batch.bytes().len());
            if header.next_offset() <= self.next_offset {
                continue;
            }
            self.next_offset = header.next_offset();
            self.leader_epoch = Some(header.leader_epoch).filter(|&epoch| epoch >= 0);
            let is_aborted = header.is_transactional() && aborting.contains(&header.producer_id);
            if !is_aborted && !header.is_control() && header.record_count > 0 {
                self.batches.push(batch);
            }
        }
        Ok(())
    }
}
