//! Aggregating the rows of a table under other keys.

use std::fmt;
use std::sync::Arc;

use millpond_codec::HasCodec;

use super::declare::CodecChoice;
use super::graph::Role;
use super::{Emit, Grouped, NameOr, Store, Stream, Table};
use crate::operator::{Delta, DeltaCodec, Regroup, Subscriber};

impl<K: 'static, V: 'static> Table<K, V> {
    /// Puts each row in a group, with a value. When a row changes, its old value is taken out of
    /// its old group's aggregate, and its new value is added to the new one's.
    ///
    /// ```
    /// # use millpond_core::*;
    /// # let cities = Topology::new().table(Topic::<i64, String>::new("cities-by-user"), "cities");
    /// cities.group_by(|_, city| (city.clone(), ())).count("residents").to("residents-by-city");
    /// ```
    #[track_caller]
    pub fn group_by<K2: PartialEq + 'static, V2: HasCodec<Tag> + 'static, Tag>(
        &self,
        select: impl Fn(&K, &V) -> (K2, V2) + Send + Sync + 'static,
    ) -> GroupedTable<K2, V2> {
        if !self.traits.has_old {
            self.graph.reject("this table does not know its old values; `materialize` it first");
        }
        let select = Arc::new(select);
        let node = self.graph.add("group_by", Role::Inner, &[self.node], move |wiring| {
            let (step, select) = (wiring.step(), Arc::clone(&select));
            let regroup = Regroup::<K2, V2, _> { step, select, next: wiring.next() };
            Ok(Subscriber::<K, V>::one(Emit::EveryUpdate, true, regroup))
        });
        let deltas = Stream::new(self.graph.clone(), node).with_changed_keys();
        GroupedTable(Grouped::new(
            deltas,
            CodecChoice::wrap(CodecChoice::Default(V2::codec), DeltaCodec),
        ))
    }
}

/// The rows of a table, in groups. An aggregation repartitions them under its store's name.
#[must_use = "grouping does nothing until the groups are aggregated"]
pub struct GroupedTable<K, V>(Grouped<K, Delta<V>>);

impl<K: Send + 'static, V: 'static> GroupedTable<K, V> {
    /// Counts each group's rows. As in Java, a group that empties stays, with a count of zero.
    #[track_caller]
    pub fn count<Tags>(self, store: impl NameOr<Store<K, i64>, Tags>) -> Table<K, i64> {
        self.fold(
            "count",
            store.declare(),
            |count, _| *count.get_or_insert(0) += 1,
            |count, _| *count -= 1,
        )
    }

    /// Takes each group's first value as it is, and adds later ones to it.
    #[track_caller]
    pub fn reduce<Tags>(
        self,
        store: impl NameOr<Store<K, V>, Tags>,
        add: impl Fn(&mut V, V) + Send + Sync + 'static,
        subtract: impl Fn(&mut V, V) + Send + Sync + 'static,
    ) -> Table<K, V>
    where
        V: Send,
    {
        self.fold("reduce", store.declare(), super::aggregation::combining(add), subtract)
    }

    /// Adds each value, in place, to its group's aggregate, which starts as `initial()`.
    ///
    /// For a row that stays in its group, `subtract` runs first, and the two make one update.
    #[track_caller]
    pub fn aggregate<A: Send + 'static, Tags>(
        self,
        store: impl NameOr<Store<K, A>, Tags>,
        initial: impl Fn() -> A + Send + Sync + 'static,
        add: impl Fn(&mut A, V) + Send + Sync + 'static,
        subtract: impl Fn(&mut A, V) + Send + Sync + 'static,
    ) -> Table<K, A> {
        self.fold("aggregate", store.declare(), super::aggregation::adding(initial, add), subtract)
    }

    #[track_caller]
    fn fold<A: Send + 'static>(
        self,
        operator: &'static str,
        store: Store<K, A>,
        add: impl Fn(&mut Option<A>, V) + Send + Sync + 'static,
        subtract: impl Fn(&mut A, V) + Send + Sync + 'static,
    ) -> Table<K, A> {
        let apply = move |total: &mut Option<A>, Delta { old, new }| {
            total.as_mut().zip(old).into_iter().for_each(|(total, old)| subtract(total, old));
            new.into_iter().for_each(|new| add(total, new));
        };
        self.0.feed(&store, apply).table(operator, store)
    }
}

impl<K, V> fmt::Debug for GroupedTable<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GroupedTable").finish_non_exhaustive()
    }
}
