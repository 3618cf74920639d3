//! The kinds of window, and when each closes and expires.

use std::time::Duration;

use crate::Clock;
use crate::plan::Timing;
use crate::time::{Purpose, span_ms};

/// A day that advances by the second is within it.
const MAX_WINDOWS_PER_RECORD: i64 = 100_000;

/// Windows of one size that neither overlap nor leave gaps.
#[derive(Debug)]
pub enum Tumbling {}

/// Windows of one size that overlap.
#[derive(Debug)]
pub enum Hopping {}

/// Windows of one size whose bounds follow the records.
#[derive(Debug)]
pub enum Sliding {}

impl Tumbling {
    /// They start at multiples of `size` since the Unix epoch, and do not include their end.
    pub const fn of(size: Duration) -> Windows {
        Hopping::of(size, size)
    }
}

impl Hopping {
    /// They start at multiples of `advance` since the Unix epoch, and do not include their end.
    pub const fn of(size: Duration, advance: Duration) -> Windows {
        Windows::new(Shape::Hopping { size: span_ms(size), advance: span_ms(advance) })
    }
}

impl Sliding {
    /// One window ends at each record, and one starts just after it if that has any records.
    /// They include both ends, so their records are at most `difference` apart.
    pub const fn of(difference: Duration) -> Windows {
        Windows::new(Shape::Sliding { difference: span_ms(difference) })
    }
}

/// [`Tumbling`], [`Hopping`] or [`Sliding`] windows.
///
/// ```
/// # use millpond_core::*;
/// const LAST_HOUR: Windows = Hopping::of(hours(1), minutes(5)).grace(seconds(30));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Windows {
    pub(super) shape: Shape,
    grace: i64,
    retention: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Shape {
    Hopping { size: i64, advance: i64 },
    Sliding { difference: i64 },
}

/// Windows that last for as long as a key's records keep coming.
///
/// ```
/// # use millpond_core::*;
/// const VISITS: Sessions = Sessions::with_gap(minutes(30)).grace(minutes(1));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Sessions {
    pub(super) gap: i64,
    grace: i64,
    retention: Option<i64>,
}

impl Windows {
    const fn new(shape: Shape) -> Self {
        Self { shape, grace: 0, retention: None }
    }

    /// Keeps a window open for this long past its end, for records out of order. The default is none.
    pub const fn grace(self, grace: Duration) -> Self {
        Self { grace: span_ms(grace), ..self }
    }

    /// Keeps a window in its store for at least this long from its start. The default and the least is the
    /// size plus the grace, with the size counted twice for sliding windows.
    pub const fn retention(self, retention: Duration) -> Self {
        Self { retention: Some(span_ms(retention)), ..self }
    }

    pub(super) fn check(&self) -> Result<(), String> {
        match self.shape {
            Shape::Hopping { size: 0, .. } | Shape::Sliding { difference: 0 } => {
                Err("a window must be at least a millisecond long".to_owned())
            }
            Shape::Hopping { size, advance } if !(1..=size).contains(&advance) => Err(format!(
                "windows of {size} ms cannot advance by {advance} ms, since that must be from 1 ms \
                 to their size"
            )),
            Shape::Hopping { size, advance } if size / advance > MAX_WINDOWS_PER_RECORD => {
                Err(format!(
                    "each record would fall in {} windows, and the limit is \
                     {MAX_WINDOWS_PER_RECORD}. Lengthen the advance, or use sliding windows",
                    size / advance
                ))
            }
            _ => check_retention(self.retention, self.least_retention()),
        }
    }

    pub(super) fn timing(&self) -> Timing {
        let retention = self.retention.unwrap_or(self.least_retention());
        match self.shape {
            Shape::Hopping { size, .. } => {
                closing(size - 1, self.grace).retaining(retention, retention - 1)
            }
            // Java counts retention from the latest start, which is one window behind the clock.
            Shape::Sliding { difference } => {
                closing(difference, self.grace).retaining(retention, retention + difference)
            }
        }
    }

    fn least_retention(&self) -> i64 {
        match self.shape {
            Shape::Hopping { size, .. } => size + self.grace,
            Shape::Sliding { difference } => 2 * difference + self.grace,
        }
    }
}

impl Sessions {
    /// Records that are at most `gap` apart belong to one session.
    pub const fn with_gap(gap: Duration) -> Self {
        Self { gap: span_ms(gap), grace: 0, retention: None }
    }

    /// Keeps a session open for this long past its gap, for records out of order. The default is none.
    pub const fn grace(self, grace: Duration) -> Self {
        Self { grace: span_ms(grace), ..self }
    }

    /// Keeps a session in its store for this long from its end. The default and the least is the
    /// gap plus the grace.
    pub const fn retention(self, retention: Duration) -> Self {
        Self { retention: Some(span_ms(retention)), ..self }
    }

    pub(super) fn check(&self) -> Result<(), String> {
        if self.gap == 0 {
            return Err("a session's gap must be at least a millisecond long".to_owned());
        }
        check_retention(self.retention, self.gap + self.grace)
    }

    pub(super) fn timing(&self) -> Timing {
        let retention = self.retention.unwrap_or(self.gap + self.grace);
        closing(0, self.gap + self.grace).retaining(retention, retention)
    }
}

/// A window's last millisecond is `reach` past its time, and it stays open for `wait` after that.
fn closing(reach: i64, wait: i64) -> Timing {
    let timing = Timing::new(Clock::Event, Purpose::Closing);
    Timing { due_after: reach + wait + 1, close_time_offset: Some(reach), ..timing }
}

fn check_retention(given: Option<i64>, least: i64) -> Result<(), String> {
    match given {
        Some(given) if given < least => Err(format!(
            "a retention of {given} ms would drop windows that are still needed; with their grace \
             they take at least {least} ms"
        )),
        _ => Ok(()),
    }
}
