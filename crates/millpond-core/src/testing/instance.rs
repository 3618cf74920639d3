//! The part of the driver that a crash destroys: open tasks, and their epoch.

use std::collections::BTreeMap;
use std::sync::Arc;

use millpond_batch::BufferPool;
use millpond_state::{Inline, Marker, MemoryEngine, Storage, Store};
use parking_lot::RwLock;

use super::TestError;
use super::topics::Topics;
use crate::RecordId;
use crate::epoch::{Counts, Epoch, EpochSettings};
use crate::plan::{Layout, Plan, StorePlan, SubTopology};
use crate::store::{GlobalPlan, Globals, StoreSize, is_current};
use crate::task::{Input, Position, Task};
use crate::time::{Clocks, Committed, Floors, OffsetMetadata, Survey};

const STATE_BYTES: usize = 1 << 30;

/// What outlives a crash.
pub(super) struct Durable {
    pub(super) plan: Arc<Plan>,
    pub(super) layout: Layout,
    pub(super) settings: EpochSettings,
    pub(super) topics: Topics,
    pub(super) disk: MemoryEngine,
    pub(super) offsets: BTreeMap<(Arc<str>, i32), Committed>,
    pub(super) counts: Counts,
    pub(super) sizes: BTreeMap<String, StoreSize>,
}

pub(super) struct Instance {
    /// Each with its sub-topology's index and its partition.
    pub(super) tasks: Vec<(usize, i32, Task)>,
    pub(super) epoch: Epoch,
    floors: Floors,
    globals: Globals,
}

impl Instance {
    pub(super) fn start(durable: &mut Durable, now_ms: i64) -> Result<Self, TestError> {
        let Durable { plan, layout, settings, topics, disk, .. } = &*durable;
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
        let copies = plan
            .globals
            .iter()
            .map(|it| storage.open(&it.id(), it.residence).map(Some).map(RwLock::new));
        let globals: Globals = copies.collect::<Result<_, _>>()?;
        let epoch = Epoch::new(
            (Arc::clone(plan), Arc::clone(&globals)),
            *settings,
            pool,
            Box::new(topics.clone()),
        )?;
        let mut instance = Self { tasks, epoch, floors: Floors::default(), globals };
        // As in an application, a task has offsets before it does anything.
        instance.seal_and_commit(durable, now_ms, true)?;
        Ok(instance)
    }

    /// Processes all committed input, and commits only if the epoch fills.
    pub(super) fn process(&mut self, durable: &mut Durable, now_ms: i64) -> Result<(), TestError> {
        loop {
            let mut has_worked = false;
            self.follow_globals(durable, now_ms)?;
            for (_, partition, task) in &mut self.tasks {
                for input in task.inputs_mut().iter_mut().filter(|input| input.is_drained()) {
                    let topic = input.topic();
                    let end = durable.topics.end(topic, *partition);
                    input.feed(durable.topics.fetch(topic, *partition, input.position()), end, end);
                }
                has_worked |= task.process(&mut self.epoch, usize::MAX, now_ms)?;
            }
            if self.epoch.is_full() {
                self.seal_and_commit(durable, now_ms, false)?;
            } else if !has_worked {
                return Ok(());
            }
        }
    }

    /// Processes and commits until nothing moves. With `may_end`, the input counts as finished.
    pub(super) fn settle(
        &mut self,
        durable: &mut Durable,
        now_ms: i64,
        may_end: bool,
    ) -> Result<(), TestError> {
        let mut has_surveyed = false;
        loop {
            self.process(durable, now_ms)?;
            if self.seal_and_commit(durable, now_ms, false)? {
                has_surveyed = false;
            } else if std::mem::replace(&mut has_surveyed, true) {
                return Ok(());
            } else {
                self.survey(durable, now_ms, may_end);
            }
        }
    }

    /// Whether any stream is waiting for its table.
    pub(super) fn is_loading(&self) -> bool {
        self.tasks.iter().any(|(.., task)| task.left_to_load().is_some())
    }

    /// Spills every store, as a clean stop does. Everything must have been committed.
    pub(super) fn close(mut self) -> Result<(), TestError> {
        for (_, _, mut task) in self.tasks {
            task.close(&mut self.epoch)?;
            task.into_stores().try_for_each(|(_, store)| pollster::block_on(store.close()))?;
        }
        Ok(())
    }

    fn follow_globals(&self, durable: &mut Durable, now_ms: i64) -> Result<(), TestError> {
        let Durable { plan, layout, topics, settings, counts, .. } = durable;
        for (global, copy) in plan.globals.iter().zip(&*self.globals) {
            let (topic, mut copy) = (&global.topic, copy.write());
            let store = copy.as_mut().expect("it was opened at the start");
            for partition in 0..layout.partitions(topic) {
                let offset = GlobalPlan::position(store, partition)?.unwrap_or(0);
                let (batches, end) =
                    (topics.fetch(topic, partition, offset), topics.end(topic, partition));
                let from = RecordId { topic: Arc::clone(topic), partition, offset };
                counts.skipped +=
                    global.apply(store, &batches, (&from, end), settings.error_policy)?;
            }
            store.seal(now_ms);
            store.commit(Marker {
                log_id: 0,
                next_offset: 0,
                leader_epoch: -1,
                current_at_ms: now_ms,
            })?;
        }
        Ok(())
    }

