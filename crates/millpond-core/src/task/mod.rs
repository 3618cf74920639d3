//! One partition of one sub-topology, with its stores.

mod context;
mod input;
mod run;
mod time;

use std::any::Any;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

pub(crate) use context::{Context, Origin};
pub use input::Input;
use millpond_codec::Headers;
use millpond_state::{Marker, Store};
pub(crate) use time::TaskTime;

use crate::TaskError;
use crate::epoch::Epoch;
use crate::error::{Outcome, state_error};
use crate::plan::{Layout, StorePlan, SubTopology};
use crate::store::{Shelf, StoreSize, inherit_clock, progress};
use crate::time::{Clocks, Frontiers, OffsetMetadata};

/// Names a task: one partition number of one sub-topology.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct TaskId {
    /// The sub-topology, which is named after the first of its input topics.
    pub sub_topology: Arc<str>,
    /// The partition that the task reads from each of those topics.
    pub partition: i32,
}

impl TaskId {
    /// The task for a partition of a sub-topology.
    pub fn new(sub_topology: &Arc<str>, partition: i32) -> Self {
        Self { sub_topology: Arc::clone(sub_topology), partition }
    }
}

impl fmt::Display for TaskId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.sub_topology, self.partition)
    }
}

/// Passes records through a sub-topology, one at a time and depth first.
///
/// After an error it holds half-done work: drop it, with its epoch, and open it again.
pub struct Task {
    sub: Arc<SubTopology>,
    partition: i32,
    inputs: Vec<Input>,
    topics: Vec<Arc<str>>,
    /// By index in [`SubTopology::stores`].
    stores: Vec<Option<Shelf>>,
    time: TaskTime,
    /// The position of each input at the last seal.
    sealed_positions: Vec<i64>,
    headers: Headers,
    /// The number of the first survey that began after it opened.
    first_survey: i64,
    has_started: bool,
    has_worked_since_seal: bool,
}

/// What to commit for one input.
#[derive(Debug)]
pub struct Position {
    /// The input's topic.
    pub topic: Arc<str>,
    /// The next offset to read.
    pub offset: i64,
    /// An encoded [`OffsetMetadata`].
    pub metadata: String,
}

impl Task {
    /// A task whose `stores`, each with its index and a marker, match the positions of its `inputs`
    /// and the `clocks` that were committed with those.
    pub fn open(
        (sub, layout): (Arc<SubTopology>, &Layout),
        partition: i32,
        (mut inputs, clocks): (Vec<Input>, &Clocks),
        stores: impl IntoIterator<Item = (usize, Store)>,
        wall_ms: i64,
    ) -> Outcome<Self> {
        let indexes: Vec<_> = inputs.iter().map(|input| input.index).collect();
        for input in &mut inputs {
            let plan = &sub.inputs[input.index];
            input.partitions = layout.partitions(&plan.topic);
            input.is_loading =
                sub.inputs.iter().any(|stream| stream.waits_for.contains(&input.index));
            input.waits_for =
                (0..indexes.len()).filter(|&at| plan.waits_for.contains(&indexes[at])).collect();
        }
        let mut time = TaskTime::new(&sub, &inputs, clocks, wall_ms);
        time.mute_while_loading(&sub, &inputs);
        let mut shelves: Vec<_> = sub.stores.iter().map(|_| None).collect();
        for (index, mut bytes) in stores {
            let plan = &sub.stores[index];
            if let Some(at) = plan.store.timeline.filter(|_| clocks.follow_java) {
                let clock = (&sub.timelines[at], &mut time.timeline(at).reading);
                let close_time = clocks.close_times.get(&plan.name).copied();
                inherit_clock((&mut bytes, plan.store.format), clock, close_time, wall_ms)
                    .map_err(state_error)?;
            }
            let clock =
                plan.store.timeline.map(|at| (&sub.timelines[at], &mut time.timeline(at).reading));
            let log = (
                layout.has_changelog(plan),
                plan.own_topic.is_some() && clocks.is_unlogged(&plan.name),
            );
            shelves[index] = Some(Shelf::open(plan, bytes, log, clock).map_err(state_error)?);
        }
        Ok(Self {
            sealed_positions: inputs.iter().map(Input::position).collect(),
            topics: inputs.iter().map(|input| Arc::clone(&input.topic)).collect(),
            stores: shelves,
            headers: Headers::new(),
            first_survey: 0,
            has_started: false,
            has_worked_since_seal: false,
            sub,
            partition,
            inputs,
            time,
        })
    }

