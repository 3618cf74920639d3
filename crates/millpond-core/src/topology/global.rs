//! Tables of which every instance has all the rows.

use std::fmt;
use std::panic::Location;
use std::sync::Arc;

use millpond_codec::{Headers, Part};
use millpond_state::Residence;

use super::graph::{GlobalUse, SharedGraph};
use super::{Codecs, NameOr, Store, StoreOptions, Stream, Topic, Topology, encode_to_vec};
use crate::error::Outcome;
use crate::join::GlobalReader;
use crate::operator::{Next, ReadRow, RowReader};
use crate::plan::Wiring;
use crate::store::global::{Apply, GlobalPlan, MAX_KEY_BYTES, Rows};
use crate::task::Context;
use crate::{RecordId, TaskError, TopologyError};

/// All partitions of a topic, as a table that each instance keeps whole.
///
/// It is loaded before any record is processed, and then follows its topic with no regard to event
/// time. Its rows can be joined by any key, and read by a processor that lists it among its stores.
pub struct GlobalTable<K, V> {
    graph: SharedGraph,
    index: usize,
    codecs: Codecs<K, V>,
    topic: String,
}

impl Topology {
    /// Reads a topic as a [`GlobalTable`]. The store holds the topic's bytes as they came.
    ///
    /// ```
    /// # use millpond_core::*;
    /// # let topology = Topology::new();
    /// let rates = topology.global_table(Topic::<String, f64>::new("rates"), "rates");
    /// let prices = topology.stream(Topic::<String, String>::new("currencies-by-item"));
    /// prices.join_global(&rates, |_, currency| currency.clone(), |_, rate| rate).to("item-rates");
    /// ```
    #[track_caller]
    pub fn global_table<K: 'static, V: 'static, Tags>(
        &self,
        topic: Topic<K, V>,
        store: impl NameOr<Store<K, V>, Tags>,
    ) -> GlobalTable<K, V> {
        let store = Store { codecs: topic.codecs.clone(), ..store.declare() };
        self.add_global(topic, store, |_| {
            Ok(|rows: &mut Rows<'_>, row: ReadRow<'_, K, V>, _: &RecordId| {
                rows.set(row.key_bytes, row.value_bytes)
            })
        })
    }

    /// Like [`global_table`](Self::global_table), with the rows that `changes` makes of each record.
    /// `None` is a deletion, going in and coming out.
    ///
    /// The closure runs again whenever an instance loads the topic.
    ///
    /// ```
    /// # use millpond_core::*;
    /// # let topology = Topology::new();
    /// let users = Topic::<i64, String>::new("emails-by-user");
    /// let by_email = topology.global_store(users, "users", |id, email| email.map(|it| (it, Some(id))));
    /// ```
    #[track_caller]
    pub fn global_store<K: 'static, V: 'static, K2: 'static, V2: 'static, Changes, Tags>(
        &self,
        topic: Topic<K, V>,
        store: impl NameOr<Store<K2, V2>, Tags>,
        changes: impl Fn(K, Option<V>) -> Changes + Send + Sync + 'static,
    ) -> GlobalTable<K2, V2>
    where
        Changes: IntoIterator<Item = (K2, Option<V2>)>,
    {
        let (store, changes) = (store.declare(), Arc::new(changes));
        let (codecs, name) = (store.codecs.clone(), store.name().to_owned());
        self.add_global(topic, store, move |topic| {
            let (codecs, changes, name) = (codecs.bind(topic)?, Arc::clone(&changes), name.clone());
            Ok(move |rows: &mut Rows<'_>, row: ReadRow<'_, K, V>, id: &RecordId| {
                changes(row.key, row.value).into_iter().try_for_each(|(key, value)| {
                    let unencodable = |part, cause| TaskError::Unencodable {
                        record: id.clone(),
                        topic: name.as_str().into(),
                        part,
                        cause,
                    };
                    let key = encode_to_vec(&*codecs.key, &key, &mut Headers::new());
                    let value =
                        value.map(|it| encode_to_vec(&*codecs.value, &it, &mut Headers::new()));
                    let value =
                        value.transpose().map_err(|it| unencodable(Part::Value, it))?.flatten();
                    match key.map_err(|cause| unencodable(Part::Key, cause))? {
                        Some(key) if key.len() <= MAX_KEY_BYTES => rows.set(&key, value.as_deref()),
                        Some(key) => {
                            let (record, store, bytes) = (id.clone(), name.clone(), key.len());
                            Err(TaskError::KeyTooLong {
                                record,
                                store,
                                bytes,
                                limit: MAX_KEY_BYTES,
                            }
                            .into())
                        }
                        None => Ok(()),
                    }
                })
            })
        })
    }

