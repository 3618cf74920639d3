//! A buffer's entries in key order, kept up to date once something has scanned them.
//!
//! It is a B+ tree: linked leaves of addresses, under a directory of each leaf's lowest key.

use std::collections::BTreeMap;
use std::ops::Bound::{self, Excluded, Included, Unbounded};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::arena::{Address, Arena};
use super::pool::{CHUNK_BYTES, Chunks};
use super::sort;
use crate::direction::Direction::{self, Backward, Forward};
use crate::key::{common_prefix_len, head};

/// A leaf splits when it reaches this many slots.
const LEAF_SLOTS: usize = 128;
/// What a leaf takes besides its slots and its lowest key, in the directory too.
const LEAF_OVERHEAD_BYTES: usize = 160;

/// The first bits of a key after its leaf's prefix, above its address. Those bits settle most
/// comparisons without a visit to the arena.
#[derive(Clone, Copy)]
struct Slot(u64);

impl Slot {
    const BYTES: usize = size_of::<u64>();

    fn new(suffix: &[u8], address: Address) -> Self {
        Self(Self::head_of(suffix) | address.0)
    }

    fn head_of(suffix: &[u8]) -> u64 {
        head(suffix) & !Address::MASK
    }

    fn head(self) -> u64 {
        self.0 & !Address::MASK
    }

    fn address(self) -> Address {
        Address(self.0 & Address::MASK)
    }

    fn decode(bytes: &[u8; Self::BYTES]) -> Self {
        Self(u64::from_ne_bytes(*bytes))
    }

    fn encode(self) -> [u8; Self::BYTES] {
        self.0.to_ne_bytes()
    }
}

/// Holds the keys from `low` up to the next leaf's `low`.
#[derive(Clone, Default)]
struct Leaf {
    low: Arc<[u8]>,
    /// How many bytes all those keys must share.
    prefix_len: usize,
    previous: Option<usize>,
    next: Option<usize>,
}

/// An entry's place, until the order next changes.
#[derive(Clone, Copy)]
pub(crate) struct Position {
    leaf: usize,
    slot: usize,
}

pub(super) struct Order {
    directory: BTreeMap<Arc<[u8]>, usize>,
    leaves: Vec<Leaf>,
    /// A chunk for each leaf, with the same number.
    slots: Chunks,
    overhead_bytes: usize,
    /// The leaf last looked up. A scan is mostly followed by writes right beside what it found.
    recent: AtomicUsize,
}

impl Order {
    /// Orders the `len` entries of `arena`.
    pub(super) fn new(arena: &Arena, len: usize) -> Self {
        let slots = Chunks::new(arena.pool());
        let mut order = Self {
            directory: BTreeMap::new(),
            leaves: Vec::new(),
            slots,
            overhead_bytes: 0,
            recent: AtomicUsize::new(0),
        };
        let mut leaf = order.add_leaf(Leaf::default());
        for address in sort::addresses(arena, len) {
            order.insert_at(arena, Position { leaf, slot: order.len(leaf) }, address);
            leaf = order.leaves[leaf].next.unwrap_or(leaf);
        }
        order
    }

    /// In whole chunks, so that the ledger seldom hears of a change.
    pub(super) fn bytes(&self) -> usize {
        (self.slots.bytes() + self.overhead_bytes).next_multiple_of(CHUNK_BYTES)
    }

    /// Adds the entry at `address`, whose key is new.
    pub(super) fn insert(&mut self, arena: &Arena, address: Address) {
        self.insert_at(arena, self.search(arena, arena.get(address).key, false), address);
    }

    /// Notes that the entry for `key` has moved.
    pub(super) fn relocate(&mut self, key: &[u8], from: Address, to: Address) {
        let Position { leaf, slot } = self.find(key, from);
        let moved = Slot::new(&key[self.leaves[leaf].prefix_len..], to);
        self.slots[leaf].as_chunks_mut().0[slot] = moved.encode();
    }

