//! The clock of a window store that Java has written, since Java commits none.

use millpond_state::{Result, Store};

use super::{Format, scan_all};
use crate::time::{Purpose, Reading, TimelinePlan, UNKNOWN};

/// Moves `reading` to where Java's own clock stood. `close_time` is Java's, if it committed one.
pub(crate) fn inherit_clock(
    (store, format): (&mut Store, Format),
    (plan, reading): (&TimelinePlan, &mut Reading),
    close_time: Option<i64>,
    wall_ms: i64,
) -> Result<()> {
    if !matches!(format, Format::Windows(_)) {
        return Ok(());
    }
    let (is_aggregate, mut clock) = (plan.purpose == Purpose::Closing, UNKNOWN);
    for entry in scan_all(store, format) {
        let (key, stored) = entry?;
        let row = format.row(&stored);
        let time = format.time(&format.logged_key(&key), row.timestamp, row.rank);
        reading.latest = reading.latest.max(time);
        // The record that last moved an aggregate's clock was not late, so a row has its timestamp.
        clock = clock.max(if is_aggregate { row.timestamp } else { time });
    }
    reading.seen = reading.seen.max(clock.min(wall_ms));
    reading.now = reading.now.max(clock.min(wall_ms));

    if let Some(offset) = plan.close_time_offset {
        // `onWindowClose` can be behind its clock, and says how far. `suppress` never is.
        let all_closed = reading.now.saturating_sub(plan.due_after - 1);
        let done = close_time.map_or(all_closed, |time| time.saturating_sub(offset));
        if done > reading.done {
            (reading.done, reading.done_rows) = (done, 0);
        }
    }
    // Java counts from one at each start, so no row has a number past the length of the changelog.
    let length = store.marker().map_or(0, |marker| marker.next_offset);
    reading.serial = reading.serial.max((length & i64::from(i32::MAX)) as i32);
    Ok(())
}
