//! One clock of one task.

use std::fmt;
use std::sync::Arc;

use super::{Clock, Frontier, Reading, UNKNOWN};
use crate::error::Outcome;
use crate::task::{Context, TaskId};

/// An idle clock moves in steps, since each costs a commit.
const MAX_IDLE_STEP_MS: i64 = 1000;

/// What a store or a processor needs of time.
pub(crate) struct TimelinePlan {
    /// What it is committed under.
    pub(crate) name: String,
    pub(crate) clock: Clock,
    pub(crate) purpose: Purpose,
    /// A row is due when the clock is this far past the row's time.
    pub(crate) due_after: i64,
    /// How much later than its result's timestamp a row's time can be.
    pub(crate) lead: i64,
    /// A row expires, with no tombstone needed, when the clock is further past it than this.
    pub(crate) keeps_for: Option<i64>,
    /// For an aggregate's windows: what Java adds to [`Reading::done`] for its close time.
    pub(crate) close_time_offset: Option<i64>,
    /// The topics whose records reach it.
    pub(crate) fed_by: Vec<Arc<str>>,
    /// An index into the sub-topology's stores.
    pub(crate) store: Option<usize>,
    pub(crate) alarm: Option<Arc<dyn Alarm>>,
    /// Whether its alarm can send records to a join whose table is loaded first.
    pub(crate) waits_for_tables: bool,
}

/// What being due means.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// A result comes out, with its old time. The end of the input makes every row due.
    Closing,
    /// A timer fires, with its old time.
    Firing,
    /// Nothing happens that a later clock must wait for.
    Upkeep,
}

