//! Rows that fall due in some order: by a deadline, or by their last use.
//!
//! A row under `00 key` starts with its rank, and with the rank of its one index entry, which is
//! `01 rank key`. A rank that rises leaves the entry where it is until it comes to the front, so a
//! key that is written all the time costs the index nothing.

use millpond_batch::Record;
use millpond_state::{Result, Store};

use super::Scratch;
use super::format::{BY_KEY, BY_TIME, Write, split_time, time_at};
use super::queue::Queue;

const EXPIRES_HEADER: &[u8] = b"millpond.expires";
const USED_HEADER: &[u8] = b"millpond.used";

/// What a row's rank is, and so where the changelog has it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Rank {
    /// When it expires, in a header. A record without one lives for `ttl_ms` from its timestamp.
    Deadline { ttl_ms: i64 },
    /// A number that rises with each use, in a header.
    LastUse,
    /// Its timestamp.
    Timestamp,
    /// The time of a timer, which is its value.
    Timer,
    /// When a suppressed key was first held back, which ends its value in Java's third format.
    BufferTime,
    /// The time after the first byte of its key.
    KeyTime,
    /// The time that starts its key, plus the reach of the side of the join that follows that.
    WindowEnd { left: i64, right: i64 },
}

impl Rank {
    pub(super) fn number(self) -> u8 {
        match self {
            Self::Deadline { .. } => 1,
            Self::LastUse => 2,
            Self::Timestamp => 3,
            Self::Timer | Self::BufferTime => 4,
            Self::KeyTime | Self::WindowEnd { .. } => 5,
        }
    }

    /// The header that a changelog's record needs, unless it is a tombstone.
    pub(super) fn header(self, rank: &[u8; 8]) -> Option<(&'static [u8], &[u8])> {
        match self {
            Self::Deadline { .. } => Some((EXPIRES_HEADER, rank)),
            Self::LastUse => Some((USED_HEADER, rank)),
            Self::BufferTime => Some((b"v", &[3])),
            Self::Timestamp | Self::Timer | Self::KeyTime | Self::WindowEnd { .. } => None,
        }
    }

    pub(super) fn of(self, record: &Record<'_>) -> i64 {
        let header = |wanted: &[u8]| {
            record.headers.iter().find(|(name, _)| *name == wanted).and_then(|it| time_at(it.1?))
        };
        match self {
            Self::Deadline { ttl_ms } => {
                header(EXPIRES_HEADER).unwrap_or(record.timestamp.saturating_add(ttl_ms))
            }
            Self::LastUse => header(USED_HEADER).unwrap_or(record.offset),
            Self::Timestamp => record.timestamp,
            Self::KeyTime => record.key.and_then(|key| time_at(key.get(1..)?)).unwrap_or(0),
            Self::WindowEnd { left, right } => {
                let (time, rest) = split_time(record.key.unwrap_or_default());
                time.saturating_add(if rest.first() == Some(&1) { left } else { right })
            }
            Self::Timer | Self::BufferTime => {
                record.value.and_then(<[u8]>::last_chunk).map_or(0, |it| i64::from_be_bytes(*it))
            }
        }
    }
}

pub(super) fn apply(store: &mut Store, write: &Write<'_>, queue: Option<&mut Queue>) -> Result<()> {
    place(store, write, queue, |indexed| indexed.min(write.rank))
}

/// Moves a row's index entry up to the row's rank.
pub(super) fn reindex(store: &mut Store, write: &Write<'_>, queue: &mut Queue) -> Result<()> {
    place(store, write, Some(queue), |_| write.rank)
}

/// `choose` is given the rank of the index entry that the row has, and says where it should be.
fn place(
    store: &mut Store,
    write: &Write<'_>,
    mut queue: Option<&mut Queue>,
    choose: impl FnOnce(i64) -> i64,
) -> Result<()> {
    let key = Scratch::of([&[BY_KEY], write.key]);
    let entry = |rank: i64| Scratch::of([&[BY_TIME], &rank.to_be_bytes(), write.key]);
    let old = store.get(&key)?.map(|stored| split_time(split_time(stored).1).0);
    let new = write.value.map(|_| old.map_or(write.rank, choose));
    if old != new {
        if let Some(entry) = old.map(entry) {
            store.delete(&entry)?;
            queue.iter_mut().for_each(|queue| queue.remove(&entry));
        }
        if let Some(entry) = new.map(entry) {
            store.put(&entry, &[])?;
            queue.iter_mut().for_each(|queue| queue.insert(&entry));
        }
    }
    match write.value.zip(new) {
        Some((value, indexed)) => {
            let times = [write.rank, indexed, write.timestamp].map(i64::to_be_bytes);
            store.put(&key, &Scratch::of([times.as_flattened(), value]))
        }
        None if old.is_some() => store.delete(&key),
        None => Ok(()),
    }
}

/// A row's rank, and the row without its ranks.
pub(super) fn split_rank(stored: &[u8]) -> (i64, &[u8]) {
    let (rank, rest) = split_time(stored);
    (rank, split_time(rest).1)
}

pub(super) fn logged_key(local: &[u8]) -> &[u8] {
    match local {
        [BY_TIME, rest @ ..] => split_time(rest).1,
        _ => local.get(1..).unwrap_or_default(),
    }
}
