//! How the records of a changelog are laid out in a byte store.
//!
//! A row is its timestamp, in eight big-endian bytes, and then its value. The changelog has the
//! bare value, with the timestamp on the record, as Java writes it. Live writes and restores both
//! go through [`Format::apply`], and name a row by its key in the changelog.

use millpond_batch::Record;
use millpond_state::{Change, MAX_KEY_BYTES, Result, Store, TimeOf};

use super::queue::Queue;
use super::ranked::{self, Rank};
use super::windows::{Kind, Order, WindowFormat};
use super::{Scratch, versions};

/// Leads the keys that are ordered by the user's key, in the formats that have two orders.
pub(super) const BY_KEY: u8 = 0;
/// Leads the keys that are ordered by the eight bytes of time after it.
pub(super) const BY_TIME: u8 = 1;

/// Leaves room for a window, and for escaping every byte.
const MAX_FRAMED_KEY_BYTES: usize = 32_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Format {
    /// Under the key as it is.
    Plain,
    /// The same, and a row expires by its timestamp.
    Ids,
    /// With an index by deadline, or by last use.
    Ranked(Rank),
    Windows(WindowFormat),
    /// With earlier values, by time.
    Versions,
}

/// A change to a row.
#[derive(Clone, Copy)]
pub(crate) struct Write<'a> {
    pub(crate) key: &'a [u8],
    pub(crate) value: Option<&'a [u8]>,
    pub(crate) timestamp: i64,
    /// What it expires or falls due by, in a [`Format::Ranked`] store.
    pub(crate) rank: i64,
}

/// A row as it is stored.
#[derive(Clone, Copy)]
pub(crate) struct Row<'a> {
    pub(crate) value: &'a [u8],
    pub(crate) timestamp: i64,
    pub(crate) rank: i64,
}

impl<'a> Write<'a> {
    #[inline]
    pub(crate) fn new(key: &'a [u8], value: Option<&'a [u8]>, timestamp: i64) -> Self {
        Self { key, value, timestamp, rank: 0 }
    }

    pub(crate) fn ranked(self, rank: i64) -> Self {
        Self { rank: rank.max(0), ..self }
    }
}

impl Format {
    /// Tells a local copy in one format from a copy in another.
    pub(super) fn number(self) -> u8 {
        match self {
            Self::Plain | Self::Ids => 0,
            Self::Ranked(rank) => rank.number(),
            Self::Windows(windows) => windows.number(),
            Self::Versions => 15,
        }
    }

    pub(crate) fn has_versions(self) -> bool {
        self == Self::Versions
    }

    /// The longest key of the user's.
    pub(crate) fn max_key_bytes(self) -> usize {
        match self {
            Self::Plain | Self::Ids => MAX_KEY_BYTES,
            Self::Ranked(_) | Self::Windows(_) | Self::Versions => MAX_FRAMED_KEY_BYTES,
        }
    }

    /// How the byte store can tell that an entry has expired, if rows go with no tombstone.
    pub(super) fn time_of(self) -> Option<TimeOf> {
        match self {
            Self::Plain | Self::Ranked(_) => None,
            Self::Ids => Some(|Change { value, .. }| value.and_then(time_at).unwrap_or(i64::MAX)),
            Self::Windows(windows) => Some(windows.time_of()),
            Self::Versions => Some(versions::time_of),
        }
    }

    /// The entries that the byte store has for each row.
    pub(super) fn entries_per_row(self) -> u64 {
        match self {
            Self::Ranked(_) | Self::Windows(WindowFormat { order: Order::Both, .. }) => 2,
            _ => 1,
        }
    }

    /// The time that a row expires or falls due by.
    #[inline]
    pub(crate) fn time(self, key: &[u8], timestamp: i64, rank: i64) -> i64 {
        match self {
            Self::Plain | Self::Ids | Self::Versions => timestamp,
            Self::Ranked(_) => rank,
            Self::Windows(windows) => windows.split(key).map_or(-1, |slot| slot.time),
        }
    }

