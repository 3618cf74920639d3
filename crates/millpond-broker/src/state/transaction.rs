//! The transaction coordinator.
//!
//! Under transaction version 2 (KIP-890) each transaction ends with a new producer epoch, which
//! fences its late requests. Under version 1 the epoch changes only when a producer is fenced, so a
//! late request looks like part of the next transaction.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::time::Duration;

use tokio::time::Instant;

use super::{ResponseError, Result, TopicPartition};

/// Kafka's default `transaction.max.timeout.ms`.
const MAX_TIMEOUT: Duration = Duration::from_secs(15 * 60);
/// The last epoch that a producer is given. The one above is kept for fencing it.
pub(crate) const LAST_EPOCH: i16 = i16::MAX - 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Producer {
    pub(crate) id: i64,
    pub(crate) epoch: i16,
}

/// Something that a transaction writes to, and which must be told how it ended.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Participant {
    Partition(TopicPartition),
    Group(String),
}

/// The end of a transaction, to be written to its participants.
pub(super) struct Markers {
    pub(super) producer: Producer,
    pub(super) commit: bool,
    pub(super) participants: BTreeSet<Participant>,
}

pub(crate) struct Transactions {
    by_id: BTreeMap<String, Transaction>,
    version: i16,
    producer_ids: ProducerIds,
    /// How long after a transaction's end its markers are written.
    marker_delay: Duration,
    /// The least epoch that InitProducerId gives a transactional producer.
    pub(crate) least_epoch: i16,
}

struct Transaction {
    producer: Producer,
    /// What `producer` was before the last change that its holder might not have heard of.
    previous: Option<Producer>,
    timeout: Duration,
    phase: Phase,
    participants: BTreeSet<Participant>,
}

#[derive(Clone, Copy)]
enum Phase {
    Empty,
    Ongoing { abort_at: Instant },
    Ending { commit: bool, marked_as: Producer, since: Instant },
    Ended { commit: bool },
}

#[derive(Default)]
struct ProducerIds(i64);

impl ProducerIds {
    fn allocate(&mut self) -> Producer {
        self.0 += 1;
        Producer { id: self.0, epoch: 0 }
    }

    fn successor(&mut self, producer: Producer) -> Producer {
        match producer.epoch {
            LAST_EPOCH.. => self.allocate(),
            epoch => Producer { epoch: epoch + 1, ..producer },
        }
    }
}

impl Transactions {
    pub(super) fn new(version: i16) -> Self {
        Self {
            by_id: BTreeMap::new(),
            version,
            producer_ids: ProducerIds::default(),
            marker_delay: Duration::ZERO,
            least_epoch: 0,
        }
    }

    pub(crate) fn init_idempotent(&mut self) -> Producer {
        self.producer_ids.allocate()
    }

    /// Fences whoever holds `id`, and gives it to the caller, who may say what it held before.
    pub(crate) fn init(
        &mut self,
        id: &str,
        expected: Option<Producer>,
        timeout: Duration,
        now: Instant,
    ) -> Result<Producer> {
        if timeout.is_zero() || timeout > MAX_TIMEOUT {
            return Err(ResponseError::InvalidTransactionTimeout);
        }
        let mut producer = match self.by_id.get_mut(id) {
            None => self.producer_ids.allocate(),
            Some(transaction) => {
                let is_retry = expected.is_some() && expected == transaction.previous;
                if !is_retry && expected.is_some_and(|held| held.id != transaction.producer.id) {
                    return Err(ResponseError::ProducerFenced);
                }
                match transaction.phase {
                    // Like Kafka, this aborts before it looks at the expected epoch.
                    Phase::Ongoing { .. } => {
                        transaction.fence(self.version, &mut self.producer_ids, now);
                        return Err(ResponseError::ConcurrentTransactions);
                    }
                    Phase::Ending { .. } => return Err(ResponseError::ConcurrentTransactions),
                    _ if is_retry => transaction.producer,
                    _ if expected.is_some_and(|held| held != transaction.producer) => {
                        return Err(ResponseError::ProducerFenced);
                    }
                    _ => self.producer_ids.successor(transaction.producer),
                }
            }
        };
        producer.epoch = producer.epoch.max(self.least_epoch);
        let (phase, participants) = (Phase::Empty, BTreeSet::new());
        let transaction =
            Transaction { producer, previous: expected, timeout, phase, participants };
        self.by_id.insert(id.to_owned(), transaction);
        Ok(producer)
    }

    /// Adds to the producer's transaction, and begins one if there is none.
    pub(crate) fn add(
        &mut self,
        id: &str,
        producer: Producer,
        participants: impl IntoIterator<Item = Participant>,
        now: Instant,
    ) -> Result<()> {
        let transaction = self.writable(id, producer)?;
        if !matches!(transaction.phase, Phase::Ongoing { .. }) {
            transaction.phase = Phase::Ongoing { abort_at: now + transaction.timeout };
        }
        transaction.participants.extend(participants);
        Ok(())
    }

    /// Checks that the producer has added `participant` to a transaction that is still open.
    pub(super) fn verify(
        &mut self,
        id: &str,
        producer: Producer,
        participant: &Participant,
    ) -> Result<()> {
        let added = self.writable(id, producer)?.participants.contains(participant);
        if added { Ok(()) } else { Err(ResponseError::InvalidTxnState) }
    }

