//! How far one task's restore has come: for the assignor, for listeners and for the log.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use millpond_core::task::TaskId;
use millpond_state::StoreId;
use parking_lot::Mutex;

use crate::runtime::Shared;
use crate::{Event, RestoreProgress};

const ANNOUNCE_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Progress<'a> {
    shared: &'a Shared,
    task: TaskId,
    began_at: Instant,
    books: Mutex<Books>,
}

#[derive(Default)]
struct Books {
    stores: BTreeMap<StoreId, Span>,
    announced_at: Option<Instant>,
    /// Listeners hear nothing after the end is first reached, though a standby goes on.
    has_ended: bool,
}

#[derive(Clone, Copy)]
struct Span {
    began: i64,
    position: i64,
    end: i64,
}

impl<'a> Progress<'a> {
    pub(super) fn new(shared: &'a Shared, task: TaskId) -> Self {
        Self { shared, task, began_at: shared.platform().now(), books: Mutex::default() }
    }

    /// Notes where a store's copy is, and where its changelog ends.
    pub(super) fn note(&self, store: &StoreId, position: i64, end: i64) {
        let stores = &mut self.books.lock().stores;
        let began = stores.get(store).map_or(position, |span| span.began);
        stores.insert(store.clone(), Span { began, position, end });
    }

    /// Reports the sums over all stores, which must all have been noted.
    pub(super) fn publish(&self) {
        let mut books = self.books.lock();
        if books.stores.is_empty() {
            return;
        }
        let sum = |of: fn(&Span) -> i64| books.stores.values().map(of).fold(0, i64::saturating_add);
        let restored = sum(|span| span.position - span.began).unsigned_abs();
        let remaining = sum(|span| (span.end - span.position).max(0)).unsigned_abs();
        let is_current = remaining <= self.shared.config.acceptable_recovery_lag as u64;
        self.shared.board.note_copy(&self.task, Some(sum(|span| span.position)), is_current);

        let now = self.shared.platform().now();
        let is_due = books.announced_at.is_none_or(|at| now - at >= ANNOUNCE_INTERVAL);
        if books.has_ended || !(is_due || remaining == 0) {
            return;
        }
        (books.announced_at, books.has_ended) = (Some(now), remaining == 0);
        let seconds_left = (now - self.began_at).as_secs_f64() * remaining as f64 / restored as f64;
        let time_left = match remaining {
            0 => Some(Duration::ZERO),
            _ => Duration::try_from_secs_f64(seconds_left).ok(),
        };
        if restored + remaining > 0 {
            tracing::info!(task = %self.task, restored, remaining, ?time_left, "restoring");
            let progress =
                RestoreProgress { task: self.task.clone(), restored, remaining, time_left };
            self.shared.board.announce(Event::Restoring(progress));
        }
    }
}
