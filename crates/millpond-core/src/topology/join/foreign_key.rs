//! Two tables joined by a key that the left one's rows hold.

use std::sync::Arc;

use millpond_codec::Raw;

use crate::join::{Answer, Answerer, Receive, Resolve, Subscribe};
use crate::operator::{
    Next, NullKeys, Observer, Observers, Sink, StoreLookup, Subscriber, Subscribers,
};
use crate::plan::Wiring;
use crate::store::Format;
use crate::topology::graph::{NodeId, Role, SharedGraph, TopicRef};
use crate::topology::table::{Stored, Traits};
use crate::topology::{Codecs, source};
use crate::{Emit, Store, Stream, Table, TopologyError};

type Bytes = Vec<u8>;

/// The two topics and the store of a foreign-key join. Just a name will do, which gives Java's.
#[derive(Clone, Debug)]
pub struct ForeignKeyNames {
    /// The topic, without the application id, that takes the left rows' subscriptions.
    pub registration_topic: String,
    /// The one that brings the right rows back.
    pub response_topic: String,
    /// The store of subscriptions.
    pub store: String,
}

impl From<&str> for ForeignKeyNames {
    fn from(name: &str) -> Self {
        Self {
            registration_topic: format!("{name}-subscription-registration-topic"),
            response_topic: format!("{name}-subscription-response-topic"),
            store: format!("{name}-subscription-store"),
        }
    }
}

