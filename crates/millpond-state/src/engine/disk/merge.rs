//! Reading several runs as one.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::mem;

use lsm_tree::InternalValue;

use super::cursor::Cursor;
use crate::direction::Direction;

/// Yields the newest value or tombstone of each key. It ends after an error.
pub(super) struct Merge {
    /// Newest first.
    cursors: Vec<Cursor>,
    direction: Direction,
    /// How many cursors have been read from.
    started: usize,
    heads: BinaryHeap<Head>,
}

impl Merge {
    pub(super) fn new(cursors: Vec<Cursor>, direction: Direction) -> Self {
        Self { heads: BinaryHeap::with_capacity(cursors.len()), cursors, direction, started: 0 }
    }

    fn try_next(&mut self) -> lsm_tree::Result<Option<InternalValue>> {
        while let Some(cursor) = self.cursors.get_mut(self.started) {
            let (age, direction) = (self.started, self.direction);
            self.heads.extend(cursor.next().transpose()?.map(|entry| Head {
                entry,
                age,
                direction,
            }));
            self.started += 1;
        }
        let Some(newest) = self.pop()? else { return Ok(None) };
        while self.heads.peek().is_some_and(|older| older.key() == &*newest.key.user_key) {
            self.pop()?;
        }
        Ok(Some(newest))
    }

    fn pop(&mut self) -> lsm_tree::Result<Option<InternalValue>> {
        let Some(mut first) = self.heads.peek_mut() else { return Ok(None) };
        Ok(Some(match self.cursors[first.age].next().transpose()? {
            Some(next) => mem::replace(&mut first.entry, next),
            None => PeekMut::pop(first).entry,
        }))
    }
}

impl Iterator for Merge {
    type Item = lsm_tree::Result<InternalValue>;

    fn next(&mut self) -> Option<Self::Item> {
        self.try_next().inspect_err(|_| *self = Self::new(Vec::new(), self.direction)).transpose()
    }
}

/// A cursor's next entry. The greatest is the one to yield first.
struct Head {
    entry: InternalValue,
    age: usize,
    direction: Direction,
}

impl Head {
    fn key(&self) -> &[u8] {
        &self.entry.key.user_key
    }
}

impl Ord for Head {
    fn cmp(&self, other: &Self) -> Ordering {
        self.direction.compare(other.key(), self.key()).then(other.age.cmp(&self.age))
    }
}

impl PartialOrd for Head {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Head {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Head {}
