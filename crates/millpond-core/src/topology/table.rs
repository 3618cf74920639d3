use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use super::graph::{NodeId, Role, SharedGraph, TopicRef};
use super::{NameOr, Stream, Topic};
use crate::operator::{NullKeys, Sink, Subscriber, ToStream};

/// The latest value `V` of each key `K`, kept in a store.
///
/// A table lends its rows, so any number of steps can use it.
pub struct Table<K, V> {
    graph: SharedGraph,
    node: NodeId,
    rows: PhantomData<fn() -> (K, V)>,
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
}

impl<K: 'static, V: 'static> Table<K, V> {
    /// Writes each changed row to a topic, as [`Emit::Latest`] does. A deletion has a null value.
    #[track_caller]
    pub fn to<Tags>(&self, topic: impl NameOr<Topic<K, V>, Tags>) {
        let Topic { name, codecs } = topic.declare();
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
        };
        let node = self.graph.add(operator, Role::Inner, &[self.node], move |wiring| {
            Ok(Subscriber::<K, V> { emit, observer: Arc::new(ToStream(wiring.next())) })
        });
        Stream::new(self.graph.clone(), node)
    }

    pub(super) fn new(graph: SharedGraph, node: NodeId) -> Self {
        Self { graph, node, rows: PhantomData }
    }
}

impl<K, V> Clone for Table<K, V> {
    fn clone(&self) -> Self {
        Self { graph: self.graph.clone(), node: self.node, rows: PhantomData }
    }
}

impl<K, V> fmt::Debug for Table<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Table").finish_non_exhaustive()
    }
}
