//! Streams, and the steps that look at one record at a time.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use super::graph::{NodeId, Role, SharedGraph};
use crate::TopologyError;
use crate::error::Outcome;
use crate::operator::{Fork, Forker, Next, Transform};
use crate::plan::Wiring;
use crate::task::Context;

/// An unbounded sequence of records with keys `K` and values `V`.
///
/// A step consumes its stream; `clone()` forks it. Closures that only look at a record borrow it,
/// and those that transform it own it. Every result keeps its record's timestamp and headers.
///
/// Closures are shared by all partitions, and run again on input whose commit failed.
#[must_use = "a stream does nothing until it goes to a topic, a table or `for_each`"]
pub struct Stream<K, V> {
    pub(super) graph: SharedGraph,
    pub(super) node: NodeId,
    /// Whether records may be in another partition than their key's.
    pub(super) rekeyed: bool,
    records: PhantomData<fn() -> (K, V)>,
}

impl<K: 'static, V: 'static> Stream<K, V> {
    /// Keeps the records that `keep` accepts.
    ///
    /// ```
    /// # use millpond_core::*;
    /// # let payments = Topology::new().stream(Topic::<String, i64>::new("payments"));
    /// payments.filter(|_, cents| *cents >= 100_000).to("large-payments");
    /// ```
    #[track_caller]
    pub fn filter(self, keep: impl Fn(&K, &V) -> bool + Send + Sync + 'static) -> Self {
        self.then(
            "filter",
            move |cx, key, value, next| {
                if keep(&key, &value) { next.push(cx, key, value) } else { Ok(()) }
            },
        )
    }

