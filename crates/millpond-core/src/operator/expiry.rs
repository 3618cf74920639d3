//! Rows that go when their time comes, or when there are too many.

use std::sync::Arc;

use super::StepId;
use crate::error::Outcome;
use crate::store::{Front, LoggedStore, Staging, Write, WrittenTable};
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

/// Deletes the rows of a table, and tells the steps that follow it.
pub(crate) fn expiry_sweep<K: 'static, V: 'static>(
    table: Arc<WrittenTable<K, V>>,
) -> impl Alarm + 'static {
    let (step, store) = (table.0.step, table.0.bytes.clone());
    let remove = move |cx: &mut Context<'_>, front: Front, cause| {
        table.remove(
            cx,
            &table.0.decode_key(cx.partition, &front.key)?,
            &front,
            cause == Cause::Due,
        )
    };
    Sweep { step, store, remove }
}
