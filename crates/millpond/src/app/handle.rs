use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tracing::Dispatch;
use tracing::instrument::WithSubscriber;

use super::{Placement, State, Waiting, lookup};
use crate::runtime::Shared;
use crate::runtime::board::{Role, Stage, Status};
use crate::{Counts, Error, ErrorKind, Result, Store, StoreSize, TaskId, TimeHold};

/// A running instance, from [`App::start`](crate::App::start). It works inside or outside Tokio.
///
/// Dropping it asks the instance to stop, but does not wait. A process that exits before then loses
/// nothing, though its tasks stand still until it is back or its session has expired.
#[must_use = "dropping the handle stops the application"]
pub struct Handle {
    shared: Arc<Shared>,
    /// Where the instance logs. Waits run on the caller's thread, and log there too.
    logs: Dispatch,
}

impl Handle {
    /// What the instance is doing now.
    pub fn state(&self) -> State {
        self.shared.board.read(|status| status.state())
    }

    /// Waits until the instance is in `state`. [`State::CaughtUp`] also counts as [`State::Running`].
    ///
    /// It fails when the time is up, or with the instance's error if that stops first. To hear of
    /// states that pass quickly, use [`App::on_event`](crate::App::on_event).
    pub fn reached(&self, state: State, timeout: Duration) -> Waiting<()> {
        let matches = move |status: &Status| {
            let now = status.state();
            now == state || (now, state) == (State::CaughtUp, State::Running)
        };
        let wait =
            self.within(timeout, format!("reach the state {state:?}"), |shared| async move {
                shared.board.wait_until(matches).await;
                Ok(())
            });
        let shared = Arc::clone(&self.shared);
        // The end cuts every wait short, but may itself be the state that was waited for.
        Waiting::new(async move {
            wait.await.or_else(|error| shared.board.read(matches).then_some(()).ok_or(error))
        })
    }

    /// Waits until the global tables have loaded, and in this instance's tasks those that are
    /// [loaded first](crate::Table::loaded_first). That is part of being [`State::Running`].
    pub fn tables_loaded(&self, timeout: Duration) -> Waiting<()> {
        self.within(timeout, "load its tables".to_owned(), |shared| async move {
            let globals = shared.plan.globals.len();
            let is_loaded = |status: &Status| {
                status.loaded_globals == globals
                    && matches!(status.state(), State::Running | State::CaughtUp)
            };
            shared.board.wait_until(is_loaded).await;
            Ok(())
        })
    }

    /// Waits until the application, with all its instances, has committed the results of every
    /// record that was in its input topics when the wait began.
    pub fn drained(&self, timeout: Duration) -> Waiting<()> {
        self.within(timeout, "process its input".to_owned(), lookup::drained)
    }

    /// Stops taking records, and commits what is done. The instance keeps its tasks, and restores
    /// and standbys go on.
    pub fn pause(&self) {
        self.shared.is_paused.send_replace(true);
    }

    /// Undoes [`pause`](Self::pause).
    pub fn resume(&self) {
        self.shared.is_paused.send_replace(false);
    }

    /// Whether it has been paused.
    pub fn is_paused(&self) -> bool {
        *self.shared.is_paused.borrow()
    }

    /// Asks the instance to hand over its tasks, commit and leave, and waits as
    /// [`stopped`](Self::stopped) does.
    ///
    /// That takes at most `handover.timeout.ms` plus `close.timeout.ms`, and two seconds to leave.
    pub fn stop(&self) -> Waiting<()> {
        self.shared.board.advance(Stage::HandingOver);
        self.stopped()
    }

    /// Waits until the instance has stopped, and gives its error if it failed.
    pub fn stopped(&self) -> Waiting<()> {
        let shared = Arc::clone(&self.shared);
        Waiting::new(async move { ended(&shared).await.map_or(Ok(()), Err) })
    }

    /// What happened to the records that this instance has committed since it started.
    ///
    /// A commit is counted just after Kafka shows it, so this can trail [`drained`](Self::drained).
    pub fn counts(&self) -> Counts {
        self.shared.board.counts()
    }

    /// Each store's sizes and counts, summed over the partitions that this instance runs or copies.
    ///
    /// Sizes are as of the last commit, and counts are since the instance started.
    pub fn store_sizes(&self) -> BTreeMap<String, StoreSize> {
        let mut sums = BTreeMap::<_, StoreSize>::new();
        for ((store, _), size) in self.partition_sizes() {
            *sums.entry(store).or_default() += size;
        }
        sums
    }

