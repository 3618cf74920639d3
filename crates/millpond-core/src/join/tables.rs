//! Two tables joined by key.

use std::sync::Arc;

use crate::error::Outcome;
use crate::operator::{Found, Lookup, Observer, Observers, StepId, Update, View};
use crate::task::Context;

/// Gives `None` where the kind of join has no row.
pub(crate) type Combine<A, B, Out> =
    Arc<dyn Fn(Option<&A>, Option<&B>) -> Option<Out> + Send + Sync>;

/// Takes the updates of the table with values `A`.
pub(crate) struct TableSide<K, A, B, Out> {
    pub(crate) step: StepId,
    pub(crate) other: Arc<dyn Lookup<K, B>>,
    pub(crate) needs_other: bool,
    pub(crate) combine: Combine<A, B, Out>,
    pub(crate) next: Arc<Observers<K, Out>>,
}

impl<K, A, B, Out> Observer<K, A> for TableSide<K, A, B, Out> {
    fn changed(&self, cx: &mut Context<'_>, key: &K, update: Update<'_, A>) -> Outcome {
        if !update.is_latest {
            return Ok(());
        }
        cx.enter(self.step);
        let (other, other_time) = match self.other.get(cx, key, View::Announced) {
            Ok(found) => found.unzip(),
            Err(error) => return cx.epoch.tolerate(error),
        };
        if other.is_none() {
            cx.epoch.counts.misses += u64::from(update.new.is_some());
            if self.needs_other || (update.new.is_none() && update.old.is_none()) {
                return Ok(());
            }
        }
        let new = (self.combine)(update.new, other.as_ref());
        let old = self.next.want_old.then(|| (self.combine)(update.old, other.as_ref())).flatten();
        let timestamp = other_time.unwrap_or(i64::MIN).max(cx.origin.timestamp);
        self.next.show_at(cx, key, Update::to(new.as_ref()).from(old.as_ref()), timestamp)
    }
}

/// Works a row of the join out from both tables.
pub(crate) struct JoinedTables<K, A, B, Out> {
    pub(crate) step: StepId,
    pub(crate) left: Arc<dyn Lookup<K, A>>,
    pub(crate) right: Arc<dyn Lookup<K, B>>,
    pub(crate) combine: Combine<A, B, Out>,
}

impl<K, A, B, Out> Lookup<K, Out> for JoinedTables<K, A, B, Out> {
    fn get(&self, cx: &mut Context<'_>, key: &K, view: View) -> Outcome<Found<Out>> {
        // A join of tables has no versions.
        let view = if view == View::AsOfRecord { View::Live } else { view };
        let (left, left_time) = self.left.get(cx, key, view)?.unzip();
        let (right, right_time) = self.right.get(cx, key, view)?.unzip();
        let row = cx.within(self.step, || (self.combine)(left.as_ref(), right.as_ref()));
        Ok(row.zip(left_time.max(right_time)))
    }

    fn is_null(&self, cx: &Context<'_>, key: &K) -> bool {
        self.left.is_null(cx, key)
    }
}
