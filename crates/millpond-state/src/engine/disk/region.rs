//! Memory that really goes back to the system when it is dropped.
//!
//! Summaries are made on several threads and outlive much else. From `malloc`, each thread's arena
//! would stay at its own peak, and together those exceed the budget.

use std::ops::{Deref, DerefMut};

use memmap2::MmapMut;

/// Below this, rounding up to whole pages would waste more than it saves.
const MIN_MAPPED_BYTES: usize = 16 << 10;

pub(super) enum Region {
    Mapped(MmapMut),
    Heap(Box<[u8]>),
}

impl Region {
    pub(super) fn zeroed(len: usize) -> Self {
        // A process can run out of mappings long before it runs out of memory.
        let mapping = if len >= MIN_MAPPED_BYTES { MmapMut::map_anon(len).ok() } else { None };
        mapping.map_or_else(|| Self::Heap(vec![0; len].into()), Self::Mapped)
    }
}

impl Deref for Region {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Mapped(mapping) => mapping,
            Self::Heap(bytes) => bytes,
        }
    }
}

impl DerefMut for Region {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        match self {
            Self::Mapped(mapping) => mapping,
            Self::Heap(bytes) => bytes,
        }
    }
}
