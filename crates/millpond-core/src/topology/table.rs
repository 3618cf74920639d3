//! Tables, and the ways in which their updates come out.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::graph::{NodeId, Role, SharedGraph, TopicRef};
use super::{BoundCodecs, Codecs, NameOr, Store, Stream, Topic};
use crate::operator::{
    Lookup, NullKeys, Observers, Sink, StoreLookup, Subscriber, Subscribers, Suppress, ToStream,
};
use crate::plan::{Timing, Wiring};
use crate::store::{Format, Rank};
use crate::time::{Purpose, span_ms};
use crate::{Clock, TopologyError};

/// The latest value `V` of each key `K`.
///
/// A table lends its rows, so any number of steps can use it. One that comes from a topic, a stream
/// or an aggregation has a store. Others work their rows out from those, until they are
/// [materialized](Self::materialize).
pub struct Table<K, V> {
    pub(super) graph: SharedGraph,
    pub(super) node: NodeId,
    pub(super) traits: Traits,
    /// `None` if its rows cannot be looked up.
    pub(super) reader: Option<Reader<K, V>>,
    /// Set if it has a store with just its keys and its values.
    pub(super) stored: Option<Stored<K, V>>,
}

/// What a table can tell the steps that follow it.
#[derive(Clone, Copy)]
pub(super) struct Traits {
    pub(super) has_finals: bool,
    /// Whether it knows if an update has changed the bytes.
    pub(super) compares: bool,
    pub(super) has_old: bool,
    /// For how long it keeps versions.
    pub(super) history_ms: Option<i64>,
}

type MakeLookup<K, V> = dyn Fn(&Wiring<'_>) -> Arc<dyn Lookup<K, V>> + Send + Sync;

/// How another step reads a table's rows.
pub(super) struct Reader<K, V> {
    /// The nodes whose stores it reads.
    pub(super) origins: Vec<NodeId>,
    pub(super) make: Arc<MakeLookup<K, V>>,
}

pub(super) struct Stored<K, V> {
    pub(super) name: String,
    pub(super) codecs: Codecs<K, V>,
    /// The topic whose bytes it holds, if that is not its changelog.
    pub(super) topic: Option<String>,
}

/// Which of a table's updates become records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Emit {
    /// One record for each update, whatever the settings.
    EveryUpdate,
    /// Each changed key's latest value, once per commit, or sooner when the cache fills.
    ///
    /// The last record of each key is always the same. Which earlier ones appear depends on timing.
    /// A join of tables merges no updates until it is [materialized](Table::materialize).
    Latest,
    /// One record for each update that changes the bytes of its row's value.
    OnChange,
    /// One record for each window, when it closes. It has no headers.
    Final,
}

impl<K: 'static, V: 'static> Table<K, V> {
    /// Writes each changed row to a topic, as [`Emit::Latest`] does. A deletion has a null value.
    #[track_caller]
    pub fn to<Tags>(&self, topic: impl NameOr<Topic<K, V>, Tags>) {
        let Topic { name, codecs, partitioner, .. } = topic.declare();
        let topic = TopicRef::User(name.into_owned());
        self.graph.add("to", Role::Sink(topic.clone()), &[self.node], move |wiring| {
            let sink =
                Sink::wire(wiring, &topic, (&codecs, partitioner.as_ref()), NullKeys::Write)?;
            Ok(Subscriber::<K, V>::one(Emit::Latest, false, sink))
        });
    }

    /// The table's updates as a stream, in which `None` is a deletion.
    ///
    /// ```
    /// # use millpond_core::*;
    /// # let logins = Topology::new().stream(Topic::<String, String>::new("failed-logins"));
    /// let failures = logins.group_by_key().count("failures");
    /// failures.to_stream(Emit::EveryUpdate).filter(|_, count| *count == Some(3)).to("lockouts");
    /// ```
    #[track_caller]
    pub fn to_stream(&self, emit: Emit) -> Stream<K, Option<V>>
    where
        K: Clone,
        V: Clone,
    {
        let operator = match emit {
            Emit::EveryUpdate => "to_stream(EveryUpdate)",
            Emit::Latest => "to_stream(Latest)",
            Emit::OnChange => "to_stream(OnChange)",
            Emit::Final => "to_stream(Final)",
        };
        if emit == Emit::Final && !self.traits.has_finals {
            self.graph.reject(
                "only the windows of an aggregation have final results; `suppress` slows other tables",
            );
        } else if emit == Emit::OnChange && !self.traits.compares {
            self.graph.reject(
                "this table keeps no earlier value to compare with; `materialize` it, or use \
                 `Emit::EveryUpdate`",
            );
        }
        let node = self.graph.add(operator, Role::Inner, &[self.node], move |wiring| {
            Ok(Subscriber::<K, V>::one(emit, false, ToStream(wiring.next())))
        });
        Stream::new(self.graph.clone(), node)
    }

