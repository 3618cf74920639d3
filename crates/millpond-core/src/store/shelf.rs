//! One task's partition of one store.

use std::ops::Bound::Unbounded;

use millpond_state::{Marker, Result, Store};

use super::format::Format;
use super::logged::Journal;
use super::queue::Queue;
use super::trim::Trim;
use super::windows::{Kind, WindowFormat};
use super::{AnyCache, Cursor, StoreSize};
use crate::plan::StorePlan;
use crate::time::{Reading, TimelinePlan, UNKNOWN};

pub(crate) struct Shelf {
    pub(crate) bytes: Store,
    /// A table's decoded rows. `None` while they are lent out, and for other stores.
    pub(crate) cache: Option<AnyCache>,
    /// Not so for a table that restores from its own topic.
    pub(crate) has_changelog: bool,
    /// Whether its marker is a position in the table's own topic.
    pub(crate) is_from_own_topic: bool,
    /// The rows that a new changelog has yet to be given.
    pub(crate) unseeded: Option<Cursor>,
    pub(super) journal: Journal,
    /// Only a store whose clock has an alarm needs one.
    pub(super) queue: Option<Queue>,
    trim: Option<Trim>,
    /// The time of the latest row at the last seal.
    sealed_latest: i64,
    /// Its counts in the open epoch, which may never commit.
    pub(crate) tally: StoreSize,
    /// Those of earlier epochs, since they were last taken.
    sealed_tally: StoreSize,
    /// How many of the entries that the byte store dropped have been counted.
    counted_expired: u64,
}

impl Shelf {
    /// `bytes` must be committed to the end of its changelog, and so must `reading`.
    pub(crate) fn open(
        plan: &StorePlan,
        bytes: Store,
        (has_changelog, is_from_own_topic): (bool, bool),
        time: Option<(&TimelinePlan, &mut Reading)>,
    ) -> Result<Self> {
        let mut shelf = Self {
            counted_expired: bytes.size().expired,
            bytes,
            cache: plan.table.as_ref().and_then(|table| table.new_cache()),
            has_changelog,
            is_from_own_topic,
            unseeded: (has_changelog && is_from_own_topic)
                .then(|| Cursor::new(&plan.store, (Unbounded, Unbounded))),
            journal: Journal::new(),
            queue: None,
            trim: None,
            sealed_latest: UNKNOWN,
            tally: StoreSize::default(),
            sealed_tally: StoreSize::default(),
        };
        let Some((timeline, reading)) = time else { return Ok(shelf) };
        let Marker { log_id, next_offset, .. } = shelf.marker();
        reading.bind_to(log_id);
        // A log that was truncated uses those offsets again.
        reading.trim = reading.trim.min(next_offset);
        let is_capped = plan.store.max_rows.is_some();
        // Rows with no clock to match were written by Java, or before the offsets were reset.
        let must_look = is_capped || reading.latest == UNKNOWN;
        let rows = if must_look { shelf.survey(plan.store.format, reading)? } else { 0 };
        if timeline.alarm.is_some() {
            let mut queue = match plan.store.format {
                Format::Windows(_) => {
                    Queue::open(&mut shelf.bytes, reading.done, reading.done_rows)
                }
                _ => Queue::open(&mut shelf.bytes, 0, 0),
            }?;
            queue.len = rows;
            shelf.queue = Some(queue);
        }
        let keeps_for = timeline.keeps_for.filter(|_| has_changelog && plan.policy.is_trimmed());
        shelf.trim = keeps_for.map(|keeps_for| Trim::new(reading, keeps_for, next_offset));
        shelf.sealed_latest = reading.latest;
        shelf.bytes.expire_before(reading.horizon);
        Ok(shelf)
    }

    pub(crate) fn marker(&self) -> Marker {
        self.bytes.marker().expect("a store is given a marker when it opens")
    }

    /// The time of the next row to fall due, or an earlier one.
    pub(crate) fn oldest(&mut self) -> Result<Option<i64>> {
        let Some(queue) = &mut self.queue else { return Ok(None) };
        Ok(queue.peek(&mut self.bytes)?.map(|(time, _)| time))
    }

    /// Whether a commit would let more of the changelog go.
    pub(crate) fn can_trim(&self, reading: &Reading) -> bool {
        self.trim.as_ref().is_some_and(|trim| trim.can_advance(reading))
    }

    /// Puts the trim point into a reading that is about to be committed.
    pub(crate) fn seal(&mut self, reading: &mut Reading) {
        self.sealed_latest = reading.latest;
        self.trim.iter_mut().for_each(|trim| trim.advance(reading));
    }

    /// Marks the rows and the counts that the next commit covers.
    pub(crate) fn seal_rows(&mut self, wall_ms: i64) {
        self.bytes.seal(wall_ms);
        self.sealed_tally += std::mem::take(&mut self.tally);
    }

    /// Lets go of what a reading that has been committed expires.
    pub(crate) fn expire(&mut self, reading: &Reading) {
        let end = self.marker().next_offset;
        self.trim.iter_mut().for_each(|trim| trim.note(reading, end, self.sealed_latest));
        self.bytes.expire_before(reading.horizon);
    }

    /// Its sizes, with the counts since the last call.
    pub(crate) fn take_size(&mut self, plan: &StorePlan, trim: i64) -> StoreSize {
        let dropped = self.bytes.size().expired - self.counted_expired;
        let dropped_rows = dropped / plan.store.format.entries_per_row();
        self.counted_expired += dropped_rows * plan.store.format.entries_per_row();
        let StoreSize { merged_updates, expired_rows, evicted_rows, .. } =
            std::mem::take(&mut self.sealed_tally);
        StoreSize {
            merged_updates,
            expired_rows: expired_rows + dropped_rows,
            evicted_rows,
            ..plan.size(&self.bytes, trim)
        }
    }

    /// Counts the rows, and finds the latest.
    fn survey(&mut self, format: Format, reading: &mut Reading) -> Result<u64> {
        let mut rows = 0;
        for entry in super::scan_all(&mut self.bytes, format) {
            let (key, stored) = entry?;
            let row = format.row(&stored);
            let time = format.time(&format.logged_key(&key), row.timestamp, row.rank);
            reading.latest = reading.latest.max(time);
            if let (Format::Windows(WindowFormat { kind: Kind::Duplicates, .. }), Some(serial)) =
                (format, key.last_chunk())
            {
                reading.serial = reading.serial.max(i32::from_be_bytes(*serial));
            }
            rows += 1;
        }
        Ok(rows)
    }
}
