//! The write buffer: a compact hash map that knows exactly how much memory it holds.

mod arena;
mod batch;
mod index;
mod order;
mod pool;
mod sort;
mod sweep;

use std::hash::{BuildHasher, Hasher};
use std::mem;
use std::ops::Bound;
use std::sync::{Arc, OnceLock};

use foldhash::quality::RandomState;

use self::arena::{Address, Arena};
pub(crate) use self::batch::Batch;
use self::index::{Index, Probe};
use self::order::Order;
pub(crate) use self::order::Position;
pub(crate) use self::pool::Pool;
use crate::direction::Direction;
use crate::{Change, TimeOf};

/// How many keys [`Store::prefetch`](crate::Store::prefetch) heeds.
pub const PREFETCH_KEYS: usize = 32;

/// A smaller buffer is likely to be in the processor's cache already.
const STAYS_CACHED_BYTES: usize = 512 << 10;

/// The latest change to each of some keys.
pub(crate) struct Buffer {
    hasher: RandomState,
    index: Index,
    arena: Arena,
    /// Made by the first scan.
    order: OnceLock<Order>,
    tombstones: usize,
    time_of: TimeOf,
    /// No entry has a later time.
    latest: i64,
    unswept_writes: usize,
}

impl Buffer {
    pub(crate) fn new(pool: Arc<Pool>, time_of: TimeOf) -> Self {
        Self {
            hasher: RandomState::default(),
            index: Index::new(Arc::clone(&pool)),
            arena: Arena::new(pool),
            order: OnceLock::new(),
            tombstones: 0,
            time_of,
            latest: i64::MIN,
            unswept_writes: 0,
        }
    }

    /// Moves the contents out, and leaves an empty buffer.
    pub(crate) fn take(&mut self) -> Self {
        mem::replace(self, Self::new(self.arena.pool(), self.time_of))
    }

    /// The rows and the tombstones.
    pub(crate) fn len(&self) -> usize {
        self.index.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    fn rows(&self) -> usize {
        self.len() - self.tombstones
    }

    /// The rows that this adds to a store, if each row is new and each tombstone hides an old one.
    pub(crate) fn balance(&self) -> i64 {
        self.rows() as i64 - self.tombstones as i64
    }

    /// The memory held, whether or not entries fill it.
    pub(crate) fn bytes(&self) -> usize {
        self.index.bytes() + self.arena.bytes() + self.order.get().map_or(0, Order::bytes)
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
        let time = (self.time_of)(change);
        self.latest = self.latest.max(time);
        self.unswept_writes = self.unswept_writes.saturating_add(1);
        self.index.reserve();
        let probe = self.probe(hash, change.key);
        if probe.found.is_some_and(|old| self.arena.overwrite(old, change.value)) {
            return;
        }
        let address = self.arena.push(change, time);
        self.index.set(probe, hash, address);
        self.tombstones += usize::from(change.value.is_none());
        match (self.order.get_mut(), probe.found) {
            (Some(order), Some(old)) => order.relocate(change.key, old, address),
            (Some(order), None) => order.insert(&self.arena, address),
            (None, _) => {}
        }
        if let Some(old) = probe.found {
            self.kill(old);
            self.reclaim();
        }
    }

    /// Forgets `key`, leaving no tombstone.
    pub(crate) fn remove(&mut self, key: &[u8]) {
        if !self.is_empty() {
            self.forget(self.probe(self.hash(key), key));
            self.reclaim();
        }
    }

    /// Every change, in key order.
    pub(crate) fn sorted(&self) -> impl Iterator<Item = Change<'_>> {
        let addresses: Box<dyn Iterator<Item = Address>> = match self.order.get() {
            Some(order) => Box::new(order.addresses(&self.arena)),
            None => Box::new(sort::addresses(&self.arena, self.len())),
        };
        addresses.map(|address| self.arena.get(address))
    }

    /// The scratch memory that [`sorted`](Self::sorted) takes.
    pub(crate) fn sort_bytes(&self) -> usize {
        if self.order.get().is_some() { 0 } else { self.len() * sort::SORT_BYTES_PER_ENTRY }
    }

    /// Makes the ordered index that [`seek`](Self::seek) needs, which adds to the memory held.
    pub(crate) fn prepare_for_scans(&self) {
        if !self.is_empty() {
            self.order();
        }
    }

    /// The first change that a scan from `bound` meets.
    pub(crate) fn seek(&self, bound: Bound<&[u8]>, direction: Direction) -> Option<Position> {
        if self.is_empty() {
            return None;
        }
        self.order().seek(&self.arena, bound, direction)
    }

    pub(crate) fn step(&self, from: Position, direction: Direction) -> Option<Position> {
        self.order().step(from, direction)
    }

    pub(crate) fn at(&self, position: Position) -> Change<'_> {
        self.arena.get(self.order().address(position))
    }

    fn order(&self) -> &Order {
        self.order.get_or_init(|| Order::new(&self.arena, self.len()))
    }

    /// Loads into the processor's cache what reading the first [`PREFETCH_KEYS`] keys will visit.
    pub(crate) fn prefetch<'k>(&self, keys: impl Iterator<Item = &'k [u8]>) {
        if self.bytes() < STAYS_CACHED_BYTES {
            return;
        }
        let mut hashes = [0; PREFETCH_KEYS];
        let count = hashes.iter_mut().zip(keys).map(|(hash, key)| *hash = self.hash(key)).count();
        self.warm(&hashes[..count]);
    }

    /// Loads into the processor's cache what finding keys with these hashes will read.
    fn warm(&self, hashes: &[u64]) {
        if self.is_empty() {
            return;
        }
        hashes.iter().for_each(|&hash| self.index.touch(hash));
        let matches = hashes.iter().filter_map(|&hash| self.index.probe(hash, |_| true).found);
        matches.for_each(|address| self.arena.touch(address));
    }

    /// Removes the entry that `probe` found, if any.
    fn forget(&mut self, probe: Probe) {
        let Some(address) = probe.found else { return };
        self.index.remove(probe);
        if let Some(order) = self.order.get_mut() {
            order.remove(&self.arena, address);
        }
        self.kill(address);
    }

    fn kill(&mut self, address: Address) {
        self.tombstones -= usize::from(self.arena.get(address).value.is_none());
        self.arena.kill(address);
    }

    /// Gives back memory that removed entries have left unused.
    fn reclaim(&mut self) {
        let Self { hasher, index, arena, order, time_of, .. } = self;
        while let Some(chunk) = arena.wasteful_chunk() {
            arena.evacuate(chunk, *time_of, |key, from, to| {
                let hash = hash_with(hasher, key);
                index.set(index.probe(hash, |found| found == from), hash, to);
                if let Some(order) = order.get_mut() {
                    order.relocate(key, from, to);
                }
            });
        }
        index.shrink();
    }

    #[inline]
    fn probe(&self, hash: u64, key: &[u8]) -> Probe {
        self.index.probe(hash, |address| self.arena.get(address).key == key)
    }

    #[inline]
    fn hash(&self, key: &[u8]) -> u64 {
        hash_with(&self.hasher, key)
    }
}

#[inline]
fn hash_with(state: &RandomState, key: &[u8]) -> u64 {
    let mut hasher = state.build_hasher();
    hasher.write(key);
    hasher.finish()
}
