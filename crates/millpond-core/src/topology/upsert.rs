//! Tables whose rows are replaced: from a topic, from a stream, or from another table.

use std::sync::Arc;

use millpond_codec::Nullable;

use super::declare::CodecChoice;
use super::graph::{NodeId, Role, SharedGraph, TopicRef};
use super::table::{Stored, Traits};
use super::{
    BoundCodecs, Codecs, Emit, NameOr, Repartition, Store, Stream, Table, Topic, Topology,
};
use crate::TopologyError;
use crate::operator::{
    Next, NullKeys, RowReader, Subscriber, Subscribers, TableSource, Upsert, expiry_sweep,
};
use crate::plan::{OwnTopic, Wiring};
use crate::store::{Format, WrittenTable};

impl Topology {
    /// Reads a topic as a table, in which each record replaces its key's row, and null deletes it.
    ///
    /// The store holds the topic's bytes as they came, so its own codecs are not used. If the topic
    /// is compacted and never deletes, and rows neither expire nor have versions, the table restores
    /// from the topic and has no changelog.
    ///
    /// ```
    /// # use millpond_core::*;
    /// # let topology = Topology::new();
    /// let prices = topology.table(Topic::<String, i64>::new("prices"), "prices");
    /// prices.filter(|_, cents| *cents < 100).to("bargains");
    /// ```
    #[track_caller]
    pub fn table<K: 'static, V: 'static, Tags>(
        &self,
        topic: Topic<K, V>,
        store: impl NameOr<Store<K, V>, Tags>,
    ) -> Table<K, V> {
        let Topic { name, codecs, event_time, start, partitioner } = topic;
        self.graph.refuse_start(start);
        let store = Store { codecs, ..store.declare() };
        let stored = Stored { topic: Some(name.to_string()), ..Stored::of(&store) };
        let topic = TopicRef::User(name.to_string());
        self.graph.place(&topic, store.codecs.key.clone(), partitioner);
        let role = Role::Source(topic.clone());
        let source = self.graph.add("stream", role, &[], move |wiring| {
            let table = wiring.children::<Arc<TableSource<K, V>>>().remove(0);
            wiring.add_source(&topic, table).is_table = true;
            Ok(())
        });
        let codecs = stored.clone();
        let table = add_table(&self.graph, "table", source, store, move |wiring, store| {
            let table = wire_written(wiring, store, codecs.bind(wiring)?)?;
            let format = table.0.bytes.format;
            let reader = Arc::new(RowReader {
                store: store.name().to_owned(),
                max_key_bytes: format.max_key_bytes(),
                codecs: codecs.bind(wiring)?,
                event_time: event_time.clone(),
            });
            let (topic, may_stand_in) = (Arc::from(&*name), format == Format::Plain);
            wiring.set_own_topic(
                &table.0.bytes,
                OwnTopic::new(topic, may_stand_in, Arc::clone(&reader)),
            );
            Ok(Arc::new(TableSource { reader, table }))
        });
        Table { stored: Some(stored), ..table }
    }
}

impl<K: 'static, V: 'static> Stream<K, V> {
    /// Makes each record its key's row. If keys have changed, it repartitions under the store's name.
    ///
    /// ```
    /// # use millpond_core::*;
    /// # let logins = Topology::new().stream(Topic::<String, String>::new("logins"));
    /// logins.to_table("last-places").to("last-seen");
    /// ```
    #[track_caller]
    pub fn to_table<Tags>(self, store: impl NameOr<Store<K, V>, Tags>) -> Table<K, V> {
        let store = store.declare();
        let through = Repartition::for_store(&store, store.codecs.value.clone());
        self.placed(through, NullKeys::Drop).map_values(Some).to_table_with_deletions(store)
    }
}

impl<K: 'static, V: 'static> Stream<K, Option<V>> {
    /// Like [`to_table`](Self::to_table), for a stream in which `None` deletes the row.
    #[track_caller]
    pub fn to_table_with_deletions<Tags>(
        self,
        store: impl NameOr<Store<K, V>, Tags>,
    ) -> Table<K, V> {
        let store = store.declare();
        let Codecs { value, .. } = store.codecs.clone();
        let through = Repartition::for_store(&store, CodecChoice::wrap(value, Nullable));
        let Stream { graph, node, .. } = self.placed(through, NullKeys::Drop);
        add_table(&graph, "to_table", node, store, |wiring, store| {
            let table = wire_written(wiring, store, wiring.bind_store(store)?)?;
            Ok(Next::<K, Option<V>>::new(Upsert(table)))
        })
    }
}

impl<K: 'static, V: 'static> Table<K, V> {
    /// Keeps its rows in a store, so that they can be looked up, and their updates merged.
    ///
    /// ```
    /// # use millpond_core::*;
    /// # let people = Topology::new().table(Topic::<i64, String>::new("names"), "names");
    /// let initials = people.map_values(|_, name| name.chars().take(1).collect::<String>());
    /// initials.materialize("initials").to_stream(Emit::OnChange).to("new-initials");
    /// ```
    #[track_caller]
    pub fn materialize<Tags>(&self, store: impl NameOr<Store<K, V>, Tags>) -> Self {
        add_table(&self.graph, "materialize", self.node, store.declare(), |wiring, store| {
            let table = wire_written(wiring, store, wiring.bind_store(store)?)?;
            Ok(Subscriber::one(Emit::EveryUpdate, false, Upsert(table)))
        })
    }
}

#[track_caller]
fn add_table<K: 'static, V: 'static, Built: 'static>(
    graph: &SharedGraph,
    operator: &'static str,
    parent: NodeId,
    store: Store<K, V>,
    build: impl Fn(&mut Wiring<'_>, &Store<K, V>) -> Result<Built, TopologyError> + Send + 'static,
) -> Table<K, V> {
    let (stored, history_ms) = (Stored::of(&store), store.options.history_ms);
    let role = Role::store(&store, history_ms.is_some());
    let node = graph.add(operator, role, &[parent], move |wiring| build(wiring, &store));
    let table = Table::in_store(graph, node, &stored.name, Traits { history_ms, ..Traits::STORED });
    Table { stored: Some(stored), ..table }
}

/// Adds the store of a table whose children follow the node.
pub(super) fn wire_written<K: 'static, V: 'static>(
    wiring: &mut Wiring<'_>,
    store: &Store<K, V>,
    codecs: BoundCodecs<K, V>,
) -> Result<Arc<WrittenTable<K, V>>, TopologyError> {
    let shape = store.options.table_shape();
    let rows = wiring.add_store(store.name(), shape, codecs, Subscribers::wire(wiring))?;
    wiring.set_table(&rows.bytes, rows.clone());
    let table = Arc::new(WrittenTable(rows));
    if matches!(shape.0, Format::Ranked(_)) {
        wiring.set_alarm(table.0.bytes.timeline, expiry_sweep(Arc::clone(&table)));
    }
    Ok(table)
}