    /// Says whether there was anything to commit.
    fn seal_and_commit(
        &mut self,
        durable: &mut Durable,
        now_ms: i64,
        insist: bool,
    ) -> Result<bool, TestError> {
        let mut offsets = Vec::new();
        for (_, partition, task) in &mut self.tasks {
            for Position { topic, offset, metadata } in
                task.seal(&mut self.epoch, now_ms, insist)?
            {
                let metadata = OffsetMetadata::decode(&metadata).expect("a task wrote it");
                offsets.push(((topic, *partition), Committed { offset, metadata }));
            }
        }
        let (sealed, has_moved) = (self.epoch.seal(), !offsets.is_empty());
        let Durable { topics, sizes, .. } = durable;
        topics.commit(sealed.batches);
        durable.counts += sealed.counts;
        durable.offsets.extend(offsets);
        sizes.values_mut().for_each(|size| *size = size.counts());
        for &mut (_, partition, ref mut task) in &mut self.tasks {
            task.commit(now_ms, |changelog| Some((topics.end(changelog, partition), 0)))?;
            task.report(|store, size, trim| {
                *sizes.entry(store.name.clone()).or_default() += size;
                store.changelog.iter().for_each(|topic| topics.trim(topic, partition, trim));
            });
        }
        Ok(has_moved)
    }

    fn survey(&mut self, durable: &Durable, now_ms: i64, may_end: bool) {
        let partitions = durable.offsets.keys();
        let ends = partitions.map(|at| (at.clone(), durable.topics.end(&at.0, at.1))).collect();
        let survey = Survey { number: 0, at_ms: now_ms, committed: durable.offsets.clone(), ends };
        self.floors.update(&durable.plan, &durable.layout, &survey, may_end);
        for (_, _, task) in &mut self.tasks {
            task.expect(self.floors.frontiers());
        }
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
        let starts = self.layout.inputs_of(sub, partition).map(|(index, topic)| {
            let committed = self.offsets.get(&(Arc::clone(topic), partition));
            ((index, Arc::clone(topic)), committed.cloned().unwrap_or_default())
        });
        let starts: Vec<_> = starts.collect();
        let mut clocks = Clocks::newest(starts.iter().map(|(_, start)| &start.metadata));
        let mut stores = Vec::new();
        for (index, store) in self.layout.stores_of(sub, partition) {
            if store.own_topic.is_some() && !self.layout.has_changelog(store) {
                clocks.note_unlogged(&store.name);
            }
            let progress = (starts.iter().map(|(_, start)| start.offset), &clocks);
            let marker =
                store.unlogged_marker(self.layout.store_partitions(store), progress, now_ms);
            stores.push((index, self.open_store(storage, store, partition, marker)?));
        }
        let inputs = starts
            .iter()
            .map(|(input, start)| {
                Input::new(input.clone(), start, self.topics.end(&input.1, partition))
            })
            .collect();
        Ok(Task::open(
            (Arc::clone(sub), &self.layout),
            partition,
            (inputs, &clocks),
            stores,
            now_ms,
        )?)
    }

    fn open_store(
        &self,
        storage: &Storage,
        plan: &StorePlan,
        partition: i32,
        unlogged: Marker,
    ) -> Result<Store, TestError> {
        let mut store = plan.open(storage, partition)?;
        let mut marker = unlogged;
        if let Some(own) = plan.own_topic.as_ref().filter(|_| !self.layout.has_changelog(plan)) {
            let (topic, offset) =
                (Arc::clone(&own.topic), store.marker().map_or(0, |it| it.next_offset));
            marker.next_offset =
                self.offsets.get(&(Arc::clone(&topic), partition)).map_or(0, |it| it.offset);
            let (batches, from) = (
                self.topics.fetch(&topic, partition, offset),
                RecordId { topic, partition, offset },
            );
            let how = (self.settings.error_policy, marker.current_at_ms);
            for batch in batches {
                plan.restore_from_own_topic(&mut store, &batch, (&from, marker.next_offset), how)?;
            }
        } else if let Some(topic) = &plan.changelog {
            let copied = store.marker().map_or(0, |marker| marker.next_offset);
            let offset = copied.max(self.topics.start(topic, partition));
            let from = RecordId { topic: Arc::clone(topic), partition, offset };
            for batch in self.topics.fetch(topic, partition, offset) {
                plan.restore(&mut store, &batch, &from)?;
            }
            marker.next_offset = self.topics.end(topic, partition);
        } else if store.marker().is_some_and(|found| !is_current(found, unlogged)) {
            drop(store);
            storage.wipe(&plan.id(partition))?;
            store = plan.open(storage, partition)?;
        }
        store.seal(marker.current_at_ms);
        store.commit(marker)?;
        Ok(store)
    }
}
