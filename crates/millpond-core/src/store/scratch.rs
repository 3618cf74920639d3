//! Buffers for keys and rows on their way to a store, reused so that no record allocates them.

use std::cell::RefCell;
use std::ops::{Deref, DerefMut};

/// One huge value must not hold on to memory outside the budget.
const MAX_KEPT_BYTES: usize = 64 << 10;
const MAX_KEPT_BUFFERS: usize = 16;

thread_local! {
    static SPARE: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) };
}

pub(crate) struct Scratch(Vec<u8>);

impl Scratch {
    #[inline]
    pub(crate) fn new() -> Self {
        Self(SPARE.with_borrow_mut(Vec::pop).unwrap_or_default())
    }

    /// The parts, end to end.
    #[inline]
    pub(crate) fn of<const N: usize>(parts: [&[u8]; N]) -> Self {
        let mut joined = Self::new();
        parts.into_iter().for_each(|part| joined.extend_from_slice(part));
        joined
    }

    #[inline]
    pub(crate) fn slice(bytes: &Option<Self>) -> Option<&[u8]> {
        bytes.as_ref().map(|bytes| &bytes[..])
    }
}

impl Drop for Scratch {
    #[inline]
    fn drop(&mut self) {
        SPARE.with_borrow_mut(|spare| {
            if self.0.capacity() <= MAX_KEPT_BYTES && spare.len() < MAX_KEPT_BUFFERS {
                self.0.clear();
                spare.push(std::mem::take(&mut self.0));
            }
        });
    }
}

impl Deref for Scratch {
    type Target = Vec<u8>;

    #[inline]
    fn deref(&self) -> &Vec<u8> {
        &self.0
    }
}

impl DerefMut for Scratch {
    #[inline]
    fn deref_mut(&mut self) -> &mut Vec<u8> {
        &mut self.0
    }
}