    /// Transforms each value, and drops the records that give `None`.
    ///
    /// ```
    /// # use millpond_core::*;
    /// # let texts = Topology::new().stream(Topic::<String, String>::new("texts"));
    /// texts.filter_map(|_, text| text.parse::<i64>().ok()).to("numbers");
    /// ```
    #[track_caller]
    pub fn filter_map<V2: 'static>(
        self,
        transform: impl Fn(&K, V) -> Option<V2> + Send + Sync + 'static,
    ) -> Stream<K, V2> {
        self.then("filter_map", move |cx, key, value, next| match transform(&key, value) {
            Some(value) => next.push(cx, key, value),
            None => Ok(()),
        })
    }

    /// Transforms each key and value. A later aggregation repartitions.
    ///
    /// ```
    /// # use millpond_core::*;
    /// # let visits = Topology::new().stream(Topic::<String, String>::new("visits"));
    /// visits.map(|user, page| (page, user)).to("visitors");
    /// ```
    #[track_caller]
    pub fn map<K2: 'static, V2: 'static>(
        self,
        transform: impl Fn(K, V) -> (K2, V2) + Send + Sync + 'static,
    ) -> Stream<K2, V2> {
        self.then_rekey("map", move |cx, key, value, next| {
            let (key, value) = transform(key, value);
            next.push(cx, key, value)
        })
    }

    /// Transforms each value.
    ///
    /// ```
    /// # use millpond_core::*;
    /// # let names = Topology::new().stream(Topic::<i64, String>::new("names"));
    /// names.map_values(|name| name.to_uppercase()).to("loud-names");
    /// ```
    #[track_caller]
    pub fn map_values<V2: 'static>(
        self,
        transform: impl Fn(V) -> V2 + Send + Sync + 'static,
    ) -> Stream<K, V2> {
        self.then("map_values", move |cx, key, value, next| next.push(cx, key, transform(value)))
    }

    /// Turns each record into any number of records. A later aggregation repartitions.
    ///
    /// ```
    /// # use millpond_core::*;
    /// # let transfers = Topology::new().stream(Topic::<String, i64>::new("transfers"));
    /// transfers.flat_map(|payer, cents| [(payer, -cents), ("bank".to_owned(), cents)]).to("ledger");
    /// ```
    #[track_caller]
    pub fn flat_map<K2: 'static, V2: 'static, Records: IntoIterator<Item = (K2, V2)>>(
        self,
        expand: impl Fn(K, V) -> Records + Send + Sync + 'static,
    ) -> Stream<K2, V2> {
        self.then_rekey("flat_map", move |cx, key, value, next| {
            expand(key, value).into_iter().try_for_each(|(key, value)| next.push(cx, key, value))
        })
    }

    /// Turns each value into any number of values under the same key.
    ///
    /// ```
    /// # use millpond_core::*;
    /// # let lines = Topology::new().stream(Topic::<(), String>::new("lines"));
    /// lines.flat_map_values(|line| line.split(' ').map(String::from).collect::<Vec<_>>()).to("words");
    /// ```
    #[track_caller]
    pub fn flat_map_values<Values: IntoIterator<Item: 'static>>(
        self,
        expand: impl Fn(V) -> Values + Send + Sync + 'static,
    ) -> Stream<K, Values::Item>
    where
        K: Clone,
    {
        self.then("flat_map_values", move |cx, key: K, value, next| {
            expand(value).into_iter().try_for_each(|value| next.push(cx, key.clone(), value))
        })
    }

    /// Gives each record a new key. A later aggregation repartitions.
    ///
    /// ```
    /// # use millpond_core::*;
    /// # let words = Topology::new().stream(Topic::<(), String>::new("words"));
    /// words.select_key(|_, word| word.len() as i32).to("words-by-length");
    /// ```
    #[track_caller]
    pub fn select_key<K2: 'static>(
        self,
        select: impl Fn(&K, &V) -> K2 + Send + Sync + 'static,
    ) -> Stream<K2, V> {
        self.then_rekey("select_key", move |cx, key, value, next| {
            let selected = select(&key, &value);
            drop(key);
            next.push(cx, selected, value)
        })
    }

    /// Shows each record to `look`, and passes it on.
    ///
    /// ```
    /// # use millpond_core::*;
    /// # let orders = Topology::new().stream(Topic::<String, String>::new("orders"));
    /// orders.inspect(|id, _| println!("saw {id}")).to("seen-orders");
    /// ```
    #[track_caller]
    pub fn inspect(self, look: impl Fn(&K, &V) + Send + Sync + 'static) -> Self {
        self.then("inspect", move |cx, key, value, next| {
            look(&key, &value);
            next.push(cx, key, value)
        })
    }

    /// Ends the stream in a closure.
    ///
    /// It runs before the commit, so its effects are outside the guarantee: after a failure it
    /// sees some records again.
    ///
    /// ```
    /// # use millpond_core::*;
    /// # let alarms = Topology::new().stream(Topic::<String, String>::new("alarms"));
    /// alarms.for_each(|host, text| eprintln!("{host}: {text}"));
    /// ```
    #[track_caller]
    pub fn for_each(self, action: impl Fn(K, V) + Send + Sync + 'static) {
        let _: Stream<(), ()> = self.then("for_each", move |_, key, value, _| {
            action(key, value);
            Ok(())
        });
    }

    /// Combines two streams. Each keeps its own order.
    ///
    /// ```
    /// # use millpond_core::*;
    /// # let topology = Topology::new();
    /// let sales = topology.stream(Topic::<String, i64>::new("sales"));
    /// let refunds = topology.stream(Topic::<String, i64>::new("refunds"));
    /// sales.merge(refunds.map_values(|cents| -cents)).to("takings");
    /// ```
    #[track_caller]
    pub fn merge(self, other: Self) -> Self {
        let graph = self.graph.clone();
        if !graph.require_same(&other.graph) {
            return self;
        }
        Self::merged(&graph, vec![self, other])
    }

    /// Promises that each key is already in one partition only, so that no repartition is needed.
    ///
    /// If that is false, a key's aggregate is split among partitions, and each part is wrong.
    pub fn assume_partitioned(self) -> Self {
        Self { rekeyed: false, ..self }
    }

    pub(super) fn new(graph: SharedGraph, node: NodeId) -> Self {
        Self { graph, node, rekeyed: false, records: PhantomData }
    }

    /// The stream of a child node that leaves keys alone.
    pub(super) fn child<K2: 'static, V2: 'static>(&self, node: NodeId) -> Stream<K2, V2> {
        Stream { rekeyed: self.rekeyed, ..Stream::new(self.graph.clone(), node) }
    }

    /// A further output of a step, which must [`attach`](SharedGraph::attach) it.
    #[track_caller]
    pub(super) fn port(graph: &SharedGraph, name: &'static str) -> Self {
        let node = graph.add(name, Role::Port, &[], |wiring| Ok(wiring.next::<K, V>()));
        Self::new(graph.clone(), node)
    }

    #[track_caller]
    pub(super) fn merged(graph: &SharedGraph, streams: Vec<Self>) -> Self {
        let parents: Vec<_> = streams.iter().map(|stream| stream.node).collect();
        let node = graph.add("merge", Role::Inner, &parents, |wiring| Ok(wiring.next::<K, V>()));
        let rekeyed = streams.iter().any(|stream| stream.rekeyed);
        Self { rekeyed, ..Self::new(graph.clone(), node) }
    }

    #[track_caller]
    fn then<K2: 'static, V2: 'static, Logic>(
        self,
        operator: &'static str,
        logic: Logic,
    ) -> Stream<K2, V2>
    where
        Logic: Fn(&mut Context<'_>, K, V, &Next<K2, V2>) -> Outcome + Send + Sync + 'static,
    {
        let logic = Arc::new(logic);
        self.child(self.graph.add(operator, Role::Inner, &[self.node], move |wiring| {
            let logic = Arc::clone(&logic);
            Ok(Next::<K, V>::new(Transform { step: wiring.step(), logic, next: wiring.next() }))
        }))
    }

    #[track_caller]
    fn then_rekey<K2: 'static, V2: 'static, Logic>(
        self,
        operator: &'static str,
        logic: Logic,
    ) -> Stream<K2, V2>
    where
        Logic: Fn(&mut Context<'_>, K, V, &Next<K2, V2>) -> Outcome + Send + Sync + 'static,
    {
        self.then(operator, logic).with_changed_keys()
    }

    /// Notes that the stream's last step may have given its records other keys.
    pub(super) fn with_changed_keys(self) -> Self {
        self.graph.lock().nodes[self.node].changes_keys = true;
        Self { rekeyed: true, ..self }
    }

    /// Adds a step whose logic is made once its codecs can be bound.
    #[track_caller]
    pub(super) fn then_wired<V2: 'static, Logic>(
        self,
        operator: &'static str,
        wire: impl Fn(&Wiring<'_>) -> Result<Logic, TopologyError> + Send + 'static,
    ) -> Stream<K, V2>
    where
        Logic: Fn(&mut Context<'_>, K, V, &Next<K, V2>) -> Outcome + Send + Sync + 'static,
    {
        self.child(self.graph.add(operator, Role::Inner, &[self.node], move |wiring| {
            let logic = Arc::new(wire(wiring)?);
            Ok(Next::<K, V>::new(Transform { step: wiring.step(), logic, next: wiring.next() }))
        }))
    }
}

/// Forks the stream. Each record goes to the branches in the order in which they were added.
impl<K: Clone + 'static, V: Clone + 'static> Clone for Stream<K, V> {
    fn clone(&self) -> Self {
        let forker: Forker<K, V> = |branches| Next::new(Fork(branches));
        self.graph.lock().nodes[self.node].forker = Some(Box::new(forker));
        self.child(self.node)
    }
}

impl<K, V> fmt::Debug for Stream<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stream").field("rekeyed", &self.rekeyed).finish_non_exhaustive()
    }
}
