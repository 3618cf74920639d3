//! One partition of one sub-topology, with its stores.

mod context;
mod input;

use std::any::Any;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

pub(crate) use context::{Context, Origin};
pub use input::Input;
use millpond_batch::BatchError;
use millpond_codec::Headers;
use millpond_state::{Marker, Store};

use crate::epoch::Epoch;
use crate::error::{Outcome, state_error};
use crate::plan::SubTopology;
use crate::store::{AnyCache, progress};
use crate::{RecordId, TaskError};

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
    /// By index in [`SubTopology::stores`].
    stores: Vec<Option<TaskStore>>,
    /// The position of each input at the last seal.
    sealed_positions: Vec<i64>,
    headers: Headers,
}

pub(crate) struct TaskStore {
    pub(crate) bytes: Store,
    /// `None` while it is lent out.
    cache: Option<AnyCache>,
}

impl Task {
    /// A task whose `stores`, each with its index and a marker, match the positions of its `inputs`.
    pub fn new(
        sub: Arc<SubTopology>,
        partition: i32,
        inputs: Vec<Input>,
        stores: impl IntoIterator<Item = (usize, Store)>,
    ) -> Self {
        let mut slots: Vec<_> = sub.stores.iter().map(|_| None).collect();
        for (index, bytes) in stores {
            let cache = Some(sub.stores[index].table.new_cache());
            slots[index] = Some(TaskStore { bytes, cache });
        }
        let sealed_positions = inputs.iter().map(Input::position).collect();
        Self { sub, partition, inputs, stores: slots, sealed_positions, headers: Headers::new() }
    }

    /// Its inputs, in the order given to [`new`](Self::new).
    pub fn inputs_mut(&mut self) -> &mut [Input] {
        &mut self.inputs
    }

    /// The topic of each input, with the offset to commit for it.
    pub fn positions(&self) -> impl Iterator<Item = (&Arc<str>, i64)> {
        self.inputs.iter().map(|input| (&self.sub.inputs[input.index].topic, input.position()))
    }

    /// Whether it has processed or passed anything since the last seal.
    pub fn has_moved(&self) -> bool {
        !self.inputs.iter().map(Input::position).eq(self.sealed_positions.iter().copied())
    }

    /// Whether every input had nothing more at its last fetch.
    pub fn is_caught_up(&self) -> bool {
        self.inputs.iter().all(Input::is_caught_up)
    }

    /// Processes up to `limit` records, and says how many it did.
    ///
    /// It stops early when the epoch is full, or when an input must be fed first.
    pub fn process(&mut self, epoch: &mut Epoch, limit: usize) -> Outcome<usize> {
        self.with_context(epoch, |cx, inputs| {
            let mut processed = 0;
            while let Some(input) = choose(cx, inputs)?
                && processed < limit
                && !cx.epoch.is_full()
            {
                process_next(cx, &mut inputs[input])?;
                processed += 1;
                // The other tasks were within the bound before this turn began.
                if cx.epoch.caches_too_much() {
                    flush(cx)?;
                }
            }
            cx.epoch.counts.processed += processed as u64;
            Ok(processed)
        })
    }

    /// Writes its changed rows into the epoch, and marks what the next commit will cover.
    pub fn seal(&mut self, epoch: &mut Epoch, now_ms: i64) -> Outcome {
        self.with_context(epoch, |cx, _| flush(cx))?;
        for store in self.stores.iter_mut().flatten() {
            store.bytes.seal(now_ms);
        }
        self.sealed_positions.clear();
        self.sealed_positions.extend(self.inputs.iter().map(Input::position));
        Ok(())
    }

