//! Reading a range of keys through all of a store's layers.

use std::iter::{self, FusedIterator, Peekable};
use std::ops::Bound::{Excluded, Included};
use std::ops::{Deref, RangeBounds};
use std::sync::Arc;

use crate::backing::Backing;
use crate::buffer::{Buffer, Order};
use crate::ledger::Frozen;
use crate::{Change, Entries, KeyRange, Result};

/// The keys and values in a range, in key order, from [`Store::scan`](crate::Store::scan).
/// It ends after an error.
#[must_use]
pub struct Scan<'a> {
    /// Newest first.
    buffers: Vec<Cursor<'a>>,
    tree: Peekable<Entries<'a>>,
}

impl<'a> Scan<'a> {
    pub(crate) fn new(open: &'a Buffer, backing: Option<&'a Backing>, range: KeyRange<'_>) -> Self {
        let (frozen, tree) = match backing.filter(|_| !is_empty(range)) {
            None => (Vec::new(), no_entries()),
            Some(backing) => backing
                .layers(range)
                .unwrap_or_else(|error| (Vec::new(), Box::new(iter::once(Err(error))))),
        };
        let layers = iter::once(Layer::Open(open)).chain(frozen.into_iter().map(Layer::Frozen));
        let buffers = layers.map(|layer| {
            let order = layer.order(|key| RangeBounds::<[u8]>::contains(&range, key));
            Cursor { layer, order }
        });
        Self { buffers: buffers.collect(), tree: tree.peekable() }
    }

    pub(crate) fn reversed(self) -> Self {
        let entries: Entries<'a> = match self.collect::<Result<Vec<_>>>() {
            Ok(entries) => Box::new(entries.into_iter().rev().map(Ok)),
            Err(error) => Box::new(iter::once(Err(error))),
        };
        Self { buffers: Vec::new(), tree: entries.peekable() }
    }
}

impl Iterator for Scan<'_> {
    type Item = Result<(Vec<u8>, Vec<u8>)>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            // Of equal keys `min_by_key` takes the first, which is the newest.
            let buffered = self.buffers.iter().filter_map(Cursor::current).min_by_key(|c| c.key);
            let change = match (buffered, self.tree.peek()) {
                (_, Some(Err(_))) => {
                    let error = self.tree.next();
                    *self = Self { buffers: Vec::new(), tree: no_entries().peekable() };
                    return error;
                }
                (Some(change), Some(Ok((key, _)))) if change.key <= key.as_slice() => change,
                (Some(change), None) => change,
                _ => return self.tree.next(),
            };
            let (key, value) = (change.key.to_vec(), change.value.map(<[u8]>::to_vec));
            self.tree.next_if(|entry| matches!(entry, Ok((older, _)) if *older == key));
            self.buffers.iter_mut().for_each(|cursor| cursor.skip(&key));
            if let Some(value) = value {
                return Some(Ok((key, value)));
            }
        }
    }
}

impl FusedIterator for Scan<'_> {}

struct Cursor<'a> {
    layer: Layer<'a>,
    order: Order,
}

impl Cursor<'_> {
    fn current(&self) -> Option<Change<'_>> {
        self.layer.current(&self.order)
    }

    fn skip(&mut self, key: &[u8]) {
        if self.current().is_some_and(|change| change.key == key) {
            self.layer.advance(&mut self.order);
        }
    }
}

enum Layer<'a> {
    Open(&'a Buffer),
    Frozen(Arc<Frozen>),
}

impl Deref for Layer<'_> {
    type Target = Buffer;

    fn deref(&self) -> &Buffer {
        match self {
            Self::Open(buffer) => buffer,
            Self::Frozen(frozen) => &frozen.buffer,
        }
    }
}

fn no_entries<'a>() -> Entries<'a> {
    Box::new(iter::empty())
}

fn is_empty(range: KeyRange<'_>) -> bool {
    match range {
        (Included(start), Included(end)) => start > end,
        (Included(start) | Excluded(start), Included(end) | Excluded(end)) => start >= end,
        _ => false,
    }
}
