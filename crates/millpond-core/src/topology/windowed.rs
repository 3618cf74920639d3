//! Aggregations within windows.

use std::fmt;
use std::sync::Arc;

use millpond_codec::{Session, Windowed};

use super::aggregation::{adding, combining, counting};
use super::{Grouped, NameOr, Sessions, Store, Stream, Table, Windows};

impl<K: Clone + Send + 'static, V: Clone + 'static> Grouped<K, V> {
    /// Aggregates each key's records within [`Tumbling`](crate::Tumbling),
    /// [`Hopping`](crate::Hopping) or [`Sliding`](crate::Sliding) windows of event time.
    ///
    /// ```
    /// # use millpond_core::*;
    /// # let sales = Topology::new().stream(Topic::<String, i64>::new("sales"));
    /// sales
    ///     .group_by_key()
    ///     .window(Tumbling::of(minutes(5)).grace(seconds(30)))
    ///     .reduce("revenue", |total, cents| *total += cents)
    ///     .final_results()
    ///     .to("revenue-by-shop");
    /// ```
    #[track_caller]
    pub fn window(self, windows: Windows) -> WindowedGroups<K, V, Windows> {
        self.stream.graph.check(windows.check());
        WindowedGroups { groups: self.copying(), windows }
    }

    /// Aggregates each key's records within sessions.
    ///
    /// A record that lengthens a session, or joins two, deletes their rows and makes a new one.
    ///
    /// ```
    /// # use millpond_core::*;
    /// # let clicks = Topology::new().stream(Topic::<String, String>::new("clicks"));
    /// let visits = clicks.group_by_key().sessions(Sessions::with_gap(minutes(30))).count("visits");
    /// visits.final_results().map(|visit, _| (visit.key, visit.end - visit.start)).to("lengths");
    /// ```
    #[track_caller]
    pub fn sessions(self, sessions: Sessions) -> WindowedGroups<K, V, Sessions> {
        self.stream.graph.check(sessions.check());
        WindowedGroups { groups: self.copying(), windows: sessions }
    }

    pub(super) fn copying(mut self) -> Self {
        self.copy = Some(V::clone);
        self
    }
}

/// A stream that is grouped by key and by window.
///
/// The aggregations are those of [`Grouped`], with a row for each window. As in Java, a `None`
/// value is aggregated like any other, except in sliding windows.
#[derive(Clone)]
#[must_use = "windows do nothing until they are aggregated"]
pub struct WindowedGroups<K: Clone + 'static, V: Clone + 'static, W> {
    groups: Grouped<K, V>,
    windows: W,
}

impl<K: Clone, V: Clone, W> WindowedGroups<K, V, W> {
    /// The same as [`Grouped::late`].
    #[track_caller]
    pub fn late(&self) -> Stream<K, V> {
        self.groups.late()
    }
}

impl<K: Clone + Send, V: Clone> WindowedGroups<K, V, Windows> {
    /// Counts each window's records.
    #[track_caller]
    pub fn count<Tags>(self, store: impl NameOr<Store<K, i64>, Tags>) -> Table<Windowed<K>, i64> {
        let store = store.declare();
        self.groups.feed(&store, counting).windows("count", store, self.windows)
    }

    /// Takes each window's first value as it is, and combines later ones into it.
    #[track_caller]
    pub fn reduce<Tags>(
        self,
        store: impl NameOr<Store<K, V>, Tags>,
        combine: impl Fn(&mut V, V) + Send + Sync + 'static,
    ) -> Table<Windowed<K>, V>
    where
        V: Send,
    {
        let store = store.declare();
        self.groups.feed(&store, combining(combine)).windows("reduce", store, self.windows)
    }

    /// Adds each value, in place, to its window's aggregate, which starts as `initial()`.
    #[track_caller]
    pub fn aggregate<A: Send + 'static, Tags>(
        self,
        store: impl NameOr<Store<K, A>, Tags>,
        initial: impl Fn() -> A + Send + Sync + 'static,
        add: impl Fn(&mut A, V) + Send + Sync + 'static,
    ) -> Table<Windowed<K>, A> {
        let store = store.declare();
        self.groups.feed(&store, adding(initial, add)).windows("aggregate", store, self.windows)
    }
}

impl<K: Clone + Send, V: Clone> WindowedGroups<K, V, Sessions> {
    /// Counts each session's records.
    #[track_caller]
    pub fn count<Tags>(self, store: impl NameOr<Store<K, i64>, Tags>) -> Table<Session<K>, i64> {
        let (store, merge) =
            (store.declare(), Arc::new(combining(|sum, count: i64| *sum += count)));
        self.groups.feed(&store, counting).sessions("count", store, self.windows, merge)
    }

    /// Combines each session's values, and the sessions that a record joins, earliest first.
    #[track_caller]
    pub fn reduce<Tags>(
        self,
        store: impl NameOr<Store<K, V>, Tags>,
        combine: impl Fn(&mut V, V) + Send + Sync + 'static,
    ) -> Table<Session<K>, V>
    where
        V: Send,
    {
        let (store, merge) = (store.declare(), Arc::new(combining(combine)));
        let add = Arc::clone(&merge);
        let feeds = self.groups.feed(&store, move |total, value| add(total, value));
        feeds.sessions("reduce", store, self.windows, merge)
    }

    /// For each record, starts from `initial()`, merges in the sessions that it is near, earliest
    /// first, and then adds its value.
    ///
    /// ```
    /// # use millpond_core::*;
    /// # let pages = Topology::new().stream(Topic::<String, String>::new("pages"));
    /// let visits = pages.group_by_key().sessions(Sessions::with_gap(minutes(30)));
    /// let add = |path: &mut String, more: String| path.push_str(&more);
    /// visits.aggregate("paths", String::new, add, add).final_results().to("visit-paths");
    /// ```
    #[track_caller]
    pub fn aggregate<A: Send + 'static, Tags>(
        self,
        store: impl NameOr<Store<K, A>, Tags>,
        initial: impl Fn() -> A + Send + Sync + 'static,
        add: impl Fn(&mut A, V) + Send + Sync + 'static,
        merge: impl Fn(&mut A, A) + Send + Sync + 'static,
    ) -> Table<Session<K>, A> {
        let (store, initial) = (store.declare(), Arc::new(initial));
        let first = Arc::clone(&initial);
        let feeds = self.groups.feed(&store, adding(move || first(), add));
        feeds.sessions("aggregate", store, self.windows, Arc::new(adding(move || initial(), merge)))
    }
}

impl<K: Clone, V: Clone, W: fmt::Debug> fmt::Debug for WindowedGroups<K, V, W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("WindowedGroups").field(&self.groups).field(&self.windows).finish()
    }
}
