//! The front of a store's order by time, in memory.
//!
//! Finding what is due next then costs no scan, and no walk over the tombstones of what has gone.

use std::collections::BTreeSet;

use millpond_state::{Result, Store};

use super::format::{BY_TIME, split_time};

const PAGE_ENTRIES: usize = 128;

pub(super) struct Queue {
    /// Every entry before `rest`.
    front: BTreeSet<Vec<u8>>,
    /// Where the entries that have not been read begin, if there may be any.
    rest: Option<Vec<u8>>,
    /// The insertions less the removals, which is how a ranked store counts its rows.
    pub(super) len: u64,
}

impl Queue {
    /// The entries from `time` on, without the first `skipped` of them.
    pub(super) fn open(store: &mut Store, time: i64, skipped: u64) -> Result<Self> {
        let from = [&[BY_TIME][..], &time.max(0).to_be_bytes()].concat();
        let mut entries = store.scan(&from[..]..).map(|entry| entry.map(|(key, _)| key));
        entries.by_ref().take(skipped as usize).try_for_each(|entry| entry.map(drop))?;
        Ok(Self { front: BTreeSet::new(), rest: entries.next().transpose()?, len: 0 })
    }

    pub(super) fn insert(&mut self, entry: &[u8]) {
        self.len = self.len.wrapping_add(1);
        if self.rest.as_deref().is_none_or(|rest| entry < rest) && !self.front.contains(entry) {
            self.front.insert(entry.to_vec());
            if self.front.len() > 2 * PAGE_ENTRIES {
                self.rest = self.front.pop_last();
            }
        }
    }

    pub(super) fn remove(&mut self, entry: &[u8]) {
        self.len = self.len.wrapping_sub(1);
        self.front.remove(entry);
    }

    /// The first entry's time, and the entry.
    pub(super) fn peek(&mut self, store: &mut Store) -> Result<Option<(i64, &[u8])>> {
        if self.front.is_empty()
            && let Some(from) = self.rest.take()
        {
            for entry in store.scan(&from[..]..).take(PAGE_ENTRIES + 1) {
                self.front.insert(entry?.0);
            }
            if self.front.len() > PAGE_ENTRIES {
                self.rest = self.front.pop_last();
            }
        }
        Ok(self.front.first().map(|entry| (split_time(&entry[1..]).0, &entry[..])))
    }

    /// Moves past the first entry, which stays in the store.
    pub(super) fn pass(&mut self) {
        self.front.pop_first();
    }
}