    pub(super) fn remove(&mut self, arena: &Arena, address: Address) {
        let Position { leaf, slot } = self.find(arena.get(address).key, address);
        self.slots[leaf].drain(slot * Slot::BYTES..(slot + 1) * Slot::BYTES);
        let len = self.len(leaf);
        if len >= LEAF_SLOTS / 2 {
            return;
        }
        let Leaf { previous, next, .. } = self.leaves[leaf];
        let fits = |&other: &usize| len == 0 || len + self.len(other) <= LEAF_SLOTS / 8 * 7;
        if let Some(previous) = previous.filter(fits) {
            self.join(arena, previous, leaf);
        } else if let Some(next) = next.filter(fits) {
            self.join(arena, leaf, next);
        }
    }

    /// The first entry that a scan from `bound` meets.
    pub(super) fn seek(
        &self,
        arena: &Arena,
        bound: Bound<&[u8]>,
        direction: Direction,
    ) -> Option<Position> {
        let gap = match (bound, direction) {
            (Included(key), _) => self.search(arena, key, direction == Backward),
            (Excluded(key), _) => self.search(arena, key, direction == Forward),
            (Unbounded, Forward) => Position { leaf: *self.directory.values().next()?, slot: 0 },
            (Unbounded, Backward) => {
                let leaf = *self.directory.values().next_back()?;
                Position { leaf, slot: self.len(leaf) }
            }
        };
        match direction {
            Forward => self.at_or_after(gap),
            Backward => self.before(gap),
        }
    }

    pub(super) fn step(&self, from: Position, direction: Direction) -> Option<Position> {
        match direction {
            Forward => self.at_or_after(Position { slot: from.slot + 1, ..from }),
            Backward => self.before(from),
        }
    }

    /// Every entry's address, from the first key to the last.
    pub(super) fn addresses(&self, arena: &Arena) -> impl Iterator<Item = Address> {
        self.directory.values().flat_map(|&leaf| {
            let addresses = self.slots_of(leaf).iter().map(|bytes| Slot::decode(bytes).address());
            // Together, so that their cache misses overlap.
            addresses.clone().for_each(|address| arena.touch(address));
            addresses
        })
    }

    pub(super) fn address(&self, Position { leaf, slot }: Position) -> Address {
        Slot::decode(&self.slots_of(leaf)[slot]).address()
    }

    // This and `before` rely on `remove`, which leaves no empty leaf beside another.
    fn at_or_after(&self, position: Position) -> Option<Position> {
        if position.slot < self.len(position.leaf) {
            return Some(position);
        }
        self.leaves[position.leaf].next.map(|leaf| Position { leaf, slot: 0 })
    }

    fn before(&self, Position { leaf, slot }: Position) -> Option<Position> {
        if let Some(slot) = slot.checked_sub(1) {
            return Some(Position { leaf, slot });
        }
        self.leaves[leaf].previous.map(|leaf| Position { leaf, slot: self.len(leaf) - 1 })
    }

    /// Where the keys below `key` end, or those up to it if `skips_equal`.
    fn search(&self, arena: &Arena, key: &[u8], skips_equal: bool) -> Position {
        let leaf = self.leaf_for(key);
        let head = Slot::head_of(&key[self.leaves[leaf].prefix_len..]);
        let slot = self.slots_of(leaf).partition_point(|bytes| {
            let slot = Slot::decode(bytes);
            let order = slot.head().cmp(&head).then_with(|| arena.get(slot.address()).key.cmp(key));
            order.is_lt() || (skips_equal && order.is_eq())
        });
        Position { leaf, slot }
    }

    fn find(&self, key: &[u8], address: Address) -> Position {
        let leaf = self.leaf_for(key);
        let mut slots = self.slots_of(leaf).iter().map(Slot::decode);
        let slot = slots.position(|slot| slot.address() == address);
        Position { leaf, slot: slot.expect("every entry is in the order") }
    }

    fn leaf_for(&self, key: &[u8]) -> usize {
        let recent = self.recent.load(Relaxed);
        let Leaf { low, next, .. } = &self.leaves[recent];
        if **low <= *key && next.is_none_or(|next| *key < *self.leaves[next].low) {
            return recent;
        }
        let lower = self.directory.range::<[u8], _>((Unbounded, Included(key))).next_back();
        let leaf = *lower.expect("the first leaf starts at the empty key").1;
        self.recent.store(leaf, Relaxed);
        leaf
    }

