//! A thread that runs tasks, and seals their work into epochs.

mod loan;
mod outlet;
mod turns;

use std::collections::BTreeMap;
use std::future::{pending, poll_fn};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use loan::Running;
pub(super) use loan::{Command, Loan, Returned};
use millpond_batch::BufferPool;
use millpond_core::epoch::{Counts, Epoch, EpochSettings};
use millpond_core::time::Frontiers;
use millpond_kafka::{Recovery, TopicPartition};
use millpond_state::Storage;
use outlet::WorkerOutlet;
use tokio::sync::{mpsc, watch};
use turns::Turns;

use super::commit::{Commit, Committer, Pending, Written, tenure_ended};
use super::lease::{Lease, Tenure};
use super::watchdog::{Excuse, Pulse};
use super::{Shared, yield_now};
use crate::{Error, ErrorKind, Result};

/// Idle stores are sealed this often, so that they can spill and keep their markers current.
const IDLE_SEAL_INTERVAL: Duration = Duration::from_secs(1);

/// Each failure in a row halves the epoch, in case its size is the cause. This many stop the app.
const MAX_FAILURES: u32 = 12;

pub(super) struct Worker {
    shared: Arc<Shared>,
    storage: Storage,
    commands: mpsc::UnboundedReceiver<Command>,
    committer: Committer,
    lease: watch::Receiver<Lease>,
    is_paused: watch::Receiver<bool>,
    frontiers: watch::Receiver<Arc<Frontiers>>,
    pulse: Arc<Pulse>,
    /// The tenure in which all of its tasks were granted.
    tenure: Tenure,
    turns: Turns,
    epoch: Epoch,
    in_flight: Option<(Sealed, Pending)>,
    sealed_at: Instant,
    /// The last seal that had something to commit. Work that follows a quiet spell goes at once.
    committed_at: Instant,
    topics_refreshed_at: Instant,
    /// Kept from one wait to the next, since setting a timer wakes the I/O thread.
    timer: Option<(Instant, BoxFuture<'static, ()>)>,
    /// The same, for the next wall-clock time at which a task has work.
    alarm: Option<(i64, BoxFuture<'static, ()>)>,
    failures: u32,
    halvings: u32,
}

/// What the worker remembers of an epoch until it is committed.
struct Sealed {
    counts: Counts,
    owned_at_ms: i64,
}

enum Wake {
    Committed(Result<Written>),
    Command(Option<Command>),
    Surveyed,
    Other,
}

impl Worker {
    pub(super) fn new(
        shared: Arc<Shared>,
        storage: Storage,
        pool: BufferPool,
        committer: Committer,
        commands: mpsc::UnboundedReceiver<Command>,
    ) -> Result<Self> {
        let settings = EpochSettings {
            max_bytes: shared.budget.epoch_bytes,
            max_cached_bytes: shared.budget.cache_bytes,
            error_policy: shared.config.error_policy,
            round_trip_updates: false,
            idle_timeout: shared.config.idle_timeout,
        };
        let excuse = Excuse::default();
        let outlet = WorkerOutlet::new(Arc::clone(&shared), committer.clone(), excuse.clone());
        let epoch = Epoch::new(
            (Arc::clone(&shared.plan), Arc::clone(&shared.globals)),
            settings,
            pool,
            Box::new(outlet),
        )?;
        let now = shared.platform().now();
        Ok(Self {
            lease: shared.lease.subscribe(),
            is_paused: shared.is_paused.subscribe(),
            frontiers: shared.findings.frontiers.subscribe(),
            pulse: Arc::new(Pulse::new(epoch.probe(), excuse)),
            tenure: Tenure::default(),
            turns: Turns::default(),
            in_flight: None,
            sealed_at: now,
            committed_at: now,
            topics_refreshed_at: now,
            timer: None,
            alarm: None,
            failures: 0,
            halvings: 0,
            shared,
            storage,
            commands,
            committer,
            epoch,
        })
    }

    pub(super) fn pulse(&self) -> Arc<Pulse> {
        Arc::clone(&self.pulse)
    }

    /// Works until nothing can lend it a task any more.
    pub(super) async fn run(mut self) -> Result<()> {
        loop {
            match self.advance().await {
                Ok(true) => yield_now().await,
                Ok(false) => return Ok(()),
                Err(error) => self.give_up(error).await,
            }
        }
    }

    /// Does the next thing that there is to do, and says whether to go on.
    async fn advance(&mut self) -> Result<bool> {
        self.check_tenure()?;
        let mut seal_at = self.next_seal();
        if seal_at.is_some_and(|due| due <= self.shared.platform().now()) {
            self.seal()?;
            seal_at = self.next_seal();
        }
        match self.work_or_wait(seal_at).await? {
            Wake::Committed(written) => {
                let (sealed, _) = self.in_flight.take().expect("a commit was in flight");
                self.finish_commit(sealed, &written?)?;
                (self.failures, self.halvings) = (0, self.halvings.saturating_sub(1));
                self.epoch.set_max_bytes(self.shared.budget.epoch_bytes >> self.halvings);
            }
            Wake::Command(Some(Command::Run(loan))) => self.adopt(*loan).await?,
            Wake::Command(Some(Command::Release(task))) => self.turns.release(&task),
            Wake::Command(None) => return Ok(false),
            Wake::Surveyed => {
                let frontiers = Arc::clone(&self.frontiers.borrow());
                self.turns.iter_mut().for_each(|task| task.expect(&frontiers));
            }
            Wake::Other => {}
        }
        Ok(true)
    }

    async fn work_or_wait(&mut self, seal_at: Option<Instant>) -> Result<Wake> {
        if self.timer.as_ref().map(|&(due, _)| due) != seal_at {
            self.timer = seal_at.map(|due| (due, self.shared.platform().sleep_until(due)));
        }
        let has_room = self.storage.has_room();
        let may_process = has_room && !self.epoch.is_full() && !*self.is_paused.borrow_and_update();
        self.set_alarm();
        let Self { shared, turns, epoch, pulse, in_flight, timer, alarm, .. } = self;
        let committed = async {
            let Some((_, commit)) = in_flight else { return pending().await };
            commit.outcome().await
        };
        let processed = poll_fn(|cx| pulse.watch(|| turns.poll(cx, epoch, shared.platform())));
        tokio::select! {
            biased;
            written = committed => return Ok(Wake::Committed(written)),
            command = self.commands.recv() => return Ok(Wake::Command(command)),
            _ = self.lease.changed() => {}
            _ = self.is_paused.changed() => {}
            _ = self.frontiers.changed() => return Ok(Wake::Surveyed),
            () = rings(timer) => self.timer = None,
            () = self.storage.room(), if !has_room => {}
            outcome = processed, if may_process => outcome?,
            () = rings(alarm), if may_process => self.alarm = None,
        }
        Ok(Wake::Other)
    }

    /// One that rings too early, as after a step of the wall clock, costs only a look at the tasks.
    fn set_alarm(&mut self) {
        let Some(due_ms) = self.turns.iter().filter_map(Running::wakes_at_ms).min() else { return };
        if self.alarm.as_ref().is_none_or(|&(set_ms, _)| due_ms < set_ms) {
            let platform = self.shared.platform();
            let wait_ms = due_ms.saturating_sub(platform.wall_clock_ms()).max(0).unsigned_abs();
            let wait = Duration::from_millis(wait_ms).min(IDLE_SEAL_INTERVAL);
            self.alarm = Some((due_ms, platform.sleep_until(platform.now() + wait)));
        }
    }

    /// When the open epoch should be sealed. At most one is in flight.
    fn next_seal(&self) -> Option<Instant> {
        if self.in_flight.is_some() || self.turns.is_empty() {
            None
        } else if self.epoch.is_full() || self.turns.iter().any(Running::needs_commit_now) {
            Some(self.sealed_at)
        } else if self.turns.iter().any(Running::has_news) {
            Some(self.committed_at + self.shared.config.commit_interval)
        } else {
            Some(self.sealed_at + IDLE_SEAL_INTERVAL)
        }
    }

    fn seal(&mut self) -> Result<()> {
        let platform = self.shared.platform();
        let (now, now_ms) = (platform.now(), platform.wall_clock_ms());
        let mut offsets = BTreeMap::new();
        self.pulse.watch(|| {
            self.turns
                .iter_mut()
                .try_for_each(|task| task.seal(&mut self.epoch, now_ms, &mut offsets))
        })?;
        let epoch = self.epoch.seal();
        let sealed = Sealed { counts: epoch.counts, owned_at_ms: self.check_tenure()? };
        self.sealed_at = now;
        if offsets.is_empty() {
            assert!(epoch.batches.is_empty(), "output must be committed with its task's offsets");
            self.finish_commit(sealed, &Written::new())?;
        } else {
            self.committed_at = now;
            let commit = Commit { tenure: self.tenure, batches: epoch.batches, offsets };
            self.in_flight = Some((sealed, self.committer.commit(commit)));
        }
        if now - self.topics_refreshed_at >= self.shared.config.metadata_max_age {
            self.topics_refreshed_at = now;
            self.epoch.refresh_topics()?;
        }
        Ok(())
    }

    fn finish_commit(&mut self, sealed: Sealed, written: &Written) -> Result<()> {
        self.shared.board.add_counts(sealed.counts);
        for task in self.turns.iter_mut() {
            let partition = task.id().partition;
            task.finish_commit(&self.shared, sealed.owned_at_ms, |changelog| {
                let end = written.get(&TopicPartition::new(Arc::clone(changelog), partition))?;
                Some((end.next_offset, end.leader_epoch))
            })?;
        }
        self.pulse.watch(|| self.turns.return_released(&mut self.epoch))
    }

    async fn adopt(&mut self, loan: Loan) -> Result<()> {
        if let Err(error) = self.check_tenure() {
            self.give_up(error).await;
        }
        let mut task = Running::new(loan);
        if task.tenure() != self.tenure {
            return task.give_back(&mut self.epoch, false);
        }
        task.expect(&self.frontiers.borrow());
        self.turns.add(task);
        // A table that is loaded first may be waiting for a survey.
        self.shared.findings.is_wanted.notify_one();
        Ok(())
    }

    /// Fails if the tasks may have had another owner. Else gives a time at which they had none.
    fn check_tenure(&mut self) -> Result<i64> {
        let lease = self.lease.borrow_and_update();
        let was = std::mem::replace(&mut self.tenure, lease.tenure);
        if was == lease.tenure || self.turns.is_empty() {
            Ok(lease.confirmed_at_ms)
        } else {
            Err(tenure_ended())
        }
    }

    /// Drops the open epoch, settles the sealed one, and gives every task back to be reopened.
    async fn give_up(&mut self, error: Error) {
        let board = &self.shared.board;
        // An outage or a lost tenure says nothing about the work itself.
        let is_repeatable =
            error.recovery() == Some(Recovery::Reopen) || error.kind() == ErrorKind::State;
        self.failures += u32::from(is_repeatable);
        if !error.is_passing() {
            board.fail(error);
        } else if self.failures >= MAX_FAILURES {
            let message = format!(
                "{MAX_FAILURES} attempts at the same input failed, the last because {error}"
            );
            board.fail(Error::new(error.kind(), message));
        } else {
            tracing::warn!("going back to the last commit: {error}");
            self.halvings = self.halvings.max(self.failures);
            self.epoch.set_max_bytes(self.shared.budget.epoch_bytes >> self.halvings);
        }

        self.epoch.discard();
        if let Some((sealed, mut commit)) = self.in_flight.take()
            && commit.outcome().await.is_ok()
        {
            self.shared.board.add_counts(sealed.counts);
        }
        // Frozen buffers that wait for this commit must not hold up other workers meanwhile.
        if let Err(error) = self.pulse.watch(|| self.turns.return_all_spoiled(&mut self.epoch)) {
            self.shared.board.fail(error);
        }
        if let Err(error) = self.committer.abort().outcome().await {
            self.shared.board.fail(error);
        }
        self.tenure = self.lease.borrow_and_update().tenure;
    }
}

async fn rings<T>(timer: &mut Option<(T, BoxFuture<'static, ()>)>) {
    let Some((_, sleep)) = timer else { return pending().await };
    sleep.await;
}
