//! Two streams joined within a window.

use std::sync::Arc;
use std::time::Duration;

use millpond_codec::{HasCodec, Raw, WindowedKey};

use crate::join::{Joiner, Left, Right, Side, WindowJoin};
use crate::operator::{Next, NullKeys, Subscribers};
use crate::plan::{Timing, Wiring};
use crate::store::{Format, Kind, LoggedStore, LoggedWindowKey, Order, Rank, WindowFormat};
use crate::time::{Purpose, span_ms};
use crate::topology::graph::{Role, StoreUse};
use crate::{Clock, NameOr, Repartition, Store, Stream, TopologyError};

/// How far apart in event time two records may be, and still be joined. A `Duration` will do too.
///
/// ```
/// # use millpond_core::*;
/// const PAID_SOON: JoinWindow = JoinWindow::within(hours(1)).before(seconds(5)).grace(minutes(1));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct JoinWindow {
    before: i64,
    after: i64,
    grace: i64,
}

impl JoinWindow {
    /// The other stream's record may be this much earlier or later. Both ends count.
    pub const fn within(difference: Duration) -> Self {
        Self { before: span_ms(difference), after: span_ms(difference), grace: 0 }
    }

    /// How much earlier the other stream's record may be.
    pub const fn before(self, before: Duration) -> Self {
        Self { before: span_ms(before), ..self }
    }

    /// How much later it may be.
    pub const fn after(self, after: Duration) -> Self {
        Self { after: span_ms(after), ..self }
    }

    /// Keeps records for this much longer, for those out of order. The default is none.
    pub const fn grace(self, grace: Duration) -> Self {
        Self { grace: span_ms(grace), ..self }
    }
}

impl From<Duration> for JoinWindow {
    fn from(difference: Duration) -> Self {
        Self::within(difference)
    }
}

/// The stores of a join of two streams. Just a name will do, from which they get Java's names.
#[derive(Debug)]
pub struct JoinStores<K, L, R> {
    name: String,
    left: Store<K, L>,
    right: Store<K, R>,
    /// Set if the stores have names of their own.
    unmatched: Option<String>,
}

impl<K, L, R> JoinStores<K, L, R> {
    /// Stores with their own names, codecs and options. Both sides use the left one's key codec.
    ///
    /// A left or an outer join keeps the records with no match so far under `unmatched`. A stream
    /// whose keys have changed goes through `NAME-left` or `NAME-right`.
    pub fn new(
        name: impl Into<String>,
        left: Store<K, L>,
        mut right: Store<K, R>,
        unmatched: impl Into<String>,
    ) -> Self {
        right.codecs.key = left.codecs.key.clone();
        Self { name: name.into(), left, right, unmatched: Some(unmatched.into()) }
    }

    fn named_for(
        mut self,
        [keeps_left, keeps_right]: [bool; 2],
    ) -> (Self, Store<Vec<u8>, Vec<u8>>) {
        let name = &self.name;
        let unmatched = self.unmatched.take().unwrap_or_else(|| {
            let outer = |is_outer| if is_outer { "outer-" } else { "" };
            self.left.name = format!("{name}-{}this-join-store", outer(keeps_right)).into();
            self.right.name = format!("{name}-{}other-join-store", outer(keeps_left)).into();
            format!("{name}-{}-shared-join-store", if keeps_right { "outer" } else { "left" })
        });
        let mut unmatched = Store::with_codecs(unmatched, Raw, Raw);
        unmatched.options.on_disk = self.left.options.on_disk;
        unmatched.options.logged = self.left.options.logged;
        (self, unmatched)
    }
}

impl<K, L, R> NameOr<Self, ()> for JoinStores<K, L, R> {
    fn declare(self) -> Self {
        self
    }
}

impl<K, L, R, KeyTag, LeftTag, RightTag> NameOr<JoinStores<K, L, R>, (KeyTag, LeftTag, RightTag)>
    for &str
where
    K: HasCodec<KeyTag>,
    L: HasCodec<LeftTag>,
    R: HasCodec<RightTag>,
{
    fn declare(self) -> JoinStores<K, L, R> {
        JoinStores {
            name: self.to_owned(),
            left: Store::new(""),
            right: Store::new(""),
            unmatched: None,
        }
    }
}

impl<K: Clone + 'static, L: 'static> Stream<K, L> {
    /// Joins each record with every record of `other` that has its key and is within `window`.
    ///
    /// A result has the later of the two timestamps. To join a stream with itself, `clone()` it.
    ///
    /// ```
    /// # use millpond_core::*;
    /// # let topology = Topology::new();
    /// let views = topology.stream(Topic::<String, String>::new("ad-views"));
    /// let clicks = topology.stream(Topic::<String, String>::new("ad-clicks"));
    /// views.join_within(clicks, "pairs", minutes(5), |view, click| format!("{view} {click}")).to("hits");
    /// ```
    #[track_caller]
    pub fn join_within<R: 'static, Out: 'static, Tags>(
        self,
        other: Stream<K, R>,
        stores: impl NameOr<JoinStores<K, L, R>, Tags>,
        window: impl Into<JoinWindow>,
        joiner: impl Fn(&L, &R) -> Out + Send + Sync + 'static,
    ) -> Stream<K, Out> {
        let joiner: Joiner<L, R, Out> = Arc::new(move |l, r| joiner(there(l), there(r)));
        self.join_streams(
            "join_within",
            other,
            stores.declare(),
            window.into(),
            [false, false],
            joiner,
        )
    }

