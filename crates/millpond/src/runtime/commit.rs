//! Commits one worker's epochs, in order, while the worker builds the next.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use millpond_core::epoch::PartitionBatches;
use millpond_core::plan::OutputKind;
use millpond_kafka::{
    CommittedOffset, Generation, LogPosition, Producer, ProducerConfig, Recovery, TopicPartition,
    TransactionConfig,
};
use tokio::sync::{mpsc, oneshot};

use super::lease::Tenure;
use super::{Shared, purge};
use crate::{Error, ErrorKind, Guarantee, Result};

/// Where a commit's writes ended, in each partition.
pub(super) type Written = BTreeMap<TopicPartition, LogPosition>;

/// A sealed epoch.
pub(super) struct Commit {
    /// The tenure in which its tasks were held.
    pub(super) tenure: Tenure,
    pub(super) batches: Vec<PartitionBatches>,
    /// The offsets of every task that wrote or moved. Committing them is what fences a former owner.
    pub(super) offsets: BTreeMap<TopicPartition, CommittedOffset>,
}

enum Job {
    SendEarly(Vec<PartitionBatches>),
    Commit(Commit),
    Abort,
}

type Reply = oneshot::Sender<Result<Written>>;

/// Takes a worker's jobs. The worker bounds the queue, by waiting for its answers.
#[derive(Clone)]
pub(super) struct Committer(mpsc::UnboundedSender<(Job, Reply)>);

/// The answer to a job.
pub(super) struct Pending(oneshot::Receiver<Result<Written>>);

impl Committer {
    /// Also gives the future that does the work, and ends when all clones are dropped.
    ///
    /// Its first act is to fence the producer that this worker had before a restart.
    pub(super) fn new(
        shared: Arc<Shared>,
        worker: usize,
    ) -> (Self, impl Future<Output = Result<()>>) {
        let (jobs, mut queue) = mpsc::unbounded_channel::<(Job, Reply)>();
        let work = async move {
            let transaction = TransactionConfig {
                id: shared.transactional_id(&shared.process_id, worker),
                timeout: shared.config.transaction_timeout,
            };
            let is_transactional = shared.config.guarantee == Guarantee::ExactlyOnce;
            let config = ProducerConfig {
                transaction: is_transactional.then_some(transaction),
                compression: shared.config.compression,
            };
            let start = || async { Ok(Producer::start(&shared.client, config.clone()).await?) };
            let producer = shared.persist(start).await?;
            let mut writer = Writer { shared, producer, is_transactional, failure: None };
            while let Some((job, reply)) = queue.recv().await {
                let _ = reply.send(writer.run(job).await);
            }
            Ok(())
        };
        (Self(jobs), work)
    }

    pub(super) fn commit(&self, commit: Commit) -> Pending {
        self.submit(Job::Commit(commit))
    }

    /// Sends part of the open epoch. If that fails, so does the epoch's commit.
    pub(super) fn send_early(&self, batches: Vec<PartitionBatches>) -> Pending {
        self.submit(Job::SendEarly(batches))
    }

    /// Settles whatever was sent before. After a failure, every other job fails until this is done.
    pub(super) fn abort(&self) -> Pending {
        self.submit(Job::Abort)
    }

    fn submit(&self, job: Job) -> Pending {
        let (reply, pending) = oneshot::channel();
        // If the committer has gone, the dropped reply says so.
        let _ = self.0.send((job, reply));
        Pending(pending)
    }
}

impl Pending {
    /// Waits for the answer. Nothing is lost if the wait is dropped.
    pub(super) async fn outcome(&mut self) -> Result<Written> {
        let gone = |_| Error::new(ErrorKind::Stopped, "the instance stopped before a commit ended");
        (&mut self.0).await.map_err(gone)?
    }
}

struct Writer {
    shared: Arc<Shared>,
    producer: Producer,
    is_transactional: bool,
    /// Later work builds on the work that failed, so it must fail too.
    failure: Option<Error>,
}