    /// Ends a transaction under version 1.
    pub(crate) fn end(
        &mut self,
        id: &str,
        producer: Producer,
        commit: bool,
        now: Instant,
    ) -> Result<()> {
        let transaction = self.by_id.get_mut(id).ok_or(ResponseError::InvalidProducerIdMapping)?;
        transaction.check_holder(producer)?;
        match transaction.phase {
            Phase::Ongoing { .. } => {
                transaction.phase = Phase::Ending { commit, marked_as: producer, since: now };
                Ok(())
            }
            _ => transaction.answer_retry(commit),
        }
    }

    /// Ends a transaction under version 2, and returns the identity to use for the next.
    pub(crate) fn end_and_bump(
        &mut self,
        id: &str,
        producer: Producer,
        commit: bool,
        now: Instant,
    ) -> Result<Producer> {
        let transaction = self.by_id.get_mut(id).ok_or(ResponseError::InvalidProducerIdMapping)?;
        let is_over = matches!(transaction.phase, Phase::Ending { .. } | Phase::Ended { .. });
        if is_over && transaction.previous == Some(producer) {
            return transaction.answer_retry(commit).map(|()| transaction.producer);
        }
        transaction.check_holder(producer)?;
        match transaction.phase {
            Phase::Ending { .. } => return Err(ResponseError::ConcurrentTransactions),
            // A producer that cannot tell whether its writes arrived may abort, but not commit, nothing.
            Phase::Empty | Phase::Ended { .. } if commit => {
                return Err(ResponseError::InvalidTxnState);
            }
            _ => transaction.end_in_next_epoch(commit, &mut self.producer_ids, now),
        }
        Ok(transaction.producer)
    }

    pub(crate) fn delay_markers(&mut self, delay: Duration) {
        self.marker_delay = delay;
    }

    /// The ids of transactions whose markers have not been written.
    pub(crate) fn open(&self) -> impl Iterator<Item = &str> {
        self.by_id
            .iter()
            .filter(|(_, transaction)| transaction.is_open())
            .map(|(id, _)| id.as_str())
    }

    pub(crate) fn forget_idle(&mut self) {
        self.by_id.retain(|_, transaction| transaction.is_open());
    }

    pub(super) fn next_timer(&self) -> Option<Instant> {
        self.by_id.values().filter_map(|transaction| transaction.timer(self.marker_delay)).min()
    }

    pub(super) fn fire_timers(&mut self, now: Instant) -> Vec<Markers> {
        let mut markers = Vec::new();
        for transaction in self.by_id.values_mut() {
            if transaction.timer(self.marker_delay).is_none_or(|due| due > now) {
                continue;
            }
            if let Phase::Ending { commit, marked_as, .. } = transaction.phase {
                let participants = mem::take(&mut transaction.participants);
                markers.push(Markers { producer: marked_as, commit, participants });
                transaction.phase = Phase::Ended { commit };
            } else {
                transaction.fence(self.version, &mut self.producer_ids, now);
            }
        }
        markers
    }

    fn writable(&mut self, id: &str, producer: Producer) -> Result<&mut Transaction> {
        let transaction = self.by_id.get_mut(id).ok_or(ResponseError::InvalidProducerIdMapping)?;
        transaction.check_holder(producer)?;
        match transaction.phase {
            Phase::Ending { .. } => Err(ResponseError::ConcurrentTransactions),
            _ => Ok(transaction),
        }
    }
}

impl Transaction {
    fn check_holder(&self, producer: Producer) -> Result<()> {
        if producer.id != self.producer.id {
            Err(ResponseError::InvalidProducerIdMapping)
        } else if producer.epoch != self.producer.epoch {
            Err(ResponseError::ProducerFenced)
        } else {
            Ok(())
        }
    }

    fn is_open(&self) -> bool {
        matches!(self.phase, Phase::Ongoing { .. } | Phase::Ending { .. })
    }

    fn timer(&self, marker_delay: Duration) -> Option<Instant> {
        match self.phase {
            Phase::Ongoing { abort_at } => Some(abort_at),
            Phase::Ending { since, .. } => since.checked_add(marker_delay),
            Phase::Empty | Phase::Ended { .. } => None,
        }
    }

    /// The answer to an EndTxn that finds no transaction to end.
    fn answer_retry(&self, wants_commit: bool) -> Result<()> {
        match self.phase {
            Phase::Ended { commit } if commit == wants_commit => Ok(()),
            Phase::Ending { commit, .. } if commit == wants_commit => {
                Err(ResponseError::ConcurrentTransactions)
            }
            _ => Err(ResponseError::InvalidTxnState),
        }
    }

    /// Aborts behind the producer's back. Only version 2 lets it recover by naming its old epoch.
    fn fence(&mut self, version: i16, ids: &mut ProducerIds, now: Instant) {
        self.end_in_next_epoch(false, ids, now);
        if version < 2 {
            self.previous = None;
        }
    }

    fn end_in_next_epoch(&mut self, commit: bool, ids: &mut ProducerIds, now: Instant) {
        // Markers keep the old id even on overflow: they must close and fence what it wrote.
        let marked_as = Producer { epoch: self.producer.epoch + 1, ..self.producer };
        self.phase = Phase::Ending { commit, marked_as, since: now };
        self.previous = Some(self.producer);
        self.producer = ids.successor(self.producer);
    }
}
