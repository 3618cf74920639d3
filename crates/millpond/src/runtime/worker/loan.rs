//! A task, while a worker has it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::{Context, Poll};

use millpond_core::epoch::Epoch;
use millpond_core::task::{Position, Task, TaskId};
use millpond_core::time::Frontiers;
use millpond_kafka::{CommittedOffset, PartitionReader, TopicPartition};
use tokio::sync::oneshot;

use crate::runtime::lease::Tenure;
use crate::runtime::{Shared, purge};
use crate::{Event, Result};

const ANNOUNCE_INTERVAL_MS: i64 = 1000;

/// What a task's keeper tells its worker.
pub(crate) enum Command {
    Run(Box<Loan>),
    /// Commit the task's work, and give it back.
    Release(TaskId),
}

/// A restored task.
pub(crate) struct Loan {
    pub(crate) id: TaskId,
    pub(crate) tenure: Tenure,
    pub(crate) task: Task,
    /// One for each of the task's inputs.
    pub(crate) readers: Vec<PartitionReader>,
    /// Whether its starting point must be committed before it does anything.
    pub(crate) must_anchor: bool,
    pub(crate) give_back: oneshot::Sender<Returned>,
}

pub(crate) struct Returned {
    pub(crate) task: Task,
    /// If not, its stores hold work that may never commit, and must be reopened.
    pub(crate) is_committed: bool,
}

pub(super) struct Running {
    loan: Loan,
    phase: Phase,
    /// While its epoch is in flight: whether it had no backlog at the seal.
    sealed: Option<bool>,
    reported_no_backlog: bool,
    /// While its tables are loading: when listeners may next hear of that.
    announce_at_ms: Option<i64>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    /// Its position is committed before it does anything, so that state never exists without
    /// offsets, and `latest` is not looked up twice.
    Anchoring,
    Processing,
    /// It takes no more records, and waits for a seal.
    Releasing,
    /// It has nothing in the open epoch, and is free to go once the sealed one has committed.
    Released,
}

impl Running {
    pub(super) fn new(loan: Loan) -> Self {
        let phase = if loan.must_anchor { Phase::Anchoring } else { Phase::Processing };
        let announce_at_ms = loan.task.left_to_load().map(|_| i64::MIN);
        Self { loan, phase, sealed: None, reported_no_backlog: false, announce_at_ms }
    }

    pub(super) fn id(&self) -> &TaskId {
        &self.loan.id
    }

    pub(super) fn tenure(&self) -> Tenure {
        self.loan.tenure
    }

    pub(super) fn needs_commit_now(&self) -> bool {
        matches!(self.phase, Phase::Anchoring | Phase::Releasing)
    }

    pub(super) fn has_news(&self) -> bool {
        let task = &self.loan.task;
        task.has_moved()
            || task.is_caught_up() != self.reported_no_backlog
            || task.left_to_load().is_some() != self.announce_at_ms.is_some()
    }

    pub(super) fn is_released(&self) -> bool {
        self.phase == Phase::Released
    }

    /// The wall-clock time at which it will have work, even with no input.
    pub(super) fn wakes_at_ms(&self) -> Option<i64> {
        self.loan.task.wakes_at_ms().filter(|_| self.phase == Phase::Processing)
    }

    pub(super) fn expect(&mut self, frontiers: &Frontiers) {
        self.loan.task.expect(frontiers);
    }

    pub(super) fn release(&mut self) {
        if self.phase != Phase::Released {
            self.phase = Phase::Releasing;
        }
    }