    /// The result of each window, once, when it closes: [`Emit::Final`], which has no deletions.
    ///
    /// ```
    /// # use millpond_core::*;
    /// # let clicks = Topology::new().stream(Topic::<String, String>::new("clicks"));
    /// let hourly = clicks.group_by_key().window(Tumbling::of(hours(1))).count("hourly");
    /// hourly.final_results().filter(|_, count| *count > 1000).to("busy-hours");
    /// ```
    #[track_caller]
    pub fn final_results(&self) -> Stream<K, V>
    where
        K: Clone,
        V: Clone,
    {
        self.to_stream(Emit::Final).filter_map(|_, value| value)
    }

    /// Gives each key's updates at most once per `interval` of event time.
    ///
    /// An update starts its key's interval, and the latest one comes out at the end of it. Those
    /// that wait are kept in `store`.
    ///
    /// ```
    /// # use millpond_core::*;
    /// # let votes = Topology::new().stream(Topic::<String, String>::new("votes"));
    /// votes.group_by_key().count("tally").suppress("waiting", seconds(5)).to("scoreboard");
    /// ```
    #[track_caller]
    pub fn suppress<Tags>(
        &self,
        store: impl NameOr<Store<K, V>, Tags>,
        interval: Duration,
    ) -> Self {
        let (store, has_old) = (store.declare(), self.traits.has_old);
        if self.traits.history_ms.is_some() {
            self.graph.reject("a versioned table cannot be suppressed; `materialize` it first");
        }
        let role = Role::store(&store, true);
        let node = self.graph.add("suppress", role, &[self.node], move |wiring| {
            let timing = Timing::new(Clock::Event, Purpose::Closing);
            let timing = Timing { due_after: span_ms(interval), ..timing };
            let shape = (Format::Ranked(Rank::BufferTime), Some(timing));
            let (codecs, none) = (wiring.bind_store(&store)?, Subscribers::of(&[]));
            let suppress = Suppress(wiring.add_store(store.name(), shape, codecs, none)?);
            wiring.set_alarm(suppress.0.bytes.timeline, suppress.sweep(Observers::wire(wiring)));
            Ok(Subscriber::<K, V>::one(Emit::EveryUpdate, has_old, suppress))
        });
        Self::without_rows(&self.graph, node, Traits { has_old, ..Traits::NONE })
    }

    /// A table that only passes updates on.
    pub(super) fn without_rows(graph: &SharedGraph, node: NodeId, traits: Traits) -> Self {
        Self { graph: graph.clone(), node, traits, reader: None, stored: None }
    }

    /// A table whose node has the store `name`.
    pub(super) fn in_store(graph: &SharedGraph, node: NodeId, name: &str, traits: Traits) -> Self {
        let name = name.to_owned();
        let make = move |wiring: &Wiring<'_>| -> Arc<dyn Lookup<K, V>> {
            Arc::new(StoreLookup::new(wiring.store_index(&name)))
        };
        let reader = Reader { origins: vec![node], make: Arc::new(make) };
        Self { reader: Some(reader), ..Self::without_rows(graph, node, traits) }
    }

    /// How a step is to look its rows up. From now on its stores see each update at once.
    #[track_caller]
    pub(super) fn read(&self) -> Reader<K, V> {
        let Some(reader) = self.reader.clone() else {
            self.graph.reject("the rows of this table are not kept; `materialize` it first");
            let make =
                Arc::new(|_: &Wiring<'_>| unreachable!("a topology with a mistake is not built"));
            return Reader { origins: Vec::new(), make };
        };
        reader.origins.iter().for_each(|&origin| self.graph.lock().nodes[origin].is_read = true);
        reader
    }
}

impl Traits {
    pub(super) const NONE: Self =
        Self { has_finals: false, compares: false, has_old: false, history_ms: None };
    pub(super) const STORED: Self = Self { compares: true, has_old: true, ..Self::NONE };
}

impl<K, V> Stored<K, V> {
    pub(super) fn of(store: &Store<K, V>) -> Self {
        Self { name: store.name().to_owned(), codecs: store.codecs.clone(), topic: None }
    }

    pub(super) fn bind(&self, wiring: &Wiring<'_>) -> Result<BoundCodecs<K, V>, TopologyError> {
        let topic = self.topic.clone().unwrap_or_else(|| wiring.changelog_name(&self.name));
        wiring.bind(&self.codecs, &topic)
    }
}

impl<K, V> Clone for Table<K, V> {
    fn clone(&self) -> Self {
        let Self { graph, reader, stored, .. } = self;
        Self { graph: graph.clone(), reader: reader.clone(), stored: stored.clone(), ..*self }
    }
}

impl<K, V> Clone for Reader<K, V> {
    fn clone(&self) -> Self {
        Self { origins: self.origins.clone(), make: Arc::clone(&self.make) }
    }
}

impl<K, V> Clone for Stored<K, V> {
    fn clone(&self) -> Self {
        Self { name: self.name.clone(), codecs: self.codecs.clone(), topic: self.topic.clone() }
    }
}

impl<K, V> fmt::Debug for Table<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Table").finish_non_exhaustive()
    }
}
