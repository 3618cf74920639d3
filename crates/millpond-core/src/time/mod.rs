//! Clocks: how they move, what holds them back, and how they are committed.

mod floor;
mod metadata;
mod timeline;

use std::time::Duration;

pub use floor::{Committed, Floors, Frontier, Frontiers, Survey, TimeHold};
pub(crate) use floor::{Link, Marks, Writer};
pub use metadata::{Clocks, Expired, MetadataError, OffsetMetadata};
pub(crate) use metadata::{MAX_METADATA_BYTES, Reading};
pub(crate) use timeline::{Alarm, Purpose, Timeline, TimelinePlan};

/// How far ahead of the wall clock a record's time may be.
pub(crate) const MAX_AHEAD_MS: i64 = 60 * 60 * 1000;

/// The time of a clock that has seen no record.
pub(crate) const UNKNOWN: i64 = -1;

/// Which time something goes by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    /// The largest timestamp among the records that have reached the step, in its partition.
    ///
    /// A replay of the same input gives the same results. It stands still when records stop.
    Event,
    /// The time of the machine that runs the task.
    Wall,
}

/// So many milliseconds.
pub const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// So many seconds.
pub const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// So many minutes.
///
/// ```
/// # use millpond_core::*;
/// assert_eq!(minutes(60), hours(1));
/// ```
pub const fn minutes(count: u64) -> Duration {
    seconds(count.saturating_mul(60))
}

/// So many hours.
pub const fn hours(count: u64) -> Duration {
    minutes(count.saturating_mul(60))
}

/// So many times 24 hours.
pub const fn days(count: u64) -> Duration {
    hours(count.saturating_mul(24))
}

/// Whole milliseconds. The cap is millions of years, and leaves room to add up several spans.
pub(crate) const fn span_ms(span: Duration) -> i64 {
    const FOR_EVER: i64 = i64::MAX / 16;
    if span.as_millis() < FOR_EVER as u128 { span.as_millis() as i64 } else { FOR_EVER }
}

/// Whether `time` may be used as an event time.
#[inline]
pub(crate) fn is_valid(time: i64, wall_ms: i64) -> bool {
    (0..=wall_ms.saturating_add(MAX_AHEAD_MS)).contains(&time)
}
