//! Reading one row of a table, from a step that is not that table's.

use std::marker::PhantomData;

use crate::Clock;
use crate::error::{Outcome, state_error};
use crate::store::{Format, Row, Scratch, TypedStore, versions};
use crate::task::Context;

/// A row's value and its timestamp.
pub(crate) type Found<V> = Option<(V, i64)>;

/// Which value of a row is wanted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum View {
    /// The one that the table's last update gave. If it has expired, its deletion is still to come.
    Announced,
    /// The latest, unless it expired before the record in hand.
    Live,
    /// The same, but of a versioned table the one that held at that record's time.
    AsOfRecord,
}

pub(crate) trait Lookup<K, V>: Send + Sync {
    fn get(&self, cx: &mut Context<'_>, key: &K, view: View) -> Outcome<Found<V>>;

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

    /// The stored bytes of a row.
    pub(crate) fn get_encoded(
        &self,
        cx: &mut Context<'_>,
        key: &[u8],
        view: View,
    ) -> Outcome<Found<Scratch>> {
        let store = &self.rows(cx).bytes;
        let (is_live, time) = (store.liveness(cx), cx.origin.timestamp);
        let as_of = (view == View::AsOfRecord && store.format == Format::Versions).then_some(time);
        // A record that has waited is joined by a clock, and has its own time all the same.
        let expired_to =
            (store.lifetime.clock() == Some(Clock::Event)).then(|| time.min(cx.wall_ms));
        let row = store.get(cx, key)?.filter(|&row| match view {
            View::Announced => is_live(key, Row { rank: i64::MAX, ..row }),
            View::Live | View::AsOfRecord => is_live(key, row) && Some(row.rank) > expired_to,
        });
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
    fn get(&self, cx: &mut Context<'_>, key: &K, view: View) -> Outcome<Found<V>> {
        let rows = self.rows(cx);
        let Some(key) = rows.encode_key(cx, key)? else { return Ok(None) };
        let Some((value, timestamp)) = self.get_encoded(cx, &key, view)? else { return Ok(None) };
        Ok(Some((rows.decode_value(cx.partition, &key, &value)?, timestamp)))
    }

    fn is_null(&self, cx: &Context<'_>, key: &K) -> bool {
        matches!(self.rows(cx).encode_key(cx, key), Ok(None))
    }
}
