//! Rows that go when their time comes, or when there are too many.

use std::sync::Arc;

use super::{Add, Fold, StepId};
use crate::Clock;
use crate::error::Outcome;
use crate::store::{Front, Lifetime, LoggedStore, Scratch, Staging, TypedStore, Write};
use crate::task::{Context, Origin};
use crate::time::Alarm;

/// Why a row goes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cause {
    Due,
    Evicted,
}

/// Gives the rows of a ranked store to `remove` as they fall due. That must delete them.
pub(crate) struct Sweep<Remove> {
    pub(crate) step: StepId,
    pub(crate) store: LoggedStore,
    pub(crate) remove: Remove,
}

impl<Remove> Alarm for Sweep<Remove>
where
    Remove: Fn(&mut Context<'_>, Front, Cause) -> Outcome + Send + Sync,
{
    fn ring(&self, cx: &mut Context<'_>) -> Outcome {
        cx.enter(self.step);
        let store = &self.store;
        let due_at = store.oldest(cx)?.map_or(i64::MAX, |time| store.due_at(cx, time));
        let cause = if due_at <= store.timeline(cx).now() && due_at != i64::MAX {
            Cause::Due
        } else if store.is_over_limit(cx) {
            Cause::Evicted
        } else {
            store.timeline(cx).alarm_at = due_at;
            return Ok(());
        };
        let Some(front) = store.front(cx)? else { return Ok(()) };
        cx.origin = Origin::of_clock(front.timestamp);
        if cause == Cause::Evicted {
            store.shelf(cx).tally.evicted_rows += 1;
        }
        (self.remove)(cx, front, cause)
    }
}

/// Deletes rows that no later step needs to hear of.
pub(crate) fn quiet_sweep(step: StepId, store: &LoggedStore) -> impl Alarm + 'static {
    let rows = store.clone();
    let remove = move |cx: &mut Context<'_>, front: Front, cause| {
        rows.shelf(cx).tally.expired_rows += u64::from(cause == Cause::Due);
        rows.stage(cx, &Write::new(&front.key, None, front.timestamp), Staging::BLIND)
    };
    Sweep { step, store: store.clone(), remove }
}

/// A table with a time to live, or with a limit on its rows.
pub(crate) struct ExpiringTable<K, V> {
    pub(crate) rows: Arc<TypedStore<K, V>>,
    pub(crate) lifetime: Lifetime,
}

impl<K: 'static, V: 'static> ExpiringTable<K, V> {
    pub(crate) fn sweep(self: &Arc<Self>) -> impl Alarm + 'static {
        let table = Arc::clone(self);
        let remove = move |cx: &mut Context<'_>, front: Front, cause| {
            table.remove(cx, &table.rows.decode_key(cx.partition, &front.key)?, &front, cause)
        };
        Sweep { step: self.rows.step, store: self.rows.bytes.clone(), remove }
    }

    fn remove(&self, cx: &mut Context<'_>, key: &K, row: &Front, cause: Cause) -> Outcome {
        self.rows.bytes.shelf(cx).tally.expired_rows += u64::from(cause == Cause::Due);
        // A time from the wall clock would push the event time of later steps.
        let is_event_time = cause == Cause::Due && self.lifetime.clock() == Some(Clock::Event);
        let timestamp = if is_event_time { row.time } else { row.timestamp };
        self.rows.update(cx, (key, None), &Write::new(&row.key, None, timestamp), Some(&row.value))
    }
}

impl<K: 'static, A: 'static> Fold<K, A> for ExpiringTable<K, A> {
    fn step(&self) -> StepId {
        self.rows.step
    }

    fn fold(&self, cx: &mut Context<'_>, key: K, add: Add<'_, A>) -> Outcome<Option<K>> {
        let (rows, store) = (&self.rows, &self.rows.bytes);
        let Some(key_bytes) = rows.encode_key(cx, &key)? else {
            cx.drop_null();
            return Ok(None);
        };
        if self.lifetime.clock() == Some(Clock::Event) {
            store.observe(cx)?;
        }
        let expired_to = self.lifetime.expired_to(cx, store);
        let old = store.get(cx, &key_bytes)?;
        let mut old = old.map(|row| (Scratch::of([row.value]), row.timestamp, row.rank));
        if let Some((value, timestamp, time)) = old.take_if(|row| row.2 <= expired_to) {
            let row = Front { key: key_bytes.to_vec(), value: value.to_vec(), timestamp, time };
            self.remove(cx, &key, &row, Cause::Due)?;
        }
        let timestamp = old.as_ref().map_or(i64::MIN, |row| row.1).max(cx.origin.timestamp);
        let old = old.map(|row| row.0);
        let total = rows.changed(cx, &key_bytes, Scratch::slice(&old), |total| add(total, true))?;
        let rank = self.lifetime.rank_of_write(cx, store, timestamp, None);
        let value = rows.encode_value(cx, total.as_ref())?;
        let write = Write::new(&key_bytes, Scratch::slice(&value), timestamp).ranked(rank);
        rows.update(cx, (&key, total.as_ref()), &write, Scratch::slice(&old)).map(|()| None)
    }
}
