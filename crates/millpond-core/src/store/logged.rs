//! Reads and writes of bytes, which reach both a task's byte store and its changelog.

use std::mem;
use std::sync::Arc;

use millpond_batch::{NewRecord, RecordHeaders};
use smallvec::SmallVec;

use super::cache::{self, Cache};
use super::format::{Format, Row, Write};
use super::{Lifetime, Scratch, Shelf, ranked};
use crate::error::{Outcome, state_error};
use crate::plan::OutputId;
use crate::task::Context;
use crate::time::Timeline;

/// What is left of the byte store's limit when every byte is escaped.
const MAX_LOCAL_KEY_BYTES: usize = 32_100;

/// Changes that the byte store has and the changelog has not, so that they can be merged.
/// In place of a key, a row has the value that it began with, if a later step asks for that.
pub(super) type Journal = Cache<Option<Box<[u8]>>, Staged>;

pub(crate) struct Staged {
    pub(super) value: SmallVec<[u8; 16]>,
    rank: i64,
}

/// What all partitions of a store have in common. Each task has its own [`Shelf`] at `index`.
#[derive(Clone)]
pub(crate) struct LoggedStore {
    pub(crate) index: usize,
    pub(crate) name: Arc<str>,
    pub(crate) changelog_name: Arc<str>,
    pub(crate) changelog: Option<OutputId>,
    pub(crate) format: Format,
    /// An index into the sub-topology's timelines.
    pub(crate) timeline: Option<usize>,
    pub(crate) max_rows: Option<u64>,
    pub(crate) lifetime: Lifetime,
}

/// What a staged write must know to be merged.
#[derive(Clone, Copy)]
pub(crate) struct Staging<'a> {
    /// If there was no row, a row that is made and deleted within an epoch leaves no trace.
    pub(crate) may_have_row: bool,
    pub(crate) keeps_headers: bool,
    pub(crate) old: Option<&'a [u8]>,
}

impl Staging<'_> {
    pub(crate) const BLIND: Self = Self { may_have_row: true, keeps_headers: false, old: None };
}

/// The row at the front of a store's order by time.
pub(crate) struct Front {
    pub(crate) key: Vec<u8>,
    pub(crate) value: Vec<u8>,
    pub(crate) timestamp: i64,
    pub(crate) time: i64,
}

impl LoggedStore {
    #[inline]
    pub(crate) fn shelf<'c>(&self, cx: &'c mut Context<'_>) -> &'c mut Shelf {
        cx.store(self.index)
    }

    #[inline]
    pub(crate) fn timeline<'c>(&self, cx: &'c mut Context<'_>) -> &'c mut Timeline {
        cx.time.timeline(self.timeline.expect("only a store with a clock asks for it"))
    }

    /// Checks the record's time, and moves the store's clock by it.
    #[inline]
    pub(crate) fn observe(&self, cx: &mut Context<'_>) -> Outcome<i64> {
        let (time, wall_ms) = (cx.event_time()?, cx.wall_ms);
        self.timeline(cx).observe(time, wall_ms);
        Ok(time)
    }

    /// The earliest time of a row that has not expired, in a store whose rows just go.
    #[inline]
    pub(crate) fn kept_from(&self, cx: &mut Context<'_>) -> i64 {
        let keeps_for = self.timeline.and_then(|index| cx.sub.timelines[index].keeps_for);
        keeps_for.map_or(i64::MIN, |keeps_for| self.timeline(cx).kept_from(keeps_for))
    }

    /// The earliest time of a window that has not closed.
    #[inline]
    pub(crate) fn open_from(&self, cx: &mut Context<'_>) -> i64 {
        let due_after = self.due_at(cx, 0);
        self.timeline(cx).open_from(due_after)
    }

    /// What the clock shows when a row of this time falls due.
    #[inline]
    pub(crate) fn due_at(&self, cx: &Context<'_>, time: i64) -> i64 {
        time.saturating_add(self.timeline.map_or(0, |index| cx.sub.timelines[index].due_after))
    }

