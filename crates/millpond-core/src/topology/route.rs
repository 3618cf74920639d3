//! The steps that decide where a stream's records go.

use std::sync::Arc;

use millpond_codec::HasCodec;

use super::graph::{Role, TopicRef};
use super::{Codecs, NameOr, Repartition, Stream, Topic};
use crate::Partitioner;
use crate::operator::{Branch, FirstMatch, Next, NullKeys, RoutedSink, Sink};

impl<K: 'static, V: 'static> Stream<K, V> {
    /// Writes the stream to a topic, which must exist. Keys go to the partitions that Java picks.
    #[track_caller]
    pub fn to<Tags>(self, topic: impl NameOr<Topic<K, V>, Tags>) {
        let Topic { name, codecs, partitioner, .. } = topic.declare();
        self.sink(TopicRef::User(name.into_owned()), (codecs, partitioner), NullKeys::Write);
    }

    /// Writes each record to the topic that `choose` names, which must exist.
    ///
    /// ```
    /// # use millpond_core::*;
    /// # let orders = Topology::new().stream(Topic::<String, String>::new("orders"));
    /// orders.to_chosen(|country, _| format!("orders-{country}"));
    /// ```
    #[track_caller]
    pub fn to_chosen<Name: AsRef<str>, KeyTag, ValueTag>(
        self,
        choose: impl Fn(&K, &V) -> Name + Send + Sync + 'static,
    ) where
        K: HasCodec<KeyTag>,
        V: HasCodec<ValueTag>,
    {
        self.to_chosen_like(Topic::new(""), choose);
    }

    /// Like [`to_chosen`](Self::to_chosen), with the codecs and the partitioner of `model`, whose name is not used.
    #[track_caller]
    pub fn to_chosen_like<Name: AsRef<str>>(
        self,
        model: Topic<K, V>,
        choose: impl Fn(&K, &V) -> Name + Send + Sync + 'static,
    ) {
        let choose = Arc::new(choose);
        self.graph.add("to_chosen", Role::Inner, &[self.node], move |wiring| {
            let sink = RoutedSink::new(wiring.step(), &model, Arc::clone(&choose));
            Ok(Next::<K, V>::new(sink))
        });
    }

    /// Moves each record to its key's partition, through an internal topic.
    ///
    /// Aggregations do this by themselves. Call it to share one topic among several of them, or
    /// to spread work over more partitions. Records with a null key are kept.
    #[track_caller]
    pub fn repartition<Tags>(self, through: impl NameOr<Repartition<K, V>, Tags>) -> Self {
        self.repartition_with(through.declare(), NullKeys::Write)
    }

    /// Starts to divide the stream. Each record goes to the first branch that accepts it.
    ///
    /// ```
    /// # use millpond_core::*;
    /// # let payments = Topology::new().stream(Topic::<String, i64>::new("payments"));
    /// let split = payments.split();
    /// split.branch(|_, cents| *cents < 0).to("refunds");
    /// split.branch(|_, cents| *cents >= 100_000).to("to-review");
    /// split.rest().to("accepted");
    /// ```
    #[track_caller]
    pub fn split(self) -> Split<K, V> {
        Split(self.child(self.graph.add("split", Role::Inner, &[self.node], |wiring| {
            Ok(Next::<K, V>::new(FirstMatch(wiring.children())))
        })))
    }

    /// Repartitions only if keys may be in the wrong place.
    #[track_caller]
    pub(super) fn placed(self, through: Repartition<K, V>, null_keys: NullKeys) -> Self {
        if self.rekeyed { self.repartition_with(through, null_keys) } else { self }
    }

    #[track_caller]
    fn repartition_with(self, through: Repartition<K, V>, null_keys: NullKeys) -> Self {
        let Repartition { name, codecs, partitions, partitioner } = through;
        let topic = TopicRef::Repartition { base: name.into_owned(), partitions };
        self.graph.place(&topic, codecs.key.clone(), partitioner);
        self.sink(topic.clone(), (codecs.clone(), None), null_keys);
        super::source(&self.graph, topic, codecs, (None, None))
    }

    #[track_caller]
    pub(super) fn sink(
        &self,
        topic: TopicRef,
        (codecs, partitioner): (Codecs<K, V>, Option<Partitioner>),
        null_keys: NullKeys,
    ) {
        self.graph.add("to", Role::Sink(topic.clone()), &[self.node], move |wiring| {
            Ok(Next::<K, V>::new(Sink::wire(
                wiring,
                &topic,
                (&codecs, partitioner.as_ref()),
                null_keys,
            )?))
        });
    }
}

/// A stream that is being divided; see [`Stream::split`].
///
/// Records that no branch accepts are dropped, unless [`rest`](Self::rest) takes them.
#[must_use = "a split does nothing until it has branches"]
#[derive(Debug)]
pub struct Split<K, V>(Stream<K, V>);

impl<K: 'static, V: 'static> Split<K, V> {
    /// The records that `accepts` takes, of those that no earlier branch took.
    #[track_caller]
    pub fn branch(&self, accepts: impl Fn(&K, &V) -> bool + Send + Sync + 'static) -> Stream<K, V> {
        self.add("branch", accepts)
    }

    /// The records that no branch took.
    #[track_caller]
    pub fn rest(self) -> Stream<K, V> {
        self.add("rest", |_, _| true)
    }

    #[track_caller]
    fn add(
        &self,
        operator: &'static str,
        accepts: impl Fn(&K, &V) -> bool + Send + Sync + 'static,
    ) -> Stream<K, V> {
        let (Self(stream), accepts) = (self, Arc::new(accepts));
        stream.child(stream.graph.add(operator, Role::Inner, &[stream.node], move |wiring| {
            Ok(Branch::<K, V> {
                step: wiring.step(),
                accepts: accepts.clone(),
                next: wiring.next(),
            })
        }))
    }
}
