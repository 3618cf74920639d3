//! Windows that start at multiples of an advance. Those that tumble advance by their size.

use std::sync::Arc;

use millpond_codec::{Codec, Windowed};

use super::{Add, Fold, Rows, StepId};
use crate::error::Outcome;
use crate::task::Context;

pub(crate) struct HoppingWindows<K, A> {
    pub(crate) table: Rows<Windowed<K>, A>,
    /// Only asked which keys are absent.
    pub(crate) keys: Arc<dyn Codec<K>>,
    pub(crate) size: i64,
    pub(crate) advance: i64,
}

impl<K: Clone + Send + 'static, A: Send + 'static> Fold<K, A> for HoppingWindows<K, A> {
    fn step(&self) -> StepId {
        self.table.store().step
    }

    fn fold(&self, cx: &mut Context<'_>, key: K, add: Add<'_, A>) -> Outcome<Option<K>> {
        if self.keys.is_absent(&key) {
            cx.drop_null();
            return Ok(None);
        }
        let (store, advance) = (&self.table.store().bytes, self.advance);
        let time = store.observe(cx)?;
        let first_from = |start: i64| start.max(0).saturating_add(advance - 1) / advance * advance;
        let (last, open_from) = (time - time % advance, store.open_from(cx));
        let mut start = if advance == self.size { last } else { first_from(time - self.size + 1) };
        let is_late = start < open_from;
        if is_late {
            start = first_from(open_from);
        }
        if start <= last && !self.table.store().subscribers.finals.is_empty() {
            let due_at = store.due_at(cx, start);
            store.timeline(cx).ring_by(due_at);
        }
        while start < last || (is_late && start == last) {
            self.table.update(cx, Windowed::new(key.clone(), start), |total| add(total, false))?;
            start += advance;
        }
        if is_late {
            return Ok(Some(key));
        }
        self.table.update(cx, Windowed::new(key, last), |total| add(total, true)).map(|()| None)
    }

    fn takes_absent_values(&self) -> bool {
        true
    }
}
