//! What the instance is doing: the one place where its parts, and its handle, look and write.

use std::collections::BTreeMap;

use millpond_core::epoch::Counts;
use millpond_core::task::TaskId;
use parking_lot::Mutex;
use tokio::sync::{mpsc, watch};

use super::lease::Tenure;
use crate::{Error, Event, State};

pub(crate) struct Board {
    status: watch::Sender<Status>,
    counts: Mutex<Counts>,
    /// Dropped at the end, which ends the listener's thread.
    events: Mutex<Option<mpsc::Sender<Event>>>,
}

#[derive(Default)]
pub(crate) struct Status {
    pub(crate) membership: Membership,
    pub(crate) stage: Stage,
    /// The first error that the instance could not recover from.
    pub(crate) failure: Option<Error>,
    pub(crate) tasks: BTreeMap<TaskId, TaskStatus>,
    /// How many of the global tables have loaded.
    pub(crate) loaded_globals: usize,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Membership {
    #[default]
    NotJoined,
    Rebalancing,
    Settled {
        is_alone: bool,
    },
}

/// How far the instance is through its life. It only moves forward.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    #[default]
    Working,
    /// Asked to stop, and still working while others catch up.
    HandingOver,
    /// Letting go of every task, and taking no more.
    Closing,
    Ended,
}

#[derive(Default)]
pub(crate) struct TaskStatus {
    pub(crate) role: watch::Sender<Role>,
    pub(crate) has_keeper: bool,
    /// Set while a worker has the task, and so may commit for it.
    pub(crate) lent: Option<Tenure>,
    /// Whether it had no input left at its last commit.
    pub(crate) has_no_backlog: bool,
    /// Whether a stream of it is held until its tables have loaded.
    pub(crate) is_loading: bool,
    /// How far the local copy of its state goes, if there is one.
    pub(crate) copy_offset: Option<i64>,
    /// Whether that copy is within the acceptable lag.
    pub(crate) copy_is_current: bool,
}

/// What the instance should do with a task.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Role {
    #[default]
    None,
    /// Keep a copy of its state.
    Follow,
    Run(Grant),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Grant {
    /// Never repeats, so a task that left and came back is opened again, however fast that was.
    pub(crate) number: u64,
    pub(crate) tenure: Tenure,
    pub(crate) worker: usize,
}

impl Board {
    pub(crate) fn new(events: Option<mpsc::Sender<Event>>) -> Self {
        Self {
            status: watch::Sender::default(),
            counts: Mutex::default(),
            events: Mutex::new(events),
        }
    }

    pub(crate) fn read<T>(&self, look: impl FnOnce(&Status) -> T) -> T {
        look(&self.status.borrow())
    }

    /// Waits until `look` gives a value.
    pub(crate) async fn wait_for<T>(&self, mut look: impl FnMut(&Status) -> Option<T>) -> T {
        let mut changes = self.status.subscribe();
        loop {
            if let Some(found) = look(&changes.borrow_and_update()) {
                return found;
            }
            changes.changed().await.expect("the board holds the sender");
        }
    }

    pub(crate) async fn wait_until(&self, mut holds: impl FnMut(&Status) -> bool) {
        self.wait_for(|status| holds(status).then_some(())).await;
    }

    /// Makes one atomic change, and wakes those who wait.
    pub(crate) fn update<T>(&self, change: impl FnOnce(&mut Status) -> T) -> T {
        let mut result = None;
        self.status.send_modify(|status| {
            let from = status.state();
            result = Some(change(status));
            let to = status.state();
            if from != to {
                tracing::debug!(?from, ?to, "state changed");
                self.announce(Event::StateChanged { from, to });
            }
            if status.stage == Stage::Ended {
                self.events.lock().take();
            }
        });
        result.expect("the change has run")
    }

    pub(crate) fn update_task<T>(
        &self,
        task: &TaskId,
        change: impl FnOnce(&mut TaskStatus) -> T,
    ) -> T {
        self.update(|status| change(status.tasks.entry(task.clone()).or_default()))
    }

    /// Notes how far a copy goes. That changes all the time, so it wakes nobody by itself.
    pub(crate) fn note_copy(&self, task: &TaskId, offset: Option<i64>, is_current: bool) {
        self.status.send_if_modified(|status| {
            let task = status.tasks.entry(task.clone()).or_default();
            task.copy_offset = offset;
            std::mem::replace(&mut task.copy_is_current, is_current) != is_current
        });
    }

    pub(crate) fn advance(&self, stage: Stage) {
        self.update(|status| self.advance_in(status, stage));
    }

    /// Stops the instance. The first error is the one reported.
    pub(crate) fn fail(&self, error: Error) {
        self.update(|status| {
            if status.failure.is_none() && status.stage < Stage::Ended {
                tracing::error!("stopping: {error}");
                status.failure = Some(error);
            }
            self.advance_in(status, Stage::Closing);
        });
    }

    fn advance_in(&self, status: &mut Status, stage: Stage) {
        status.stage = status.stage.max(stage);
        if status.stage < Stage::Closing {
            return;
        }
        for (id, task) in &status.tasks {
            if task.grant().is_some() {
                let reason = "this instance is stopping".to_owned();
                self.announce(Event::TaskRevoked { task: id.clone(), reason });
            }
            task.set_role(Role::None);
        }
    }

    pub(crate) fn announce(&self, event: Event) {
        let events = self.events.lock();
        if let Some(Err(mpsc::error::TrySendError::Full(event))) =
            events.as_ref().map(|to| to.try_send(event))
        {
            tracing::warn!(?event, "the listener is too far behind, and misses this event");
        }
    }

    pub(crate) fn counts(&self) -> Counts {
        *self.counts.lock()
    }

    pub(crate) fn add_counts(&self, more: Counts) {
        *self.counts.lock() += more;
    }
}

impl Status {
    pub(crate) fn state(&self) -> State {
        let running = || self.tasks.values().filter(|task| task.grant().is_some());
        match (self.stage, self.membership) {
            (Stage::Ended, _) if self.failure.is_some() => State::Failed,
            (Stage::Ended, _) => State::Stopped,
            (Stage::HandingOver | Stage::Closing, _) => State::Stopping,
            (_, Membership::NotJoined) => State::Starting,
            (_, Membership::Rebalancing) => State::Rebalancing,
            _ if running().any(|task| task.lent.is_none()) => State::Restoring,
            _ if running().any(|task| task.is_loading) => State::Loading,
            _ if running().all(|task| task.has_no_backlog) => State::CaughtUp,
            _ => State::Running,
        }
    }
}

impl TaskStatus {
    pub(crate) fn grant(&self) -> Option<Grant> {
        match *self.role.borrow() {
            Role::Run(grant) => Some(grant),
            Role::Follow | Role::None => None,
        }
    }

    /// Whether this instance may still commit for the task, or is about to.
    pub(crate) fn is_owned_in(&self, tenure: Tenure) -> bool {
        self.lent == Some(tenure) || self.grant().is_some_and(|grant| grant.tenure == tenure)
    }

    pub(crate) fn set_role(&self, role: Role) {
        self.role.send_if_modified(|current| std::mem::replace(current, role) != role);
    }
}
