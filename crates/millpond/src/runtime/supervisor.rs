//! Starts the parts of an instance, and winds them down in order.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{BoxFuture, join, try_join3};
use millpond_batch::BufferPool;
use millpond_kafka::{FetchConfig, Fetcher};
use millpond_state::Storage;
use tokio::sync::{Notify, mpsc, oneshot};

use super::board::{self, Stage, Status};
use super::commit::Committer;
use super::keeper::{Keepers, check_state_has_offsets};
use super::membership::Membership;
use super::watchdog::{self, Pulse};
use super::worker::Worker;
use super::{Shared, catch_panic, purge, survey, topics};
use crate::{Error, ErrorKind, Result};

/// The least time that leaving the group gets, even when the close timeout has been used up.
const LEAVE_TIMEOUT: Duration = Duration::from_secs(2);

/// Runs the instance to its end, which it then puts on the board.
pub(crate) async fn run(shared: Arc<Shared>, storage: Storage) {
    if let Err(error) = catch_panic(supervise(&shared, storage)).await {
        shared.board.fail(error);
    }
    shared.board.advance(Stage::Ended);
}

async fn supervise(shared: &Arc<Shared>, storage: Storage) -> Result<()> {
    let (board, platform) = (&shared.board, shared.platform());
    tokio::select! {
        biased;
        () = board.wait_until(|status| status.stage > Stage::Working) => return Ok(()),
        prepared = prepare(shared) => prepared?,
    }
    let mut parts = Parts::start(shared, storage).await?;
    let mut membership = Membership::new(Arc::clone(shared));
    let has_hung = Notify::new();

    // Commits need heartbeats and new generations until the last task has been let go.
    let background = async {
        let stay_in_group = async { board.fail(membership.run().await) };
        let chores = async {
            let (watching, purging) = (topics::keep_watching(shared), purge::keep_purging(shared));
            let chores = try_join3(watching, purging, survey::keep_surveying(shared));
            board.fail(chores.await.expect_err("chores never end"));
        };
        let watch = async {
            board.fail(
                watchdog::keep_watching(shared, &parts.pulses).await.expect_err("it never ends"),
            );
            has_hung.notify_one();
        };
        join(join(stay_in_group, chores), watch).await;
        pending().await
    };
    let (deadline, release) = tokio::select! {
        biased;
        outcome = let_go(shared, &has_hung) => outcome,
        never = background => never,
    };

    let time_left = || deadline.saturating_duration_since(platform.now());
    if release == Release::TimedOut {
        let message = "the last commit did not end within close.timeout.ms; nothing is lost, and \
                       the next owner of each task goes on from the commit before";
        board.fail(Error::new(ErrorKind::Timeout, message));
        // Without their committers the threads end, which frees the directory for a new start.
        parts.committers.clear();
        platform.timeout(LEAVE_TIMEOUT, join(membership.leave(), parts.threads.recv())).await;
        return Ok(());
    }
    platform.timeout(time_left().max(LEAVE_TIMEOUT), membership.leave()).await;
    if release == Release::Hung {
        return Ok(());
    }
    let purged = platform.timeout(time_left().min(LEAVE_TIMEOUT), purge::purge(shared));
    if join(purged, platform.timeout(time_left(), parts.threads.recv())).await.1.is_none() {
        tracing::warn!("stopping before all stores are on disk, so the next start restores more");
    }
    Ok(())
}

async fn prepare(shared: &Shared) -> Result<()> {
    topics::prepare(shared).await?;
    // Checked for all tasks at once, before any of them has written anything.
    let topics = shared.catalog.get();
    let subs = shared.plan.sub_topologies.iter();
    let tasks = subs.flat_map(|sub| (0..topics.layout.task_count(sub)).map(move |at| (&**sub, at)));
    let tasks = Vec::from_iter(tasks);
    check_state_has_offsets(shared, &topics, &tasks).await
}

