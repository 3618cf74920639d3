//! One store's background work: ingesting committed buffers in order, and compacting its tree.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use event_listener::Event;
use parking_lot::Mutex;

use crate::lease::Lease;
use crate::ledger::Frozen;
use crate::{Backlog, Error, Executor, Marker, Result, Tree};

/// A tree, and the right to its files.
pub(crate) struct LeasedTree {
    pub(crate) tree: Box<dyn Tree>,
    // Declared last, so that the tree is closed before the files can be opened again.
    pub(crate) lease: Lease,
}

/// A committed buffer, and how far the store goes with it.
#[derive(Clone)]
pub(crate) struct Run {
    pub(crate) frozen: Arc<Frozen>,
    pub(crate) marker: Marker,
}

pub(crate) struct Spiller {
    executor: Arc<dyn Executor>,
    work: Mutex<Work>,
    /// Set before any run is discarded, so a reader that finds its buffer gone learns why.
    failure: OnceLock<Error>,
    progressed: Event,
}

struct Work {
    /// `None` once stopped. A job takes its reference only as it starts, so one that is still in
    /// the executor's queue keeps nobody from opening the store again.
    tree: Option<Arc<LeasedTree>>,
    /// Oldest first. A run stays here until the tree has it.
    runs: VecDeque<Run>,
    ingestion: Phase,
    compaction: Phase,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Idle,
    Queued,
    Running,
}

impl Spiller {
    pub(crate) fn start(tree: Arc<LeasedTree>, executor: Arc<dyn Executor>) -> Arc<Self> {
        let work = Mutex::new(Work {
            tree: Some(tree),
            runs: VecDeque::new(),
            ingestion: Phase::Idle,
            compaction: Phase::Idle,
        });
        let spiller = Self { executor, work, failure: OnceLock::new(), progressed: Event::new() };
        let spiller = Arc::new(spiller);
        spiller.schedule();
        spiller
    }

    /// Reports the failure that stopped the work, if there was one.
    #[inline]
    pub(crate) fn check(&self) -> Result<()> {
        self.failure.get().map_or(Ok(()), |error| Err(error.clone()))
    }

    pub(crate) fn push(self: &Arc<Self>, run: Run) {
        let mut work = self.work.lock();
        if work.tree.is_some() {
            work.runs.push_back(run);
        }
        drop(work);
        self.schedule();
    }

    /// Waits until every run is ingested or one has failed, and then until no job has the tree.
    pub(crate) async fn finish(&self) {
        self.wait_until(|work| work.runs.is_empty()).await;
        self.stop();
        self.wait_until(|work| ![work.ingestion, work.compaction].contains(&Phase::Running)).await;
    }

    /// Discards the runs that are waiting, and starts nothing more.
    pub(crate) fn stop(&self) {
        let mut work = self.work.lock();
        let (tree, _runs) = (work.tree.take(), std::mem::take(&mut work.runs));
        drop(work);
        if let Some(leased) = tree {
            leased.tree.cancel_compaction();
        }
        self.progressed.notify(usize::MAX);
    }

    /// Stops for good because of `error`, unless something else has already gone wrong.
    pub(crate) fn fail(&self, tree: &dyn Tree, error: &Error) {
        if error.is_damage() {
            tree.condemn();
        }
        self.failure.get_or_init(|| error.clone());
        self.stop();
    }

    /// Starts whatever work is needed and not under way.
    pub(crate) fn schedule(self: &Arc<Self>) {
        let mut work = self.work.lock();
        let Some(leased) = &work.tree else { return };
        let backlog = leased.tree.backlog();
        // Holding runs back fills the budget, which in turn holds back the writers.
        let can_ingest = !work.runs.is_empty() && backlog != Backlog::Critical;
        let ingest = can_ingest && work.ingestion.enqueue();
        let compact = backlog != Backlog::None && work.compaction.enqueue();
        drop(work);

        if ingest {
            let this = Arc::clone(self);
            self.executor.execute(Box::new(move || this.ingest()));
        }
        if compact {
            let this = Arc::clone(self);
            self.executor.execute_long(Box::new(move || this.compact()));
        }
    }

    fn ingest(self: &Arc<Self>) {
        let mut work = self.work.lock();
        let (Some(leased), Some(run)) = (work.tree.clone(), work.runs.front().cloned()) else {
            return;
        };
        work.ingestion = Phase::Running;
        drop(work);

        self.attempt(leased, move |tree| tree.ingest(&mut run.frozen.buffer.sorted(), run.marker));

        let mut work = self.work.lock();
        let ingested = work.runs.pop_front();
        work.ingestion = Phase::Idle;
        drop(work);
        drop(ingested);
        self.progressed.notify(usize::MAX);
        self.schedule();
    }

    fn compact(self: &Arc<Self>) {
        let mut work = self.work.lock();
        let Some(leased) = work.tree.clone() else { return };
        work.compaction = Phase::Running;
        drop(work);

        self.attempt(leased, |tree| tree.compact());

        self.work.lock().compaction = Phase::Idle;
        self.progressed.notify(usize::MAX);
        self.schedule();
    }

    fn attempt(&self, leased: Arc<LeasedTree>, job: impl FnOnce(&dyn Tree) -> Result<()>) {
        let id = leased.lease.id();
        let outcome = catch_unwind(AssertUnwindSafe(|| job(&*leased.tree))).unwrap_or_else(|_| {
            Err(Error::damaged(Path::new(&id.to_string()), "a background job panicked"))
        });
        if let Err(error) = outcome {
            tracing::warn!(store = %id, %error, "a store has stopped writing to disk");
            self.fail(&*leased.tree, &error);
        }
    }

    async fn wait_until(&self, is_done: impl Fn(&Work) -> bool) {
        loop {
            let progressed = self.progressed.listen();
            if is_done(&self.work.lock()) {
                return;
            }
            progressed.await;
        }
    }
}

impl Phase {
    /// Moves from idle to queued, and says whether it did.
    fn enqueue(&mut self) -> bool {
        let was_idle = *self == Self::Idle;
        if was_idle {
            *self = Self::Queued;
        }
        was_idle
    }
}