impl Writer {
    async fn run(&mut self, job: Job) -> Result<Written> {
        let outcome = match (job, &self.failure) {
            (Job::Abort, _) => self.abort().await.map(|()| Written::new()),
            (_, Some(failure)) => Err(failure.clone()),
            (Job::SendEarly(batches), None) => self.send(batches).await,
            (Job::Commit(commit), None) => self.commit(commit).await,
        };
        self.failure = outcome.as_ref().err().cloned();
        outcome
    }

    async fn commit(&mut self, Commit { tenure, batches, offsets }: Commit) -> Result<Written> {
        self.generation(tenure)?;
        let written = match self.is_transactional {
            true => self.send(batches).await?,
            false => self.send_in_order(tenure, batches).await?,
        };
        self.send_offsets(tenure, &offsets).await?;
        self.producer.commit().await?;
        purge::note_committed(&self.shared, &offsets);
        self.shared.findings.is_wanted.notify_one();
        Ok(written)
    }

    async fn send(&mut self, batches: Vec<PartitionBatches>) -> Result<Written> {
        let addressed =
            |it: PartitionBatches| (TopicPartition::new(it.topic, it.partition), it.batches);
        Ok(self.producer.send(batches.into_iter().map(addressed).collect()).await?)
    }

    /// With no transaction, a store must never get ahead of what follows it, or a replay could take
    /// a record for done. So output goes first, and then changelogs from the last store to the first.
    async fn send_in_order(
        &mut self,
        tenure: Tenure,
        batches: Vec<PartitionBatches>,
    ) -> Result<Written> {
        let mut stages = BTreeMap::<_, Vec<_>>::new();
        for partition in batches {
            let store = match partition.kind {
                OutputKind::Changelog(store) => Some(Reverse(store)),
                OutputKind::Results | OutputKind::Repartition => None,
            };
            stages.entry(store).or_default().push(partition);
        }
        let mut written = Written::new();
        for batches in stages.into_values() {
            self.wait_for_live_session(tenure).await?;
            written.append(&mut self.send(batches).await?);
        }
        Ok(written)
    }

    /// With no transaction, nothing else keeps a former owner from overwriting newer rows.
    async fn wait_for_live_session(&self, tenure: Tenure) -> Result<()> {
        let Shared { config, lease, .. } = &*self.shared;
        let platform = self.shared.platform();
        loop {
            self.generation(tenure)?;
            let silent_ms = platform.wall_clock_ms().abs_diff(lease.borrow().confirmed_at_ms);
            if u128::from(silent_ms) < config.session_timeout.as_millis() {
                return Ok(());
            }
            platform.sleep(config.heartbeat_interval).await;
        }
    }

    /// A rebalance that leaves the tenure unbroken costs only a retry under the new generation.
    async fn send_offsets(
        &mut self,
        tenure: Tenure,
        offsets: &BTreeMap<TopicPartition, CommittedOffset>,
    ) -> Result<()> {
        let mut lease = self.shared.lease.subscribe();
        loop {
            lease.mark_unchanged();
            let generation = self.generation(tenure)?;
            match self.producer.send_offsets(&generation, offsets).await {
                Err(error) if error.recovery() == Recovery::Rejoin => {
                    self.shared.lease.send_if_modified(|lease| {
                        lease.refused_generation = Some(generation);
                        false
                    });
                    let pause = self.shared.config.heartbeat_interval;
                    self.shared.platform().timeout(pause, lease.changed()).await;
                }
                outcome => return Ok(outcome?),
            }
        }
    }

    /// The outcome of what was sent may be unknown. It is never guessed: a new producer epoch
    /// settles it, and tasks learn it from their committed offsets when they reopen.
    async fn abort(&mut self) -> Result<()> {
        while let Err(error) = self.producer.reset().await {
            self.shared.wait_out(error.into()).await?;
        }
        Ok(())
    }

    fn generation(&self, tenure: Tenure) -> Result<Generation> {
        self.shared.lease.borrow().generation_for(tenure).cloned().ok_or_else(tenure_ended)
    }
}

pub(super) fn tenure_ended() -> Error {
    Error::passing(ErrorKind::Group, "this instance lost its place in the group")
}
