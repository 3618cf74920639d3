//! A task, while a worker has it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::{Context, Poll};

use millpond_core::epoch::Epoch;
use millpond_core::task::{Task, TaskId};
use millpond_kafka::{CommittedOffset, PartitionReader, TopicPartition};
use tokio::sync::oneshot;

use crate::Result;
use crate::runtime::board::Board;
use crate::runtime::lease::Tenure;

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
    /// Whether it starts from a position that is not its committed offset.
    pub(crate) has_new_position: bool,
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
        let phase = if loan.has_new_position { Phase::Anchoring } else { Phase::Processing };
        Self { loan, phase, sealed: None, reported_no_backlog: false }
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
        self.loan.task.has_moved() || self.loan.task.is_caught_up() != self.reported_no_backlog
    }

    pub(super) fn is_released(&self) -> bool {
        self.phase == Phase::Released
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
        Ok(task.process(epoch, limit)? > 0 || was_fed)
    }

    /// Puts its rows into the epoch, and its offsets into `offsets` if it has done anything.
    pub(super) fn seal(
        &mut self,
        epoch: &mut Epoch,
        now_ms: i64,
        offsets: &mut BTreeMap<TopicPartition, CommittedOffset>,
    ) -> Result<()> {
        let Loan { id, task, .. } = &mut self.loan;
        if task.has_moved() || self.phase == Phase::Anchoring {
            offsets.extend(task.positions().map(|(topic, offset)| {
                let committed = CommittedOffset { offset, metadata: String::new() };
                (TopicPartition::new(Arc::clone(topic), id.partition), committed)
            }));
        }
        task.seal(epoch, now_ms)?;
        self.sealed = Some(task.is_caught_up());
        if self.phase == Phase::Releasing {
            self.phase = Phase::Released;
        }
        Ok(())
    }

    pub(super) fn finish_commit(
        &mut self,
        board: &Board,
        owned_at_ms: i64,
        written: impl Fn(&Arc<str>) -> Option<(i64, i32)>,
    ) -> Result<()> {
        // A task that arrived after the seal has no part in this commit.
        let Some(no_backlog) = self.sealed.take() else { return Ok(()) };
        self.loan.task.commit(owned_at_ms, written)?;
        if self.phase == Phase::Anchoring {
            self.phase = Phase::Processing;
        }
        if std::mem::replace(&mut self.reported_no_backlog, no_backlog) != no_backlog {
            board.update_task(self.id(), |task| task.has_no_backlog = no_backlog);
        }
        Ok(())
    }

    pub(super) fn give_back(self, is_committed: bool) {
        let Loan { task, give_back, .. } = self.loan;
        // If the keeper has gone, dropping the stores is safe.
        let _ = give_back.send(Returned { task, is_committed });
    }
}