impl<K: 'static, L: 'static> Table<K, L> {
    /// Joins each row with the row of `other` whose key `key_of` gives, under this table's key.
    ///
    /// A change on either side updates the result, two commits later. The tables need not have the
    /// same partitions, but each needs a store of its own.
    ///
    /// ```
    /// # use millpond_core::*;
    /// # let topology = Topology::new();
    /// let albums = topology.table(Topic::<i64, String>::new("albums"), "albums");
    /// let tracks = topology.table(Topic::<String, i64>::new("albums-by-track"), "tracks");
    /// tracks.join_on(&albums, "by-album", |_, album| Some(*album), |_, title| title.clone()).to("titles");
    /// ```
    #[track_caller]
    pub fn join_on<Foreign: 'static, R: 'static, Out: 'static>(
        &self,
        other: &Table<Foreign, R>,
        names: impl Into<ForeignKeyNames>,
        key_of: impl Fn(&K, &L) -> Option<Foreign> + Send + Sync + 'static,
        joiner: impl Fn(&L, &R) -> Out + Send + Sync + 'static,
    ) -> Table<K, Out> {
        self.join_by(false, other, names.into(), key_of, move |left, right| {
            Some(joiner(left, right?))
        })
    }

    /// Like [`join_on`](Self::join_on), with a row for each row of this table.
    #[track_caller]
    pub fn left_join_on<Foreign: 'static, R: 'static, Out: 'static>(
        &self,
        other: &Table<Foreign, R>,
        names: impl Into<ForeignKeyNames>,
        key_of: impl Fn(&K, &L) -> Option<Foreign> + Send + Sync + 'static,
        joiner: impl Fn(&L, Option<&R>) -> Out + Send + Sync + 'static,
    ) -> Table<K, Out> {
        self.join_by(true, other, names.into(), key_of, move |left, right| {
            Some(joiner(left, right))
        })
    }

    #[track_caller]
    fn join_by<Foreign: 'static, R: 'static, Out: 'static>(
        &self,
        is_left_join: bool,
        other: &Table<Foreign, R>,
        ForeignKeyNames { registration_topic, response_topic, store }: ForeignKeyNames,
        key_of: impl Fn(&K, &L) -> Option<Foreign> + Send + Sync + 'static,
        joiner: impl Fn(&L, Option<&R>) -> Option<Out> + Send + Sync + 'static,
    ) -> Table<K, Out> {
        let graph = &self.graph;
        if !graph.require_same(&other.graph) {
            return Table::without_rows(graph, self.node, Traits::NONE);
        }
        let Some((left, right)) = self.stored.clone().zip(other.stored.clone()) else {
            graph.reject(
                "both tables of a foreign-key join need a store with no windows; use `materialize`",
            );
            return Table::without_rows(graph, self.node, Traits::NONE);
        };
        let _ = (self.read(), other.read());

        let (key_of, name, foreign) = (Arc::new(key_of), left.name.clone(), right.clone());
        let subscriber = move |wiring: &Wiring<'_>, is_left_join, next| {
            let (step, left) = (wiring.step(), StoreLookup::new(wiring.store_index(&name)));
            let (foreign_keys, key_of) = (foreign.bind(wiring)?.key, Arc::clone(&key_of));
            Ok::<_, TopologyError>(Subscribe {
                step,
                left,
                foreign_keys,
                key_of,
                is_left_join,
                next,
            })
        };
        let first_subscriber = subscriber.clone();
        let subscribe = graph.add("subscribe", Role::Inner, &[self.node], move |wiring| {
            let subscribe = first_subscriber(wiring, is_left_join, wiring.next())?;
            Ok(Subscriber::<K, L>::one(Emit::EveryUpdate, true, subscribe))
        });
        let registration = TopicRef::Exact(registration_topic);
        Stream::<Option<Bytes>, Bytes>::new(graph.clone(), subscribe).sink(
            registration.clone(),
            (Codecs::defaults(), None),
            NullKeys::Write,
        );
        let requests = source::<Option<Bytes>, Bytes>(
            graph,
            registration.clone(),
            Codecs::defaults(),
            (None, None),
        )
        .node;
        let answerer = add_answerer(graph, requests, (other.node, right.clone()), store);

        let answers = TopicRef::Exact(response_topic);
        let topic = answers.clone();
        graph.add("to", Role::Sink(answers.clone()), &[answerer], move |wiring| {
            let sink = Sink::wire(wiring, &topic, (&Codecs::defaults(), None), NullKeys::Write)?;
            Ok(Answer::new(sink))
        });
        let answers = source::<Bytes, Bytes>(graph, answers, Codecs::defaults(), (None, None)).node;
        let (operator, joiner) =
            (if is_left_join { "left_join_on" } else { "join_on" }, Arc::new(joiner));
        let node = graph.add(operator, Role::Inner, &[answers], move |wiring| {
            let mut insist: Option<Box<dyn Observer<K, L>>> = None;
            if !is_left_join {
                let codecs = Codecs::<Option<Bytes>, Bytes>::defaults();
                let sink = Sink::wire(wiring, &registration, (&codecs, None), NullKeys::Write)?;
                insist = Some(Box::new(subscriber(wiring, true, Next::new(sink))?));
            }
            Ok(Next::<Bytes, Bytes>::new(Resolve::<K, L, R, Out, _> {
                step: wiring.step(),
                left: StoreLookup::new(wiring.store_index(&left.name)),
                right_values: right.bind(wiring)?.value,
                joiner: Arc::clone(&joiner),
                insist,
                next: Observers::wire(wiring),
            }))
        });
        graph.lend(self.node, node);
        // Their keys are bytes already, so they take only the partitions and the partitioner.
        graph.join::<()>([requests, other.node], false);
        graph.join::<()>([answers, self.node], false);
        Table::without_rows(graph, node, Traits::NONE)
    }
}

/// Adds the steps beside the right table, and gives the node whose child takes their answers.
#[track_caller]
fn add_answerer<Foreign: 'static, R: 'static>(
    graph: &SharedGraph,
    requests: NodeId,
    (table, right): (NodeId, Stored<Foreign, R>),
    store: String,
) -> NodeId {
    let sides = [
        graph.add("subscriptions", Role::Inner, &[requests], |wiring| {
            Ok(Next::new(Receive::<Foreign, R>(wiring.only_child())))
        }),
        graph.add("rows", Role::Inner, &[table], |wiring| {
            let answerer: Arc<Answerer<Foreign, R>> = wiring.only_child();
            Ok(Subscriber::one(Emit::EveryUpdate, false, answerer))
        }),
    ];
    let store = Store::<Bytes, Bytes>::with_codecs(store, Raw, Raw);
    graph.add("answer", Role::store(&store, false), &sides, move |wiring| {
        let (codecs, none) = (wiring.bind_store(&store)?, Subscribers::of(&[]));
        Ok(Arc::new(Answerer::<Foreign, R> {
            step: wiring.step(),
            subscriptions: wiring
                .add_store(store.name(), (Format::Plain, None), codecs, none)?
                .bytes
                .clone(),
            right: StoreLookup::new(wiring.store_index(&right.name)),
            next: wiring.only_child(),
        }))
    })
}
