//! The rows that a scan gives to a processor.

use std::iter::FusedIterator;
use std::ops::Bound::{self, Excluded, Included, Unbounded};

use super::access::Access;
use super::{Done, Failure};
use crate::error::Outcome;
use crate::store::{Bounds, Cursor, LoggedStore, Row, Staging, Write};
use crate::task::Context;

type Wanted<'a> = Box<dyn Fn(&[u8], Row<'_>) -> bool + 'a>;
type Decode<'a, T> = Box<dyn Fn(i32, &[u8], &[u8]) -> Outcome<T> + 'a>;

/// Some rows of a store, in the order of their keys. `rev()` gives them from the last.
///
/// The store can be changed meanwhile. A scan reads ahead, so it may not show such a change.
#[must_use = "a scan reads nothing until it is iterated"]
pub struct Entries<'a, T> {
    access: &'a Access<'a>,
    store: &'a LoggedStore,
    cursor: Cursor,
    /// Both are given the changelog's key.
    wanted: Wanted<'a>,
    decode: Decode<'a, T>,
    has_failed: bool,
}

impl<'a, T> Entries<'a, T> {
    pub(super) fn new(
        (access, store): (&'a Access<'a>, &'a LoggedStore),
        bounds: Bounds,
        wanted: impl Fn(&[u8], Row<'_>) -> bool + 'a,
        decode: impl Fn(i32, &[u8], &[u8]) -> Outcome<T> + 'a,
    ) -> Self {
        let (cursor, wanted, decode) =
            (Cursor::new(store, bounds), Box::new(wanted), Box::new(decode));
        Self { access, store, cursor, wanted, decode, has_failed: false }
    }

    /// Deletes the rows that have not been read. Each costs a tombstone, held until the commit.
    pub fn delete_all(mut self) -> Done {
        self.access.attempt(|cx| {
            while let Some((key, _)) = self.advance(cx, false)? {
                self.store.stage(
                    cx,
                    &Write::new(&key, None, cx.origin.timestamp),
                    Staging::BLIND,
                )?;
            }
            Ok(())
        })
    }

    fn read(&mut self, is_backward: bool) -> Option<Result<T, Failure>> {
        let read = self.access.attempt(|cx| {
            let Some((key, stored)) = self.advance(cx, is_backward)? else { return Ok(None) };
            (self.decode)(cx.partition, &key, self.store.format.row(&stored).value).map(Some)
        });
        // Ends the scan, for a closure that passes over errors.
        if read.is_err() && std::mem::replace(&mut self.has_failed, true) {
            return None;
        }
        read.transpose()
    }

    /// The changelog's key of the next row that is wanted, and the row.
    fn advance(
        &mut self,
        cx: &mut Context<'_>,
        is_backward: bool,
    ) -> Outcome<Option<(Vec<u8>, Vec<u8>)>> {
        while let Some((key, stored)) = self.cursor.advance(cx, self.store, is_backward)? {
            if (self.wanted)(&key, self.store.format.row(&stored)) {
                return Ok(Some((key, stored)));
            }
        }
        Ok(None)
    }
}

impl<T> Iterator for Entries<'_, T> {
    type Item = Result<T, Failure>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read(false)
    }
}

impl<T> DoubleEndedIterator for Entries<'_, T> {
    fn next_back(&mut self) -> Option<Self::Item> {
        self.read(true)
    }
}

impl<T> FusedIterator for Entries<'_, T> {}

/// Turns each of a range's keys into a local key. `to_local` is told whether the bound lies after
/// all that the key has, or before it. A null key comes before every other.
pub(super) fn local_bounds<K>(
    (start, end): (Bound<&K>, Bound<&K>),
    to_local: impl Fn(&K, bool) -> Outcome<Option<Vec<u8>>>,
) -> Outcome<Bounds> {
    let start = match start {
        Included(key) => to_local(key, false)?.map_or(Unbounded, Included),
        Excluded(key) => to_local(key, true)?.map_or(Unbounded, Included),
        Unbounded => Unbounded,
    };
    let end = match end {
        Included(key) => Excluded(to_local(key, true)?.unwrap_or_default()),
        Excluded(key) => Excluded(to_local(key, false)?.unwrap_or_default()),
        Unbounded => Unbounded,
    };
    Ok((start, end))
}