    fn insert_at(&mut self, arena: &Arena, Position { leaf, slot }: Position, address: Address) {
        let new = Slot::new(&arena.get(address).key[self.leaves[leaf].prefix_len..], address);
        self.slots[leaf].extend_from_slice(&new.encode());
        self.slots[leaf][slot * Slot::BYTES..].rotate_right(Slot::BYTES);
        if self.len(leaf) == LEAF_SLOTS {
            // Keys that ascend would otherwise leave every leaf half empty.
            let is_ascending = slot == LEAF_SLOTS - 1;
            let kept = if is_ascending { LEAF_SLOTS / 8 * 7 } else { LEAF_SLOTS / 2 };
            self.split(arena, leaf, kept);
        }
    }

    fn split(&mut self, arena: &Arena, left: usize, kept: usize) {
        let key = |slot| arena.get(self.address(Position { leaf: left, slot })).key;
        let (last, first) = (key(kept - 1), key(kept));
        let low = first[..=common_prefix_len(last, first)].into();
        let Leaf { prefix_len, next, .. } = self.leaves[left];
        let right = self.add_leaf(Leaf { low, prefix_len, previous: Some(left), next });
        self.leaves[left].next = Some(right);
        if let Some(next) = next {
            self.leaves[next].previous = Some(right);
        }
        self.move_slots(left, kept, right);
        for leaf in [left, right] {
            if self.shared_len(leaf) != prefix_len {
                self.renew_heads(arena, leaf);
            }
        }
    }

    fn join(&mut self, arena: &Arena, left: usize, right: usize) {
        self.move_slots(right, 0, left);
        let Leaf { low, prefix_len, next, .. } = std::mem::take(&mut self.leaves[right]);
        self.slots.remove(right);
        *self.recent.get_mut() = left;
        self.directory.remove(&low);
        self.overhead_bytes -= LEAF_OVERHEAD_BYTES + low.len();
        self.leaves[left].next = next;
        if let Some(next) = next {
            self.leaves[next].previous = Some(left);
        }
        if [self.leaves[left].prefix_len, prefix_len] != [self.shared_len(left); 2] {
            self.renew_heads(arena, left);
        }
    }

    fn add_leaf(&mut self, leaf: Leaf) -> usize {
        let number = self.slots.add(LEAF_SLOTS * Slot::BYTES);
        self.overhead_bytes += LEAF_OVERHEAD_BYTES + leaf.low.len();
        self.directory.insert(Arc::clone(&leaf.low), number);
        self.leaves.resize(self.slots.len(), Leaf::default());
        self.leaves[number] = leaf;
        number
    }

    /// Moves all but `kept` slots of one leaf to the end of another.
    fn move_slots(&mut self, from: usize, kept: usize, to: usize) {
        let [from, to] = self.slots.get_disjoint_mut([from, to]).expect("the leaves differ");
        to.extend(from.drain(kept * Slot::BYTES..));
    }

    fn shared_len(&self, leaf: usize) -> usize {
        let Leaf { low, next, .. } = &self.leaves[leaf];
        next.map_or(0, |next| common_prefix_len(low, &self.leaves[next].low))
    }

    fn renew_heads(&mut self, arena: &Arena, leaf: usize) {
        let prefix_len = self.shared_len(leaf);
        self.leaves[leaf].prefix_len = prefix_len;
        for bytes in self.slots[leaf].as_chunks_mut().0 {
            let address = Slot::decode(bytes).address();
            *bytes = Slot::new(&arena.get(address).key[prefix_len..], address).encode();
        }
    }

    fn slots_of(&self, leaf: usize) -> &[[u8; Slot::BYTES]] {
        self.slots[leaf].as_chunks().0
    }

    fn len(&self, leaf: usize) -> usize {
        self.slots_of(leaf).len()
    }
}