    /// `make` is given the topic's name, and gives what is done with each of its records.
    #[track_caller]
    fn add_global<K: 'static, V: 'static, K2, V2, Take>(
        &self,
        Topic { name: topic, codecs, start, .. }: Topic<K, V>,
        store: Store<K2, V2>,
        make: impl Fn(&str) -> Result<Take, String> + Send + 'static,
    ) -> GlobalTable<K2, V2>
    where
        Take: Fn(&mut Rows<'_>, ReadRow<'_, K, V>, &RecordId) -> Outcome + Send + Sync + 'static,
    {
        self.graph.refuse_start(start);
        let (name, on_disk) = (store.name().to_owned(), store.options.on_disk);
        if store.options != (StoreOptions { on_disk, ..StoreOptions::DEFAULT }) {
            self.graph
                .reject("a global table is a copy of its topic; its one option is `in_memory`");
        }
        let (location, topic) = (Location::caller(), topic.into_owned());
        let (store_name, topic_name) = (name.clone(), topic.clone());
        let build = move || {
            let (store, codecs, take) =
                (store_name.clone(), codecs.bind(&topic_name)?, make(&topic_name)?);
            let reader =
                RowReader { store, max_key_bytes: MAX_KEY_BYTES, codecs, event_time: None };
            let apply: Box<Apply> = Box::new(move |rows, record, id| {
                reader.read(record, || id.clone(), 0)?.map_or(Ok(()), |row| take(rows, row, id))
            });
            let residence = if on_disk { Residence::Disk } else { Residence::Memory };
            Ok(GlobalPlan {
                name: store_name.clone(),
                topic: topic_name.as_str().into(),
                residence,
                apply,
            })
        };
        let globals = &mut self.graph.lock().globals;
        globals.push(GlobalUse { name, topic: topic.clone(), location, build: Box::new(build) });
        GlobalTable {
            graph: self.graph.clone(),
            index: globals.len() - 1,
            codecs: store.codecs,
            topic,
        }
    }
}

impl<K: 'static, V: 'static> Stream<K, V> {
    /// Joins each record with the row of a global table under the key that `key_of` gives. A record
    /// with no row is left out, and counted. Nothing is repartitioned.
    #[track_caller]
    pub fn join_global<Key: 'static, Row: 'static, Out: 'static>(
        self,
        table: &GlobalTable<Key, Row>,
        key_of: impl Fn(&K, &V) -> Key + Send + Sync + 'static,
        joiner: impl Fn(V, Row) -> Out + Send + Sync + 'static,
    ) -> Stream<K, Out> {
        self.look_up_global("join_global", table, key_of, move |value, row| {
            Some(joiner(value, row?))
        })
    }

    /// Like [`join_global`](Self::join_global), but a record with no row is joined with `None`.
    #[track_caller]
    pub fn left_join_global<Key: 'static, Row: 'static, Out: 'static>(
        self,
        table: &GlobalTable<Key, Row>,
        key_of: impl Fn(&K, &V) -> Key + Send + Sync + 'static,
        joiner: impl Fn(V, Option<Row>) -> Out + Send + Sync + 'static,
    ) -> Stream<K, Out> {
        self.look_up_global("left_join_global", table, key_of, move |value, row| {
            Some(joiner(value, row))
        })
    }

    #[track_caller]
    fn look_up_global<Key: 'static, Row: 'static, Out: 'static>(
        self,
        operator: &'static str,
        table: &GlobalTable<Key, Row>,
        key_of: impl Fn(&K, &V) -> Key + Send + Sync + 'static,
        joiner: impl Fn(V, Option<Row>) -> Option<Out> + Send + Sync + 'static,
    ) -> Stream<K, Out> {
        self.graph.require_same(&table.graph);
        let (table, closures) = (table.clone(), Arc::new((key_of, joiner)));
        self.then_wired(operator, move |wiring| {
            let (rows, closures) = (table.bind(wiring)?, Arc::clone(&closures));
            Ok(move |cx: &mut Context<'_>, key: K, value: V, next: &Next<K, Out>| {
                let found = match rows.get(cx, &closures.0(&key, &value)) {
                    Ok(found) => found,
                    Err(error) => return cx.epoch.tolerate(error),
                };
                let (is_null, row) = (found.is_none(), found.flatten());
                let is_miss = row.is_none();
                let joined = closures.1(value, row);
                cx.count_miss(is_miss, is_null && joined.is_none());
                joined.map_or(Ok(()), |joined| next.push(cx, key, joined))
            })
        })
    }
}

impl<K, V> GlobalTable<K, V> {
    pub(crate) fn bind(&self, wiring: &Wiring<'_>) -> Result<GlobalReader<K, V>, TopologyError> {
        if !wiring.is_of(&self.graph) {
            let message = "this step and its global table belong to different topologies";
            return Err(wiring.mistake(message.to_owned()));
        }
        Ok(GlobalReader { index: self.index, codecs: wiring.bind(&self.codecs, &self.topic)? })
    }
}

impl<K, V> Clone for GlobalTable<K, V> {
    fn clone(&self) -> Self {
        let Self { graph, index, codecs, topic } = self;
        Self { graph: graph.clone(), index: *index, codecs: codecs.clone(), topic: topic.clone() }
    }
}

impl<K, V> fmt::Debug for GlobalTable<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("GlobalTable").field(&self.topic).finish()
    }
}
