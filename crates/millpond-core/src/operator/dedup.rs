//! Lets each key through once in a window.
//!
//! A row's timestamp is that of the latest copy let through. Its value is the times of any earlier
//! copies that are still remembered, which takes records out of order.

use std::iter;
use std::sync::Arc;

use super::{Next, Step};
use crate::error::Outcome;
use crate::store::{Staging, TypedStore, Write};
use crate::task::Context;

pub(crate) struct Deduplicate<K, V> {
    pub(crate) seen: Arc<TypedStore<K, ()>>,
    pub(crate) window: i64,
    pub(crate) unique: Next<K, V>,
    pub(crate) duplicates: Next<K, V>,
    pub(crate) late: Next<K, V>,
}

impl<K: 'static, V> Step<K, V> for Deduplicate<K, V> {
    fn push(&self, cx: &mut Context<'_>, key: K, value: V) -> Outcome {
        cx.enter(self.seen.step);
        match self.judge(cx, &key) {
            Ok(next) => next.push(cx, key, value),
            Err(error) => cx.epoch.tolerate(error),
        }
    }
}

impl<K: 'static, V> Deduplicate<K, V> {
    /// Says where the record goes, and remembers it if it is the first.
    #[inline]
    fn judge(&self, cx: &mut Context<'_>, id: &K) -> Outcome<&Next<K, V>> {
        let store = &self.seen.bytes;
        let Some(id) = self.seen.encode_key(cx, id)? else { return Ok(&self.unique) };
        let time = store.observe(cx)?;
        let kept_from = store.kept_from(cx);
        if time < kept_from {
            cx.count_late();
            return Ok(&self.late);
        }
        let (mut latest, mut earlier) = (time, Vec::new());
        if let Some(row) = store.get(cx, &id)? {
            let others = row.value.as_chunks().0.iter().copied().map(i64::from_be_bytes);
            for copy in iter::once(row.timestamp).chain(others).filter(|&copy| copy >= kept_from) {
                if copy.abs_diff(time) <= self.window.unsigned_abs() {
                    cx.epoch.counts.duplicates += 1;
                    return Ok(&self.duplicates);
                }
                earlier.extend_from_slice(&copy.min(latest).to_be_bytes());
                latest = latest.max(copy);
            }
        }
        let write = Write::new(&id, Some(&earlier), latest).ranked(latest);
        store.check_size(cx, &write)?;
        // With a limit, evictions are staged, and this must not overtake one in the changelog.
        match store.max_rows {
            Some(_) => store.stage(cx, &write, Staging::BLIND)?,
            None => store.write(cx, &write)?,
        }
        Ok(&self.unique)
    }
}