    /// Tells the rows that the record in hand may see, given each with its key.
    #[inline]
    pub(crate) fn liveness(&self, cx: &mut Context<'_>) -> impl Fn(&[u8], Row<'_>) -> bool + use<> {
        let (format, expired_to) = (self.format, self.lifetime.expired_to(cx, self));
        // Only the earlier versions of a row expire.
        let kept_from = if format.has_versions() { i64::MIN } else { self.kept_from(cx) };
        move |key, row| {
            row.rank > expired_to && format.time(key, row.timestamp, row.rank) >= kept_from
        }
    }

    /// The next number that tells rows of one key and time apart.
    pub(crate) fn next_serial(&self, cx: &mut Context<'_>) -> i32 {
        let last = &mut self.timeline(cx).reading.serial;
        *last = last.wrapping_add(1) & i32::MAX;
        *last
    }

    /// A key's row, even if it has expired.
    #[inline]
    pub(crate) fn get<'c>(&self, cx: &'c mut Context<'_>, key: &[u8]) -> Outcome<Option<Row<'c>>> {
        self.format.get(&mut self.shelf(cx).bytes, key).map_err(state_error)
    }

    /// Fails if the changelog would refuse the change.
    #[inline]
    pub(crate) fn check_size(&self, cx: &Context<'_>, write: &Write<'_>) -> Outcome {
        // Keys of the user's were checked when they were encoded, but a join puts two together.
        self.check_key(cx, write.key, self.format.max_key_bytes().max(MAX_LOCAL_KEY_BYTES))?;
        let Some(changelog) = self.changelog_of(cx) else { return Ok(()) };
        let fits = self.with_record(write, |record| cx.epoch.output.check_size(changelog, record));
        Ok(fits.map_err(|oversized| oversized.caused_by(cx.record_id()))?)
    }

    /// Makes a change, and logs it at once.
    #[inline]
    pub(crate) fn write(&self, cx: &mut Context<'_>, write: &Write<'_>) -> Outcome {
        self.apply(cx, write)?;
        self.log(cx, write)
    }

    /// Makes a change, and leaves it to [`drain`](Self::drain) to log the last one of each key.
    pub(crate) fn stage(
        &self,
        cx: &mut Context<'_>,
        write: &Write<'_>,
        how: Staging<'_>,
    ) -> Outcome {
        self.apply(cx, write)?;
        let shelf = cx.stores[self.index].as_mut().expect("a fed store is open");
        let journal = &mut shelf.journal;
        let (at, mut grown) = match journal.find(write.key) {
            Ok(at) => (at, 0),
            Err(hash) => {
                let at = journal.insert(hash, how.old.map(Box::from), write.key, None);
                journal.rows[at].stored = how.may_have_row;
                (at, Journal::row_bytes(write.key) + how.old.map_or(0, <[u8]>::len))
            }
        };
        let row = &mut journal.rows[at];
        let held = row.value.as_ref().map_or(0, |staged| staged.value.len());
        grown += write.value.map_or(0, <[u8]>::len).saturating_sub(held);
        row.value = write.value.map(|value| Staged { value: value.into(), rank: write.rank });
        row.timestamp = write.timestamp;
        let headers = how.keeps_headers.then_some(&*cx.headers);
        let (is_merged, grown) = journal.note_update(at, cx.origin, headers, grown);
        shelf.tally.merged_updates += u64::from(is_merged);
        cx.epoch.counts.merged_updates += u64::from(is_merged);
        cx.epoch.cached_bytes += grown;
        Ok(())
    }

