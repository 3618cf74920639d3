//! Scans that read a page at a time, so that the store and the task stay free in between.

use std::collections::VecDeque;
use std::ops::Bound::{self, Excluded, Included, Unbounded};

use super::LoggedStore;
use crate::error::{Outcome, state_error};
use crate::task::Context;

const FIRST_PAGE_ROWS: usize = 4;
const MAX_PAGE_ROWS: usize = 256;
const MAX_PAGE_BYTES: usize = 256 << 10;

/// Bounds on the keys of a byte store.
pub(crate) type Bounds = (Bound<Vec<u8>>, Bound<Vec<u8>>);

/// A row's key in the changelog, and the row as it is stored.
pub(crate) type Entry = (Vec<u8>, Vec<u8>);

pub(crate) struct Cursor {
    /// What has not been given out yet.
    bounds: Bounds,
    page: VecDeque<(Vec<u8>, Vec<u8>)>,
    page_rows: usize,
    is_backward: bool,
    is_last_page: bool,
}

impl Cursor {
    /// An open end stops where the store's rows do.
    pub(crate) fn new(store: &LoggedStore, (mut start, mut end): Bounds) -> Self {
        let (first, last) = store.format.bounds();
        if start == Unbounded {
            start = Included(first.to_vec());
        }
        if let (Unbounded, Some(last)) = (&end, last) {
            end = Excluded(last.to_vec());
        }
        let (bounds, page) = ((start, end), VecDeque::new());
        Self { bounds, page, page_rows: FIRST_PAGE_ROWS, is_backward: false, is_last_page: false }
    }

    /// The rows whose keys in the changelog start with `prefix`, in a store with no windows.
    pub(crate) fn over_prefix(store: &LoggedStore, prefix: &[u8]) -> Self {
        Self::new(store, starting_with(&store.format.local_key(prefix)))
    }

    pub(crate) fn next(
        &mut self,
        cx: &mut Context<'_>,
        store: &LoggedStore,
    ) -> Outcome<Option<Entry>> {
        self.advance(cx, store, false)
    }

    pub(crate) fn advance(
        &mut self,
        cx: &mut Context<'_>,
        store: &LoggedStore,
        is_backward: bool,
    ) -> Outcome<Option<Entry>> {
        if std::mem::replace(&mut self.is_backward, is_backward) != is_backward {
            self.is_last_page &= self.page.is_empty();
            self.page.clear();
        }
        if self.page.is_empty() && !self.is_last_page {
            self.turn_page(cx, store)?;
        }
        let Some((local, stored)) = self.page.pop_front() else { return Ok(None) };
        let key = store.format.logged_key(&local);
        *(if is_backward { &mut self.bounds.1 } else { &mut self.bounds.0 }) = Excluded(local);
        Ok(Some((key, stored)))
    }

    fn turn_page(&mut self, cx: &mut Context<'_>, store: &LoggedStore) -> Outcome {
        let (start, end) = &self.bounds;
        let range = (start.as_ref().map(Vec::as_slice), end.as_ref().map(Vec::as_slice));
        let bytes = &mut store.shelf(cx).bytes;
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

/// The bounds of the keys that start with `prefix`.
pub(crate) fn starting_with(prefix: &[u8]) -> Bounds {
    let end = prefix.iter().rposition(|&byte| byte < u8::MAX).map(|last| {
        let mut end = prefix[..=last].to_vec();
        end[last] += 1;
        end
    });
    (Included(prefix.to_vec()), end.map_or(Unbounded, Excluded))
}
