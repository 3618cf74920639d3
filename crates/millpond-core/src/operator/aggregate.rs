//! `count`, `reduce`, `aggregate` and cogroups, with or without windows.
//!
//! An [`Aggregate`] knows the type of one input's values, and a [`Fold`] knows which rows a record
//! belongs in. A cogroup is several of the first over one of the second.

use std::sync::Arc;

use millpond_codec::Codec;

use super::{Next, Step, StepId};
use crate::error::Outcome;
use crate::store::{CachedTable, TypedStore, WrittenTable};
use crate::task::Context;

/// Adds the record to a row's value. It is told when this is the last row to get it.
pub(crate) type Add<'a, A> = &'a mut dyn FnMut(&mut Option<A>, bool);

/// The rows of an aggregation.
pub(crate) trait Fold<K, A>: Send + Sync {
    fn step(&self) -> StepId;

    /// Adds a record to each open row that it belongs in. If any had closed, it gives the key back,
    /// and has called no row the last.
    fn fold(&self, cx: &mut Context<'_>, key: K, add: Add<'_, A>) -> Outcome<Option<K>>;

    /// Whether a record counts even if its value is `None`, as it does in Java's fixed windows.
    fn takes_absent_values(&self) -> bool {
        false
    }
}

pub(crate) struct Aggregate<K, V, A, Logic> {
    /// Only asked which values are absent.
    pub(crate) values: Arc<dyn Codec<V>>,
    /// Windows need it, since a record can belong in several.
    pub(crate) copy: Option<fn(&V) -> V>,
    pub(crate) logic: Arc<Logic>,
    pub(crate) rows: Arc<dyn Fold<K, A>>,
    pub(crate) late: Next<K, V>,
}

impl<K, V: 'static, A, Logic> Step<K, V> for Aggregate<K, V, A, Logic>
where
    Logic: Fn(&mut Option<A>, V) + Send + Sync,
{
    fn push(&self, cx: &mut Context<'_>, key: K, value: V) -> Outcome {
        cx.enter(self.rows.step());
        if self.values.is_absent(&value) && !self.rows.takes_absent_values() {
            cx.drop_null();
            return Ok(());
        }
        let mut value = Some(value);
        let late = self.rows.fold(cx, key, &mut |total, is_last| {
            let copy =
                self.copy.filter(|_| !is_last).zip(value.as_ref()).map(|(copy, it)| copy(it));
            (self.logic)(total, copy.or_else(|| value.take()).expect("only one row is the last"));
        });
        match late.map(|key| key.zip(value)) {
            Ok(None) => Ok(()),
            Ok(Some((key, value))) => {
                cx.count_late();
                self.late.push(cx, key, value)
            }
            Err(error) => cx.epoch.tolerate(error),
        }
    }
}

/// Rows that are found by key alone.
pub(crate) enum Rows<K, A> {
    Cached(Arc<CachedTable<K, A>>),
    Written(Arc<WrittenTable<K, A>>),
}

impl<K: Send + 'static, A: Send + 'static> Rows<K, A> {
    #[inline]
    pub(crate) fn store(&self) -> &Arc<TypedStore<K, A>> {
        match self {
            Self::Cached(table) => &table.0,
            Self::Written(table) => &table.0,
        }
    }

    #[inline]
    pub(crate) fn update(
        &self,
        cx: &mut Context<'_>,
        key: K,
        change: impl FnOnce(&mut Option<A>),
    ) -> Outcome {
        match self {
            Self::Cached(table) => table.update(cx, key, change),
            Self::Written(table) => table.update(cx, key, change),
        }
    }
}

impl<K: Send + 'static, A: Send + 'static> Fold<K, A> for Rows<K, A> {
    fn step(&self) -> StepId {
        self.store().step
    }

    fn fold(&self, cx: &mut Context<'_>, key: K, add: Add<'_, A>) -> Outcome<Option<K>> {
        self.update(cx, key, |total| add(total, true)).map(|()| None)
    }
}
