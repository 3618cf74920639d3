//! What a partition remembers of each producer, to refuse gaps and to recognise retries.

use std::collections::{BTreeMap, VecDeque};

use millpond_batch::Header;

use crate::state::transaction::Producer;
use crate::state::{ResponseError, Result};

/// Why an idempotent producer may have no more than five requests in flight.
const REMEMBERED_BATCHES: usize = 5;

#[derive(Default)]
pub(super) struct Producers(BTreeMap<i64, History>);

#[derive(Default)]
struct History {
    epoch: i16,
    /// The latest batches of this epoch, oldest first.
    recent: VecDeque<Appended>,
}

struct Appended {
    first_sequence: i32,
    next_sequence: i32,
    base_offset: i64,
}

impl Producers {
    pub(super) fn epoch(&self, id: i64) -> Option<i16> {
        self.0.get(&id).map(|history| history.epoch)
    }

    /// Checks that a batch comes next. For a retry, returns the base offset of the original.
    pub(super) fn check(&self, header: &Header) -> Result<Option<i64>> {
        // A producer that is not known may have expired, so it can start at any sequence number.
        let Some(history) = self.0.get(&header.producer_id) else { return Ok(None) };
        if header.producer_epoch < history.epoch {
            return Err(ResponseError::InvalidProducerEpoch);
        }
        let mut expected = 0;
        if header.producer_epoch == history.epoch {
            let span = (header.base_sequence, next_sequence(header));
            let original =
                history.recent.iter().find(|it| (it.first_sequence, it.next_sequence) == span);
            if let Some(original) = original {
                return Ok(Some(original.base_offset));
            }
            expected = history.recent.back().map_or(0, |last| last.next_sequence);
        }
        if header.base_sequence != expected {
            return Err(ResponseError::OutOfOrderSequenceNumber);
        }
        Ok(None)
    }

    pub(super) fn remember(&mut self, header: &Header, base_offset: i64) {
        let producer = Producer { id: header.producer_id, epoch: header.producer_epoch };
        self.raise_epoch(producer);
        let recent = &mut self.0.entry(producer.id).or_default().recent;
        if recent.len() == REMEMBERED_BATCHES {
            recent.pop_front();
        }
        let (first_sequence, next_sequence) = (header.base_sequence, next_sequence(header));
        recent.push_back(Appended { first_sequence, next_sequence, base_offset });
    }

    pub(super) fn raise_epoch(&mut self, Producer { id, epoch }: Producer) {
        let history = self.0.entry(id).or_default();
        if epoch > history.epoch {
            *history = History { epoch, recent: VecDeque::new() };
        }
    }

    pub(super) fn truncate(&mut self, end: i64) {
        self.0.retain(|_, history| {
            history.recent.retain(|batch| batch.base_offset < end);
            !history.recent.is_empty()
        });
    }

    pub(super) fn retain(&mut self, keep: impl Fn(i64) -> bool) {
        self.0.retain(|&id, _| keep(id));
    }

    /// Whether this is the batch from which Kafka would rebuild its producer's sequence number.
    pub(super) fn is_latest(&self, header: &Header) -> bool {
        let latest = self.0.get(&header.producer_id).and_then(|history| history.recent.back());
        latest.is_some_and(|latest| latest.base_offset == header.base_offset)
    }
}

/// Sequence numbers wrap from `i32::MAX` to 0.
fn next_sequence(header: &Header) -> i32 {
    header.base_sequence.wrapping_add(header.record_count) & i32::MAX
}
