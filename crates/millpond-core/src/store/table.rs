//! A table that keeps the rows of an epoch decoded, which only its own step may read.

use std::mem;
use std::sync::Arc;

use super::cache::Cache;
use super::{AnyCache, Flush, Scratch, TypedStore, Write};
use crate::epoch::UpdateChecks;
use crate::error::Outcome;
use crate::operator::Update;
use crate::task::Context;

pub(crate) struct CachedTable<K, V>(pub(crate) Arc<TypedStore<K, V>>);

impl<K: Send + 'static, V: Send + 'static> CachedTable<K, V> {
    /// Changes a key's value in place. `None` is no row, before and after.
    #[inline]
    pub(crate) fn update(
        &self,
        cx: &mut Context<'_>,
        key: K,
        change: impl FnOnce(&mut Option<V>),
    ) -> Outcome {
        let Self(store) = self;
        cx.with_cache(store.bytes.index, |cache: &mut Cache<K, V>, cx| {
            let Some(at) = self.load(cx, cache, key)? else { return Ok(()) };
            let row = &mut cache.rows[at];
            let earlier_timestamp = if row.value.is_some() { row.timestamp } else { i64::MIN };
            let may_wait = cx.epoch.update_checks == UpdateChecks::AtFlush;
            let has_changed = if may_wait && store.subscribers.changes.is_empty() {
                store.change(&mut row.value, change);
                true
            } else {
                self.apply_or_undo(cx, &row.key_bytes, &mut row.value, change)?
            };
            row.timestamp = earlier_timestamp.max(cx.origin.timestamp);

            // A value that owns memory may have grown, by about as much as the record brought.
            let grown = if mem::needs_drop::<V>() { cx.input_bytes } else { 0 };
            let headers = (!store.subscribers.latest.is_empty()).then_some(&*cx.headers);
            let (is_merged, grown) = cache.note_update(at, cx.origin, headers, grown);
            store.bytes.shelf(cx).tally.merged_updates += u64::from(is_merged);
            cx.epoch.counts.merged_updates += u64::from(is_merged);
            cx.epoch.cached_bytes += grown;

            let row = &cache.rows[at];
            store.subscribers.updated(
                cx,
                &row.key,
                Update::to(row.value.as_ref()),
                row.timestamp,
                has_changed,
            )
        })
    }

    /// Finds a key's row, reading it from the byte store on its first use in the epoch.
    ///
    /// Gives `None` for a null key.
    #[inline]
    fn load(
        &self,
        cx: &mut Context<'_>,
        cache: &mut Cache<K, V>,
        key: K,
    ) -> Outcome<Option<usize>> {
        let (Self(store), partition) = (self, cx.partition);
        let Some(key_bytes) = store.encode_key(cx, &key)? else {
            cx.drop_null();
            return Ok(None);
        };
        let hash = match cache.find(&key_bytes) {
            Ok(at) => return Ok(Some(at)),
            Err(hash) => hash,
        };
        let mut bytes = Cache::<K, V>::row_bytes(&key_bytes);
        let stored = match store.bytes.get(cx, &key_bytes)? {
            Some(row) => {
                bytes += row.value.len();
                Some((row.timestamp, store.decode_value(partition, &key_bytes, row.value)?))
            }
            None => None,
        };
        cache.bytes += bytes;
        cx.epoch.cached_bytes += bytes;
        Ok(Some(cache.insert(hash, key, &key_bytes, stored)))
    }

    /// Applies a change, and says whether the bytes differ. If they cannot be stored, it takes the
    /// change back: waiting for the flush to find out would cost every update merged with this one.
    fn apply_or_undo(
        &self,
        cx: &mut Context<'_>,
        key: &[u8],
        value: &mut Option<V>,
        change: impl FnOnce(&mut Option<V>),
    ) -> Outcome<bool> {
        let decode = |bytes: &Option<Scratch>| {
            bytes.as_ref().map(|bytes| self.0.decode_value(cx.partition, key, bytes)).transpose()
        };
        let before = self.0.encode_value(cx, value.as_ref())?;
        self.0.change(value, change);
        match self.encode(cx, key, value.as_ref()) {
            Ok(after) => {
                if cx.epoch.update_checks == UpdateChecks::RoundTrip {
                    *value = decode(&after)?;
                }
                Ok(before.as_deref() != after.as_deref())
            }
            Err(error) => {
                *value = decode(&before)?;
                Err(error)
            }
        }
    }

    /// Encodes a value, and checks that the changelog will take it.
    #[inline]
    fn encode(&self, cx: &Context<'_>, key: &[u8], value: Option<&V>) -> Outcome<Option<Scratch>> {
        let bytes = self.0.encode_value(cx, value)?;
        self.0.bytes.check_size(cx, &Write::new(key, Scratch::slice(&bytes), 0))?;
        Ok(bytes)
    }

    /// Whether the byte store lacks any update.
    pub(crate) fn has_rows(&self, cx: &mut Context<'_>) -> bool {
        let cache = self.0.bytes.shelf(cx).cache.as_ref().and_then(|any| any.downcast_ref());
        cache.is_some_and(|cache: &Cache<K, V>| !cache.rows.is_empty())
    }
}

impl<K: Send + 'static, V: Send + 'static> Flush for CachedTable<K, V> {
    fn new_cache(&self) -> Option<AnyCache> {
        Some(Box::new(Cache::<K, V>::new()))
    }

    fn flush(&self, cx: &mut Context<'_>) -> Outcome {
        let Self(store) = self;
        cx.enter(store.step);
        cx.with_cache(store.bytes.index, |cache: &mut Cache<K, V>, cx| {
            let changed = cache.changed();
            for row in changed.iter().map(|&at| &cache.rows[at]) {
                cx.origin = row.origin();
                let value = self.encode(cx, &row.key_bytes, row.value.as_ref())?;
                let write = Write::new(&row.key_bytes, Scratch::slice(&value), row.timestamp);
                store.bytes.write(cx, &write)?;
            }
            cache.emit(cx, &changed, |cx, row| {
                store.subscribers.latest.show(cx, &row.key, Update::to(row.value.as_ref()))
            })
        })
    }
}
