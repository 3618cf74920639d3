//! The steps that follow a table.

use std::mem;
use std::sync::Arc;

use crate::Emit;
use crate::error::Outcome;
use crate::plan::Wiring;
use crate::task::Context;

/// Borrows the changed rows of a table.
pub(crate) trait Observer<K, V>: Send + Sync {
    fn changed(&self, cx: &mut Context<'_>, key: &K, update: Update<'_, V>) -> Outcome;
}

/// What has happened to a row.
pub(crate) struct Update<'a, V> {
    /// `None` is a deletion.
    pub(crate) new: Option<&'a V>,
    /// The value that the observer was last shown, if it asked for that.
    pub(crate) old: Option<&'a V>,
    /// Only a versioned table has updates that are not.
    pub(crate) is_latest: bool,
}

/// Whatever follows a table, with the updates that it wants. A node builds a `Vec` of these.
pub(crate) struct Subscriber<K, V> {
    pub(crate) emit: Emit,
    pub(crate) wants_old: bool,
    pub(crate) observer: Arc<dyn Observer<K, V>>,
}

/// A table's subscribers, by the updates that they want.
pub(crate) struct Subscribers<K, V> {
    pub(crate) every: Observers<K, V>,
    pub(crate) changes: Observers<K, V>,
    pub(crate) latest: Observers<K, V>,
    pub(crate) finals: Observers<K, V>,
}

pub(crate) struct Observers<K, V> {
    all: Vec<Arc<dyn Observer<K, V>>>,
    pub(crate) want_old: bool,
}

impl<'a, V> Update<'a, V> {
    #[inline]
    pub(crate) fn to(new: Option<&'a V>) -> Self {
        Self { new, old: None, is_latest: true }
    }

    #[inline]
    pub(crate) fn from(self, old: Option<&'a V>) -> Self {
        Self { old, ..self }
    }
}

impl<K, V> Subscriber<K, V> {
    pub(crate) fn one(
        emit: Emit,
        wants_old: bool,
        observer: impl Observer<K, V> + 'static,
    ) -> Vec<Self> {
        vec![Self { emit, wants_old, observer: Arc::new(observer) }]
    }
}

impl<K: 'static, V: 'static> Subscribers<K, V> {
    /// The children of the table's node.
    pub(crate) fn wire(wiring: &Wiring<'_>) -> Self {
        Self::of(&wiring.children::<Vec<_>>().concat())
    }

    pub(crate) fn of(subscribers: &[Subscriber<K, V>]) -> Self {
        let wanting = |emit| Observers::of(subscribers.iter().filter(|it| it.emit == emit));
        Self {
            every: wanting(Emit::EveryUpdate),
            changes: wanting(Emit::OnChange),
            latest: wanting(Emit::Latest),
            finals: wanting(Emit::Final),
        }
    }

    /// Whether any of those who want each update asks for old values.
    #[inline]
    pub(crate) fn want_old(&self) -> bool {
        self.every.want_old || self.changes.want_old
    }

    pub(crate) fn is_empty(&self) -> bool {
        [&self.every, &self.changes, &self.latest, &self.finals].iter().all(|it| it.is_empty())
    }

    /// Tells those who want each update, with the row's timestamp.
    #[inline]
    pub(crate) fn updated(
        &self,
        cx: &mut Context<'_>,
        key: &K,
        update: Update<'_, V>,
        timestamp: i64,
        has_changed: bool,
    ) -> Outcome {
        self.every.show_at(cx, key, update, timestamp)?;
        if has_changed { self.changes.show_at(cx, key, update, timestamp) } else { Ok(()) }
    }
}

impl<K: 'static, V: 'static> Observers<K, V> {
    /// All children of a table that has no store in which to merge updates.
    pub(crate) fn wire(wiring: &Wiring<'_>) -> Self {
        Self::of(wiring.children::<Vec<_>>().concat().iter())
    }

    fn of<'a>(subscribers: impl Iterator<Item = &'a Subscriber<K, V>> + Clone) -> Self {
        let want_old = subscribers.clone().any(|subscriber| subscriber.wants_old);
        Self { all: subscribers.map(|it| Arc::clone(&it.observer)).collect(), want_old }
    }
}

impl<K, V> Observers<K, V> {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    #[inline]
    pub(crate) fn show(&self, cx: &mut Context<'_>, key: &K, update: Update<'_, V>) -> Outcome {
        self.all.iter().try_for_each(|observer| observer.changed(cx, key, update))
    }

    #[inline]
    pub(crate) fn show_at(
        &self,
        cx: &mut Context<'_>,
        key: &K,
        update: Update<'_, V>,
        timestamp: i64,
    ) -> Outcome {
        if self.is_empty() {
            return Ok(());
        }
        let (step, own) = (cx.running_step(), mem::replace(&mut cx.origin.timestamp, timestamp));
        self.show(cx, key, update)?;
        cx.origin.timestamp = own;
        cx.enter(step);
        Ok(())
    }
}

impl<V> Clone for Update<'_, V> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<V> Copy for Update<'_, V> {}

impl<K, V> Clone for Subscriber<K, V> {
    fn clone(&self) -> Self {
        Self { observer: Arc::clone(&self.observer), ..*self }
    }
}