    /// Logs the staged changes, and then shows each to `emit`, in the order of their last updates.
    pub(crate) fn drain(
        &self,
        cx: &mut Context<'_>,
        mut emit: impl FnMut(&mut Context<'_>, &cache::Row<Option<Box<[u8]>>, Staged>) -> Outcome,
    ) -> Outcome {
        if self.shelf(cx).journal.rows.is_empty() {
            self.shelf(cx).journal.clear();
            return Ok(());
        }
        let mut journal = mem::replace(&mut self.shelf(cx).journal, Journal::new());
        let changed = journal.changed();
        // With no transaction, a crash must not lose sessions that were merged into another.
        for are_deletions in [false, true] {
            let rows = changed.iter().map(|&at| &journal.rows[at]);
            for row in rows.filter(|row| row.value.is_none() == are_deletions) {
                let value = row.value.as_ref().map(|staged| &staged.value[..]);
                let rank = row.value.as_ref().map_or(0, |staged| staged.rank);
                self.log(cx, &Write::new(&row.key_bytes, value, row.timestamp).ranked(rank))?;
            }
        }
        journal.emit(cx, &changed, |cx, row| emit(cx, row))?;
        self.shelf(cx).journal = journal;
        Ok(())
    }

    /// Whether it has more rows than it may keep.
    pub(crate) fn is_over_limit(&self, cx: &mut Context<'_>) -> bool {
        let rows = self.shelf(cx).queue.as_ref().map_or(0, |queue| queue.len);
        self.max_rows.is_some_and(|limit| rows > limit)
    }

    /// The time of the next row to fall due, or an earlier one.
    pub(crate) fn oldest(&self, cx: &mut Context<'_>) -> Outcome<Option<i64>> {
        self.shelf(cx).oldest().map_err(state_error)
    }

    /// The first row by time. If the index was behind, it mends one entry and gives `None`.
    pub(crate) fn front(&self, cx: &mut Context<'_>) -> Outcome<Option<Front>> {
        let Shelf { bytes, queue: Some(queue), .. } = self.shelf(cx) else { return Ok(None) };
        let Some((indexed, entry)) = queue.peek(bytes).map_err(state_error)? else {
            return Ok(None);
        };
        let key = self.format.logged_key(entry);
        let Some(row) = self.format.get(bytes, &key).map_err(state_error)? else {
            queue.pass();
            return Ok(None);
        };
        let time = self.format.time(&key, row.timestamp, row.rank);
        let front = Front { key, value: row.value.to_vec(), timestamp: row.timestamp, time };
        if time == indexed {
            return Ok(Some(front));
        }
        let write = Write::new(&front.key, Some(&front.value), front.timestamp).ranked(time);
        ranked::reindex(bytes, &write, queue).map_err(state_error)?;
        cx.epoch.unlogged_bytes += 3 * front.key.len() + front.value.len() + 64;
        Ok(None)
    }

    /// Moves past the first row by time, which stays in the store.
    pub(crate) fn pass_front(&self, cx: &mut Context<'_>) {
        self.shelf(cx).queue.iter_mut().for_each(|queue| queue.pass());
    }

    #[inline]
    fn apply(&self, cx: &mut Context<'_>, write: &Write<'_>) -> Outcome {
        let Shelf { bytes, queue, .. } = self.shelf(cx);
        self.format.apply(bytes, write, queue.as_mut()).map_err(state_error)?;
        let has_alarm = queue.is_some();
        let Some(index) = self.timeline.filter(|_| write.value.is_some()) else { return Ok(()) };
        let time = self.format.time(write.key, write.timestamp, write.rank);
        let reading = &mut cx.time.timeline(index).reading;
        reading.latest = reading.latest.max(time);
        if has_alarm {
            let due_at = if self.is_over_limit(cx) { i64::MIN } else { self.due_at(cx, time) };
            cx.time.timeline(index).ring_by(due_at);
        }
        Ok(())
    }

    #[inline]
    fn changelog_of(&self, cx: &Context<'_>) -> Option<OutputId> {
        self.changelog.filter(|_| cx.stores[self.index].as_ref().is_some_and(|it| it.has_changelog))
    }

    #[inline]
    pub(crate) fn log(&self, cx: &mut Context<'_>, write: &Write<'_>) -> Outcome {
        self.with_record(write, |record| match self.changelog_of(cx) {
            Some(changelog) => cx.epoch.output.write(changelog, cx.partition, record),
            None => {
                cx.epoch.unlogged_bytes += record.size_bound();
                Ok(())
            }
        })
    }

    #[inline]
    fn with_record<T>(&self, write: &Write<'_>, take: impl FnOnce(&NewRecord<'_>) -> T) -> T {
        let record = NewRecord::new(write.timestamp, Some(write.key), write.value);
        let rank = write.rank.to_be_bytes();
        let header = match self.format {
            Format::Ranked(kind) if write.value.is_some() => kind.header(&rank),
            _ => None,
        };
        let Some((name, value)) = header else { return take(&record) };
        let mut wire = Scratch::new();
        let headers = RecordHeaders::encode([(name, Some(value))].into_iter(), &mut wire);
        take(&NewRecord { headers, ..record })
    }
}