/// How letting go of the tasks ended.
#[derive(PartialEq)]
enum Release {
    Complete,
    /// The watchdog has given up on a worker, and has said so on the board.
    Hung,
    TimedOut,
}

/// Waits for the order to stop, hands tasks over, and commits and releases the rest.
///
/// Also gives the deadline for closing.
async fn let_go(shared: &Shared, has_hung: &Notify) -> (std::time::Instant, Release) {
    let (board, config, platform) = (&shared.board, &shared.config, shared.platform());
    board.wait_until(|status| status.stage > Stage::Working).await;
    let holds_nothing = |status: &Status| {
        status.tasks.values().all(|task| task.lent.is_none() && task.grant().is_none())
    };
    let handed_over = board.wait_until(|status| {
        let is_alone = status.membership == board::Membership::Settled { is_alone: true };
        is_alone || status.stage >= Stage::Closing || holds_nothing(status)
    });
    if platform.timeout(config.handover_timeout, handed_over).await.is_none() {
        tracing::warn!("stopping before other instances have caught up on every task");
    }
    board.advance(Stage::Closing);
    let deadline = platform.now() + config.close_timeout;
    let release = tokio::select! {
        biased;
        () = board.wait_until(holds_nothing) => Release::Complete,
        () = has_hung.notified() => Release::Hung,
        () = platform.sleep_until(deadline) => Release::TimedOut,
    };
    (deadline, release)
}

/// The workers, their committers and the restore thread.
struct Parts {
    pulses: Vec<Arc<Pulse>>,
    /// Closes when every thread has ended, and so has let go of the state directory.
    threads: mpsc::Receiver<()>,
    /// Dropping these ends the committers, however long Kafka has been away.
    committers: Vec<oneshot::Sender<()>>,
}

impl Parts {
    async fn start(shared: &Arc<Shared>, storage: Storage) -> Result<Self> {
        let (is_running, threads) = mpsc::channel(1);
        let spawn_thread = |name: &str, part: BoxFuture<'static, ()>| {
            let is_running = is_running.clone();
            let thread = async move {
                part.await;
                drop(is_running);
            };
            shared.host.spawn_thread(name, Box::pin(thread))
        };
        let mut parts = Self { pulses: Vec::new(), threads, committers: Vec::new() };
        let pool = BufferPool::new(shared.budget.pool_bytes);
        let mut workers = Vec::new();
        for index in 0..shared.config.workers {
            let (committer, committing) = Committer::new(Arc::clone(shared), index);
            let (keep, dropped) = oneshot::channel();
            let committing = shared.guard(committing);
            shared.platform().spawn(Box::pin(async move {
                futures_util::future::select(dropped, committing).await;
            }));
            parts.committers.push(keep);

            let (commands, inbox) = mpsc::unbounded_channel();
            let worker =
                Worker::new(Arc::clone(shared), storage.clone(), pool.clone(), committer, inbox)?;
            parts.pulses.push(worker.pulse());
            spawn_thread(&format!("millpond-work-{index}"), shared.guard(worker.run()))?;
            workers.push(commands);
        }

        let fetch = FetchConfig {
            // The fetcher keeps idle buffers of up to half as much again.
            max_buffered_bytes: shared.budget.fetch_bytes / 3 * 2,
            // Nothing leaves before the seal, so fetching much more often would only cost CPU.
            min_poll_interval: (shared.config.commit_interval / 40).min(Duration::from_millis(10)),
        };
        let fetcher = Fetcher::new(&shared.client, fetch);
        let keepers = Keepers { shared: Arc::clone(shared), storage, fetcher, workers };
        let (surveyed, has_surveyed) = oneshot::channel();
        spawn_thread("millpond-restore", shared.guard(keepers.run(surveyed)))?;
        // If the survey failed, the board says so.
        let _ = has_surveyed.await;
        Ok(parts)
    }
}
