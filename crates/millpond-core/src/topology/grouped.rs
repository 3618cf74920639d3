use std::cell::OnceCell;
use std::fmt;
use std::sync::Arc;

use millpond_codec::{Codec, HasCodec, Part};

use super::aggregation::{Feeds, adding, combining, counting};
use super::declare::CodecChoice;
use super::graph::Role;
use super::{NameOr, Repartition, Store, Stream, Table};
use crate::operator::{Aggregate, Fold, Next, NullKeys};

impl<K: 'static, V: 'static> Stream<K, V> {
    /// Groups the records by a new key, to aggregate them.
    #[track_caller]
    pub fn group_by<K2: 'static, Tag>(
        self,
        select: impl Fn(&K, &V) -> K2 + Send + Sync + 'static,
    ) -> Grouped<K2, V>
    where
        V: HasCodec<Tag>,
    {
        self.select_key(select).group_by_key()
    }

    /// Groups the records by their key, to aggregate them.
    pub fn group_by_key<Tag>(self) -> Grouped<K, V>
    where
        V: HasCodec<Tag>,
    {
        Grouped::new(self, CodecChoice::Default(V::codec))
    }

    /// Like [`group_by_key`](Self::group_by_key), with the codec that values have in the
    /// repartition topic, if one is needed.
    pub fn group_by_key_with(self, value_codec: impl Codec<V>) -> Grouped<K, V> {
        Grouped::new(self, CodecChoice::given(value_codec))
    }
}

/// A stream whose records are grouped by key.
///
/// If keys have changed, an aggregation first repartitions under its store's name. As in Java, a
/// record whose key or value is `None` is left out and counted, and a row's timestamp is the
/// largest among its records.
#[must_use = "grouping does nothing until the groups are aggregated"]
pub struct Grouped<K, V> {
    pub(super) stream: Stream<K, V>,
    value_codec: CodecChoice<V>,
    /// Set where a record may go to several rows.
    pub(super) copy: Option<fn(&V) -> V>,
    late: OnceCell<Stream<K, V>>,
}

impl<K: Send + 'static, V: 'static> Grouped<K, V> {
    /// Counts each key's records.
    ///
    /// ```
    /// # use millpond_core::*;
    /// # let visits = Topology::new().stream(Topic::<String, String>::new("visits"));
    /// visits.group_by(|_, page| page.clone()).count("visits-by-page").to("page-counts");
    /// ```
    #[track_caller]
    pub fn count<Tags>(self, store: impl NameOr<Store<K, i64>, Tags>) -> Table<K, i64> {
        let store = store.declare();
        self.feed(&store, counting).table("count", store)
    }

    /// Takes each key's first value as it is, and combines later ones into it.
    ///
    /// ```
    /// # use millpond_core::*;
    /// # let bids = Topology::new().stream(Topic::<String, i64>::new("bids"));
    /// bids.group_by_key().reduce("best-bids", |best, bid| *best = bid.max(*best)).to("best");
    /// ```
    #[track_caller]
    pub fn reduce<Tags>(
        self,
        store: impl NameOr<Store<K, V>, Tags>,
        combine: impl Fn(&mut V, V) + Send + Sync + 'static,
    ) -> Table<K, V>
    where
        V: Send,
    {
        let store = store.declare();
        self.feed(&store, combining(combine)).table("reduce", store)
    }

    /// Adds each value, in place, to its key's aggregate, which starts as `initial()`.
    ///
    /// If the aggregate is an `Option`, setting it to `None` deletes the row.
    ///
    /// ```
    /// # use millpond_core::*;
    /// # let keys = Topology::new().stream(Topic::<String, String>::new("keystrokes"));
    /// keys.group_by_key().aggregate("typed", String::new, |text, key| text.push_str(&key)).to("texts");
    /// ```
    #[track_caller]
    pub fn aggregate<A: Send + 'static, Tags>(
        self,
        store: impl NameOr<Store<K, A>, Tags>,
        initial: impl Fn() -> A + Send + Sync + 'static,
        add: impl Fn(&mut A, V) + Send + Sync + 'static,
    ) -> Table<K, A> {
        let store = store.declare();
        self.feed(&store, adding(initial, add)).table("aggregate", store)
    }
}

impl<K: Clone + 'static, V: Clone + 'static> Grouped<K, V> {
    /// The records that come too late for a window of the aggregation that follows.
    ///
    /// Where windows overlap, such a record is still added to those of its windows that are open.
    ///
    /// ```
    /// # use millpond_core::*;
    /// # let sales = Topology::new().stream(Topic::<String, i64>::new("sales"));
    /// let by_shop = sales.group_by_key();
    /// by_shop.late().to("late-sales");
    /// by_shop.window(Tumbling::of(hours(1))).count("hourly").to("sales-per-hour");
    /// ```
    #[track_caller]
    pub fn late(&self) -> Stream<K, V> {
        if self.late.get().is_none() {
            let _ = self.late.set(Stream::port(&self.stream.graph, "late"));
        }
        self.late.get().expect("it has just been set").clone()
    }
}

impl<K: 'static, V: 'static> Grouped<K, V> {
    pub(super) fn new(stream: Stream<K, V>, value_codec: CodecChoice<V>) -> Self {
        Self { stream, value_codec, copy: None, late: OnceCell::new() }
    }

    /// Brings the records to their keys' partitions, for an aggregation in `store`.
    #[track_caller]
    pub(super) fn feed<A: 'static>(
        mut self,
        store: &Store<K, A>,
        logic: impl Fn(&mut Option<A>, V) + Send + Sync + 'static,
    ) -> Feeds<K, A> {
        let through = Repartition::for_store(store, self.value_codec.clone());
        self.stream = self.stream.placed(through, NullKeys::Drop);
        self.feed_in_place(logic)
    }

    /// Adds the node that applies `logic` to the rows of its one child.
    #[track_caller]
    pub(super) fn feed_in_place<A: 'static>(
        self,
        logic: impl Fn(&mut Option<A>, V) + Send + Sync + 'static,
    ) -> Feeds<K, A> {
        let Self { stream, value_codec, copy, late } = self;
        let (logic, late) = (Arc::new(logic), late.get().map(|late| late.node));
        let node = stream.graph.add("group", Role::Inner, &[stream.node], move |wiring| {
            let values = value_codec.bind(&wiring.upstream_topics()[0], Part::Value);
            let values = values.map_err(|message| wiring.mistake(message))?;
            let unfinished = || wiring.mistake("this cogroup is never aggregated".to_owned());
            let rows: Arc<dyn Fold<K, A>> = wiring.children().pop().ok_or_else(unfinished)?;
            let late = late.map_or_else(Next::nothing, |port| wiring.made_by(port));
            Ok(Next::<K, V>::new(Aggregate { values, copy, logic: Arc::clone(&logic), rows, late }))
        });
        late.into_iter().for_each(|port| stream.graph.attach(node, port));
        Feeds::new(stream.graph, node)
    }
}

impl<K: Clone + 'static, V: Clone + 'static> Clone for Grouped<K, V> {
    fn clone(&self) -> Self {
        Self { copy: self.copy, ..Self::new(self.stream.clone(), self.value_codec.clone()) }
    }
}

impl<K, V> fmt::Debug for Grouped<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Grouped").field(&self.stream).finish()
    }
}
