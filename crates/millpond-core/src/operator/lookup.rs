//! Reading one row of a table, from a step that is not that table's.

use std::marker::PhantomData;

use crate::error::{Outcome, state_error};
use crate::store::{Format, Scratch, TypedStore, versions};
use crate::task::Context;

/// A row's value and its timestamp.
pub(crate) type Found<V> = Option<(V, i64)>;

pub(crate) trait Lookup<K, V>: Send + Sync {
    /// Only a versioned table heeds `as_of`.
    fn get(&self, cx: &mut Context<'_>, key: &K, as_of: Option<i64>) -> Outcome<Found<V>>;

    fn is_null(&self, cx: &Context<'_>, key: &K) -> bool;
}

/// Finds its store through the task, since the store's own step holds the steps that look it up.
pub(crate) struct StoreLookup<K, V> {
    index: usize,
    rows: PhantomData<fn(K) -> V>,
}

impl<K: 'static, V: 'static> StoreLookup<K, V> {
    pub(crate) fn new(index: usize) -> Self {
        Self { index, rows: PhantomData }
    }

    pub(crate) fn rows<'c>(&self, cx: &Context<'c>) -> &'c TypedStore<K, V> {
        cx.sub.stores[self.index].typed.downcast_ref().expect("a table knows its store's types")
    }

    /// The stored bytes of a live row.
    pub(crate) fn get_encoded(
        &self,
        cx: &mut Context<'_>,
        key: &[u8],
        as_of: Option<i64>,
    ) -> Outcome<Found<Scratch>> {
        let store = &self.rows(cx).bytes;
        let is_live = store.liveness(cx);
        let as_of = as_of.filter(|_| store.format == Format::Versions);
        let row = store.get(cx, key)?.filter(|&row| is_live(key, row));
        if let Some(row) = row.filter(|row| as_of.is_none_or(|time| row.timestamp <= time)) {
            return Ok(Some((Scratch::of([row.value]), row.timestamp)));
        }
        let Some(time) = as_of.filter(|&time| time >= store.kept_from(cx)) else { return Ok(None) };
        let earlier =
            versions::earlier(&mut store.shelf(cx).bytes, key, time).map_err(state_error)?;
        Ok(earlier.and_then(|version| Some((Scratch::of([&version.value?]), version.from))))
    }
}

impl<K: 'static, V: 'static> Lookup<K, V> for StoreLookup<K, V> {
    fn get(&self, cx: &mut Context<'_>, key: &K, as_of: Option<i64>) -> Outcome<Found<V>> {
        let rows = self.rows(cx);
        let Some(key) = rows.encode_key(cx, key)? else { return Ok(None) };
        let Some((value, timestamp)) = self.get_encoded(cx, &key, as_of)? else { return Ok(None) };
        Ok(Some((rows.decode_value(cx.partition, &key, &value)?, timestamp)))
    }

    fn is_null(&self, cx: &Context<'_>, key: &K) -> bool {
        matches!(self.rows(cx).encode_key(cx, key), Ok(None))
    }
}
