//! A stream joined with a table.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::join::{LookupJoin, Release, Wait};
use crate::operator::{Next, Subscriber, Subscribers};
use crate::plan::Timing;
use crate::store::{Format, Rank};
use crate::time::{Purpose, span_ms};
use crate::topology::graph::Role;
use crate::{Clock, Emit, NameOr, Store, Stream, Table};

impl<K: 'static, Row: 'static> Table<K, Row> {
    /// For a join in which the stream waits until the table has caught up with its topic.
    ///
    /// That holds whenever a task opens, and through any repartitions on the table's way. From then
    /// on, table updates that are waiting go before stream records.
    pub fn loaded_first<V>(&self) -> JoinedTable<K, V, Row> {
        JoinedTable { table: self.clone(), loads_first: true, waiting: None }
    }

    /// For a join in which records and table updates are taken in the order of their timestamps, as
    /// in Java. A record is not joined with a row that is stamped later.
    pub fn by_event_time<V>(&self) -> JoinedTable<K, V, Row> {
        JoinedTable { loads_first: false, ..self.loaded_first() }
    }
}

/// A table with values `Row`, and how a stream with values `V` is to meet it.
#[must_use]
pub struct JoinedTable<K, V, Row> {
    table: Table<K, Row>,
    loads_first: bool,
    waiting: Option<(Wait, Store<K, V>, i64)>,
}

/// A table that has said how it is ordered against a stream.
#[diagnostic::on_unimplemented(
    message = "a join must say which rows of the table a record meets",
    label = "use `table.loaded_first()`, or `table.by_event_time()`",
    note = "otherwise records that arrive before the table has loaded would miss in silence"
)]
pub trait TableOrder<K, V, Row> {
    #[doc(hidden)]
    fn ordered(self) -> JoinedTable<K, V, Row>;
}

impl<K, V, Row> TableOrder<K, V, Row> for JoinedTable<K, V, Row> {
    fn ordered(self) -> Self {
        self
    }
}

impl<K: 'static, V: 'static, Row: 'static> JoinedTable<K, V, Row> {
    /// Keeps each record in `store` until the stream's event time is `grace` past it, so that the
    /// versions that it should meet have time to arrive. Records are joined oldest first.
    ///
    /// The table must be [versioned](Store::versioned), for at least that long.
    #[track_caller]
    pub fn grace<Tags>(self, store: impl NameOr<Store<K, V>, Tags>, grace: Duration) -> Self {
        if self.table.traits.history_ms.is_none_or(|history| history < span_ms(grace)) {
            self.table
                .graph
                .reject("a grace needs a table that is `versioned` for at least as long");
        }
        self.wait(Wait::Grace, store.declare(), grace)
    }

    /// Keeps a record that has no row in `store`, and joins it when the row arrives. After `wait` by
    /// `clock`, it is a miss.
    ///
    /// ```
    /// # use millpond_core::*;
    /// # let topology = Topology::new();
    /// # let names = topology.table(Topic::<i64, String>::new("names"), "names");
    /// # let orders = topology.stream(Topic::<i64, String>::new("orders"));
    /// let names = names.loaded_first().wait_for_rows("unnamed", Clock::Wall, minutes(1));
    /// orders.left_join(names, |order, name| format!("{order} for {name:?}")).to("labels");
    /// ```
    #[track_caller]
    pub fn wait_for_rows<Tags>(
        self,
        store: impl NameOr<Store<K, V>, Tags>,
        clock: Clock,
        wait: Duration,
    ) -> Self {
        self.wait(Wait::ForRow(clock), store.declare(), wait)
    }

    #[track_caller]
    fn wait(self, why: Wait, store: Store<K, V>, span: Duration) -> Self {
        if self.waiting.is_some() {
            self.table.graph.reject("a join can have one `grace` or one `wait_for_rows`");
        }
        Self { waiting: Some((why, store, span_ms(span))), ..self }
    }
}

