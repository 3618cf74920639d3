//! Dropping the records that repeat an id.

use std::sync::Arc;
use std::time::Duration;

use millpond_codec::{Codec, CodecError, Encoded, HasCodec, Headers, Part, Site};

use super::declare::CodecChoice;
use super::graph::Role;
use super::{NameOr, Repartition, Store, Stream};
use crate::operator::{Deduplicate, Next, NullKeys, Subscribers, quiet_sweep};
use crate::plan::Timing;
use crate::store::{Format, Rank};
use crate::time::{Purpose, span_ms};
use crate::{Clock, sized};

const MAX_WINDOWS_OF_GRACE: i64 = 1000;

/// For how long a record that was let through makes others duplicates. A `Duration` will do too.
///
/// The window reaches both ways from that record's event time, and includes both ends. Duplicates
/// do not lengthen it.
///
/// ```
/// # use millpond_core::*;
/// const RETRIES: Dedup = Dedup::within(minutes(30)).grace(hours(1));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Dedup {
    window: i64,
    grace: i64,
}

impl Dedup {
    /// A window of this length, with a quarter of it as grace.
    pub const fn within(window: Duration) -> Self {
        Self { window: span_ms(window), grace: span_ms(window) / 4 }
    }

    /// Remembers an id for this long past its window.
    ///
    /// A record that is out of order by no more than this meets every copy in its window. One that is
    /// further behind meets those still remembered, and one older than all of them is late.
    pub const fn grace(self, grace: Duration) -> Self {
        Self { grace: span_ms(grace), ..self }
    }
}

impl From<Duration> for Dedup {
    fn from(window: Duration) -> Self {
        Self::within(window)
    }
}

/// Where the records of a deduplicated stream go. Each is in exactly one of the three.
#[derive(Debug)]
#[non_exhaustive]
#[must_use = "a stream does nothing until it goes to a topic, a table or `for_each`"]
pub struct Deduplicated<K, V> {
    /// The first copy of each id, and the records that have no id.
    pub unique: Stream<K, V>,
    /// The other copies.
    pub duplicates: Stream<K, V>,
    /// Records too old to be judged.
    pub late: Stream<K, V>,
}

impl<K: 'static, V: 'static> Stream<K, V> {
    /// Lets through only the first record of each key within a window.
    ///
    /// `store` holds keys and times, and no values. A record with a null key passes.
    ///
    /// ```
    /// # use millpond_core::*;
    /// # let payments = Topology::new().stream(Topic::<String, i64>::new("payments"));
    /// payments.dedup("seen", minutes(30)).to("payments-once");
    /// ```
    #[track_caller]
    pub fn dedup<Tags, Tag>(
        self,
        store: impl NameOr<Store<K, ()>, Tags>,
        window: impl Into<Dedup>,
    ) -> Self
    where
        V: HasCodec<Tag>,
    {
        self.split_duplicates(store, window).unique
    }

