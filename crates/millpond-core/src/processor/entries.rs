//! Scans, which read a page at a time so that the store stays free in between.

use std::collections::VecDeque;
use std::iter::FusedIterator;
use std::ops::Bound::{self, Excluded, Included, Unbounded};

use super::access::Access;
use super::{Done, Failure};
use crate::error::{Outcome, state_error};
use crate::store::{LoggedStore, Row, Staging, Write};
use crate::task::Context;

const FIRST_PAGE_ROWS: usize = 4;
const MAX_PAGE_ROWS: usize = 256;
const MAX_PAGE_BYTES: usize = 256 << 10;

/// Bounds on the keys of a byte store.
pub(super) type Bounds = (Bound<Vec<u8>>, Bound<Vec<u8>>);

type Wanted<'a> = Box<dyn Fn(&[u8], Row<'_>) -> bool + 'a>;
type Decode<'a, T> = Box<dyn Fn(i32, &[u8], &[u8]) -> Outcome<T> + 'a>;

/// Some rows of a store, in the order of their keys. `rev()` gives them from the last.
///
/// The store can be changed meanwhile. A scan reads ahead, so it may not show such a change.
#[must_use = "a scan reads nothing until it is iterated"]
pub struct Entries<'a, T> {
    access: &'a Access<'a>,
    store: &'a LoggedStore,
    /// What has not been given out yet.
    bounds: Bounds,
    /// Both are given the changelog's key.
    wanted: Wanted<'a>,
    decode: Decode<'a, T>,
    page: VecDeque<(Vec<u8>, Vec<u8>)>,
    page_rows: usize,
    is_backward: bool,
    is_last_page: bool,
}

impl<'a, T> Entries<'a, T> {
    pub(super) fn new(
        (access, store): (&'a Access<'a>, &'a LoggedStore),
        (mut start, mut end): Bounds,
        wanted: impl Fn(&[u8], Row<'_>) -> bool + 'a,
        decode: impl Fn(i32, &[u8], &[u8]) -> Outcome<T> + 'a,
    ) -> Self {
        let (first, last) = store.format.bounds();
        if start == Unbounded {
            start = Included(first.to_vec());
        }
        if let (Unbounded, Some(last)) = (&end, last) {
            end = Excluded(last.to_vec());
        }
        Self {
            access,
            store,
            bounds: (start, end),
            wanted: Box::new(wanted),
            decode: Box::new(decode),
            page: VecDeque::new(),
            page_rows: FIRST_PAGE_ROWS,
            is_backward: false,
            is_last_page: false,
        }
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
        if read.is_err() && std::mem::replace(&mut self.page_rows, 0) == 0 {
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
        if std::mem::replace(&mut self.is_backward, is_backward) != is_backward {
            self.is_last_page &= self.page.is_empty();
            self.page.clear();
        }
        loop {
            if self.page.is_empty() && !self.is_last_page {
                self.turn_page(cx)?;
            }
            let Some((local, stored)) = self.page.pop_front() else { return Ok(None) };
            let key = self.store.format.logged_key(&local);
            *(if is_backward { &mut self.bounds.1 } else { &mut self.bounds.0 }) = Excluded(local);
            if (self.wanted)(&key, self.store.format.row(&stored)) {
                return Ok(Some((key, stored)));
            }
        }
    }

    fn turn_page(&mut self, cx: &mut Context<'_>) -> Outcome {
        let (start, end) = &self.bounds;
        let range = (start.as_ref().map(Vec::as_slice), end.as_ref().map(Vec::as_slice));
        let bytes = &mut self.store.shelf(cx).bytes;
        let mut scan = if self.is_backward { bytes.scan_back(range) } else { bytes.scan(range) };
        let mut page_bytes = 0;
        while self.page.len() < self.page_rows && page_bytes < MAX_PAGE_BYTES {
            let Some((key, stored)) = scan.next().transpose().map_err(state_error)? else {
                self.is_last_page = true;
                break;
            };
            page_bytes += key.len() + stored.len();
            self.page.push_back((key, stored));
        }
        self.page_rows = MAX_PAGE_ROWS.min(4 * self.page_rows);
        Ok(())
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

/// The bounds of the keys that start with `prefix`.
pub(super) fn starting_with(prefix: &[u8]) -> Bounds {
    let end = prefix.iter().rposition(|&byte| byte < u8::MAX).map(|last| {
        let mut end = prefix[..=last].to_vec();
        end[last] += 1;
        end
    });
    (Included(prefix.to_vec()), end.map_or(Unbounded, Excluded))
}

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