impl<K: 'static, V: 'static> Stream<K, V> {
    /// Joins each record with its key's row. A record with no row is left out, and counted.
    ///
    /// A versioned table is read as of the record's time. After a change of keys, the stream needs a
    /// `repartition(name)`, which takes the table's partition count, key codec and partitioner.
    ///
    /// ```
    /// # use millpond_core::*;
    /// # let topology = Topology::new();
    /// let names = topology.table(Topic::<i64, String>::new("names"), "names");
    /// let orders = topology.stream(Topic::<i64, String>::new("orders"));
    /// orders.join(names.loaded_first(), |order, name| format!("{order} for {name}")).to("labels");
    /// ```
    ///
    /// A table that does not say how it is ordered does not compile:
    ///
    /// ```compile_fail,E0277
    /// # use millpond_core::*;
    /// # let topology = Topology::new();
    /// # let names = topology.table(Topic::<i64, String>::new("names"), "names");
    /// # let orders = topology.stream(Topic::<i64, String>::new("orders"));
    /// orders.join(names, |order, name: String| order + &name).to("labels");
    /// ```
    #[track_caller]
    pub fn join<Row: 'static, Out: 'static>(
        self,
        table: impl TableOrder<K, V, Row>,
        joiner: impl Fn(V, Row) -> Out + Send + Sync + 'static,
    ) -> Stream<K, Out> {
        self.look_up("join", table.ordered(), move |value, row| Some(joiner(value, row?)))
    }

    /// Like [`join`](Self::join), but a record with no row is joined with `None`.
    #[track_caller]
    pub fn left_join<Row: 'static, Out: 'static>(
        self,
        table: impl TableOrder<K, V, Row>,
        joiner: impl Fn(V, Option<Row>) -> Out + Send + Sync + 'static,
    ) -> Stream<K, Out> {
        self.look_up("left_join", table.ordered(), move |value, row| Some(joiner(value, row)))
    }

    #[track_caller]
    fn look_up<Row: 'static, Out: 'static, Joiner>(
        self,
        operator: &'static str,
        JoinedTable { table, loads_first, waiting }: JoinedTable<K, V, Row>,
        joiner: Joiner,
    ) -> Stream<K, Out>
    where
        Joiner: Fn(V, Option<Row>) -> Option<Out> + Send + Sync + 'static,
    {
        let graph = &self.graph;
        if !graph.require_same(&table.graph) {
            return self.child(self.node);
        } else if self.rekeyed {
            graph.reject(
                "this stream's keys have changed, so it needs `repartition(name)` before a join",
            );
        }
        let (reader, joiner) = (table.read(), Arc::new(joiner));
        let why = waiting.as_ref().map(|&(why, ..)| why);
        let clock = if let Some(Wait::ForRow(clock)) = why { clock } else { Clock::Event };
        let role =
            waiting.as_ref().map_or(Role::Inner, |it| Role::store(&it.1, clock == Clock::Event));

        let input = graph.add("records", Role::Inner, &[self.node], |wiring| {
            Ok(Next::<K, V>::new(wiring.only_child::<Arc<LookupJoin<K, V, Row, Out, Joiner>>>()))
        });
        let node = graph.add(operator, role, &[input], move |wiring| {
            let waiting = waiting.as_ref().map(|&(why, ref store, due_after)| {
                let rank = if why == Wait::Grace { Rank::KeyTime } else { Rank::BufferTime };
                let timing = Timing { due_after, ..Timing::new(clock, Purpose::Closing) };
                let (shape, codecs) =
                    ((Format::Ranked(rank), Some(timing)), wiring.bind_store(store)?);
                Ok((why, wiring.add_store(store.name(), shape, codecs, Subscribers::of(&[]))?))
            });
            let (waiting, joiner) = (waiting.transpose()?, Arc::clone(&joiner));
            let (step, table, next) = (wiring.step(), (reader.make)(wiring), wiring.next());
            let join =
                Arc::new(LookupJoin::<K, V, Row, Out, _> { step, table, joiner, waiting, next });
            if let Some(((_, store), sweep)) = join.waiting.as_ref().zip(join.sweep()) {
                wiring.set_alarm(store.bytes.timeline, sweep);
            }
            Ok(join)
        });
        let mut rows = table.node;
        if matches!(why, Some(Wait::ForRow(_))) {
            rows = graph.add("rows", Role::Inner, &[table.node], move |wiring| {
                let join = wiring.made_by::<Arc<LookupJoin<K, V, Row, Out, Joiner>>>(node);
                Ok(Subscriber::one(Emit::EveryUpdate, false, Release(join)))
            });
            graph.lock().nodes[rows].wakes_borrowers = true;
        }
        graph.lend(rows, node);
        graph.join::<K>([node, table.node], loads_first);
        self.child(node)
    }
}

impl<K, V, Row> fmt::Debug for JoinedTable<K, V, Row> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JoinedTable")
            .field("loads_first", &self.loads_first)
            .finish_non_exhaustive()
    }
}
