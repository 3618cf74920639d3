//! This instance's copy of one task's stores, while no worker has them.

use std::collections::BTreeMap;
use std::future::pending;

use futures_util::future::try_join_all;
use millpond_core::plan::{StorePlan, SubTopology};
use millpond_core::store::{StoreSize, is_current};
use millpond_core::task::TaskId;
use millpond_core::time::Clocks;
use millpond_kafka::Stability;
use millpond_state::{Marker, Store};

use super::Keepers;
use super::copy::LogReader;
use super::log::{Log, own_topic_end};
use super::positions::{Commits, Start, committed, input_partitions};
use super::progress::Progress;
use crate::Result;
use crate::runtime::topics::Topics;

/// Every method may be dropped at any wait, and leaves each store at a committed marker.
pub(super) struct Replica<'a> {
    keepers: &'a Keepers,
    sub: &'a SubTopology,
    id: TaskId,
    /// The open stores, by their index in the sub-topology.
    stores: BTreeMap<usize, Store>,
}

impl<'a> Replica<'a> {
    pub(super) fn new(keepers: &'a Keepers, sub: &'a SubTopology, id: TaskId) -> Self {
        Self { keepers, sub, id, stores: BTreeMap::new() }
    }

    /// Applies the changelogs for as long as it is polled.
    pub(super) async fn follow(&mut self, topics: &Topics) -> Result<()> {
        let progress = Progress::new(&self.keepers.shared, self.id.clone());
        let inputs = input_partitions(topics, self.sub, self.id.partition);
        let commits = committed(&self.keepers.shared, &inputs, Stability::Latest).await?;
        let readers = self.open_logged(topics, &commits, &progress).await?;
        try_join_all(readers.into_iter().map(LogReader::follow)).await?;
        pending().await
    }

    /// Brings every store to the state that belongs with the stable offsets in `starts`, and
    /// gives the clocks that do.
    pub(super) async fn catch_up(&mut self, topics: &Topics, starts: &[Start]) -> Result<Clocks> {
        let commits = Commits::of(starts);
        let mut clocks = commits.clocks.clone();
        for (index, plan) in topics.layout.stores_of(self.sub, self.id.partition) {
            if plan.changelog.is_none() {
                let now_ms = self.keepers.shared.platform().wall_clock_ms();
                let offsets = starts.iter().map(|start| start.at.offset);
                let partitions = topics.layout.store_partitions(plan);
                let marker = plan.unlogged_marker(partitions, (offsets, &clocks), now_ms);
                self.open_unlogged(index, plan, marker).await?;
            }
        }
        let progress = Progress::new(&self.keepers.shared, self.id.clone());
        let mut readers = self.open_logged(topics, &commits, &progress).await?;
        readers.iter().for_each(|reader| reader.log().note_start(&mut clocks));
        try_join_all(readers.iter_mut().map(LogReader::reach_end)).await?;
        Ok(clocks)
    }

    pub(super) fn lend(&mut self) -> BTreeMap<usize, Store> {
        std::mem::take(&mut self.stores)
    }

    pub(super) fn take_back(&mut self, stores: impl Iterator<Item = (usize, Store)>) {
        self.stores.extend(stores);
        self.report(true);
    }

    /// Writes the stores to disk, so that the next start need not replay them.
    pub(super) async fn close(&mut self) {
        self.report(false);
        for store in self.give_up() {
            if let Err(error) = store.close().await {
                tracing::warn!(task = %self.id, "the next start will restore more: {error}");
            }
        }
    }

    /// Drops whatever is only in memory.
    pub(super) async fn abandon(&mut self) {
        self.report(false);
        for store in self.give_up() {
            store.abandon().await;
        }
    }

    fn give_up(&mut self) -> impl Iterator<Item = Store> + use<> {
        for store in self.stores.values() {
            self.keepers.shared.sizes.note(store.id().clone(), StoreSize::default());
        }
        self.lend().into_values()
    }

    fn report(&self, is_current: bool) {
        let markers = self.stores.values().filter_map(Store::marker);
        let offset = markers.map(|marker| marker.next_offset).reduce(i64::saturating_add);
        self.keepers.shared.board.note_copy(&self.id, offset, is_current && offset.is_some());
    }

    async fn open_logged<'s>(
        &'s mut self,
        topics: &Topics,
        commits: &Commits,
        progress: &'s Progress<'_>,
    ) -> Result<Vec<LogReader<'s>>> {
        let (keepers, partition) = (self.keepers, self.id.partition);
        let (mut logs, inputs) = (BTreeMap::new(), input_partitions(topics, self.sub, partition));
        for (index, _) in topics.layout.stores_of(self.sub, partition) {
            let plan = &self.sub.stores[index];
            if plan.changelog.is_none() {
                continue;
            }
            let marker = self.open(index, plan)?.marker();
            let end = own_topic_end(&keepers.shared, (plan, topics), partition, commits).await?;
            let log = Log::inspect(&keepers.shared, (plan, topics), (&inputs, end), marker).await?;
            if let Some(reason) = log.distrust {
                tracing::warn!(store = %plan.id(partition), "restoring from the start, because {reason}");
                self.wipe(index, plan).await?;
            }
            logs.insert(index, log);
        }
        let logged =
            self.stores.iter_mut().filter_map(|(index, store)| Some((store, logs.remove(index)?)));
        let readers: Result<Vec<_>> =
            logged.map(|(store, log)| LogReader::new(keepers, store, log, progress)).collect();
        progress.publish();
        readers
    }

    /// A store with no changelog is kept only if it has seen exactly the committed input.
    async fn open_unlogged(
        &mut self,
        index: usize,
        plan: &StorePlan,
        marker: Marker,
    ) -> Result<()> {
        let found = self.open(index, plan)?.marker();
        if !found.is_some_and(|found| is_current(found, marker)) {
            if marker.next_offset > 0 {
                tracing::warn!(store = %plan.id(self.id.partition), "it has no changelog, and starts empty");
            }
            self.wipe(index, plan).await?;
        }
        let store = self.open(index, plan)?;
        store.seal(marker.current_at_ms);
        Ok(store.commit(marker)?)
    }

    fn open(&mut self, index: usize, plan: &StorePlan) -> Result<&mut Store> {
        use std::collections::btree_map::Entry;
        Ok(match self.stores.entry(index) {
            Entry::Occupied(open) => open.into_mut(),
            Entry::Vacant(closed) => {
                closed.insert(plan.open(&self.keepers.storage, self.id.partition)?)
            }
        })
    }

    /// Leaves the store open and empty.
    async fn wipe(&mut self, index: usize, plan: &StorePlan) -> Result<()> {
        if let Some(store) = self.stores.remove(&index) {
            store.abandon().await;
        }
        self.keepers.storage.wipe(&plan.id(self.id.partition))?;
        self.open(index, plan).map(drop)
    }
}