    /// Like [`dedup`](Self::dedup), by an id that is taken from the record. `None` is no id.
    ///
    /// Copies may have different keys, so records first move to their id's partition. They keep their
    /// keys, but those of one key may change places, and a later aggregation repartitions. If the
    /// key decides the id's partition, `select_key`, `assume_partitioned` and `dedup` avoid that.
    ///
    /// ```
    /// # use millpond_core::*;
    /// # let lines = Topology::new().stream(Topic::<String, String>::new("transfers"));
    /// lines.dedup_by("seen", hours(1), |_, line| line.split_once(',').map(|it| it.0.to_owned())).to("once");
    /// ```
    #[track_caller]
    pub fn dedup_by<Id: 'static, Tags, KeyTag, ValueTag>(
        self,
        store: impl NameOr<Store<Id, ()>, Tags>,
        window: impl Into<Dedup>,
        id_of: impl Fn(&K, &V) -> Id + Send + Sync + 'static,
    ) -> Self
    where
        K: HasCodec<KeyTag>,
        V: HasCodec<ValueTag>,
    {
        self.split_duplicates_by(store, window, id_of).unique
    }

    /// Like [`dedup`](Self::dedup), and also gives the duplicates and the late records.
    ///
    /// ```
    /// # use millpond_core::*;
    /// # let payments = Topology::new().stream(Topic::<String, i64>::new("payments"));
    /// let sorted = payments.split_duplicates(Store::new("seen").max_entries(1_000_000), minutes(30));
    /// sorted.unique.to("payments-once");
    /// sorted.duplicates.merge(sorted.late).to("payments-to-review");
    /// ```
    #[track_caller]
    pub fn split_duplicates<Tags, Tag>(
        self,
        store: impl NameOr<Store<K, ()>, Tags>,
        window: impl Into<Dedup>,
    ) -> Deduplicated<K, V>
    where
        V: HasCodec<Tag>,
    {
        self.deduplicate(store.declare(), window.into(), CodecChoice::Default(V::codec))
    }

    /// Like [`dedup_by`](Self::dedup_by), and also gives the duplicates and the late records.
    #[track_caller]
    pub fn split_duplicates_by<Id: 'static, Tags, KeyTag, ValueTag>(
        self,
        store: impl NameOr<Store<Id, ()>, Tags>,
        window: impl Into<Dedup>,
        id_of: impl Fn(&K, &V) -> Id + Send + Sync + 'static,
    ) -> Deduplicated<K, V>
    where
        K: HasCodec<KeyTag>,
        V: HasCodec<ValueTag>,
    {
        let records = CodecChoice::Default(|site| {
            let key = K::codec(&Site::new(site.topic, Part::Key))?;
            Ok(Arc::new(WholeRecord { key, value: V::codec(site)? }))
        });
        let by_id = self.map(move |key, value| (id_of(&key, &value), (key, value)));
        let Deduplicated { unique, duplicates, late } =
            by_id.deduplicate(store.declare(), window.into(), records);
        Deduplicated {
            unique: unique.map(|_, record| record),
            duplicates: duplicates.map(|_, record| record),
            late: late.map(|_, record| record),
        }
    }

    #[track_caller]
    fn deduplicate(
        self,
        store: Store<K, ()>,
        Dedup { window, grace }: Dedup,
        value: CodecChoice<V>,
    ) -> Deduplicated<K, V> {
        if window == 0 {
            self.graph.reject("a window must be at least a millisecond long");
        } else if grace / window > MAX_WINDOWS_OF_GRACE {
            self.graph
                .reject("a grace can be at most 1,000 windows, since an id's row lists its copies");
        }
        let through = Repartition::for_store(&store, value);
        let Stream { graph, node: parent, .. } = self.placed(through, NullKeys::Write);
        let (duplicates, late) = (Self::port(&graph, "duplicates"), Self::port(&graph, "late"));
        let ports = [duplicates.node, late.node];

        let node = graph.add("dedup", Role::store(&store, true), &[parent], move |wiring| {
            let (retention, is_capped) = (window + grace, store.options.max_entries.is_some());
            let timing = Timing::new(Clock::Event, Purpose::Upkeep).retaining(retention, retention);
            let format = if is_capped { Format::Ranked(Rank::Timestamp) } else { Format::Ids };
            let shape = (format, Some(Timing { due_after: retention + 1, ..timing }));
            let codecs = wiring.bind_store(&store)?;
            let seen = wiring.add_store(store.name(), shape, codecs, Subscribers::of(&[]))?;
            if is_capped {
                wiring.set_alarm(seen.bytes.timeline, quiet_sweep(seen.step, &seen.bytes));
            }
            let (unique, [duplicates, late]) = (wiring.next(), ports.map(|it| wiring.made_by(it)));
            Ok(Next::<K, V>::new(Deduplicate { seen, window, unique, duplicates, late }))
        });
        ports.into_iter().for_each(|port| graph.attach(node, port));
        Deduplicated { unique: Stream::new(graph, node), duplicates, late }
    }
}

/// A key and a value as one value, each after its length in four bytes, which is -1 for null.
struct WholeRecord<K, V> {
    key: Arc<dyn Codec<K>>,
    value: Arc<dyn Codec<V>>,
}

impl<K: 'static, V: 'static> Codec<(K, V)> for WholeRecord<K, V> {
    fn encode(
        &self,
        (key, value): &(K, V),
        out: &mut Vec<u8>,
        headers: &mut Headers,
    ) -> Result<Encoded, CodecError> {
        sized::encode(out, |out| self.key.encode(key, out, headers))?;
        sized::encode(out, |out| self.value.encode(value, out, headers))?;
        Ok(Encoded::Bytes)
    }

    fn decode(&self, bytes: Option<&[u8]>, headers: &Headers) -> Result<(K, V), CodecError> {
        let mut rest = bytes.ok_or_else(CodecError::null)?;
        let mut next = || sized::read(&mut rest).ok_or_else(|| CodecError::new("it is cut short"));
        Ok((self.key.decode(next()?, headers)?, self.value.decode(next()?, headers)?))
    }
}
