//! Which piece of work a task does next.

use std::sync::Arc;

use millpond_batch::BatchError;

use super::{Context, Input, Origin};
use crate::error::Outcome;
use crate::store::{Row, Shelf, Write};
use crate::{RecordId, TaskError};

/// Rings alarms and processes records, up to `limit` of both, and says how many it did.
pub(super) fn run(cx: &mut Context<'_>, inputs: &mut [Input], limit: usize) -> Outcome<usize> {
    let mut done = 0;
    // Choosing comes first, since it is what moves a position past the end of a batch.
    while let next = choose(cx, inputs)?
        && done < limit
        && !cx.epoch.is_full()
    {
        if let Some(alarm) = cx.time.due(cx.sub) {
            begin_unprompted(cx);
            alarm.ring(cx)?;
        } else if let Some(input) = next {
            process_next(cx, input, &mut inputs[input])?;
        } else {
            break;
        }
        done += 1;
        // The other tasks were within the bound before this turn began.
        if cx.epoch.caches_too_much() {
            flush(cx)?;
        }
    }
    Ok(done)
}

/// Prepares for work that no record has set off.
pub(super) fn begin_unprompted(cx: &mut Context<'_>) {
    cx.epoch.probe.note_record();
    cx.time.has_moved = true;
    (cx.origin, cx.input_bytes) = (Origin::of_clock(cx.wall_ms), 0);
    cx.headers.truncate(0);
}

/// Upstream tables go first, since their rows may change any store downstream.
pub(super) fn flush(cx: &mut Context<'_>) -> Outcome {
    for (index, store) in cx.sub.stores.iter().enumerate() {
        if let (Some(table), Some(_)) = (&store.table, &cx.stores[index]) {
            table.flush(cx)?;
        }
    }
    for (index, store) in cx.sub.stores.iter().enumerate() {
        if let (None, Some(_)) = (&store.table, &cx.stores[index]) {
            store.store.drain(cx, |_, _| Ok(()))?;
        }
    }
    Ok(())
}

/// Gives a new changelog the next of the rows that its table already had. Says whether any was left.
pub(super) fn seed(cx: &mut Context<'_>, limit: usize) -> Outcome<bool> {
    let is_unseeded =
        |shelf: &Option<Shelf>| shelf.as_ref().is_some_and(|it| it.unseeded.is_some());
    let Some(index) = cx.stores.iter().position(is_unseeded) else { return Ok(false) };
    let (store, mut rows) = (&cx.sub.stores[index].store, cx.store(index).unseeded.take());
    begin_unprompted(cx);
    for _ in 0..limit {
        let Some(cursor) = rows.as_mut().filter(|_| !cx.epoch.is_full()) else { break };
        let Some((key, stored)) = cursor.next(cx, store)? else { return Ok(true) };
        let Row { value, timestamp, rank } = store.format.row(&stored);
        let write = Write::new(&key, Some(value), timestamp).ranked(rank);
        store.check_size(cx, &write)?;
        store.log(cx, &write)?;
    }
    cx.store(index).unseeded = rows;
    Ok(true)
}

/// Picks the input whose next record is oldest. An input that has more to fetch may have an older
/// one, so it holds the others back. A stream gives way to the tables that are loaded first.
#[inline]
fn choose(cx: &mut Context<'_>, inputs: &mut [Input]) -> Outcome<Option<usize>> {
    if let [only] = inputs {
        return Ok(only.prepare().map_err(|cause| corrupt(cx, only, cause))?.then_some(0));
    }
    let is_held = |inputs: &[Input], at: usize, by: fn(&Input) -> bool| {
        inputs[at].waits_for.iter().any(|&table| by(&inputs[table]))
    };
    let mut is_waiting = false;
    for at in 0..inputs.len() {
        if inputs[at].has_next() || is_held(inputs, at, |table| table.is_loading) {
            continue;
        }
        let input = &mut inputs[at];
        let (index, sources) = (at as u32, &cx.sub.inputs[input.index].sources);
        let peeked = input.peek(|record| {
            cx.origin = Origin { input: index, offset: record.offset, timestamp: record.timestamp };
            sources.iter().find_map(|it| it.time_of(cx, record)).unwrap_or(record.timestamp)
        });
        peeked.map_err(|cause| corrupt(cx, input, cause))?;
        is_waiting |= !input.has_next() && !input.is_caught_up();
    }
    let ready =
        (0..inputs.len()).filter(|&at| !is_waiting && !is_held(inputs, at, Input::has_next));
    Ok(ready.filter_map(|at| Some((inputs[at].next_time?, at))).min().map(|(_, at)| at))
}

#[inline]
fn process_next(cx: &mut Context<'_>, at: usize, input: &mut Input) -> Outcome {
    cx.epoch.probe.note_record();
    cx.epoch.counts.processed += 1;
    let (index, partitions) = (input.index, input.partitions);
    let plan = &cx.sub.inputs[index];
    let is_sampled = !plan.partners.is_empty() && input.is_sample();
    let shelves = plan.reads_by_key.iter().filter_map(|&store| cx.stores[store].as_ref());
    input.announce_keys(shelves.map(|shelf| &shelf.bytes));
    let record = match input.read() {
        Ok(record) => record,
        Err(cause) => return Err(corrupt(cx, input, cause)),
    };
    if let Some(key) = record.key.filter(|_| is_sampled) {
        cx.epoch.placements.check(
            (&plan.topic, &plan.partners),
            key,
            (cx.partition, partitions),
        )?;
    }
    cx.origin = Origin { input: at as u32, offset: record.offset, timestamp: record.timestamp };
    cx.input_bytes = record.key.map_or(0, <[u8]>::len) + record.value.map_or(0, <[u8]>::len);
    cx.headers.truncate(0);
    if !record.headers.is_empty() {
        record.headers.iter().for_each(|(name, value)| cx.headers.push(name, value));
    }
    plan.sources.iter().try_for_each(|source| source.receive(cx, &record))
}

#[cold]
fn corrupt(cx: &Context<'_>, input: &Input, cause: BatchError) -> Box<TaskError> {
    let topic = Arc::clone(&input.topic);
    let record = RecordId { topic, partition: cx.partition, offset: input.position() };
    Box::new(TaskError::CorruptBatch { record, cause })
}
