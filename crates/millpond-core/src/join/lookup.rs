//! A stream joined with a table.

use std::mem;
use std::sync::Arc;

use millpond_codec::{CodecError, Headers};

use crate::error::Outcome;
use crate::operator::{Held, Lookup, Next, Observer, Step, StepId, Sweep, Update, View};
use crate::store::{Cursor, Front, Scratch, Staging, TypedStore, Write};
use crate::task::Context;
use crate::time::Alarm;
use crate::{Clock, sized};

const TIME_BYTES: usize = size_of::<i64>();
const SERIAL_BYTES: usize = size_of::<i32>();

/// Why records wait in a store.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Wait {
    /// All do, for the table's versions to arrive. The key is Java's: `00 time key serial`.
    Grace,
    /// Those with no row do, under `length key time serial`, where a new row can find them.
    ForRow(Clock),
}

pub(crate) struct LookupJoin<K, V, Row, Out, Joiner> {
    pub(crate) step: StepId,
    pub(crate) table: Arc<dyn Lookup<K, Row>>,
    /// Gives `None` for a miss in an inner join.
    pub(crate) joiner: Arc<Joiner>,
    pub(crate) waiting: Option<(Wait, Arc<TypedStore<K, V>>)>,
    pub(crate) next: Next<K, Out>,
}

impl<K: 'static, V: 'static, Row, Out, Joiner> Step<K, V>
    for Arc<LookupJoin<K, V, Row, Out, Joiner>>
where
    Joiner: Fn(V, Option<Row>) -> Option<Out> + Send + Sync,
{
    fn push(&self, cx: &mut Context<'_>, key: K, value: V) -> Outcome {
        cx.enter(self.step);
        self.join_or_hold(cx, key, value).or_else(|error| cx.epoch.tolerate(error))
    }
}

