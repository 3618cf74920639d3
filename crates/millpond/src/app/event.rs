use std::time::Duration;

use crate::TaskId;

/// What an instance is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum State {
    /// It is checking its topics, and joining the group for the first time.
    Starting,
    /// The group is sharing out tasks. Those that stay here keep running.
    Rebalancing,
    /// Some of its tasks are restoring their stores, or waiting for global tables. Others may run.
    Restoring,
    /// All of its tasks are running, and some hold a stream until its tables have loaded.
    Loading,
    /// All of its tasks are running, and some have a backlog.
    Running,
    /// All of its tasks are running, and had no input left at their last commit.
    CaughtUp,
    /// It is handing over its tasks, committing and leaving.
    Stopping,
    /// It stopped when asked to.
    Stopped,
    /// It stopped on an error, which [`Handle::stopped`](crate::Handle::stopped) gives.
    Failed,
}

/// Something that happened to an instance; see [`App::on_event`](crate::App::on_event).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Event {
    /// Its state changed.
    StateChanged {
        /// The old state.
        from: State,
        /// The new state.
        to: State,
    },
    /// It is to run a task, once that is restored.
    TaskAssigned {
        /// The task.
        task: TaskId,
        /// Why, in words for people.
        reason: String,
    },
    /// It no longer runs a task.
    TaskRevoked {
        /// The task.
        task: TaskId,
        /// Why, in words for people.
        reason: String,
    },
    /// A task or a standby is reading its changelogs. This comes at the start, about once a
    /// second, and at the end.
    Restoring(RestoreProgress),
    /// A task is reading the tables that are loaded first. This comes about once a second.
    Loading {
        /// The task.
        task: TaskId,
        /// The offsets that are known to be left. More may be on their way through a repartition.
        remaining: u64,
    },
    /// It has, and its streams are free to go.
    Loaded {
        /// The task.
        task: TaskId,
    },
}

/// How far a task's restore has come, in changelog offsets.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct RestoreProgress {
    /// The task.
    pub task: TaskId,
    /// The offsets passed so far.
    pub restored: u64,
    /// The offsets left, which is 0 at the end.
    pub remaining: u64,
    /// An estimate from the rate so far, once there is one.
    pub time_left: Option<Duration>,
}
