//! Tables that have no store, and work their rows out from another table's.

use std::sync::Arc;

use super::{Found, Lookup, Observer, Observers, StepId, Update, View};
use crate::error::Outcome;
use crate::task::Context;

pub(crate) type Keep<K, V> = Arc<dyn Fn(&K, &V) -> bool + Send + Sync>;
pub(crate) type Map<K, V, V2> = Arc<dyn Fn(&K, &V) -> V2 + Send + Sync>;

/// `Beside` is the steps that follow, or the table to look in.
pub(crate) struct Filtered<K, V, Beside> {
    pub(crate) step: StepId,
    pub(crate) keep: Keep<K, V>,
    /// Whether a missing old value proves that the steps that follow have no such row.
    pub(crate) trusts_old: bool,
    pub(crate) beside: Beside,
}

impl<K, V> Observer<K, V> for Filtered<K, V, Observers<K, V>> {
    fn changed(&self, cx: &mut Context<'_>, key: &K, update: Update<'_, V>) -> Outcome {
        cx.enter(self.step);
        let [new, old] = [update.new, update.old].map(|it| it.filter(|it| (self.keep)(key, it)));
        if self.trusts_old && new.is_none() && old.is_none() {
            return Ok(());
        }
        self.beside.show(cx, key, Update { new, old, ..update })
    }
}

impl<K, V> Lookup<K, V> for Filtered<K, V, Arc<dyn Lookup<K, V>>> {
    fn get(&self, cx: &mut Context<'_>, key: &K, view: View) -> Outcome<Found<V>> {
        let found = self.beside.get(cx, key, view)?;
        Ok(cx.within(self.step, || found.filter(|(value, _)| (self.keep)(key, value))))
    }

    fn is_null(&self, cx: &Context<'_>, key: &K) -> bool {
        self.beside.is_null(cx, key)
    }
}

pub(crate) struct Mapped<K, V, V2, Beside> {
    pub(crate) step: StepId,
    pub(crate) map: Map<K, V, V2>,
    pub(crate) beside: Beside,
}

impl<K, V, V2> Observer<K, V> for Mapped<K, V, V2, Observers<K, V2>> {
    fn changed(&self, cx: &mut Context<'_>, key: &K, update: Update<'_, V>) -> Outcome {
        cx.enter(self.step);
        let old = update.old.filter(|_| self.beside.want_old);
        let [new, old] = [update.new, old].map(|value| value.map(|value| (self.map)(key, value)));
        let is_latest = update.is_latest;
        self.beside.show(cx, key, Update { new: new.as_ref(), old: old.as_ref(), is_latest })
    }
}

impl<K, V, V2> Lookup<K, V2> for Mapped<K, V, V2, Arc<dyn Lookup<K, V>>> {
    fn get(&self, cx: &mut Context<'_>, key: &K, view: View) -> Outcome<Found<V2>> {
        let found = self.beside.get(cx, key, view)?;
        Ok(cx.within(self.step, || found.map(|(value, time)| ((self.map)(key, &value), time))))
    }

    fn is_null(&self, cx: &Context<'_>, key: &K) -> bool {
        self.beside.is_null(cx, key)
    }
}
