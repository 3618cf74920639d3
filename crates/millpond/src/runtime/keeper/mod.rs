//! The life of each task on this instance. All keepers share the restore thread.
//!
//! A keeper does what its task's role says: it follows the changelogs, or restores and then lends
//! the task to a worker. A start, a crash, an abort and a lost task all recover the same way, by
//! opening the stores again and replaying from their markers.

mod cleanup;
mod copy;
mod global;
mod log;
mod positions;
mod progress;
mod replica;

use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use cleanup::Cleanup;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use millpond_core::plan::SubTopology;
use millpond_core::task::{Input, Task, TaskId};
use millpond_core::time::Clocks;
use millpond_kafka::Fetcher;
use millpond_state::Storage;
pub(super) use positions::check_state_has_offsets;
use positions::{Commits, Start};
use replica::Replica;
use tokio::sync::{mpsc, oneshot, watch};

use super::board::{Grant, Role, Stage, Status};
use super::topics::{Topics, check_for_new_changelogs};
use super::worker::{Command, Loan, Returned};
use super::{Shared, catch_panic};
use crate::{Error, ErrorKind, Result};

/// What keepers work with.
pub(super) struct Keepers {
    pub(super) shared: Arc<Shared>,
    pub(super) storage: Storage,
    pub(super) fetcher: Fetcher,
    pub(super) workers: Vec<mpsc::UnboundedSender<Command>>,
}

impl Keepers {
    /// Gives a keeper to each task that has a role, until the instance closes and all have ended.
    pub(super) async fn run(self, surveyed: oneshot::Sender<()>) -> Result<()> {
        let cleanup = Cleanup::survey(&self)?;
        let _ = surveyed.send(());
        // Tasks that are running need the copies until they have been let go.
        let following = async {
            self.shared
                .board
                .fail(catch_panic(global::keep_following(&self)).await.expect_err("it never ends"));
            pending().await
        };
        tokio::select! {
            biased;
            () = self.keep_tasks(cleanup) => {}
            () = following => {}
        }
        global::close(&self).await;
        Ok(())
    }

    async fn keep_tasks(&self, mut cleanup: Cleanup<'_>) {
        let board = &self.shared.board;
        let mut keepers = FuturesUnordered::new();
        let mut sweep = cleanup.next_sweep();
        loop {
            let is_idle = keepers.is_empty();
            let news = board.wait_for(|status| {
                let unkept = unkept_tasks(status);
                (!unkept.is_empty() || (is_idle && status.stage >= Stage::Closing))
                    .then_some(unkept)
            });
            tokio::select! {
                biased;
                unkept = news => {
                    if unkept.is_empty() {
                        return;
                    }
                    keepers.extend(unkept.into_iter().map(|id| Keeper::new(self, id).run()));
                }
                () = &mut sweep => {
                    cleanup.sweep();
                    sweep = cleanup.next_sweep();
                }
                Some(()) = keepers.next() => {}
            }
        }
    }
}

fn unkept_tasks(status: &Status) -> Vec<TaskId> {
    let unkept = status
        .tasks
        .iter()
        .filter(|(_, task)| !task.has_keeper && *task.role.borrow() != Role::None);
    unkept.map(|(id, _)| id.clone()).collect()
}

struct Keeper<'a> {
    keepers: &'a Keepers,
    id: TaskId,
    sub: &'a Arc<SubTopology>,
    role: watch::Receiver<Role>,
    replica: Replica<'a>,
}

impl<'a> Keeper<'a> {
    fn new(keepers: &'a Keepers, id: TaskId) -> Self {
        let role = keepers.shared.board.update_task(&id, |task| {
            task.has_keeper = true;
            task.role.subscribe()
        });
        let sub = keepers.shared.plan.sub_topology(&id.sub_topology).expect("orders are checked");
        Self { keepers, replica: Replica::new(keepers, sub, id.clone()), id, sub, role }
    }

    async fn run(mut self) {
        let shared = &self.keepers.shared;
        loop {
            let role = *self.role.borrow_and_update();
            let outcome = match role {
                Role::Follow => self.follow().await,
                Role::Run(grant) => self.restore_and_lend(grant).await,
                Role::None => {
                    self.replica.close().await;
                    let has_left = shared.board.update_task(&self.id, |task| {
                        task.has_keeper = *task.role.borrow() != Role::None;
                        !task.has_keeper
                    });
                    if has_left {
                        return;
                    }
                    Ok(())
                }
            };
            if let Err(error) = outcome {
                self.replica.abandon().await;
                if let Err(error) = shared.wait_out(error).await {
                    shared.board.fail(error);
                }
            }
        }
    }

