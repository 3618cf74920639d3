//! One partition's batches on their way to its leader.

use std::collections::VecDeque;

use bytes::Bytes;
use millpond_batch::{Batch, UnsentBatch};

use crate::LogPosition;

pub(super) struct Outbox {
    /// Each with its first sequence number.
    unstamped: VecDeque<(UnsentBatch, i32)>,
    /// Kept as they were first sent, so that the broker can tell a retry for what it is.
    unacknowledged: VecDeque<Batch>,
    /// How many of the unacknowledged batches have been sent in this attempt.
    in_flight: usize,
    /// Set once a batch is refused. Answers about those behind it then say nothing of use.
    is_stalled: bool,
    position: Option<LogPosition>,
}

impl Outbox {
    /// Numbers `batches` from `sequence` on, and moves it past them.
    pub(super) fn new(batches: Vec<UnsentBatch>, sequence: &mut i32) -> Self {
        let numbered = batches.into_iter().map(|batch| {
            let first = *sequence;
            // Sequence numbers wrap from the largest `i32` to zero.
            *sequence = first.wrapping_add(batch.record_count()) & i32::MAX;
            (batch, first)
        });
        Self {
            unstamped: numbered.collect(),
            unacknowledged: VecDeque::new(),
            in_flight: 0,
            is_stalled: false,
            position: None,
        }
    }

    /// The next batch to send, if one may be sent now and is no larger than `room`.
    pub(super) fn next_batch(
        &mut self,
        room: usize,
        stamp: impl FnOnce(UnsentBatch, i32) -> Batch,
    ) -> Option<Bytes> {
        // A partition that does not know this producer accepts any sequence number. If it turned
        // the first batch away and took the second, it would refuse the first for ever.
        let awaits_first_acknowledgement = self.position.is_none() && self.in_flight > 0;
        if self.is_stalled || awaits_first_acknowledgement {
            return None;
        }
        if self.in_flight == self.unacknowledged.len() {
            let (batch, sequence) =
                self.unstamped.pop_front_if(|(batch, _)| batch.len() <= room)?;
            self.unacknowledged.push_back(stamp(batch, sequence));
        }
        let batch = self.unacknowledged[self.in_flight].bytes();
        (batch.len() <= room).then(|| {
            self.in_flight += 1;
            batch.clone()
        })
    }

    /// Frees the oldest batch in flight, which the leader has put at `base_offset`.
    pub(super) fn acknowledge(&mut self, base_offset: i64, leader_epoch: i32) {
        let batch = self.unacknowledged.pop_front().expect("each answer is to a batch in flight");
        self.in_flight -= 1;
        let next_offset = base_offset.saturating_add(batch.header().record_count.into());
        self.position = Some(LogPosition { next_offset, leader_epoch });
    }

    pub(super) fn stall(&mut self) {
        self.is_stalled = true;
    }

    pub(super) fn is_stalled(&self) -> bool {
        self.is_stalled
    }

    /// Starts a new attempt from the first unacknowledged batch.
    pub(super) fn rewind(&mut self) {
        self.in_flight = 0;
        self.is_stalled = false;
    }

    pub(super) fn batches_left(&self) -> usize {
        self.unstamped.len() + self.unacknowledged.len()
    }

    /// Where the last acknowledged batch ended.
    pub(super) fn position(&self) -> Option<LogPosition> {
        self.position
    }
}
