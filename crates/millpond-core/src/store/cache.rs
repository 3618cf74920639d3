//! The rows that an epoch has touched, decoded, and found by their encoded keys.

use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use millpond_codec::Headers;

pub(super) struct Cache<K, V> {
    index: HashTable<u32>,
    hasher: RandomState,
    pub(super) rows: Vec<Row<K, V>>,
    /// The encoded keys, end to end.
    pub(super) keys: Vec<u8>,
    /// Numbers the updates, from 1.
    pub(super) updates: u64,
    /// An estimate of the memory that the rows hold.
    pub(super) bytes: usize,
}

pub(super) struct Row<K, V> {
    pub(super) key: K,
    pub(super) key_bytes: Range<usize>,
    pub(super) value: Option<V>,
    pub(super) timestamp: i64,
    /// Whether the byte store has a value for the key.
    pub(super) stored: bool,
    /// The number of its last update, or 0.
    pub(super) update: u64,
    /// Where the record that made that update came from.
    pub(super) input: u32,
    pub(super) offset: i64,
    pub(super) headers: Option<Box<Headers>>,
}

impl<K, V> Cache<K, V> {
    pub(super) fn new() -> Self {
        let (index, hasher) = (HashTable::new(), RandomState::default());
        Self { index, hasher, rows: Vec::new(), keys: Vec::new(), updates: 0, bytes: 0 }
    }

    /// The index of a key's row, or else the hash to insert it under.
    #[inline]
    pub(super) fn find(&self, key: &[u8]) -> Result<usize, u64> {
        let hash = self.hasher.hash_one(key);
        let matches = |&at: &u32| &self.keys[self.rows[at as usize].key_bytes.clone()] == key;
        self.index.find(hash, matches).map(|&at| at as usize).ok_or(hash)
    }

    /// Adds an unchanged row, with the timestamp and the value that the byte store has for it.
    pub(super) fn insert(
        &mut self,
        hash: u64,
        key: K,
        key_bytes: &[u8],
        stored: Option<(i64, V)>,
    ) -> usize {
        let Self { index, hasher, rows, keys, .. } = self;
        let (at, start) = (rows.len(), keys.len());
        keys.extend_from_slice(key_bytes);
        rows.push(Row {
            key,
            key_bytes: start..keys.len(),
            stored: stored.is_some(),
            timestamp: stored.as_ref().map_or(-1, |&(timestamp, _)| timestamp),
            value: stored.map(|(_, value)| value),
            update: 0,
            input: 0,
            offset: 0,
            headers: None,
        });
        let rehash = |&at: &u32| hasher.hash_one(&keys[rows[at as usize].key_bytes.clone()]);
        index.insert_unique(hash, u32::try_from(at).expect("the cache's size is bounded"), rehash);
        at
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

    /// Empties the cache, and keeps only about as much room as it has just needed.
    pub(super) fn clear(&mut self) {
        let (rows, key_bytes) = (self.rows.len(), self.keys.len());
        self.rows.clear();
        self.keys.clear();
        self.index.clear();
        if self.rows.capacity() > 4 * rows {
            self.rows.shrink_to(rows);
            self.index.shrink_to(rows, |_| 0);
        }
        if self.keys.capacity() > 4 * key_bytes {
            self.keys.shrink_to(key_bytes);
        }
        (self.updates, self.bytes) = (0, 0);
    }
}
