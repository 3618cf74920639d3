//! The write buffer: a compact hash map that knows exactly how much memory it holds.

mod arena;
mod batch;
mod index;
mod order;
mod pool;

use std::hash::{BuildHasher, Hasher};
use std::sync::Arc;
use std::{iter, mem};

use foldhash::quality::RandomState;

use self::arena::Arena;
pub(crate) use self::batch::Batch;
use self::index::{Index, Probe};
pub(crate) use self::order::{Order, SORT_BYTES_PER_ENTRY};
use self::pool::CHUNK_BYTES;
pub(crate) use self::pool::Pool;
use crate::Change;

/// The latest change to each of some keys.
pub(crate) struct Buffer {
    hasher: RandomState,
    index: Index,
    arena: Arena,
}

impl Buffer {
    pub(crate) fn new(pool: Arc<Pool>) -> Self {
        Self::with_hasher(pool, RandomState::default())
    }

    fn with_hasher(pool: Arc<Pool>, hasher: RandomState) -> Self {
        Self { hasher, index: Index::new(Arc::clone(&pool)), arena: Arena::new(pool) }
    }

    /// Moves the contents out, and leaves an empty buffer.
    pub(crate) fn take(&mut self) -> Self {
        mem::replace(self, Self::new(self.arena.pool()))
    }

    pub(crate) fn len(&self) -> usize {
        self.index.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The memory held, whether or not entries fill it.
    pub(crate) fn bytes(&self) -> usize {
        self.index.bytes() + self.arena.bytes()
    }

    #[inline]
    pub(crate) fn get(&self, key: &[u8]) -> Option<Change<'_>> {
        if self.is_empty() {
            return None;
        }
        self.probe(self.hash(key), key).found.map(|address| self.arena.get(address))
    }

    #[inline]
    pub(crate) fn insert(&mut self, change: Change<'_>) {
        self.insert_hashed(self.hash(change.key), change);
    }

    #[inline]
    fn insert_hashed(&mut self, hash: u64, change: Change<'_>) {
        self.index.reserve();
        let probe = self.probe(hash, change.key);
        if probe.found.is_some_and(|old| self.arena.overwrite(old, change.value)) {
            return;
        }
        self.index.set(probe, hash, self.arena.push(change));
        if let Some(old) = probe.found {
            self.arena.kill(old);
            self.reclaim();
        }
    }

    /// Forgets `key`, leaving no tombstone.
    pub(crate) fn remove(&mut self, key: &[u8]) {
        if self.is_empty() {
            return;
        }
        let probe = self.probe(self.hash(key), key);
        if let Some(old) = probe.found {
            self.index.remove(probe);
            self.arena.kill(old);
            self.reclaim();
        }
    }

    /// Every change, in key order.
    pub(crate) fn sorted(&self) -> impl Iterator<Item = Change<'_>> {
        let mut order = Order::new(&self.arena, self.len(), |_| true);
        iter::from_fn(move || {
            let change = self.current(&order)?;
            self.advance(&mut order);
            Some(change)
        })
    }

    /// A cursor over the changes whose keys are `wanted`, valid until the buffer is changed.
    pub(crate) fn order(&self, wanted: impl Fn(&[u8]) -> bool) -> Order {
        Order::new(&self.arena, 0, wanted)
    }

    pub(crate) fn current(&self, order: &Order) -> Option<Change<'_>> {
        order.current().map(|address| self.arena.get(address))
    }

    pub(crate) fn advance(&self, order: &mut Order) {
        order.advance(&self.arena);
    }

    /// Loads into the processor's cache what inserting keys with these hashes will read.
    fn warm(&self, hashes: &[u64]) {
        if self.is_empty() {
            return;
        }
        hashes.iter().for_each(|&hash| self.index.touch(hash));
        let matches = hashes.iter().filter_map(|&hash| self.index.probe(hash, |_| true).found);
        matches.for_each(|address| self.arena.touch(address));
    }

    /// Repacks the buffer once a third of it is dead, which takes constant time per write overall.
    fn reclaim(&mut self) {
        if self.arena.dead_bytes() > CHUNK_BYTES.max(self.arena.bytes() / 3) {
            // With the same hasher, since a batch may be part of the way through its hashes.
            let empty = Self::with_hasher(self.arena.pool(), self.hasher.clone());
            let Self { index, arena, .. } = mem::replace(self, empty);
            drop(index);
            arena.consume(|change| self.insert(change));
        }
    }

    #[inline]
    fn probe(&self, hash: u64, key: &[u8]) -> Probe {
        self.index.probe(hash, |address| self.arena.get(address).key == key)
    }

    #[inline]
    fn hash(&self, key: &[u8]) -> u64 {
        let mut hasher = self.hasher.build_hasher();
        hasher.write(key);
        hasher.finish()
    }
}
