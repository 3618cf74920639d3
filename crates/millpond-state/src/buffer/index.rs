//! A hash table from keys to addresses, in pooled pages, with linear probing.
//!
//! Its size depends only on the number of entries, never on their hashes, so the random seed cannot
//! change when a buffer spills.

use std::hint::black_box;
use std::mem;
use std::sync::Arc;

use super::arena::Address;
use super::pool::{CHUNK_BYTES, Chunks, Pool};

const SLOT_BYTES: usize = size_of::<u64>();
const PAGE_SLOTS: usize = CHUNK_BYTES / SLOT_BYTES;

/// The top bits of a key's hash, above its address. Those bits place the slot, so resizing the table
/// reads no keys, and they rule out nearly every other key without a visit to the arena.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Slot(u64);

impl Slot {
    const EMPTY: Self = Self(0);

    fn new(hash: u64, address: Address) -> Self {
        Self(Self::tag_of(hash) | address.0)
    }

    /// Never zero, so that no slot in use looks empty.
    fn tag_of(hash: u64) -> u64 {
        (hash & !Address::MASK).max(Address::MASK + 1)
    }

    fn tag(self) -> u64 {
        self.0 & !Address::MASK
    }

    fn address(self) -> Address {
        Address(self.0 & Address::MASK)
    }
}

/// The end of a probe: the slot that holds a key, or the one that would. Any change outdates it.
#[derive(Clone, Copy)]
pub(super) struct Probe {
    position: usize,
    pub(super) found: Option<Address>,
}

pub(super) struct Index {
    pages: Chunks,
    len: usize,
}

impl Index {
    pub(super) fn new(pool: Arc<Pool>) -> Self {
        Self { pages: Chunks::new(pool), len: 0 }
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn bytes(&self) -> usize {
        self.pages.bytes()
    }

    /// Makes room for one more entry.
    #[inline]
    pub(super) fn reserve(&mut self) {
        if self.len >= self.capacity() / 4 * 3 {
            self.resize(self.pages.len() * 3 / 2 + 1);
        }
    }

    /// Gives pages back if the table is mostly empty.
    #[inline]
    pub(super) fn shrink(&mut self) {
        let pages = self.len * 5 / 3 / PAGE_SLOTS + 1;
        if self.len < self.capacity() / 3 && pages < self.pages.len() {
            self.resize(pages);
        }
    }

    /// Loads the start of a probe into the processor's cache, even if it straddles two lines.
    #[inline]
    pub(super) fn touch(&self, hash: u64) {
        let home = home(Slot::tag_of(hash), self.capacity());
        black_box((self.slot(home), self.slot((home + 4).min(self.capacity() - 1))));
    }

    /// Looks for the entry that `is_key` accepts. The table must have been given room once.
    #[inline]
    pub(super) fn probe(&self, hash: u64, is_key: impl Fn(Address) -> bool) -> Probe {
        let tag = Slot::tag_of(hash);
        let mut position = home(tag, self.capacity());
        loop {
            let slot = self.slot(position);
            if slot == Slot::EMPTY {
                return Probe { position, found: None };
            }
            if slot.tag() == tag && is_key(slot.address()) {
                return Probe { position, found: Some(slot.address()) };
            }
            position = self.after(position);
        }
    }

    #[inline]
    pub(super) fn set(&mut self, probe: Probe, hash: u64, address: Address) {
        self.len += usize::from(probe.found.is_none());
        self.set_slot(probe.position, Slot::new(hash, address));
    }

    /// Removes the entry that `probe` found, and closes the gap so that later probes cross it.
    pub(super) fn remove(&mut self, probe: Probe) {
        let capacity = self.capacity();
        let distance =
            |from: usize, to: usize| if to < from { to + capacity - from } else { to - from };
        let mut gap = probe.position;
        let mut position = self.after(gap);
        while self.slot(position) != Slot::EMPTY {
            let slot = self.slot(position);
            if distance(home(slot.tag(), capacity), position) >= distance(gap, position) {
                self.set_slot(gap, slot);
                gap = position;
            }
            position = self.after(position);
        }
        self.set_slot(gap, Slot::EMPTY);
        self.len -= 1;
    }

    /// Slots lie nearly in the order of their tags, so the new pages fill as the old ones are given
    /// back, and the two tables never exist in full together.
    #[cold]
    fn resize(&mut self, pages: usize) {
        let old_capacity = self.capacity();
        let capacity = pages * PAGE_SLOTS;
        let pages = Chunks::new(self.pages.pool());
        let mut wrapped = Vec::new();
        let mut old_position = 0;
        mem::replace(&mut self.pages, pages).consume(|page| {
            for bytes in page.as_chunks().0 {
                let slot = Slot(u64::from_ne_bytes(*bytes));
                if slot != Slot::EMPTY
                    && (home(slot.tag(), old_capacity) > old_position
                        || !self.place_without_wrapping(slot, capacity))
                {
                    wrapped.push(slot);
                }
                old_position += 1;
            }
        });
        self.extend_to(capacity);
        for slot in wrapped {
            let position = self.probe(slot.tag(), |_| false).position;
            self.set_slot(position, slot);
        }
    }

    /// Puts `slot` in a table that will have `capacity` slots, unless it would run off the end.
    #[inline]
    fn place_without_wrapping(&mut self, slot: Slot, capacity: usize) -> bool {
        for position in home(slot.tag(), capacity)..capacity {
            self.extend_to(position + 1);
            if self.slot(position) == Slot::EMPTY {
                self.set_slot(position, slot);
                return true;
            }
        }
        false
    }

    #[inline]
    fn extend_to(&mut self, capacity: usize) {
        while self.capacity() < capacity {
            let page = self.pages.add(CHUNK_BYTES);
            self.pages[page].resize(CHUNK_BYTES, 0);
        }
    }

    fn capacity(&self) -> usize {
        self.pages.len() * PAGE_SLOTS
    }

    fn after(&self, position: usize) -> usize {
        if position + 1 == self.capacity() { 0 } else { position + 1 }
    }

    #[inline]
    fn slot(&self, position: usize) -> Slot {
        let (slots, _) = self.pages[position / PAGE_SLOTS].as_chunks();
        Slot(u64::from_ne_bytes(slots[position % PAGE_SLOTS]))
    }

    #[inline]
    fn set_slot(&mut self, position: usize, slot: Slot) {
        let (slots, _) = self.pages[position / PAGE_SLOTS].as_chunks_mut();
        slots[position % PAGE_SLOTS] = slot.0.to_ne_bytes();
    }
}

fn home(tag: u64, capacity: usize) -> usize {
    ((u128::from(tag) * capacity as u128) >> u64::BITS) as usize
}