    /// Like [`join_within`](Self::join_within). A record of this stream with no match comes out
    /// alone, once its window and the grace have passed.
    #[track_caller]
    pub fn left_join_within<R: 'static, Out: 'static, Tags>(
        self,
        other: Stream<K, R>,
        stores: impl NameOr<JoinStores<K, L, R>, Tags>,
        window: impl Into<JoinWindow>,
        joiner: impl Fn(&L, Option<&R>) -> Out + Send + Sync + 'static,
    ) -> Stream<K, Out> {
        let joiner: Joiner<L, R, Out> = Arc::new(move |l, r| joiner(there(l), r));
        self.join_streams(
            "left_join_within",
            other,
            stores.declare(),
            window.into(),
            [true, false],
            joiner,
        )
    }

    /// Like [`left_join_within`](Self::left_join_within), for the records of both streams.
    #[track_caller]
    pub fn outer_join_within<R: 'static, Out: 'static, Tags>(
        self,
        other: Stream<K, R>,
        stores: impl NameOr<JoinStores<K, L, R>, Tags>,
        window: impl Into<JoinWindow>,
        joiner: impl Fn(Option<&L>, Option<&R>) -> Out + Send + Sync + 'static,
    ) -> Stream<K, Out> {
        let (stores, joiner) = (stores.declare(), Arc::new(joiner));
        self.join_streams("outer_join_within", other, stores, window.into(), [true, true], joiner)
    }

    #[track_caller]
    fn join_streams<R: 'static, Out: 'static>(
        self,
        operator: &'static str,
        other: Stream<K, R>,
        stores: JoinStores<K, L, R>,
        window: JoinWindow,
        keeps: [bool; 2],
        joiner: Joiner<L, R, Out>,
    ) -> Stream<K, Out> {
        let graph = self.graph.clone();
        if !graph.require_same(&other.graph) {
            return self.child(self.node);
        }
        let (JoinStores { name, left, right, .. }, unmatched) = stores.named_for(keeps);
        let mine = self.placed(through(format!("{name}-left"), &left), null_keys(keeps[0])).node;
        let theirs =
            other.placed(through(format!("{name}-right"), &right), null_keys(keeps[1])).node;
        let unmatched = Some(unmatched).filter(|_| keeps[0]);
        let mut stores = vec![StoreUse::new(&left, true), StoreUse::new(&right, true)];
        stores.extend(unmatched.iter().map(|store| StoreUse::new(store, true)));

        type Join<K, L, R, Out> = Arc<WindowJoin<K, L, R, Out>>;
        let sides = [
            graph.add("left", Role::Inner, &[mine], |wiring| {
                Ok(Next::<K, L>::new(Left(wiring.only_child::<Join<K, L, R, Out>>())))
            }),
            graph.add("right", Role::Inner, &[theirs], |wiring| {
                Ok(Next::<K, R>::new(Right(wiring.only_child::<Join<K, L, R, Out>>())))
            }),
        ];
        let node = graph.add(
            operator,
            Role::Stateful { stores, processor: None },
            &sides,
            move |wiring| {
                let join = Arc::new(WindowJoin::<K, L, R, Out> {
                    step: wiring.step(),
                    keys: wiring.bind_store(&left)?.key,
                    left: window.add_side(wiring, &left, window.after, keeps[0])?,
                    right: window.add_side(wiring, &right, window.before, keeps[1])?,
                    unmatched: unmatched
                        .as_ref()
                        .map(|it| window.add_unmatched(wiring, it))
                        .transpose()?,
                    joiner: Arc::clone(&joiner),
                    next: wiring.next(),
                });
                if let Some((store, sweep)) = join.unmatched.as_ref().zip(join.sweep()) {
                    wiring.set_alarm(store.timeline, sweep);
                }
                Ok(join)
            },
        );
        graph.join::<K>([mine, theirs], false);
        Stream::new(graph, node)
    }
}

impl JoinWindow {
    fn add_side<K: 'static, V: 'static>(
        &self,
        wiring: &mut Wiring<'_>,
        store: &Store<K, V>,
        reach: i64,
        is_preserved: bool,
    ) -> Result<Side<K, V>, TopologyError> {
        let retention = self.before + self.after + self.grace;
        let timing =
            Timing::new(Clock::Event, Purpose::Upkeep).retaining(retention, retention.max(1) - 1);
        let format = Format::Windows(WindowFormat { kind: Kind::Duplicates, order: Order::ByKey });
        let codecs = wiring.bind_store(store)?.wrap_key(|key| LoggedWindowKey(WindowedKey(key)));
        let rows =
            wiring.add_store(store.name(), (format, Some(timing)), codecs, Subscribers::of(&[]))?;
        Ok(Side { rows, reach, is_preserved })
    }

    fn add_unmatched(
        &self,
        wiring: &mut Wiring<'_>,
        store: &Store<Vec<u8>, Vec<u8>>,
    ) -> Result<LoggedStore, TopologyError> {
        let Self { before, after, grace } = *self;
        let timing = Timing::new(Clock::Event, Purpose::Closing);
        let timing = Timing { due_after: grace + 1, lead: before.max(after), ..timing };
        let shape = (Format::Ranked(Rank::WindowEnd { left: after, right: before }), Some(timing));
        let codecs = wiring.bind_store(store)?;
        Ok(wiring.add_store(store.name(), shape, codecs, Subscribers::of(&[]))?.bytes.clone())
    }
}

fn through<K, V>(name: String, store: &Store<K, V>) -> Repartition<K, V> {
    Repartition { name: name.into(), ..Repartition::for_store(store, store.codecs.value.clone()) }
}

fn null_keys(is_preserved: bool) -> NullKeys {
    if is_preserved { NullKeys::Write } else { NullKeys::Drop }
}

fn there<T>(value: Option<&T>) -> &T {
    value.expect("only a preserved side comes out alone")
}