impl<K: 'static, V: 'static, Row, Out, Joiner> LookupJoin<K, V, Row, Out, Joiner>
where
    Joiner: Fn(V, Option<Row>) -> Option<Out> + Send + Sync,
{
    /// Joins the records whose wait is over, with whatever the table then has.
    pub(crate) fn sweep(self: &Arc<Self>) -> Option<impl Alarm + use<K, V, Row, Out, Joiner>> {
        let (join, store) = (Arc::clone(self), self.waiting.as_ref()?.1.bytes.clone());
        let remove = move |cx: &mut Context<'_>, front: Front, _| {
            let (key, value) = join.resume(cx, &front.key, &front.value)?;
            join.forget(cx, &front.key)?;
            let row = join.look_up(cx, &key)?;
            join.emit(cx, key, value, row)
        };
        Some(Sweep { step: self.step, store, remove })
    }

    #[inline]
    fn join_or_hold(&self, cx: &mut Context<'_>, key: K, value: V) -> Outcome {
        let wait = self.waiting.as_ref().map(|&(wait, _)| wait);
        if wait == Some(Wait::Grace) && self.hold(cx, &key, &value)? {
            return Ok(());
        }
        if let Some((Wait::ForRow(Clock::Event), store)) = &self.waiting {
            store.bytes.observe(cx)?;
        }
        let row = self.look_up(cx, &key)?;
        if row.is_none() && matches!(wait, Some(Wait::ForRow(_))) && self.hold(cx, &key, &value)? {
            return Ok(());
        }
        self.emit(cx, key, value, row)
    }

    #[inline]
    fn look_up(&self, cx: &mut Context<'_>, key: &K) -> Outcome<Option<Row>> {
        Ok(self.table.get(cx, key, View::AsOfRecord)?.map(|(row, _)| row))
    }

    #[inline]
    fn emit(&self, cx: &mut Context<'_>, key: K, value: V, row: Option<Row>) -> Outcome {
        let is_miss = row.is_none();
        let result = (self.joiner)(value, row);
        let is_left_out = is_miss && result.is_none() && self.table.is_null(cx, &key);
        cx.count_miss(is_miss, is_left_out);
        result.map_or(Ok(()), |result| self.next.push(cx, key, result))
    }

    /// Says whether the record now waits. One with a null key has nothing to wait for.
    fn hold(&self, cx: &mut Context<'_>, key: &K, value: &V) -> Outcome<bool> {
        let (wait, rows) = self.waiting();
        let Some(key) = rows.encode_key(cx, key)? else { return Ok(false) };
        let since = match wait {
            Wait::ForRow(Clock::Wall) => rows.bytes.timeline(cx).now(),
            _ => rows.bytes.observe(cx)?,
        };
        let (time, serial) = (since.to_be_bytes(), rows.bytes.next_serial(cx).to_be_bytes());
        let value = rows.encode_value(cx, Some(value))?;
        let held = Held { new: Scratch::slice(&value), ..Held::default() };
        let (slot, entry) = match wait {
            Wait::Grace => (Scratch::of([&[0], &time, &key, &serial]), held.write(cx, 0)),
            Wait::ForRow(_) => {
                (Scratch::of([&prefix(&key), &time, &serial]), held.write(cx, since))
            }
        };
        let write = Write::new(&slot, Some(&entry), cx.origin.timestamp).ranked(since);
        rows.bytes.check_size(cx, &write)?;
        rows.bytes.stage(cx, &write, Staging { may_have_row: false, ..Staging::BLIND })?;
        Ok(true)
    }

    fn resume(&self, cx: &mut Context<'_>, slot: &[u8], entry: &[u8]) -> Outcome<(K, V)> {
        let (wait, rows) = self.waiting();
        let key = match wait {
            Wait::Grace => slot.get(1 + TIME_BYTES..slot.len().saturating_sub(SERIAL_BYTES)),
            Wait::ForRow(_) => sized::read(&mut &*slot).flatten(),
        };
        let undecodable =
            |cx: &Context<'_>, cause| rows.bytes.undecodable(cx.partition, slot, cause);
        let key = key.ok_or_else(|| undecodable(cx, CodecError::new("its key is cut short")))?;
        let held = Held::resume(cx, &rows.bytes, (slot, entry))?;
        let value = rows.codecs.value.decode(held.new, &Headers::new());
        Ok((rows.decode_key(cx.partition, key)?, value.map_err(|cause| undecodable(cx, cause))?))
    }

    fn forget(&self, cx: &mut Context<'_>, slot: &[u8]) -> Outcome {
        self.waiting().1.bytes.stage(
            cx,
            &Write::new(slot, None, cx.origin.timestamp),
            Staging::BLIND,
        )
    }

    fn release(&self, cx: &mut Context<'_>, key: &K) -> Outcome {
        let rows = self.waiting().1;
        if rows.bytes.oldest(cx)?.is_none() {
            return Ok(());
        }
        let Some(key) = rows.encode_key(cx, key)? else { return Ok(()) };
        let mut waiting = Cursor::over_prefix(&rows.bytes, &prefix(&key));
        while let Some((slot, stored)) = waiting.next(cx, &rows.bytes)? {
            cx.enter(self.step);
            let (key, value) = self.resume(cx, &slot, rows.bytes.format.row(&stored).value)?;
            if let Some(row) = self.look_up(cx, &key)? {
                self.forget(cx, &slot)?;
                self.emit(cx, key, value, Some(row))?;
            }
        }
        Ok(())
    }

    fn waiting(&self) -> (Wait, &TypedStore<K, V>) {
        let (wait, rows) = self.waiting.as_ref().expect("only a join with a store holds records");
        (*wait, rows)
    }
}

/// Joins the records that were waiting for a row, when it arrives.
pub(crate) struct Release<Join>(pub(crate) Arc<Join>);

impl<K: 'static, V: 'static, Row, Out, Joiner> Observer<K, Row>
    for Release<LookupJoin<K, V, Row, Out, Joiner>>
where
    Joiner: Fn(V, Option<Row>) -> Option<Out> + Send + Sync,
{
    fn changed(&self, cx: &mut Context<'_>, key: &K, update: Update<'_, Row>) -> Outcome {
        if update.new.is_none() {
            return Ok(());
        }
        let (origin, headers) = (cx.origin, mem::take(cx.headers));
        let released = self.0.release(cx, key);
        (cx.origin, *cx.headers) = (origin, headers);
        released.or_else(|error| cx.epoch.tolerate(error))
    }
}

fn prefix(key: &[u8]) -> Scratch {
    let mut prefix = Scratch::new();
    sized::write(&mut prefix, Some(key));
    prefix
}