    async fn follow(&mut self) -> Result<()> {
        let following = async {
            let topics = topics_with(&self.keepers.shared, self.sub, &self.id).await;
            self.replica.follow(&topics).await
        };
        tokio::select! {
            biased;
            _ = self.role.changed() => Ok(()),
            outcome = following => outcome,
        }
    }

    async fn restore_and_lend(&mut self, grant: Grant) -> Result<()> {
        let (shared, sub, id) = (&self.keepers.shared, self.sub, &self.id.clone());
        let restoring = async {
            let topics = topics_with(shared, sub, id).await;
            // The order matters: the changelogs' ends must be noted after the offsets are stable.
            let starts = positions::resolve(shared, &topics, sub, id.partition).await?;
            check_for_new_changelogs(shared, &topics, sub).await?;
            let clocks = self.replica.catch_up(&topics, &starts).await?;
            global::wait_until_loaded(self.keepers).await?;
            Ok::<_, Error>((starts, clocks))
        };
        let (starts, clocks) = tokio::select! {
            biased;
            _ = self.role.changed() => return Ok(()),
            starts = restoring => starts?,
        };
        let mut task = self.open_task(&starts, &clocks)?;
        task.load_as_of(shared.findings.begun.load(SeqCst));
        // Membership reads this under the same lock, so it never disowns a task that then runs.
        let is_still_granted = shared.board.update_task(id, |status| {
            status.lent = status.grant().filter(|&current| current == grant).map(|_| grant.tenure);
            (status.has_no_backlog, status.is_loading) = (false, task.left_to_load().is_some());
            status.lent.is_some()
        });
        if !is_still_granted {
            self.replica.take_back(task.into_stores());
            return Ok(());
        }

        // Which log a table came from must be committed before its changelog is written.
        let before = Commits::of(&starts).clocks;
        let has_new_log = sub
            .stores
            .iter()
            .any(|it| clocks.is_unlogged(&it.name) && !before.is_unlogged(&it.name));
        let must_anchor = has_new_log || starts.iter().any(|start| !start.is_committed);
        let returned = self.lend(grant, (task, must_anchor), &starts).await;
        let is_committed = returned.as_ref().is_some_and(|returned| returned.is_committed);
        let worker_is_gone = returned.is_none();
        self.replica.take_back(returned.into_iter().flat_map(|it| it.task.into_stores()));
        self.keepers.shared.board.update_task(&self.id, |task| task.lent = None);
        if worker_is_gone {
            return Err(Error::new(ErrorKind::System, "a worker ended with its tasks"));
        }
        if !is_committed {
            self.replica.abandon().await;
        }
        Ok(())
    }

    fn open_task(&mut self, starts: &[Start], clocks: &Clocks) -> Result<Task> {
        let inputs = starts
            .iter()
            .map(|start| {
                Input::new((start.input, Arc::clone(&start.partition.topic)), &start.at, start.end)
            })
            .collect();
        let (sub, wall_ms) = (Arc::clone(self.sub), self.keepers.shared.platform().wall_clock_ms());
        let layout = &self.keepers.shared.catalog.get().layout;
        Ok(Task::open(
            (sub, layout),
            self.id.partition,
            (inputs, clocks),
            self.replica.lend(),
            wall_ms,
        )?)
    }

    /// Lets a worker run the task, until it is to run elsewhere or with other inputs.
    async fn lend(
        &mut self,
        grant: Grant,
        (task, must_anchor): (Task, bool),
        starts: &[Start],
    ) -> Option<Returned> {
        let Keepers { shared, fetcher, workers, .. } = self.keepers;
        let (partition, worker) = (self.id.partition, &workers[grant.worker]);
        let (give_back, mut returned) = oneshot::channel();
        let loan = Loan {
            id: self.id.clone(),
            tenure: grant.tenure,
            task,
            readers: starts
                .iter()
                .map(|it| fetcher.open(it.partition.clone(), it.at.offset))
                .collect(),
            must_anchor,
            give_back,
        };
        worker.send(Command::Run(Box::new(loan))).ok()?;
        let sub = self.sub;
        let has_more_inputs =
            |it: &Topics| it.layout.inputs_of(sub, partition).count() > starts.len();
        tokio::select! {
            biased;
            returned = &mut returned => return returned.ok(),
            _ = self.role.changed() => {}
            _ = shared.catalog.wait_for(has_more_inputs) => {}
        }
        worker.send(Command::Release(self.id.clone())).ok()?;
        returned.await.ok()
    }
}

/// The group's leader may have heard of a new partition before this instance did.
async fn topics_with(shared: &Shared, sub: &SubTopology, task: &TaskId) -> Arc<Topics> {
    let has_task = |topics: &Topics| task.partition < topics.layout.task_count(sub);
    if !has_task(&shared.catalog.get()) {
        shared.catalog.ask_for_refresh();
    }
    shared.catalog.wait_for(has_task).await
}
