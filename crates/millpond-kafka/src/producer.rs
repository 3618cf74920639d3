//! Writing batches exactly once, with or without transactions.

mod identity;
mod outbox;
mod pipeline;
mod request;
mod transaction;

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use identity::Identity;
use millpond_batch::{Compression, UnsentBatch};
use outbox::Outbox;
use pipeline::Pipeline;
use transaction::Transactions;

use crate::net::Connections;
use crate::{Client, CommittedOffset, Error, Generation, Recovery, Result, TopicPartition};

/// How a [`Producer`] writes.
#[derive(Clone, Debug)]
pub struct ProducerConfig {
    /// With `None`, the producer is only idempotent: its own retries add no duplicates.
    pub transaction: Option<TransactionConfig>,
    /// How batches are compressed.
    pub compression: Compression,
}

/// Who a transactional producer is.
#[derive(Clone, Debug)]
pub struct TransactionConfig {
    /// The transactional id. Starting a producer fences all earlier ones that have the same id.
    pub id: String,
    /// How long a transaction may stay open before the broker aborts it.
    pub timeout: Duration,
}

/// Where a write ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LogPosition {
    /// The offset after the last record written.
    pub next_offset: i64,
    /// The epoch of the leader that acknowledged it, as metadata last showed it. A produce response
    /// has no epoch, so this lags for a short while if the same leader is elected again.
    pub leader_epoch: i32,
}

/// Writes batches, and commits them together with a group's offsets.
///
/// A transaction is any number of [`send`](Self::send) calls, then
/// [`send_offsets`](Self::send_offsets), then [`commit`](Self::commit).
///
/// After a call that failed or was dropped midway, nobody knows what the brokers hold, and every
/// call but [`reset`](Self::reset) gives [`Error::ProducerUnsettled`].
pub struct Producer {
    session: Session,
    compression: Compression,
    transactions: Option<Transactions>,
    /// Cleared while a call runs, so that dropping its future counts as a failure.
    is_settled: bool,
}

/// A producer's standing with the brokers.
struct Session {
    client: Client,
    connections: Connections,
    identity: Identity,
    /// The next sequence number for each partition written under this identity.
    sequences: BTreeMap<TopicPartition, i32>,
    /// The last generation in which a commit outside a transaction went unanswered.
    spent_generation: Option<Generation>,
}

impl Producer {
    /// Starts a producer. A transactional one fences its predecessors, and ends their transaction.
    pub async fn start(client: &Client, config: ProducerConfig) -> Result<Self> {
        let session = Session {
            client: client.clone(),
            connections: client.new_connections(),
            identity: Identity::NONE,
            sequences: BTreeMap::new(),
            spent_generation: None,
        };
        let transactions = config.transaction.map(Transactions::new);
        let mut producer =
            Self { session, compression: config.compression, transactions, is_settled: false };
        producer.reset().await?;
        Ok(producer)
    }

    /// Writes each partition's batches in order, and waits until all in-sync replicas have them.
    ///
    /// It opens a transaction if none is open. Batches are compressed on the polling thread.
    pub async fn send(
        &mut self,
        batches: Vec<(TopicPartition, Vec<UnsentBatch>)>,
    ) -> Result<BTreeMap<TopicPartition, LogPosition>> {
        self.unsettle()?;
        let mut unsent = BTreeMap::<_, Vec<_>>::new();
        for (partition, batches) in batches.into_iter().filter(|(_, it)| !it.is_empty()) {
            unsent.entry(partition).or_default().extend(batches);
        }
        if let Some(transactions) = &mut self.transactions {
            transactions.add_partitions(&mut self.session, unsent.keys().collect()).await?;
        }

        let session = &mut self.session;
        let outboxes = unsent.into_iter().map(|(partition, batches)| {
            let sequence = session.sequences.entry(partition.clone()).or_default();
            (partition, Outbox::new(batches, sequence))
        });
        let outboxes = outboxes.collect();
        let transactions = self.transactions.as_ref();
        let pipeline = Pipeline { session, transactions, compression: self.compression };
        let positions = pipeline.deliver(outboxes).await?;
        self.is_settled = true;
        Ok(positions)
    }

    /// Adds a group's offsets to the transaction, opening one if need be. A producer without
    /// transactions commits them at once.
    ///
    /// The broker refuses them unless `generation` is current, which is what fences a former owner
    /// of the input. After [`Recovery::Rejoin`] the transaction is intact, and this can be called
    /// again with a newer generation.
    pub async fn send_offsets(
        &mut self,
        generation: &Generation,
        offsets: &BTreeMap<TopicPartition, CommittedOffset>,
    ) -> Result<()> {
        if generation.id < 0 {
            return Err(Error::NoGeneration { group: generation.group.clone() });
        }
        self.unsettle()?;
        let session = &mut self.session;
        let outcome = match &mut self.transactions {
            _ if offsets.is_empty() => Ok(()),
            Some(transactions) => transactions.add_offsets(session, generation, offsets).await,
            None => session.commit_offsets(generation, offsets).await,
        };
        self.is_settled = outcome.as_ref().err().is_none_or(|it| it.recovery() == Recovery::Rejoin);
        outcome
    }

    /// Commits the open transaction, if there is one.
    ///
    /// An error does not mean that it was aborted. Only the group's stable offsets can tell, after
    /// a [`reset`](Self::reset).
    pub async fn commit(&mut self) -> Result<()> {
        self.unsettle()?;
        if let Some(transactions) = &mut self.transactions {
            transactions.commit(&mut self.session).await?;
        }
        self.is_settled = true;
        Ok(())
    }

    /// Starts over, as a new producer would. An open transaction is aborted, unless its commit has
    /// already reached the coordinator; nothing sent before can commit later.
    pub async fn reset(&mut self) -> Result<()> {
        self.is_settled = false;
        match &mut self.transactions {
            Some(transactions) => transactions.restart(&mut self.session, Identity::NONE).await?,
            None => self.session.adopt(identity::idempotent(&self.session.client).await?),
        }
        self.is_settled = true;
        Ok(())
    }

    fn unsettle(&mut self) -> Result<()> {
        if std::mem::take(&mut self.is_settled) { Ok(()) } else { Err(Error::ProducerUnsettled) }
    }
}

impl Session {
    /// The unanswered copy of a commit may still arrive, and would undo any later one. Only a new
    /// generation fences it.
    async fn commit_offsets(
        &mut self,
        generation: &Generation,
        offsets: &BTreeMap<TopicPartition, CommittedOffset>,
    ) -> Result<()> {
        if self.spent_generation.as_ref() == Some(generation) {
            return Err(Error::SpentGeneration { group: generation.group.clone() });
        }
        // Sequence numbers already make a late batch harmless.
        self.connections.take_left_unanswered();
        let outcome = self.client.commit_offsets_over(&self.connections, generation, offsets).await;
        if self.connections.take_left_unanswered() {
            self.spent_generation = Some(generation.clone());
        }
        outcome
    }

    fn adopt(&mut self, identity: Identity) {
        self.identity = identity;
        self.sequences.clear();
        // Whatever is still under way carries the old identity.
        self.connections.take_left_unanswered();
    }
}

impl fmt::Debug for Producer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Producer")
            .field("identity", &self.session.identity)
            .field("is_settled", &self.is_settled)
            .finish_non_exhaustive()
    }
}