    /// Feeds the inputs that have run dry, and processes up to `limit` records.
    ///
    /// Says whether it got anywhere. If not, it is waiting for a fetch that will wake `cx`.
    pub(super) fn step(
        &mut self,
        cx: &mut Context<'_>,
        epoch: &mut Epoch,
        limit: usize,
        wall_ms: i64,
    ) -> Result<bool> {
        if self.phase != Phase::Processing {
            return Ok(false);
        }
        let Loan { task, readers, .. } = &mut self.loan;
        let mut was_fed = false;
        for (input, reader) in task.inputs_mut().iter_mut().zip(readers) {
            match input.is_drained().then(|| reader.poll_next(cx)) {
                None | Some(Poll::Pending) => {}
                Some(Poll::Ready(Ok(fetched))) => {
                    input.feed(fetched.batches, fetched.next_offset, fetched.last_stable_offset);
                    was_fed = true;
                }
                // The keeper measures the gap when it reopens the task, and applies the reset policy.
                Some(Poll::Ready(Err(millpond_kafka::Error::OffsetOutOfRange { .. }))) => {
                    self.phase = Phase::Releasing;
                    return Ok(true);
                }
                Some(Poll::Ready(Err(error))) => return Err(error.into()),
            }
        }
        Ok(task.process(epoch, limit, wall_ms)? || was_fed)
    }

    /// Puts its rows into the epoch, and its offsets into `offsets` if it has done anything.
    pub(super) fn seal(
        &mut self,
        epoch: &mut Epoch,
        now_ms: i64,
        offsets: &mut BTreeMap<TopicPartition, CommittedOffset>,
    ) -> Result<()> {
        let Loan { id, task, .. } = &mut self.loan;
        for Position { topic, offset, metadata } in
            task.seal(epoch, now_ms, self.phase == Phase::Anchoring)?
        {
            offsets.insert(
                TopicPartition::new(topic, id.partition),
                CommittedOffset { offset, metadata },
            );
        }
        self.sealed = Some(task.is_caught_up());
        if self.phase == Phase::Releasing {
            self.phase = Phase::Released;
        }
        Ok(())
    }

    pub(super) fn finish_commit(
        &mut self,
        shared: &Shared,
        owned_at_ms: i64,
        written: impl Fn(&Arc<str>) -> Option<(i64, i32)>,
    ) -> Result<()> {
        // A task that arrived after the seal has no part in this commit.
        let Some(no_backlog) = self.sealed.take() else { return Ok(()) };
        self.loan.task.commit(owned_at_ms, written)?;
        let partition = self.id().partition;
        self.loan.task.report(|store, size, trim| {
            shared.sizes.note(store.id(partition), size);
            let is_ours_to_trim = trim > 0 && store.policy.broker_retention_ms().is_none();
            if let Some(changelog) = store.changelog.clone().filter(|_| is_ours_to_trim) {
                purge::note_trim(shared, TopicPartition::new(changelog, partition), trim);
            }
        });
        self.report_loading(shared);
        if self.phase == Phase::Anchoring {
            self.phase = Phase::Processing;
        }
        if std::mem::replace(&mut self.reported_no_backlog, no_backlog) != no_backlog {
            shared.board.update_task(self.id(), |task| task.has_no_backlog = no_backlog);
        }
        Ok(())
    }

    fn report_loading(&mut self, shared: &Shared) {
        let Some(announce_at_ms) = self.announce_at_ms else { return };
        let (task, now_ms) = (self.id().clone(), shared.platform().wall_clock_ms());
        match self.loan.task.left_to_load() {
            Some(_) if now_ms < announce_at_ms => {}
            Some(remaining) => {
                tracing::info!(%task, remaining, "loading tables");
                shared.board.announce(Event::Loading { task, remaining });
                self.announce_at_ms = Some(now_ms.saturating_add(ANNOUNCE_INTERVAL_MS));
            }
            None => {
                shared.board.announce(Event::Loaded { task: task.clone() });
                shared.board.update_task(&task, |task| task.is_loading = false);
                self.announce_at_ms = None;
            }
        }
    }

    /// It is given back even if a close hook fails.
    pub(super) fn give_back(self, epoch: &mut Epoch, is_committed: bool) -> Result<()> {
        let Loan { mut task, give_back, .. } = self.loan;
        let closed = task.close(epoch);
        // If the keeper has gone, dropping the stores is safe.
        let _ = give_back.send(Returned { task, is_committed });
        Ok(closed?)
    }
}
