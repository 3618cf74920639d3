//! Several streams that add to one aggregate.

use std::fmt;
use std::sync::Arc;

use millpond_codec::{Session, Windowed};

use super::aggregation::{Feeds, adding};
use super::{Grouped, NameOr, Sessions, Store, Table, Windows};

type Initial<A> = Arc<dyn Fn() -> A + Send + Sync>;

impl<K: Clone + Send + 'static, V: Clone + 'static> Grouped<K, V> {
    /// Starts an aggregate that streams of other types can add to as well.
    ///
    /// Their topics must have equal partition counts. A stream whose keys have changed needs a
    /// `repartition(name)` of its own first.
    ///
    /// ```
    /// # use millpond_core::*;
    /// # let topology = Topology::new();
    /// let deposits = topology.stream(Topic::<String, i64>::new("deposits")).group_by_key();
    /// let fees = topology.stream(Topic::<String, i32>::new("fees")).group_by_key();
    /// deposits
    ///     .cogroup(|| 0_i64, |balance, cents| *balance += cents)
    ///     .and(fees, |balance, cents| *balance -= i64::from(cents))
    ///     .window(Tumbling::of(days(1)))
    ///     .aggregate("daily")
    ///     .to("daily-changes");
    /// ```
    #[track_caller]
    pub fn cogroup<A: Send + 'static>(
        self,
        initial: impl Fn() -> A + Send + Sync + 'static,
        add: impl Fn(&mut A, V) + Send + Sync + 'static,
    ) -> Cogrouped<K, A> {
        let initial: Initial<A> = Arc::new(initial);
        Cogrouped { feeds: self.join_cogroup(Arc::clone(&initial), add), initial, windows: () }
    }

    #[track_caller]
    fn join_cogroup<A: 'static>(
        self,
        initial: Initial<A>,
        add: impl Fn(&mut A, V) + Send + Sync + 'static,
    ) -> Feeds<K, A> {
        if self.stream.rekeyed {
            self.stream.graph.reject(
                "this stream's keys have changed, so a cogroup needs them moved first: use \
                 `select_key(..).repartition(name).group_by_key()`",
            );
        }
        self.copying().feed_in_place(adding(move || initial(), add))
    }
}

/// Streams that add to one aggregate `A`, within the windows `W` if there are any.
#[must_use = "a cogroup does nothing until it is aggregated"]
pub struct Cogrouped<K, A, W = ()> {
    feeds: Feeds<K, A>,
    initial: Initial<A>,
    windows: W,
}

impl<K: Clone + Send + 'static, A: Send + 'static> Cogrouped<K, A> {
    /// Lets one more stream add to the aggregate.
    #[track_caller]
    pub fn and<V: Clone + 'static>(
        mut self,
        other: Grouped<K, V>,
        add: impl Fn(&mut A, V) + Send + Sync + 'static,
    ) -> Self {
        if self.feeds.graph.require_same(&other.stream.graph) {
            self.feeds.nodes.extend(other.join_cogroup(Arc::clone(&self.initial), add).nodes);
        }
        self
    }

    /// As [`Grouped::window`].
    #[track_caller]
    pub fn window(self, windows: Windows) -> Cogrouped<K, A, Windows> {
        self.feeds.graph.check(windows.check());
        Cogrouped { feeds: self.feeds, initial: self.initial, windows }
    }

    /// As [`Grouped::sessions`].
    #[track_caller]
    pub fn sessions(self, sessions: Sessions) -> Cogrouped<K, A, Sessions> {
        self.feeds.graph.check(sessions.check());
        Cogrouped { feeds: self.feeds, initial: self.initial, windows: sessions }
    }

    /// Keeps each key's aggregate in `store`.
    #[track_caller]
    pub fn aggregate<Tags>(self, store: impl NameOr<Store<K, A>, Tags>) -> Table<K, A> {
        self.feeds.table("cogroup", store.declare())
    }
}

impl<K: Clone + Send + 'static, A: Send + 'static> Cogrouped<K, A, Windows> {
    /// Keeps each window's aggregate in `store`.
    #[track_caller]
    pub fn aggregate<Tags>(self, store: impl NameOr<Store<K, A>, Tags>) -> Table<Windowed<K>, A> {
        self.feeds.windows("cogroup", store.declare(), self.windows)
    }
}

impl<K: Send + 'static, A: Send + 'static> Cogrouped<K, A, Sessions> {
    /// Keeps each session's aggregate in `store`. `merge` takes one session into another.
    #[track_caller]
    pub fn aggregate<Tags>(
        self,
        store: impl NameOr<Store<K, A>, Tags>,
        merge: impl Fn(&mut A, A) + Send + Sync + 'static,
    ) -> Table<Session<K>, A> {
        let Self { feeds, initial, windows } = self;
        feeds.sessions(
            "cogroup",
            store.declare(),
            windows,
            Arc::new(adding(move || initial(), merge)),
        )
    }
}

impl<K, A, W: fmt::Debug> fmt::Debug for Cogrouped<K, A, W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cogrouped").field("windows", &self.windows).finish_non_exhaustive()
    }
}
