//! The node that holds the rows of an aggregation, whatever feeds it.

use std::marker::PhantomData;
use std::sync::Arc;

use millpond_codec::{Session, SessionKey, Windowed, WindowedKey};

use super::graph::{NodeId, Role, SharedGraph};
use super::table::{Stored, Traits};
use super::upsert::wire_written;
use super::window::Shape;
use super::{Sessions, Store, Table, Windows};
use crate::TopologyError;
use crate::operator::{
    Finals, Fold, HoppingWindows, Merge, Rows, SessionWindows, SlidingWindows, Subscribers,
};
use crate::plan::{Timing, Wiring};
use crate::store::{
    CachedTable, Format, Kind, Lifetime, LoggedWindowKey, Order, TypedStore, WindowFormat,
    WrittenTable,
};
use crate::topology::BoundCodecs;

pub(super) fn counting<V>(count: &mut Option<i64>, _: V) {
    *count.get_or_insert(0) += 1;
}

/// The first value is taken as it is.
pub(super) fn combining<V>(combine: impl Fn(&mut V, V)) -> impl Fn(&mut Option<V>, V) {
    move |total, value| match total {
        Some(total) => combine(total, value),
        None => *total = Some(value),
    }
}

pub(super) fn adding<A, V>(
    initial: impl Fn() -> A,
    add: impl Fn(&mut A, V),
) -> impl Fn(&mut Option<A>, V) {
    move |total, value| add(total.get_or_insert_with(&initial), value)
}

/// The nodes that add records with keys `K` to aggregates `A`.
pub(super) struct Feeds<K, A> {
    pub(super) graph: SharedGraph,
    pub(super) nodes: Vec<NodeId>,
    rows: PhantomData<fn() -> (K, A)>,
}

impl<K, A> Feeds<K, A> {
    pub(super) fn new(graph: SharedGraph, node: NodeId) -> Self {
        Self { graph, nodes: vec![node], rows: PhantomData }
    }
}

impl<K: Send + 'static, A: Send + 'static> Feeds<K, A> {
    #[track_caller]
    pub(super) fn table(self, operator: &'static str, store: Store<K, A>) -> Table<K, A> {
        let stored = Some(Stored::of(&store));
        let table = self.finish(operator, store, false, |wiring, store, codecs| {
            let shape = store.options.key_value_shape();
            if store.options.lifetime() != Lifetime::Unlimited {
                return Ok(Arc::new(Rows::Written(wire_written(wiring, store, codecs)?)));
            }
            Ok(Arc::new(add_rows(wiring, store.name(), shape, codecs)?))
        });
        Table { stored, ..table }
    }

    #[track_caller]
    pub(super) fn windows(
        self,
        operator: &'static str,
        store: Store<K, A>,
        windows: Windows,
    ) -> Table<Windowed<K>, A>
    where
        K: Clone,
    {
        self.finish(operator, store, true, move |wiring, store, codecs| {
            let logged = codecs.wrap_key(|key| LoggedWindowKey(WindowedKey(key)));
            let (name, keys, timing) = (store.name(), codecs.key, windows.timing());
            match windows.shape {
                Shape::Hopping { size, advance } => {
                    let format = WindowFormat { kind: Kind::Windows, order: Order::ByTime };
                    let shape = (Format::Windows(format), Some(timing));
                    let table = add_rows(wiring, name, shape, logged)?;
                    let cached =
                        if let Rows::Cached(it) = &table { Some(Arc::clone(it)) } else { None };
                    add_finals(wiring, Arc::clone(table.store()), cached);
                    Ok(Arc::new(HoppingWindows { table, keys, size, advance }))
                }
                Shape::Sliding { difference } => {
                    let rows = add_scanned(wiring, name, Kind::Windows, timing, logged)?;
                    Ok(Arc::new(SlidingWindows { rows, keys, difference }))
                }
            }
        })
    }

    #[track_caller]
    pub(super) fn sessions(
        self,
        operator: &'static str,
        store: Store<K, A>,
        sessions: Sessions,
        merge: Merge<A>,
    ) -> Table<Session<K>, A> {
        self.finish(operator, store, true, move |wiring, store, codecs| {
            let logged = codecs.wrap_key(SessionKey);
            let rows =
                add_scanned(wiring, store.name(), Kind::Sessions, sessions.timing(), logged)?;
            let (keys, merge) = (codecs.key, Arc::clone(&merge));
            Ok(Arc::new(SessionWindows { rows, keys, gap: sessions.gap, merge }))
        })
    }

    #[track_caller]
    fn finish<Key: 'static, Build>(
        self,
        operator: &'static str,
        store: Store<K, A>,
        has_windows: bool,
        build: Build,
    ) -> Table<Key, A>
    where
        Build: Fn(&mut Wiring<'_>, &Store<K, A>, BoundCodecs<K, A>) -> Built<K, A> + Send + 'static,
    {
        let (role, name) = (Role::store(&store, has_windows), store.name().to_owned());
        let node = self.graph.add(operator, role, &self.nodes, move |wiring| {
            let codecs = wiring.bind_store(&store)?;
            build(wiring, &store, codecs)
        });
        self.graph.lock().nodes[node].adds_windows = has_windows;
        Table::in_store(
            &self.graph,
            node,
            &name,
            Traits { has_finals: has_windows, ..Traits::STORED },
        )
    }
}

type Built<K, A> = Result<Arc<dyn Fold<K, A>>, TopologyError>;

/// Rows stay decoded for an epoch, unless another step needs them, or what they held before.
fn add_rows<K: Send + 'static, A: Send + 'static>(
    wiring: &mut Wiring<'_>,
    name: &str,
    shape: (Format, Option<Timing>),
    codecs: BoundCodecs<K, A>,
) -> Result<Rows<K, A>, TopologyError> {
    let rows = wiring.add_store(name, shape, codecs, Subscribers::wire(wiring))?;
    if wiring.is_read() || rows.subscribers.want_old() || rows.subscribers.latest.want_old {
        wiring.set_table(&rows.bytes, rows.clone());
        return Ok(Rows::Written(Arc::new(WrittenTable(rows))));
    }
    let table = Arc::new(CachedTable(rows));
    wiring.set_table(&table.0.bytes, table.clone());
    Ok(Rows::Cached(table))
}

/// Adds a store in which each record looks through its key's windows.
fn add_scanned<K: Send + 'static, A: Send + 'static>(
    wiring: &mut Wiring<'_>,
    name: &str,
    kind: Kind,
    timing: Timing,
    codecs: BoundCodecs<K, A>,
) -> Result<Arc<TypedStore<K, A>>, TopologyError> {
    let subscribers = Subscribers::wire(wiring);
    let order = if subscribers.finals.is_empty() { Order::ByKey } else { Order::Both };
    let shape = (Format::Windows(WindowFormat { kind, order }), Some(timing));
    let rows = wiring.add_store(name, shape, codecs, subscribers)?;
    wiring.set_table(&rows.bytes, rows.clone());
    add_finals(wiring, Arc::clone(&rows), None);
    Ok(rows)
}

fn add_finals<K: Send + 'static, A: Send + 'static>(
    wiring: &mut Wiring<'_>,
    rows: Arc<TypedStore<K, A>>,
    cached: Option<Arc<CachedTable<K, A>>>,
) {
    if !rows.subscribers.finals.is_empty() {
        wiring.set_alarm(rows.bytes.timeline, Finals { rows, cached });
    }
}