    /// Tells the stores that the last seal is committed, so that they may spill it.
    ///
    /// `written` gives the next offset and the leader epoch of a changelog that the commit wrote.
    /// `owned_at_ms` is a time at which no other instance can have had the task.
    pub fn commit(
        &mut self,
        owned_at_ms: i64,
        written: impl Fn(&Arc<str>) -> Option<(i64, i32)>,
    ) -> Outcome {
        for (plan, store) in self.sub.stores.iter().zip(&mut self.stores) {
            let Some(TaskStore { bytes, .. }) = store else { continue };
            let last = bytes.marker().expect("a store is given a marker when it opens");
            let (next_offset, leader_epoch) = match &plan.changelog {
                Some(changelog) => {
                    written(changelog).unwrap_or((last.next_offset, last.leader_epoch))
                }
                None => (progress(self.sealed_positions.iter().copied()), last.leader_epoch),
            };
            let marker = Marker { next_offset, leader_epoch, current_at_ms: owned_at_ms, ..last };
            bytes.commit(marker).map_err(state_error)?;
        }
        Ok(())
    }

    /// Gives back the stores, each with its index.
    pub fn into_stores(self) -> impl Iterator<Item = (usize, Store)> {
        let stores = self.stores.into_iter().enumerate();
        stores.filter_map(|(index, store)| Some((index, store?.bytes)))
    }

    pub(crate) fn store_mut(&mut self, index: usize) -> Option<&mut Store> {
        self.stores[index].as_mut().map(|store| &mut store.bytes)
    }

    /// Runs users' code, and turns its panic into an error that names the step and the record.
    fn with_context<T>(
        &mut self,
        epoch: &mut Epoch,
        work: impl FnOnce(&mut Context<'_>, &mut [Input]) -> Outcome<T>,
    ) -> Outcome<T> {
        let Self { sub, partition, inputs, stores, headers, .. } = self;
        let (partition, origin) = (*partition, Origin::default());
        let mut cx = Context { sub, partition, origin, headers, input_bytes: 0, stores, epoch };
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

/// Picks the input whose next record is oldest. An input that has more to fetch may have an older
/// one, so it holds the others back.
#[inline]
fn choose(cx: &Context<'_>, inputs: &mut [Input]) -> Outcome<Option<usize>> {
    if let [only] = inputs {
        return Ok(only.prepare().map_err(|cause| corrupt(cx, only, cause))?.then_some(0));
    }
    let (mut oldest, mut waiting) = (None, false);
    for (at, input) in inputs.iter_mut().enumerate() {
        let next = input.prepare().and_then(|_| input.next_timestamp());
        match next.map_err(|cause| corrupt(cx, input, cause))? {
            Some(time) if oldest.is_none_or(|(best, _)| time < best) => oldest = Some((time, at)),
            Some(_) => {}
            None => waiting |= !input.is_caught_up(),
        }
    }
    Ok(oldest.filter(|_| !waiting).map(|(_, at)| at))
}

#[inline]
fn process_next(cx: &mut Context<'_>, input: &mut Input) -> Outcome {
    cx.epoch.probe.note_record();
    let index = input.index;
    let record = match input.read() {
        Ok(record) => record,
        Err(cause) => return Err(corrupt(cx, input, cause)),
    };
    cx.origin = Origin { input: index as u32, offset: record.offset, timestamp: record.timestamp };
    cx.input_bytes = record.key.map_or(0, <[u8]>::len) + record.value.map_or(0, <[u8]>::len);
    cx.headers.truncate(0);
    if !record.headers.is_empty() {
        record.headers.iter().for_each(|(name, value)| cx.headers.push(name, value));
    }
    cx.sub.inputs[index].sources.iter().try_for_each(|source| source.receive(cx, &record))
}

/// Upstream stores go first, since their rows may change those downstream.
fn flush(cx: &mut Context<'_>) -> Outcome {
    for (index, store) in cx.sub.stores.iter().enumerate() {
        if cx.stores[index].is_some() {
            store.table.flush(cx)?;
        }
    }
    Ok(())
}

#[cold]
fn corrupt(cx: &Context<'_>, input: &Input, cause: BatchError) -> Box<TaskError> {
    let topic = Arc::clone(&cx.sub.inputs[input.index].topic);
    let record = RecordId { topic, partition: cx.partition, offset: input.position() };
    Box::new(TaskError::CorruptBatch { record, cause })
}
