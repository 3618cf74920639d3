//! The rows that an epoch has touched, decoded, and found by their encoded keys.

use std::hash::{BuildHasher, Hasher};

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use millpond_codec::Headers;
use smallvec::SmallVec;

use crate::error::Outcome;
use crate::task::{Context, Origin};

/// What an allocator and the index add to each row.
const ROW_OVERHEAD_BYTES: usize = 24;

pub(super) struct Cache<K, V> {
    index: HashTable<Slot>,
    hasher: RandomState,
    pub(super) rows: Vec<Row<K, V>>,
    /// Numbers the updates, from 1.
    updates: u64,
    /// An estimate of the memory that the rows hold.
    pub(super) bytes: usize,
}

/// Keeps its hash, so that growing the index visits no row.
#[derive(Clone, Copy)]
struct Slot {
    hash: KeyHash,
    row: u32,
}

#[derive(Clone, Copy)]
pub(super) struct KeyHash(u32);

pub(crate) struct Row<K, V> {
    pub(super) key: K,
    /// Inline when short, so that finding a row and changing it cost one cache miss together.
    pub(super) key_bytes: SmallVec<[u8; 24]>,
    pub(super) value: Option<V>,
    pub(super) timestamp: i64,
    /// Whether the byte store has a value for the key.
    pub(super) stored: bool,
    /// The number of its last update, or 0.
    update: u64,
    /// Where the record that made that update came from.
    input: u32,
    offset: i64,
    headers: Option<Box<Headers>>,
}

impl<K, V> Cache<K, V> {
    pub(super) fn new() -> Self {
        let (index, hasher) = (HashTable::new(), RandomState::default());
        Self { index, hasher, rows: Vec::new(), updates: 0, bytes: 0 }
    }

    /// An estimate of the memory that a row holds, without its value.
    #[inline]
    pub(super) fn row_bytes(key: &[u8]) -> usize {
        size_of::<Row<K, V>>() + ROW_OVERHEAD_BYTES + 2 * key.len()
    }

    /// The index of a key's row, or else the hash to insert it under.
    #[inline]
    pub(super) fn find(&self, key: &[u8]) -> Result<usize, KeyHash> {
        let mut hasher = self.hasher.build_hasher();
        hasher.write(key);
        let hash = KeyHash(hasher.finish() as u32);
        let matches = |slot: &Slot| *self.rows[slot.row as usize].key_bytes == *key;
        self.index.find(hash.widen(), matches).map(|slot| slot.row as usize).ok_or(hash)
    }

    /// Adds an unchanged row, with the timestamp and the value that the byte store has for it.
    pub(super) fn insert(
        &mut self,
        hash: KeyHash,
        key: K,
        key_bytes: &[u8],
        stored: Option<(i64, V)>,
    ) -> usize {
        let at = self.rows.len();
        self.rows.push(Row {
            key,
            key_bytes: SmallVec::from_slice(key_bytes),
            stored: stored.is_some(),
            timestamp: stored.as_ref().map_or(-1, |&(timestamp, _)| timestamp),
            value: stored.map(|(_, value)| value),
            update: 0,
            input: 0,
            offset: 0,
            headers: None,
        });
        let slot = Slot { hash, row: u32::try_from(at).expect("the cache's size is bounded") };
        self.index.insert_unique(hash.widen(), slot, |slot| slot.hash.widen());
        at
    }

    /// Notes that a row has changed, and grown. Says whether the update was merged with an earlier
    /// one, and how much the cache grew.
    #[inline]
    pub(super) fn note_update(
        &mut self,
        at: usize,
        origin: Origin,
        headers: Option<&Headers>,
        mut grown: usize,
    ) -> (bool, usize) {
        let row = &mut self.rows[at];
        self.updates += 1;
        let is_merged = std::mem::replace(&mut row.update, self.updates) > 0;
        (row.input, row.offset) = (origin.input, origin.offset);
        match headers.filter(|headers| !headers.is_empty()) {
            Some(headers) if row.headers.replace(Box::new(headers.clone())).is_none() => {
                grown += headers.memory_bytes();
            }
            Some(_) => {}
            None => row.headers = None,
        }
        self.bytes += grown;
        (is_merged, grown)
    }

    /// The rows that differ from the byte store, in the order of their last updates, which keeps
    /// their timestamps as ordered as the input's were.
    pub(super) fn changed(&self) -> Vec<usize> {
        let differs = |row: &Row<K, V>| row.update > 0 && (row.stored || row.value.is_some());
        let rows = self.rows.iter().enumerate().filter(|(_, row)| differs(row));
        let mut order: Vec<_> = rows.map(|(at, row)| (row.update, at)).collect();
        // They are mostly in order already, which only the stable sort gains from.
        order.sort_by_key(|&(update, _)| update);
        order.into_iter().map(|(_, at)| at).collect()
    }

    /// Shows the `changed` rows to `emit`, each as its last record, and empties the cache.
    pub(super) fn emit(
        &mut self,
        cx: &mut Context<'_>,
        changed: &[usize],
        mut emit: impl FnMut(&mut Context<'_>, &Row<K, V>) -> Outcome,
    ) -> Outcome {
        cx.input_bytes = self.bytes / self.rows.len().max(1);
        cx.epoch.cached_bytes -= self.bytes;
        for &at in changed {
            let row = &mut self.rows[at];
            cx.epoch.probe.note_record();
            cx.origin = row.origin();
            match row.headers.take() {
                Some(headers) => *cx.headers = *headers,
                None => cx.headers.truncate(0),
            }
            emit(cx, row)?;
        }
        self.clear();
        Ok(())
    }

    /// Empties the cache, and keeps only about as much room as it has just needed.
    pub(super) fn clear(&mut self) {
        let used = self.rows.len();
        self.rows.clear();
        self.index.clear();
        if self.rows.capacity() > 4 * used {
            self.rows.shrink_to(used);
            self.index.shrink_to(used, |slot| slot.hash.widen());
        }
        (self.updates, self.bytes) = (0, 0);
    }
}

impl<K, V> Row<K, V> {
    #[inline]
    pub(super) fn origin(&self) -> Origin {
        Origin { input: self.input, offset: self.offset, timestamp: self.timestamp }
    }
}

impl KeyHash {
    /// The table places by the low bits, and filters by the high ones.
    #[inline]
    fn widen(self) -> u64 {
        u64::from(self.0) << 32 | u64::from(self.0)
    }
}
