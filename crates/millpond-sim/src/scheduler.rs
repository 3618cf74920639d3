//! Polls every task of a run, in an order that the seed picks.
//!
//! Tokio only keeps the clock. It wakes some waiters in an order that no seed controls, so the
//! tasks that are ready are a set here.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::random::Random;

/// Time passes only while nothing is ready, so this many polls at one instant are a busy loop.
const MAX_POLLS_PER_INSTANT: u32 = 200_000;

/// Tasks that are killed together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Owner(u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct TaskId(u64);

pub(crate) struct Scheduler {
    random: Random,
    tasks: Mutex<Tasks>,
    ready: Arc<Mutex<Ready>>,
}

#[derive(Default)]
struct Tasks {
    last_number: u64,
    living: BTreeSet<Owner>,
    by_id: BTreeMap<TaskId, Task>,
}

struct Task {
    owner: Owner,
    /// Absent while it is being polled.
    work: Option<(BoxFuture<'static, ()>, Waker)>,
    suspensions: u32,
}

#[derive(Default)]
struct Ready {
    /// Sorted, with no duplicates.
    ids: Vec<TaskId>,
    runtime: Option<Waker>,
}

struct Alarm(TaskId, Arc<Mutex<Ready>>);

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.1.lock().add(self.0);
    }
}

impl Ready {
    fn add(&mut self, id: TaskId) {
        if let Err(place) = self.ids.binary_search(&id) {
            self.ids.insert(place, id);
        }
        if let Some(runtime) = self.runtime.take() {
            runtime.wake();
        }
    }
}

impl Scheduler {
    pub(crate) fn new(seed: u64) -> Self {
        Self { random: Random::new(seed), tasks: Mutex::default(), ready: Arc::default() }
    }

    pub(crate) fn new_owner(&self) -> Owner {
        let mut tasks = self.tasks.lock();
        tasks.last_number += 1;
        let owner = Owner(tasks.last_number);
        tasks.living.insert(owner);
        owner
    }

    /// The task never runs if its owner has been killed.
    pub(crate) fn spawn(&self, owner: Owner, future: BoxFuture<'static, ()>) -> TaskId {
        let mut tasks = self.tasks.lock();
        tasks.last_number += 1;
        let id = TaskId(tasks.last_number);
        if tasks.living.contains(&owner) {
            let waker = Waker::from(Arc::new(Alarm(id, Arc::clone(&self.ready))));
            tasks.by_id.insert(id, Task { owner, work: Some((future, waker)), suspensions: 0 });
            self.ready.lock().add(id);
        }
        id
    }

    pub(crate) fn tasks_of(&self, owner: Owner) -> Vec<TaskId> {
        let tasks = self.tasks.lock();
        tasks.by_id.iter().filter(|(_, task)| task.owner == owner).map(|(&id, _)| id).collect()
    }

    pub(crate) fn kill(&self, owner: Owner) {
        self.kill_where(|it| it == owner);
    }

    /// Tasks refer to the scheduler, so nothing is freed without this.
    pub(crate) fn kill_all(&self) {
        self.kill_where(|_| true);
    }

    fn kill_where(&self, is_doomed: impl Fn(Owner) -> bool) {
        let mut tasks = self.tasks.lock();
        tasks.living.retain(|&owner| !is_doomed(owner));
        let killed: Vec<_> = tasks.by_id.extract_if(.., |_, task| is_doomed(task.owner)).collect();
        // Their destructors may spawn.
        drop(tasks);
        drop(killed);
    }

    /// Keeps tasks from running until `thaw` ends.
    pub(crate) async fn suspend(&self, ids: &[TaskId], thaw: impl Future<Output = ()>) {
        let change = |by| {
            let mut tasks = self.tasks.lock();
            for &id in ids {
                if let Some(task) = tasks.by_id.get_mut(&id) {
                    task.suspensions = task.suspensions.strict_add_signed(by);
                    self.ready.lock().add(id);
                }
            }
        };
        change(1);
        thaw.await;
        change(-1);
    }

    /// Runs tasks until `is_over`. It fails if they keep the clock from moving.
    pub(crate) async fn run(&self, is_over: impl Fn() -> bool) -> Result<(), String> {
        let (mut instant, mut polls) = (Instant::now(), 0);
        let running = std::future::poll_fn(|cx| {
            if std::mem::replace(&mut instant, Instant::now()) != instant {
                polls = 0;
            }
            while !is_over() {
                let Some(id) = self.next_ready(cx) else { return Poll::Pending };
                self.poll(id);
                polls += 1;
                if polls > MAX_POLLS_PER_INSTANT {
                    return Poll::Ready(Err("a task is in a busy loop".to_owned()));
                }
            }
            Poll::Ready(Ok(()))
        });
        tokio::task::unconstrained(running).await
    }

    fn next_ready(&self, cx: &Context<'_>) -> Option<TaskId> {
        let mut ready = self.ready.lock();
        let Some(last) = ready.ids.len().checked_sub(1) else {
            ready.runtime = Some(cx.waker().clone());
            return None;
        };
        Some(ready.ids.remove(self.random.within(0..=last)))
    }

    fn poll(&self, id: TaskId) {
        let take = |task: &mut Task| task.work.take_if(|_| task.suspensions == 0);
        let work = self.tasks.lock().by_id.get_mut(&id).and_then(take);
        let Some((mut future, waker)) = work else { return };
        if future.as_mut().poll(&mut Context::from_waker(&waker)).is_ready() {
            self.tasks.lock().by_id.remove(&id);
        } else if let Some(task) = self.tasks.lock().by_id.get_mut(&id) {
            task.work = Some((future, waker));
        }
    }
}
