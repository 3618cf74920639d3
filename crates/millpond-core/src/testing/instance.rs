//! The part of the driver that a crash destroys: open tasks, and their epoch.

use std::collections::BTreeMap;
use std::sync::Arc;

use millpond_batch::BufferPool;
use millpond_state::{Inline, Marker, MemoryEngine, Storage, Store};

use super::TestError;
use super::topics::Topics;
use crate::RecordId;
use crate::epoch::{Counts, Epoch, EpochSettings};
use crate::plan::{Layout, Plan, StorePlan, SubTopology};
use crate::store::{is_current, restore, unlogged_marker};
use crate::task::{Input, Task};

const STATE_BYTES: usize = 1 << 30;

/// What outlives a crash.
pub(super) struct Durable {
    pub(super) plan: Arc<Plan>,
    pub(super) layout: Layout,
    pub(super) settings: EpochSettings,
    pub(super) topics: Topics,
    pub(super) disk: MemoryEngine,
    pub(super) offsets: BTreeMap<(Arc<str>, i32), i64>,
    pub(super) counts: Counts,
}

pub(super) struct Instance {
    /// Each with its sub-topology's index and its partition.
    pub(super) tasks: Vec<(usize, i32, Task)>,
    epoch: Epoch,
}

impl Instance {
    pub(super) fn start(durable: &Durable, now_ms: i64) -> Result<Self, TestError> {
        let Durable { plan, layout, settings, topics, disk, .. } = durable;
        topics.abort();
        let storage = Storage::new(Arc::new(disk.clone()), Arc::new(Inline), STATE_BYTES);
        let mut tasks = Vec::new();
        for (index, sub) in plan.sub_topologies.iter().enumerate() {
            for partition in 0..layout.task_count(sub) {
                tasks.push((
                    index,
                    partition,
                    durable.open_task(&storage, sub, partition, now_ms)?,
                ));
            }
        }
        let pool = BufferPool::new(1 << 20);
        let epoch = Epoch::new(Arc::clone(plan), *settings, pool, Box::new(topics.clone()))?;
        Ok(Self { tasks, epoch })
    }

    /// Processes all committed input, and commits only if the epoch fills.
    pub(super) fn process(&mut self, durable: &mut Durable, now_ms: i64) -> Result<(), TestError> {
        loop {
            for (_, partition, task) in &mut self.tasks {
                let positions: Vec<_> =
                    task.positions().map(|(topic, at)| (topic.clone(), at)).collect();
                for ((topic, position), input) in positions.iter().zip(task.inputs_mut()) {
                    if input.is_drained() {
                        let end = durable.topics.end(topic, *partition);
                        input.feed(durable.topics.fetch(topic, *partition, *position), end, end);
                    }
                }
            }
            let mut processed = 0;
            for (_, _, task) in &mut self.tasks {
                processed += task.process(&mut self.epoch, usize::MAX)?;
            }
            if self.epoch.is_full() {
                self.commit(durable, now_ms)?;
            } else if processed == 0 {
                return Ok(());
            }
        }
    }

    /// Commits, and says whether there was anything to commit.
    pub(super) fn commit(&mut self, durable: &mut Durable, now_ms: i64) -> Result<bool, TestError> {
        if !self.tasks.iter().any(|(_, _, task)| task.has_moved()) {
            return Ok(false);
        }
        for (_, _, task) in &mut self.tasks {
            task.seal(&mut self.epoch, now_ms)?;
        }
        let sealed = self.epoch.seal();
        durable.topics.commit(sealed.batches);
        durable.counts += sealed.counts;
        for (_, partition, task) in &mut self.tasks {
            let offsets = task.positions().map(|(topic, at)| ((Arc::clone(topic), *partition), at));
            durable.offsets.extend(offsets);
            task.commit(now_ms, |changelog| Some((durable.topics.end(changelog, *partition), 0)))?;
        }
        Ok(true)
    }

    /// Spills every store, as a clean stop does. Everything must have been committed.
    pub(super) fn close(self) -> Result<(), TestError> {
        let mut stores = self.tasks.into_iter().flat_map(|(_, _, task)| task.into_stores());
        Ok(stores.try_for_each(|(_, store)| pollster::block_on(store.close()))?)
    }
}

impl Durable {
    fn open_task(
        &self,
        storage: &Storage,
        sub: &Arc<SubTopology>,
        partition: i32,
        now_ms: i64,
    ) -> Result<Task, TestError> {
        let committed =
            |topic: &Arc<str>| self.offsets.get(&(Arc::clone(topic), partition)).copied();
        let inputs = self.layout.inputs_of(sub, partition);
        let inputs: Vec<_> = inputs
            .map(|(index, input)| Input::new(index, committed(&input.topic).unwrap_or(0)))
            .collect();
        let mut stores = Vec::new();
        for (index, store) in self.layout.stores_of(sub, partition) {
            let positions = inputs.iter().map(Input::position);
            let unlogged = unlogged_marker(self.layout.store_partitions(store), positions, now_ms);
            stores.push((index, self.open_store(storage, store, partition, unlogged)?));
        }
        Ok(Task::new(Arc::clone(sub), partition, inputs, stores))
    }

    fn open_store(
        &self,
        storage: &Storage,
        plan: &StorePlan,
        partition: i32,
        unlogged: Marker,
    ) -> Result<Store, TestError> {
        let id = plan.id(partition);
        let mut store = storage.open(&id, plan.residence)?;
        let mut marker = unlogged;
        if let Some(topic) = &plan.changelog {
            let offset = store.marker().map_or(0, |marker| marker.next_offset);
            let from = RecordId { topic: Arc::clone(topic), partition, offset };
            for batch in self.topics.fetch(topic, partition, offset) {
                restore(&mut store, &batch, &from)?;
            }
            marker.next_offset = self.topics.end(topic, partition);
        } else if store.marker().is_some_and(|found| !is_current(found, unlogged)) {
            drop(store);
            storage.wipe(&id)?;
            store = storage.open(&id, plan.residence)?;
        }
        store.seal(marker.current_at_ms);
        store.commit(marker)?;
        Ok(store)
    }
}
