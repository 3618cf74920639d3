//! Two tables joined by key.

use std::sync::Arc;

use crate::join::{Combine, JoinedTables, TableSide};
use crate::operator::{Lookup, Observers, Subscriber};
use crate::plan::Wiring;
use crate::topology::graph::{NodeId, Role};
use crate::topology::table::{Reader, Traits};
use crate::{Emit, Table};

impl<K: 'static, L: 'static> Table<K, L> {
    /// Has a row for each key that both tables have. A change on either side updates it, with the
    /// later of the two timestamps.
    ///
    /// `joiner` runs again for each lookup, so it must always give the same result. Two sides that
    /// are made from one table must each be [materialized](Self::materialize).
    ///
    /// ```
    /// # use millpond_core::*;
    /// # let topology = Topology::new();
    /// let prices = topology.table(Topic::<String, i64>::new("prices"), "prices");
    /// let stock = topology.table(Topic::<String, i64>::new("stock"), "stock");
    /// prices.join(&stock, |cents, count| cents * count).to("stock-values");
    /// ```
    #[track_caller]
    pub fn join<R: 'static, Out: 'static>(
        &self,
        other: &Table<K, R>,
        joiner: impl Fn(&L, &R) -> Out + Send + Sync + 'static,
    ) -> Table<K, Out> {
        self.join_tables("join", other, [true, true], Arc::new(move |l, r| Some(joiner(l?, r?))))
    }

    /// Like [`join`](Self::join), with a row for each key of this table.
    #[track_caller]
    pub fn left_join<R: 'static, Out: 'static>(
        &self,
        other: &Table<K, R>,
        joiner: impl Fn(&L, Option<&R>) -> Out + Send + Sync + 'static,
    ) -> Table<K, Out> {
        self.join_tables(
            "left_join",
            other,
            [true, false],
            Arc::new(move |l, r| Some(joiner(l?, r))),
        )
    }

    /// Like [`join`](Self::join), with a row for each key of either table.
    #[track_caller]
    pub fn outer_join<R: 'static, Out: 'static>(
        &self,
        other: &Table<K, R>,
        joiner: impl Fn(Option<&L>, Option<&R>) -> Out + Send + Sync + 'static,
    ) -> Table<K, Out> {
        let combine =
            move |l: Option<&L>, r: Option<&R>| (l.is_some() || r.is_some()).then(|| joiner(l, r));
        self.join_tables("outer_join", other, [false, false], Arc::new(combine))
    }

    #[track_caller]
    fn join_tables<R: 'static, Out: 'static>(
        &self,
        operator: &'static str,
        other: &Table<K, R>,
        [needs_left, needs_right]: [bool; 2],
        combine: Combine<L, R, Out>,
    ) -> Table<K, Out> {
        let (graph, traits) = (&self.graph, Traits { has_old: true, ..Traits::NONE });
        if !graph.require_same(&other.graph) {
            return Table::without_rows(graph, self.node, traits);
        }
        let (left, right, turned) = (self.read(), other.read(), Arc::clone(&combine));
        // One side would see a row that the join has not been told of, and old values would be wrong.
        let is_ahead = |rows: &[NodeId], of| rows.iter().any(|&it| graph.lock().sets_off(it, of));
        if is_ahead(&left.origins, other.node) || is_ahead(&right.origins, self.node) {
            graph.reject(
                "one side of this join follows the store that the other is read from, so one update \
                 would change both at once; `materialize` each side into a store of its own",
            );
        }
        let sides = [
            self.add_side(right.clone(), needs_right, Arc::clone(&combine)),
            other.add_side(left.clone(), needs_left, Arc::new(move |r, l| turned(l, r))),
        ];
        let node = graph.add(operator, Role::Inner, &sides, |wiring| {
            Ok(Arc::new(Observers::<K, Out>::wire(wiring)))
        });
        graph.join::<K>([self.node, other.node], false);

        let origins = [&left.origins[..], &right.origins].concat();
        let make = move |wiring: &Wiring<'_>| -> Arc<dyn Lookup<K, Out>> {
            let (left, right) = ((left.make)(wiring), (right.make)(wiring));
            Arc::new(JoinedTables { step: node, left, right, combine: Arc::clone(&combine) })
        };
        let reader = Some(Reader { origins, make: Arc::new(make) });
        Table { reader, ..Table::without_rows(graph, node, traits) }
    }

    #[track_caller]
    fn add_side<R: 'static, Out: 'static>(
        &self,
        other: Reader<K, R>,
        needs_other: bool,
        combine: Combine<L, R, Out>,
    ) -> NodeId {
        self.graph.add("rows", Role::Inner, &[self.node], move |wiring| {
            let (step, other, combine) =
                (wiring.step(), (other.make)(wiring), Arc::clone(&combine));
            let side = TableSide { step, other, needs_other, combine, next: wiring.only_child() };
            Ok(Subscriber::one(Emit::EveryUpdate, true, side))
        })
    }
}
