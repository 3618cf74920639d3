//! The result of each window, once, when it has closed.

use std::sync::Arc;

use super::Update;
use crate::error::Outcome;
use crate::store::{CachedTable, Flush, TypedStore};
use crate::task::{Context, Origin};
use crate::time::Alarm;

/// Closed windows never change, so how far it has come is just a time and a count.
pub(crate) struct Finals<K, A> {
    pub(crate) rows: Arc<TypedStore<K, A>>,
    /// Rows that the byte store may not have yet.
    pub(crate) cached: Option<Arc<CachedTable<K, A>>>,
}

impl<K: Send + 'static, A: Send + 'static> Alarm for Finals<K, A> {
    fn ring(&self, cx: &mut Context<'_>) -> Outcome {
        if let Some(cached) = self.cached.as_ref().filter(|cached| cached.has_rows(cx)) {
            return cached.flush(cx);
        }
        cx.enter(self.rows.step);
        let store = &self.rows.bytes;
        let oldest = store.oldest(cx)?;
        if oldest.is_none_or(|time| time >= store.open_from(cx)) {
            store.timeline(cx).alarm_at = oldest.map_or(i64::MAX, |time| store.due_at(cx, time));
            return Ok(());
        }
        let Some(window) = store.front(cx)? else { return Ok(()) };
        store.pass_front(cx);
        let reading = &mut store.timeline(cx).reading;
        if window.time > reading.done {
            (reading.done, reading.done_rows) = (window.time, 0);
        }
        reading.done_rows += 1;

        cx.origin = Origin::of_clock(window.timestamp);
        let (key, value) = self.rows.decode(cx.partition, &window.key, &window.value)?;
        self.rows.subscribers.finals.show(cx, &key, Update::to(Some(&value)))
    }
}
