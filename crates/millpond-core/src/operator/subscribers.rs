//! The steps that follow a table.

use std::mem;
use std::sync::Arc;

use crate::Emit;
use crate::error::Outcome;
use crate::plan::Wiring;
use crate::task::Context;

/// Borrows the changed rows of a table. `None` is a deletion.
pub(crate) trait Observer<K, V>: Send + Sync {
    fn changed(&self, cx: &mut Context<'_>, key: &K, value: Option<&V>) -> Outcome;
}

/// Whatever follows a table, with the updates that it wants.
pub(crate) struct Subscriber<K, V> {
    pub(crate) emit: Emit,
    pub(crate) observer: Arc<dyn Observer<K, V>>,
}

/// A table's subscribers, by the updates that they want.
pub(crate) struct Subscribers<K, V> {
    pub(crate) every: Observers<K, V>,
    pub(crate) changes: Observers<K, V>,
    pub(crate) latest: Observers<K, V>,
    pub(crate) finals: Observers<K, V>,
}

pub(crate) struct Observers<K, V>(Vec<Arc<dyn Observer<K, V>>>);

impl<K: 'static, V: 'static> Subscribers<K, V> {
    /// The children of the table's node.
    pub(crate) fn wire(wiring: &Wiring<'_>) -> Self {
        Self::of(&wiring.children())
    }

    pub(crate) fn of(subscribers: &[Subscriber<K, V>]) -> Self {
        let wanting = |emit| {
            let wanting = subscribers.iter().filter(|subscriber| subscriber.emit == emit);
            Observers(wanting.map(|subscriber| Arc::clone(&subscriber.observer)).collect())
        };
        Self {
            every: wanting(Emit::EveryUpdate),
            changes: wanting(Emit::OnChange),
            latest: wanting(Emit::Latest),
            finals: wanting(Emit::Final),
        }
    }

    /// Tells those who want each update, with the row's timestamp.
    #[inline]
    pub(crate) fn updated(
        &self,
        cx: &mut Context<'_>,
        key: &K,
        value: Option<&V>,
        timestamp: i64,
        has_changed: bool,
    ) -> Outcome {
        let (step, record_timestamp) =
            (cx.running_step(), mem::replace(&mut cx.origin.timestamp, timestamp));
        self.every.show(cx, key, value)?;
        if has_changed {
            self.changes.show(cx, key, value)?;
        }
        cx.origin.timestamp = record_timestamp;
        cx.enter(step);
        Ok(())
    }
}

impl<K, V> Observers<K, V> {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub(crate) fn show(&self, cx: &mut Context<'_>, key: &K, value: Option<&V>) -> Outcome {
        self.0.iter().try_for_each(|observer| observer.changed(cx, key, value))
    }
}

impl<K, V> Clone for Subscriber<K, V> {
    fn clone(&self) -> Self {
        Self { emit: self.emit, observer: Arc::clone(&self.observer) }
    }
}
