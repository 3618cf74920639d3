use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use super::graph::{NodeId, Role, SharedGraph, TopicRef};
use super::{NameOr, Store, Stream, Topic};
use crate::Clock;
use crate::operator::{NullKeys, Sink, Subscriber, Subscribers, Suppress, ToStream};
use crate::plan::Timing;
use crate::store::{Format, Rank};
use crate::time::{Purpose, span_ms};

/// The latest value `V` of each key `K`, kept in a store.
///
/// A table lends its rows, so any number of steps can use it.
pub struct Table<K, V> {
    graph: SharedGraph,
    node: NodeId,
    kind: TableKind,
    rows: PhantomData<fn() -> (K, V)>,
}

/// What decides the updates that a table can give.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum TableKind {
    Plain,
    Windowed,
    Suppressed,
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
        let Topic { name, codecs, .. } = topic.declare();
        let topic = TopicRef::User(name.into_owned());
        self.graph.add("to", Role::Sink(topic.clone()), &[self.node], move |wiring| {
            let sink = Sink::wire(wiring, &topic, &codecs, NullKeys::Write)?;
            Ok(Subscriber::<K, V> { emit: Emit::Latest, observer: Arc::new(sink) })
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
        match (emit, self.kind) {
            (Emit::Final, TableKind::Plain | TableKind::Suppressed) => self.graph.reject(
                "only the windows of an aggregation have final results; `suppress` slows other tables",
            ),
            (Emit::OnChange, TableKind::Suppressed) => self.graph.reject(
                "a suppressed table keeps no earlier value to compare with; use `Emit::EveryUpdate`",
            ),
            _ => {}
        }
        let node = self.graph.add(operator, Role::Inner, &[self.node], move |wiring| {
            Ok(Subscriber::<K, V> { emit, observer: Arc::new(ToStream(wiring.next())) })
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
        let store = store.declare();
        let node =
            self.graph.add("suppress", Role::store(&store, true), &[self.node], move |wiring| {
                let timing = Timing::new(Clock::Event, Purpose::Closing);
                let timing = Timing { due_after: span_ms(interval), ..timing };
                let shape = (Format::Ranked(Rank::BufferTime), Some(timing));
                let (codecs, subscribers) = (wiring.bind_store(&store)?, Subscribers::wire(wiring));
                let suppress =
                    Suppress(wiring.add_store(store.name(), shape, codecs, subscribers)?);
                wiring.set_alarm(suppress.0.bytes.timeline, suppress.sweep());
                Ok(Subscriber::<K, V> { emit: Emit::EveryUpdate, observer: Arc::new(suppress) })
            });
        Self::new(self.graph.clone(), node, TableKind::Suppressed)
    }

    pub(super) fn new(graph: SharedGraph, node: NodeId, kind: TableKind) -> Self {
        Self { graph, node, kind, rows: PhantomData }
    }
}

impl<K, V> Clone for Table<K, V> {
    fn clone(&self) -> Self {
        Self { graph: self.graph.clone(), ..*self }
    }
}

impl<K, V> fmt::Debug for Table<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Table").finish_non_exhaustive()
    }
}