/// Work that a clock sets off. It runs between records, and all of it before the next one.
pub(crate) trait Alarm: Send + Sync {
    /// Does one piece of the work that is due, so that an epoch can end between any two.
    /// If there is none, it sets [`Timeline::alarm_at`].
    fn ring(&self, cx: &mut Context<'_>) -> Outcome;

    /// Runs once, before anything else in the task.
    fn start(&self, _: &mut Context<'_>) -> Outcome {
        Ok(())
    }

    /// Runs when a task that has started is given up.
    fn close(&self, _: &Context<'_>, _: &TaskId) {}
}

pub(crate) struct Timeline {
    pub(crate) reading: Reading,
    /// Nothing is due before the clock shows this.
    pub(crate) alarm_at: i64,
    /// The wall clock when the task opened.
    pub(crate) opened_at_ms: i64,
    /// Whether its alarm must wait, as the stream that feeds it does, for a table to load.
    pub(crate) is_muted: bool,
    /// How far the tasks upstream let it go.
    floor: i64,
    /// The wall clock at the last record, or at the last step taken for the lack of one.
    heard_at_ms: i64,
    is_idle: bool,
}

impl Timeline {
    /// `is_held` says that it must wait to hear of the tasks upstream.
    pub(crate) fn new(plan: &TimelinePlan, reading: Reading, is_held: bool, wall_ms: i64) -> Self {
        Self {
            reading,
            alarm_at: if plan.alarm.is_some() { i64::MIN } else { i64::MAX },
            opened_at_ms: wall_ms,
            is_muted: false,
            floor: if is_held { UNKNOWN } else { i64::MAX },
            heard_at_ms: wall_ms,
            is_idle: false,
        }
    }

    #[inline]
    pub(crate) fn now(&self) -> i64 {
        self.reading.now
    }

    #[inline]
    pub(crate) fn is_due(&self) -> bool {
        self.alarm_at <= self.now() && self.alarm_at != i64::MAX
    }

    #[inline]
    pub(crate) fn ring_by(&mut self, time: i64) {
        self.alarm_at = self.alarm_at.min(time);
    }

    /// Moves an event clock for a record, but never past the wall clock.
    #[inline]
    pub(crate) fn observe(&mut self, time: i64, wall_ms: i64) {
        (self.heard_at_ms, self.is_idle) = (wall_ms, false);
        if time > self.reading.seen {
            self.see(time.min(wall_ms));
        }
    }

    /// Moves it forward, whatever the floor.
    pub(crate) fn set(&mut self, time: i64) {
        self.reading.now = self.now().max(time);
    }

    /// The earliest time of a row that is not yet due.
    #[inline]
    pub(crate) fn open_from(&self, due_after: i64) -> i64 {
        self.now().saturating_sub(due_after - 1).max(self.reading.done)
    }

    /// The earliest time of a row that has not expired.
    #[inline]
    pub(crate) fn kept_from(&self, keeps_for: i64) -> i64 {
        self.now().saturating_sub(keeps_for).max(self.reading.horizon)
    }

    /// Takes in what is known of everything upstream.
    pub(crate) fn follow(
        &mut self,
        plan: &TimelinePlan,
        frontier: Frontier,
        idle_timeout_ms: Option<i64>,
        wall_ms: i64,
    ) {
        self.floor = frontier.time;
        if frontier.since_ms > self.heard_at_ms {
            (self.heard_at_ms, self.is_idle) = (frontier.since_ms, false);
        }
        let mut seen = self.reading.seen;
        let quiet_ms = frontier.as_of_ms.saturating_sub(self.heard_at_ms);
        if let Some(timeout_ms) = idle_timeout_ms
            && quiet_ms >= if self.is_idle { timeout_ms.min(MAX_IDLE_STEP_MS) } else { timeout_ms }
            && self.awaits_time(plan)
        {
            seen = seen.saturating_add(quiet_ms).min(wall_ms);
            (self.heard_at_ms, self.is_idle) = (frontier.as_of_ms, true);
        }
        self.see(seen);
    }

    /// What it must show when the input has ended.
    pub(crate) fn end(&self, plan: &TimelinePlan) -> i64 {
        let Reading { seen, latest, .. } = self.reading;
        let has_rows_to_close = plan.purpose == Purpose::Closing && latest != UNKNOWN;
        if has_rows_to_close { seen.max(latest.saturating_add(plan.due_after)) } else { seen }
    }

    /// Brings the reading up to date for a commit. `oldest` is the time of the next row to be due.
    pub(crate) fn seal(&mut self, plan: &TimelinePlan, oldest: Option<i64>) {
        let is_event_time = plan.clock == Clock::Event;
        let open_from = self.open_from(plan.due_after);
        if plan.purpose == Purpose::Closing && !self.is_due() && open_from > self.reading.done {
            (self.reading.done, self.reading.done_rows) = (open_from, 0);
        }
        if let Some(keeps_for) = plan.keeps_for {
            // A window stays until its result is out.
            let limit = if plan.purpose == Purpose::Closing { self.reading.done } else { i64::MAX };
            self.reading.horizon = self.kept_from(keeps_for).min(limit).max(self.reading.horizon);
        }
        self.reading.held = oldest
            .map(|time| time.saturating_sub(plan.lead).max(0))
            .filter(|_| is_event_time && plan.purpose != Purpose::Upkeep);
        self.reading.is_open = is_event_time && (self.is_due() || self.now() < self.end(plan));
    }

    #[inline]
    fn see(&mut self, time: i64) {
        self.reading.seen = self.reading.seen.max(time);
        self.set(self.reading.seen.min(self.floor));
    }

    /// Whether more time would close, fire or expire anything.
    fn awaits_time(&self, plan: &TimelinePlan) -> bool {
        let Reading { seen, latest, .. } = self.reading;
        let has_live_rows = |span| latest != UNKNOWN && latest.saturating_add(span) >= seen;
        seen != UNKNOWN && (self.alarm_at != i64::MAX || plan.keeps_for.is_some_and(has_live_rows))
    }
}

impl fmt::Debug for TimelinePlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TimelinePlan").field(&self.name).field(&self.clock).finish()
    }
}
