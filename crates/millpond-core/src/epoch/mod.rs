//! The work that a worker's tasks have done since its last seal.

mod output;
mod placement;

use std::ops::AddAssign;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use millpond_batch::BufferPool;
use output::Output;
pub use output::{Outlet, PartitionBatches, TopicShape};
use placement::Placements;

use crate::error::Outcome;
use crate::plan::Plan;
use crate::store::Globals;
use crate::time::span_ms;
use crate::{ErrorPolicy, RecordId, TaskError};

/// The bounds and the policies of a worker's epochs.
#[derive(Clone, Copy, Debug)]
pub struct EpochSettings {
    /// An epoch is full once its output and its decoded rows reach this size.
    pub max_bytes: usize,
    /// Decoded rows are flushed once they pass this size.
    pub max_cached_bytes: usize,
    /// What to do about a bad record.
    pub error_policy: ErrorPolicy,
    /// Whether each new value of a row is encoded and decoded again, so that tests meet a lossy
    /// codec at once.
    pub round_trip_updates: bool,
    /// For how long an event clock waits for a record, before it moves with the wall clock.
    pub idle_timeout: Option<Duration>,
}

/// What happened to records.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// Records read, from the user's topics and from repartition topics.
    pub processed: u64,
    /// Records, outputs and updates left out under [`ErrorPolicy::Skip`].
    pub skipped: u64,
    /// Records that a keyed step left out for their null key or value.
    pub dropped_nulls: u64,
    /// Updates that shared a changelog record with an earlier one.
    pub merged_updates: u64,
    /// Records that missed a window because it had closed, or were too old to be deduplicated.
    pub late: u64,
    /// Records that deduplication held to be duplicates.
    pub duplicates: u64,
    /// Records and rows for which a join found no partner. An inner join of streams counts none.
    pub misses: u64,
}

impl AddAssign for Counts {
    fn add_assign(&mut self, more: Self) {
        self.processed += more.processed;
        self.skipped += more.skipped;
        self.dropped_nulls += more.dropped_nulls;
        self.merged_updates += more.merged_updates;
        self.late += more.late;
        self.duplicates += more.duplicates;
        self.misses += more.misses;
    }
}

/// Shows other threads which step a worker is running.
#[derive(Debug, Default)]
// Written for each step of each record, so it shares a cache line with nothing.
#[repr(align(64))]
pub struct StepProbe {
    step: AtomicUsize,
    records: AtomicUsize,
}

impl StepProbe {
    /// The latest step to start, for [`Plan::describe_step`].
    #[inline]
    pub fn get(&self) -> usize {
        self.step.load(Ordering::Relaxed)
    }

    #[inline]
    pub(crate) fn set(&self, step: usize) {
        self.step.store(step, Ordering::Relaxed);
    }

    /// A number that changes with each record, and so stands still while a closure hangs.
    pub fn records(&self) -> usize {
        self.records.load(Ordering::Relaxed)
    }

    #[inline]
    pub(crate) fn note_record(&self) {
        // There is one writer, so this needs no locked instruction.
        self.records.store(self.records().wrapping_add(1), Ordering::Relaxed);
    }
}

/// When a row's new value is first encoded.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum UpdateChecks {
    AtFlush,
    /// At once, so that one update can be skipped.
    Immediate,
    RoundTrip,
}

/// Buffers that are reused from record to record.
#[derive(Default)]
pub(crate) struct Scratch {
    pub(crate) key: Vec<u8>,
    pub(crate) value: Vec<u8>,
    pub(crate) headers: Vec<u8>,
}

/// A worker's open epoch. [`seal`](Self::seal) empties it, and it goes on as the next one.
pub struct Epoch {
    pub(crate) plan: Arc<Plan>,
    settings: EpochSettings,
    pub(crate) update_checks: UpdateChecks,
    pub(crate) output: Output,
    pub(crate) globals: Globals,
    pub(crate) placements: Placements,
    pub(crate) scratch: Scratch,
    pub(crate) probe: Arc<StepProbe>,
    pub(crate) counts: Counts,
    pub(crate) cached_bytes: usize,
    pub(crate) unlogged_bytes: usize,
    warned_of_nulls: bool,
    warned_of_late: bool,
}

