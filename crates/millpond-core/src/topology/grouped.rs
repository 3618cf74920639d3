use std::fmt;
use std::sync::Arc;

use millpond_codec::{Codec, HasCodec, Part};

use super::declare::CodecChoice;
use super::graph::{Role, TopicRef};
use super::{Codecs, NameOr, Repartition, Store, Stream, Table};
use crate::operator::{Aggregate, Next, NullKeys};
use crate::store::TableStore;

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
        Grouped { stream: self, value_codec: CodecChoice::Default(V::codec) }
    }

    /// Like [`group_by_key`](Self::group_by_key), with the codec that values have in the
    /// repartition topic, if one is needed.
    pub fn group_by_key_with(self, value_codec: impl Codec<V>) -> Grouped<K, V> {
        Grouped { stream: self, value_codec: CodecChoice::given(value_codec) }
    }
}

/// A stream whose records are grouped by key.
///
/// If keys have changed, an aggregation first repartitions under its store's name. As in Java, a
/// record whose key or value is `None` is left out and counted, and a row's timestamp is the
/// largest among its records.
#[must_use = "grouping does nothing until the groups are aggregated"]
pub struct Grouped<K, V> {
    stream: Stream<K, V>,
    value_codec: CodecChoice<V>,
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
        self.fold("count", store.declare(), |count, _| *count.get_or_insert(0) += 1)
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
        self.fold("reduce", store.declare(), move |total, value| match total {
            Some(total) => combine(total, value),
            None => *total = Some(value),
        })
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
        self.fold("aggregate", store.declare(), move |total, value| {
            add(total.get_or_insert_with(&initial), value);
        })
    }

    #[track_caller]
    fn fold<A: Send + 'static>(
        self,
        operator: &'static str,
        store: Store<K, A>,
        fold: impl Fn(&mut Option<A>, V) + Send + Sync + 'static,
    ) -> Table<K, A> {
        let Self { mut stream, value_codec } = self;
        let Store { name, codecs, options } = store;
        if stream.rekeyed {
            let codecs = Codecs { key: codecs.key.clone(), value: value_codec.clone() };
            let through = Repartition { name: name.clone(), codecs, partitions: None };
            stream = stream.repartition_with(through, NullKeys::Drop);
        }
        let role = Role::Stateful { store: name.to_string(), options };
        let repartition = TopicRef::Repartition { base: name.to_string(), partitions: None };
        let fold = Arc::new(fold);
        let node = stream.graph.add(operator, role, &[stream.node], move |wiring| {
            let values = value_codec.bind(&wiring.topic_name(&repartition), Part::Value);
            let values = values.map_err(|message| wiring.mistake(message))?;
            let table = TableStore::wire(wiring, &codecs)?;
            Ok(Next::<K, V>::new(Aggregate { values, table, fold: Arc::clone(&fold) }))
        });
        Table::new(stream.graph, node)
    }
}

impl<K: Clone + 'static, V: Clone + 'static> Clone for Grouped<K, V> {
    fn clone(&self) -> Self {
        Self { stream: self.stream.clone(), value_codec: self.value_codec.clone() }
    }
}

impl<K, V> fmt::Debug for Grouped<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Grouped").field(&self.stream).finish()
    }
}