    /// Changes the byte store, and `queue` if it follows the store's time order.
    #[inline]
    pub(super) fn apply(
        self,
        store: &mut Store,
        write: &Write<'_>,
        queue: Option<&mut Queue>,
    ) -> Result<()> {
        match self {
            Self::Plain | Self::Ids => put_row(store, write.key, write),
            Self::Ranked(_) => ranked::apply(store, write, queue),
            Self::Windows(windows) => windows.apply(store, write, queue),
            Self::Versions => versions::apply(store, write),
        }
    }

    /// The change that a changelog's record stands for.
    #[inline]
    pub(super) fn read_record<'a>(self, record: &Record<'a>) -> Option<Write<'a>> {
        let write = Write::new(record.key?, record.value, record.timestamp);
        Some(match self {
            Self::Ranked(rank) => write.ranked(rank.of(record)),
            // Java logs a session with the time of the last record to arrive, and not with its end.
            Self::Windows(WindowFormat { kind: Kind::Sessions, .. }) => {
                Write { timestamp: self.time(write.key, write.timestamp, write.rank), ..write }
            }
            _ => write,
        })
    }

    #[inline]
    pub(super) fn get<'s>(self, store: &'s mut Store, key: &[u8]) -> Result<Option<Row<'s>>> {
        let stored = match self {
            Self::Plain | Self::Ids => store.get(key)?,
            Self::Ranked(_) | Self::Windows(_) | Self::Versions => {
                store.get(&self.local_key(key))?
            }
        };
        Ok(stored.map(|stored| self.row(stored)))
    }

    /// Where the byte store has the row for a changelog's key.
    #[inline]
    pub(crate) fn local_key(self, key: &[u8]) -> Scratch {
        match self {
            Self::Plain | Self::Ids => Scratch::of([key]),
            Self::Ranked(_) | Self::Versions => Scratch::of([&[BY_KEY], key]),
            Self::Windows(windows) => windows.local_key(key),
        }
    }

    /// The reverse of [`local_key`](Self::local_key), which also takes the keys of an index.
    pub(crate) fn logged_key(self, local: &[u8]) -> Vec<u8> {
        match self {
            Self::Plain | Self::Ids => local.to_vec(),
            Self::Ranked(_) | Self::Versions => ranked::logged_key(local).to_vec(),
            Self::Windows(windows) => windows.logged_key(local),
        }
    }

    /// The local keys between which the rows lie, and no index does.
    pub(crate) fn bounds(self) -> (&'static [u8], Option<&'static [u8]>) {
        match self {
            Self::Plain | Self::Ids => (&[], None),
            Self::Windows(WindowFormat { order: Order::ByTime, .. }) => (&[BY_TIME], None),
            Self::Ranked(_) | Self::Windows(_) | Self::Versions => (&[BY_KEY], Some(&[BY_TIME])),
        }
    }

    /// Checksums guard what is stored, so bytes that are too few are read as an empty row.
    #[inline]
    pub(crate) fn row(self, stored: &[u8]) -> Row<'_> {
        let (rank, rest) = match self {
            Self::Ranked(_) => ranked::split_rank(stored),
            _ => (0, stored),
        };
        let (timestamp, value) = split_time(rest);
        Row { value, timestamp, rank }
    }
}

#[inline]
pub(super) fn put_row(store: &mut Store, key: &[u8], write: &Write<'_>) -> Result<()> {
    match write.value {
        Some(value) => store.put(key, &Scratch::of([&write.timestamp.to_be_bytes(), value])),
        None => store.delete(key),
    }
}

/// The time in the first eight bytes.
#[inline]
pub(super) fn time_at(bytes: &[u8]) -> Option<i64> {
    bytes.first_chunk().copied().map(i64::from_be_bytes)
}

#[inline]
pub(super) fn split_time(bytes: &[u8]) -> (i64, &[u8]) {
    (time_at(bytes).unwrap_or(-1), bytes.get(size_of::<i64>()..).unwrap_or_default())
}