/// The output of an epoch, ready to commit.
#[derive(Debug)]
pub struct Sealed {
    /// What it wrote.
    pub batches: Vec<PartitionBatches>,
    /// What it did.
    pub counts: Counts,
}

impl Epoch {
    /// The first epoch of a worker.
    pub fn new(
        (plan, globals): (Arc<Plan>, Globals),
        settings: EpochSettings,
        pool: BufferPool,
        outlet: Box<dyn Outlet>,
    ) -> Outcome<Self> {
        // Below twice the bound, even the flush of a full epoch sends nothing early.
        let output = Output::new(&plan.outputs, pool, outlet, 2 * settings.max_bytes)?;
        let update_checks = match settings.error_policy {
            _ if settings.round_trip_updates => UpdateChecks::RoundTrip,
            ErrorPolicy::Skip => UpdateChecks::Immediate,
            ErrorPolicy::Stop => UpdateChecks::AtFlush,
        };
        Ok(Self {
            plan,
            settings,
            update_checks,
            output,
            globals,
            placements: Placements::default(),
            scratch: Scratch::default(),
            probe: Arc::default(),
            counts: Counts::default(),
            cached_bytes: 0,
            unlogged_bytes: 0,
            warned_of_nulls: false,
            warned_of_late: false,
        })
    }

    /// Whether it must be sealed before it takes another record.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.output.bytes() + self.cached_bytes + self.unlogged_bytes >= self.settings.max_bytes
            || self.output.has_sent_early()
    }

    /// Changes [`EpochSettings::max_bytes`], from the next record on.
    pub fn set_max_bytes(&mut self, max_bytes: usize) {
        self.settings.max_bytes = max_bytes;
    }

    /// Which step is running.
    pub fn probe(&self) -> &Arc<StepProbe> {
        &self.probe
    }

    /// Takes the output. Every task must have been [sealed](crate::task::Task::seal) first.
    pub fn seal(&mut self) -> Sealed {
        assert_eq!(self.cached_bytes, 0, "a task's rows would miss their commit");
        self.unlogged_bytes = 0;
        Sealed { batches: self.output.take(), counts: std::mem::take(&mut self.counts) }
    }

    /// Forgets the epoch. The tasks that wrote into it must be dropped too.
    pub fn discard(&mut self) {
        self.cached_bytes = 0;
        self.seal();
    }

    /// Asks the [`Outlet`] again about every topic, since one may have grown.
    pub fn refresh_topics(&mut self) -> Outcome {
        self.output.refresh()
    }

    #[inline]
    pub(crate) fn caches_too_much(&self) -> bool {
        self.cached_bytes > self.settings.max_cached_bytes
    }

    pub(crate) fn idle_timeout_ms(&self) -> Option<i64> {
        self.settings.idle_timeout.map(span_ms)
    }

    /// Applies the error policy to a failure, if it concerns one record.
    #[cold]
    pub(crate) fn tolerate(&mut self, error: Box<TaskError>) -> Outcome {
        if error.is_about_record() { self.reject(*error) } else { Err(error) }
    }

    /// Applies the error policy to a failure that concerns one record.
    #[cold]
    pub(crate) fn reject(&mut self, error: TaskError) -> Outcome {
        if self.settings.error_policy == ErrorPolicy::Stop {
            return Err(Box::new(error));
        }
        if self.counts.skipped == 0 {
            tracing::warn!("skipping (only the first of each commit is logged): {error}");
        }
        self.counts.skipped += 1;
        Ok(())
    }

    #[cold]
    pub(crate) fn drop_null(&mut self, record: impl FnOnce() -> RecordId) {
        if !std::mem::replace(&mut self.warned_of_nulls, true) {
            tracing::warn!(
                "{} left out {}, whose key or value is null; more are only counted",
                self.plan.describe_step(self.probe.get()),
                record(),
            );
        }
        self.counts.dropped_nulls += 1;
    }

    #[cold]
    pub(crate) fn count_late(&mut self, record: impl FnOnce() -> RecordId) {
        if !std::mem::replace(&mut self.warned_of_late, true) {
            tracing::warn!(
                "{} found {} late; a longer grace would take it. More are only counted",
                self.plan.describe_step(self.probe.get()),
                record(),
            );
        }
        self.counts.late += 1;
    }
}