    /// The same, by store and partition.
    pub fn partition_sizes(&self) -> BTreeMap<(String, i32), StoreSize> {
        self.shared.sizes.by_partition()
    }

    /// For each topic behind which event time is being held back, the task that holds it most.
    pub fn time_holds(&self) -> Vec<TimeHold> {
        self.shared.findings.holds.lock().clone()
    }

    /// This instance's id, as other instances and [`Placement`] know it.
    pub fn instance_id(&self) -> &str {
        &self.shared.process_id
    }

    /// The tasks that this instance runs, or is restoring to run.
    pub fn active_tasks(&self) -> Vec<TaskId> {
        self.tasks_where(|role| matches!(role, Role::Run(_)))
    }

    /// The tasks that this instance only keeps a copy of.
    pub fn standby_tasks(&self) -> Vec<TaskId> {
        self.tasks_where(|role| role == Role::Follow)
    }

    /// Asks the group where each task lives. During a rebalance, it waits for the outcome.
    pub fn placements(&self, timeout: Duration) -> Waiting<BTreeMap<TaskId, Placement>> {
        self.within(timeout, "settle where its tasks live".to_owned(), lookup::placements)
    }

    /// Asks the group where a key's row lives.
    ///
    /// ```no_run
    /// # use millpond::{prelude::*, Handle};
    /// # use std::time::Duration;
    /// const COUNTS: Store<String, i64> = Store::new("counts");
    /// # fn example(handle: &Handle) -> millpond::Result<()> {
    /// let placement = handle.locate(COUNTS, &"heron".to_owned(), Duration::from_secs(5)).wait()?;
    /// println!("task {} runs on {:?}", placement.task, placement.active.address);
    /// # Ok(())
    /// # }
    /// ```
    pub fn locate<K: 'static, V>(
        &self,
        store: Store<K, V>,
        key: &K,
        timeout: Duration,
    ) -> Waiting<Placement> {
        let found = lookup::find_key(&self.shared, &store, key);
        self.within(timeout, "settle where its tasks live".to_owned(), |shared| async move {
            lookup::locate(shared, found?).await
        })
    }

    pub(super) fn new(shared: Arc<Shared>) -> Self {
        Self { shared, logs: tracing::dispatcher::get_default(Dispatch::clone) }
    }

    pub(super) fn shared(&self) -> &Arc<Shared> {
        &self.shared
    }

    fn tasks_where(&self, wanted: impl Fn(Role) -> bool) -> Vec<TaskId> {
        self.shared.board.read(|status| {
            let tasks = status.tasks.iter().filter(|(_, task)| wanted(*task.role.borrow()));
            tasks.map(|(id, _)| id.clone()).collect()
        })
    }

    /// Ends a wait when the time is up or the instance has stopped. `goal` follows "did not".
    fn within<T, F>(
        &self,
        timeout: Duration,
        goal: String,
        wait: impl FnOnce(Arc<Shared>) -> F,
    ) -> Waiting<T>
    where
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let (shared, answer) = (Arc::clone(&self.shared), wait(Arc::clone(&self.shared)));
        let answer = answer.with_subscriber(self.logs.clone());
        Waiting::new(async move {
            tokio::select! {
                biased;
                answer = answer => answer,
                failure = ended(&shared) => Err(failure.unwrap_or_else(|| {
                    Error::new(ErrorKind::Stopped, format!("the instance stopped, and did not {goal}"))
                })),
                () = shared.platform().sleep(timeout) => Err(timed_out(&shared, &goal, timeout)),
            }
        })
    }
}

fn timed_out(shared: &Shared, goal: &str, timeout: Duration) -> Error {
    let state = shared.board.read(|status| status.state());
    let paused = if *shared.is_paused.borrow() { ", but paused" } else { "" };
    let message = format!(
        "the application did not {goal} within {timeout:?}; this instance is {state:?}{paused}"
    );
    Error::new(ErrorKind::Timeout, message)
}

async fn ended(shared: &Shared) -> Option<Error> {
    shared
        .board
        .wait_for(|status| (status.stage == Stage::Ended).then(|| status.failure.clone()))
        .await
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.shared.board.advance(Stage::HandingOver);
    }
}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handle")
            .field("id", &self.instance_id())
            .field("state", &self.state())
            .finish()
    }
}
