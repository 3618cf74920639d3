//! Which piece of work a task does next.

use std::sync::Arc;

use millpond_batch::BatchError;

use super::{Context, Input, Origin};
use crate::error::Outcome;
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
            process_next(cx, &mut inputs[input])?;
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

/// Picks the input whose next record is oldest. An input that has more to fetch may have an older
/// one, so it holds the others back.
#[inline]
fn choose(cx: &mut Context<'_>, inputs: &mut [Input]) -> Outcome<Option<usize>> {
    if let [only] = inputs {
        return Ok(only.prepare().map_err(|cause| corrupt(cx, only, cause))?.then_some(0));
    }
    let (mut oldest, mut waiting) = (None, false);
    for (at, input) in inputs.iter_mut().enumerate() {
        let (index, sources) = (input.index as u32, &cx.sub.inputs[input.index].sources);
        let next = input.next_time(|record| {
            cx.origin = Origin { input: index, offset: record.offset, timestamp: record.timestamp };
            sources.iter().find_map(|it| it.time_of(cx, record)).unwrap_or(record.timestamp)
        });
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
    cx.epoch.counts.processed += 1;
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

#[cold]
fn corrupt(cx: &Context<'_>, input: &Input, cause: BatchError) -> Box<TaskError> {
    let topic = Arc::clone(&cx.sub.inputs[input.index].topic);
    let record = RecordId { topic, partition: cx.partition, offset: input.position() };
    Box::new(TaskError::CorruptBatch { record, cause })
}