    /// Its inputs, in the order given to [`open`](Self::open).
    pub fn inputs_mut(&mut self) -> &mut [Input] {
        &mut self.inputs
    }

    /// Says that surveys before the one with this number began too early to end its loading.
    pub fn load_as_of(&mut self, survey: i64) {
        self.first_survey = survey;
    }

    /// Tells its inputs what a survey has found.
    pub fn expect(&mut self, frontiers: &Frontiers) {
        let partition = self.partition;
        for input in &mut self.inputs {
            if let Some(&(offset, frontier)) = frontiers.get(&(Arc::clone(&input.topic), partition))
            {
                input.expect(offset, frontier);
            }
        }
    }

    /// Whether it has anything to commit since the last seal.
    pub fn has_moved(&self) -> bool {
        self.time.has_moved
            || !self.inputs.iter().map(Input::position).eq(self.sealed_positions.iter().copied())
    }

    /// Whether every input had nothing more at its last fetch, and no clock has work waiting.
    pub fn is_caught_up(&self) -> bool {
        self.inputs.iter().all(Input::is_caught_up) && self.time.due(&self.sub).is_none()
    }

    /// While a stream waits for its tables: how many offsets of theirs are known to be left.
    pub fn left_to_load(&self) -> Option<u64> {
        self.inputs.iter().filter_map(Input::left_to_load).reduce(u64::saturating_add)
    }

    /// The wall-clock time at which it will have work, even with no input.
    pub fn wakes_at_ms(&self) -> Option<i64> {
        self.time.wakes_at_ms(&self.sub)
    }

    /// Does up to `limit` pieces of work, each a record or something that a clock has made due,
    /// and says whether it got anywhere.
    ///
    /// It stops early when the epoch is full, or when an input must be fed first.
    pub fn process(&mut self, epoch: &mut Epoch, limit: usize, wall_ms: i64) -> Outcome<bool> {
        let (had_moved, was_loading) = (self.time.has_moved, self.left_to_load().is_some());
        self.time.read_wall_clock(&self.sub, wall_ms);
        if !self.has_started && self.with_context(epoch, wall_ms, |cx, _| run::seed(cx, limit))? {
            return Ok(true);
        }
        if !std::mem::replace(&mut self.has_started, true) {
            self.start(epoch, wall_ms)?;
        }
        if !self.has_worked_since_seal {
            self.time.follow(&self.sub, &mut self.inputs, epoch.idle_timeout_ms(), wall_ms);
            // Only now has every update that was read reached every table.
            for input in &mut self.inputs {
                input.check_loaded(self.sub.inputs[input.index].is_link, self.first_survey);
            }
            if was_loading {
                self.time.mute_while_loading(&self.sub, &self.inputs);
            }
        }
        let done = self.with_context(epoch, wall_ms, |cx, inputs| run::run(cx, inputs, limit))?;
        self.has_worked_since_seal |= done > 0;
        Ok(done > 0
            || (had_moved, was_loading) != (self.time.has_moved, self.left_to_load().is_some()))
    }

    /// Writes its changed rows into the epoch, and marks what the next commit will cover.
    ///
    /// Gives what must be committed, which is nothing if it has not moved, unless `insist`.
    pub fn seal(
        &mut self,
        epoch: &mut Epoch,
        wall_ms: i64,
        insist: bool,
    ) -> Outcome<Vec<Position>> {
        self.with_context(epoch, wall_ms, |cx, _| run::flush(cx))?;
        self.has_worked_since_seal = false;
        let mut positions = Vec::new();
        if insist || self.has_moved() {
            let clocks = self.time.seal(&self.sub, &mut self.stores)?;
            positions.extend(self.inputs.iter().enumerate().map(|(at, input)| Position {
                topic: Arc::clone(&input.topic),
                offset: input.position(),
                metadata: OffsetMetadata::encode(self.time.input_time(at), &clocks),
            }));
        }
        for store in self.stores.iter_mut().flatten() {
            store.seal_rows(wall_ms);
        }
        self.sealed_positions.clear();
        self.sealed_positions.extend(self.inputs.iter().map(Input::position));
        Ok(positions)
    }

