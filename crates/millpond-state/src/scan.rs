//! Reading a range of keys through all of a store's layers.

use std::iter::{self, FusedIterator, Peekable};
use std::ops::Bound::{self, Excluded, Included};
use std::ops::Deref;
use std::sync::Arc;

use crate::backing::Backing;
use crate::buffer::{Buffer, Position};
use crate::direction::Direction;
use crate::ledger::Frozen;
use crate::{Change, Entries, KeyRange, Result};

/// The keys and values in a range, from [`Store::scan`](crate::Store::scan) or
/// [`Store::scan_back`](crate::Store::scan_back). It reads as it goes, and ends after an error.
#[must_use]
pub struct Scan<'a> {
    /// Newest first.
    buffers: Vec<Cursor<'a>>,
    tree: Peekable<Entries<'a>>,
    direction: Direction,
    far: Bound<Vec<u8>>,
}

impl<'a> Scan<'a> {
    pub(crate) fn new(
        open: &'a Buffer,
        backing: Option<&'a Backing>,
        range: KeyRange<'_>,
        direction: Direction,
    ) -> Self {
        let (frozen, tree) = match backing.filter(|_| !is_empty(range)) {
            None => (Vec::new(), no_entries()),
            Some(backing) => backing
                .layers(range, direction)
                .unwrap_or_else(|error| (Vec::new(), Box::new(iter::once(Err(error))))),
        };
        let (near, far) = direction.near_and_far(range);
        let layers = iter::once(Layer::Open(open)).chain(frozen.into_iter().map(Layer::Frozen));
        let buffers = layers.map(|layer| Cursor { position: layer.seek(near, direction), layer });
        let far = far.map(<[u8]>::to_vec);
        Self { buffers: buffers.collect(), tree: tree.peekable(), direction, far }
    }
}

impl Iterator for Scan<'_> {
    type Item = Result<(Vec<u8>, Vec<u8>)>;

    fn next(&mut self) -> Option<Self::Item> {
        let direction = self.direction;
        loop {
            // Of equal keys `min_by` takes the first, which is the newest.
            let buffered = (self.buffers.iter().filter_map(Cursor::current))
                .min_by(|a, b| direction.compare(a.key, b.key))
                .filter(|next| !direction.is_past(next.key, self.far.as_ref().map(Vec::as_slice)));
            let change = match (buffered, self.tree.peek()) {
                (_, Some(Err(_))) => {
                    let error = self.tree.next();
                    (self.buffers, self.tree) = (Vec::new(), no_entries().peekable());
                    return error;
                }
                (Some(change), Some(Ok((key, _))))
                    if direction.compare(change.key, key).is_le() =>
                {
                    change
                }
                (Some(change), None) => change,
                (_, Some(Ok(_))) => return self.tree.next(),
                (None, None) => return None,
            };
            let (key, value) = (change.key.to_vec(), change.value.map(<[u8]>::to_vec));
            self.tree.next_if(|entry| matches!(entry, Ok((older, _)) if *older == key));
            self.buffers.iter_mut().for_each(|cursor| cursor.skip(&key, direction));
            if let Some(value) = value {
                return Some(Ok((key, value)));
            }
        }
    }
}

impl FusedIterator for Scan<'_> {}

struct Cursor<'a> {
    layer: Layer<'a>,
    position: Option<Position>,
}

impl Cursor<'_> {
    fn current(&self) -> Option<Change<'_>> {
        self.position.map(|position| self.layer.at(position))
    }

    fn skip(&mut self, key: &[u8], direction: Direction) {
        if let Some(position) = self.position
            && self.layer.at(position).key == key
        {
            self.position = self.layer.step(position, direction);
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
