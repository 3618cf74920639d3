//! Tables made from the rows of another, under the same keys.

use std::sync::Arc;

use super::graph::Role;
use super::table::{Reader, Traits};
use super::{Emit, NameOr, Repartition, Store, Table};
use crate::operator::{Filtered, Keep, Lookup, Map, Mapped, Observers, Subscriber, Subscribers};
use crate::plan::Wiring;
use crate::processor::{Failure, Info, Stores};

impl<K: 'static, V: 'static> Table<K, V> {
    /// Keeps the rows that `keep` accepts. A row that stops being accepted is deleted.
    ///
    /// The closure runs again for each lookup, so it must always give the same answer.
    #[track_caller]
    pub fn filter(&self, keep: impl Fn(&K, &V) -> bool + Send + Sync + 'static) -> Self {
        let (keep, traits): (Keep<K, V>, _) = (Arc::new(keep), self.traits);
        let on_update = Arc::clone(&keep);
        let node = self.graph.add("filter", Role::Inner, &[self.node], move |wiring| {
            Ok(for_each_emit(wiring, |emit, beside| {
                let wants_old = traits.has_old && emit != Emit::Final;
                // An update out of order must be passed on, to end an older version's span.
                let trusts_old = emit == Emit::Final || (wants_old && traits.history_ms.is_none());
                let (step, keep) = (wiring.step(), Arc::clone(&on_update));
                Subscriber::one(emit, wants_old, Filtered { step, keep, trusts_old, beside })
            }))
        });
        let reader = self.reader.clone().map(|reader| {
            reader.map(move |beside| Filtered {
                step: node,
                keep: Arc::clone(&keep),
                trusts_old: true,
                beside,
            })
        });
        Self { reader, ..Self::without_rows(&self.graph, node, traits) }
    }

    /// Transforms each row's value.
    ///
    /// The closure runs again for each lookup, so it must always give the same result.
    #[track_caller]
    pub fn map_values<V2: 'static>(
        &self,
        transform: impl Fn(&K, &V) -> V2 + Send + Sync + 'static,
    ) -> Table<K, V2> {
        let map: Map<K, V, V2> = Arc::new(transform);
        let on_update = Arc::clone(&map);
        let node = self.graph.add("map_values", Role::Inner, &[self.node], move |wiring| {
            Ok(for_each_emit(wiring, |emit, beside: Observers<K, V2>| {
                let (step, map) = (wiring.step(), Arc::clone(&on_update));
                Subscriber::one(emit, beside.want_old, Mapped { step, map, beside })
            }))
        });
        let reader = self.reader.clone().map(|reader| {
            reader.map(move |beside| Mapped { step: node, map: Arc::clone(&map), beside })
        });
        let traits = Traits { compares: false, ..self.traits };
        Table { reader, ..Table::without_rows(&self.graph, node, traits) }
    }

    /// Like [`map_values`](Self::map_values), with [stores](crate::processor) and the record's
    /// details. It sees deletions too, as `None`, and its results are kept in `results`.
    ///
    /// ```
    /// # use millpond_core::*;
    /// # let pages = Topology::new().table(Topic::<String, String>::new("pages"), "pages");
    /// const EDITS: Store<String, i64> = Store::new("edits");
    /// let revisions = pages.transform_values("revisions", EDITS, |title, text, edits, _| {
    ///     let revision = edits.get(title)?.unwrap_or(0) + 1;
    ///     edits.put(title, &revision)?;
    ///     Ok(text.map(|text| format!("{revision}: {text}")))
    /// });
    /// ```
    #[track_caller]
    pub fn transform_values<S: Stores, V2: 'static, Tags>(
        &self,
        results: impl NameOr<Store<K, V2>, Tags>,
        stores: S,
        transform: impl for<'a> Fn(&K, Option<V>, S::Open<'a>, Info<'a>) -> Result<Option<V2>, Failure>
        + Send
        + Sync
        + 'static,
    ) -> Table<K, V2>
    where
        K: Clone,
        V: Clone,
    {
        let results = results.declare();
        // A table's keys are in their places, so nothing goes through it.
        let unused = Repartition::for_store(&results, super::declare::CodecChoice::unused());
        // As in `materialize`, an earlier version must not replace a row. None is ever merged.
        let drops_versions =
            self.traits.history_ms.is_some() && results.options.history_ms.is_none();
        self.to_stream(if drops_versions { Emit::Latest } else { Emit::EveryUpdate })
            .process_values(unused, stores, move |key, value, stores, out| {
                out.forward(transform(key, value, stores, *out)?)
            })
            .to_table_with_deletions(results)
    }
}

/// Subscribes once for each kind of update that the node's children want.
fn for_each_emit<K: 'static, V, V2: 'static>(
    wiring: &Wiring<'_>,
    subscribe: impl Fn(Emit, Observers<K, V2>) -> Vec<Subscriber<K, V>>,
) -> Vec<Subscriber<K, V>> {
    let Subscribers { every, changes, latest, finals } = Subscribers::wire(wiring);
    let emits = [Emit::EveryUpdate, Emit::OnChange, Emit::Latest, Emit::Final];
    let wanted =
        emits.into_iter().zip([every, changes, latest, finals]).filter(|it| !it.1.is_empty());
    wanted.flat_map(|(emit, observers)| subscribe(emit, observers)).collect()
}

impl<K: 'static, V: 'static> Reader<K, V> {
    fn map<V2, Derived: Lookup<K, V2> + 'static>(
        self,
        derive: impl Fn(Arc<dyn Lookup<K, V>>) -> Derived + Send + Sync + 'static,
    ) -> Reader<K, V2> {
        let Self { origins, make } = self;
        Reader { origins, make: Arc::new(move |wiring| Arc::new(derive(make(wiring)))) }
    }
}