    /// Tells the stores that the last seal is committed, so that they may spill and expire by it.
    ///
    /// `written` gives the next offset and the leader epoch of a changelog that the commit wrote.
    /// `owned_at_ms` is a time at which no other instance can have had the task.
    pub fn commit(
        &mut self,
        owned_at_ms: i64,
        written: impl Fn(&Arc<str>) -> Option<(i64, i32)>,
    ) -> Outcome {
        for (plan, store) in self.sub.stores.iter().zip(&mut self.stores) {
            let Some(store) = store else { continue };
            let (last, offsets) = (store.marker(), self.sealed_positions.iter().copied());
            let (next_offset, leader_epoch) = match &plan.changelog {
                Some(_) if store.is_from_own_topic => {
                    let mut positions = self.inputs.iter().zip(offsets);
                    let own = positions.find(|(it, _)| it.topic == plan.fed_by[0]);
                    (own.expect("a table reads its topic").1, -1)
                }
                Some(changelog) => {
                    written(changelog).unwrap_or((last.next_offset, last.leader_epoch))
                }
                None => (progress(offsets, self.time.sequence), last.leader_epoch),
            };
            let marker = Marker { next_offset, leader_epoch, current_at_ms: owned_at_ms, ..last };
            store.bytes.commit(marker).map_err(state_error)?;
        }
        self.time.expire(&self.sub, &mut self.stores);
        Ok(())
    }

    /// Shows each store's sizes, with its counts since the last call, and the offset below which
    /// its changelog may be deleted. Call it only after a [`commit`](Self::commit).
    pub fn report(&mut self, mut take: impl FnMut(&StorePlan, StoreSize, i64)) {
        for (plan, store) in self.sub.stores.iter().zip(&mut self.stores) {
            let Some(store) = store else { continue };
            let trim = plan.store.timeline.map_or(0, |at| self.time.timeline(at).reading.trim);
            take(plan, store.take_size(plan, trim), trim);
        }
    }

    /// Runs the close hooks of its processors.
    pub fn close(&mut self, epoch: &mut Epoch) -> Outcome {
        if !std::mem::take(&mut self.has_started) {
            return Ok(());
        }
        let id = TaskId::new(&self.sub.name, self.partition);
        self.with_context(epoch, 0, |cx, _| {
            cx.time.alarms(cx.sub).into_iter().for_each(|alarm| alarm.close(cx, &id));
            Ok(())
        })
    }

    /// Gives back the stores, each with its index.
    pub fn into_stores(self) -> impl Iterator<Item = (usize, Store)> {
        let stores = self.stores.into_iter().enumerate();
        stores.filter_map(|(index, store)| Some((index, store?.bytes)))
    }

    fn start(&mut self, epoch: &mut Epoch, wall_ms: i64) -> Outcome {
        self.with_context(epoch, wall_ms, |cx, _| {
            cx.time.alarms(cx.sub).into_iter().try_for_each(|alarm| {
                run::begin_unprompted(cx);
                alarm.start(cx)
            })
        })
    }

    /// Runs users' code, and turns its panic into an error that names the step and the record.
    pub(crate) fn with_context<T>(
        &mut self,
        epoch: &mut Epoch,
        wall_ms: i64,
        work: impl FnOnce(&mut Context<'_>, &mut [Input]) -> Outcome<T>,
    ) -> Outcome<T> {
        let Self { sub, partition, inputs, topics, stores, time, headers, .. } = self;
        let copies = Arc::clone(&epoch.globals);
        let globals: Vec<_> = copies.iter().map(|copy| copy.read()).collect();
        let (partition, origin) = (*partition, Origin::of_clock(wall_ms));
        let mut cx = Context {
            sub,
            partition,
            topics,
            origin,
            headers,
            input_bytes: 0,
            wall_ms,
            stores,
            globals: &globals,
            time,
            epoch,
        };
        catch_unwind(AssertUnwindSafe(|| work(&mut cx, inputs))).unwrap_or_else(|panic| {
            let step = cx.epoch.plan.describe_step(cx.running_step()).to_owned();
            let message = panic_message(&*panic).to_owned();
            Err(Box::new(TaskError::Panicked { record: cx.record_id(), step, message }))
        })
    }
}

impl fmt::Debug for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Task({})", TaskId::new(&self.sub.name, self.partition))
    }
}

/// The text of a caught panic.
pub fn panic_message(panic: &(dyn Any + Send)) -> &str {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    text.or_else(|| panic.downcast_ref().copied()).unwrap_or("no message")
}
