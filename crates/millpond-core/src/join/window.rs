//! Two streams joined within a window.
//!
//! Each side keeps its records in a window store. In a left or an outer join, those with no match
//! so far are also in a shared store, as Java has them: under `time side key`, a list of
//! `side value`.

use std::ops::Bound::{Excluded, Included};
use std::sync::Arc;
use std::{iter, mem};

use millpond_codec::{Codec, CodecError, Headers, Windowed};

use crate::error::Outcome;
use crate::operator::{Next, Step, StepId, Sweep};
use crate::sized;
use crate::store::{Cursor, Front, LoggedStore, Scratch, Slot, Staging, TypedStore, Write};
use crate::task::Context;
use crate::time::Alarm;

const LEFT: u8 = 1;
const RIGHT: u8 = 0;
/// Says that each item of a list has its length before it.
const SIZED_LIST: u8 = 1;
const LIST_HEADER_BYTES: usize = 1 + size_of::<i32>();

pub(crate) type Joiner<L, R, Out> = Arc<dyn Fn(Option<&L>, Option<&R>) -> Out + Send + Sync>;

pub(crate) struct Side<K, V> {
    pub(crate) rows: Arc<TypedStore<Windowed<K>, V>>,
    /// How much later than one of its records a match may be.
    pub(crate) reach: i64,
    /// Whether a record with no match comes out alone.
    pub(crate) is_preserved: bool,
}

pub(crate) struct WindowJoin<K, L, R, Out> {
    pub(crate) step: StepId,
    pub(crate) keys: Arc<dyn Codec<K>>,
    pub(crate) left: Side<K, L>,
    pub(crate) right: Side<K, R>,
    pub(crate) unmatched: Option<LoggedStore>,
    pub(crate) joiner: Joiner<L, R, Out>,
    pub(crate) next: Next<K, Out>,
}

pub(crate) struct Left<Join>(pub(crate) Arc<Join>);
pub(crate) struct Right<Join>(pub(crate) Arc<Join>);

impl<K: Clone + 'static, L: 'static, R: 'static, Out> Step<K, L>
    for Left<WindowJoin<K, L, R, Out>>
{
    fn push(&self, cx: &mut Context<'_>, key: K, value: L) -> Outcome {
        let Self(join) = self;
        let combine = |other: Option<&R>| (join.joiner)(Some(&value), other);
        let taken = join.take(cx, (LEFT, &join.left, &join.right), (key, &value), combine);
        taken.or_else(|error| cx.epoch.tolerate(error))
    }
}

impl<K: Clone + 'static, L: 'static, R: 'static, Out> Step<K, R>
    for Right<WindowJoin<K, L, R, Out>>
{
    fn push(&self, cx: &mut Context<'_>, key: K, value: R) -> Outcome {
        let Self(join) = self;
        let combine = |other: Option<&L>| (join.joiner)(other, Some(&value));
        let taken = join.take(cx, (RIGHT, &join.right, &join.left), (key, &value), combine);
        taken.or_else(|error| cx.epoch.tolerate(error))
    }
}

impl<K: Clone + 'static, L: 'static, R: 'static, Out> WindowJoin<K, L, R, Out> {
    /// Gives the records that can no longer be matched.
    pub(crate) fn sweep(self: &Arc<Self>) -> Option<impl Alarm + use<K, L, R, Out>> {
        let (join, store) = (Arc::clone(self), self.unmatched.clone()?);
        let unmatched = store.clone();
        let remove = move |cx: &mut Context<'_>, front: Front, _| {
            unmatched.stage(cx, &Write::new(&front.key, None, front.timestamp), Staging::BLIND)?;
            let undecodable =
                |cx: &Context<'_>, it| unmatched.undecodable(cx.partition, &front.key, it);
            let split = split_unmatched(&front.key, &front.value);
            let (time, side, key, values) = split
                .ok_or_else(|| undecodable(cx, CodecError::new("it is not a list of records")))?;
            let key =
                join.keys.decode(Some(key), &Headers::new()).map_err(|it| undecodable(cx, it))?;
            cx.origin.timestamp = time;
            values.into_iter().try_for_each(|value| {
                let (at, slot) = (cx.partition, &front.key);
                let alone = match side {
                    LEFT => {
                        (join.joiner)(Some(&join.left.rows.decode_value(at, slot, value)?), None)
                    }
                    _ => (join.joiner)(None, Some(&join.right.rows.decode_value(at, slot, value)?)),
                };
                join.miss(cx, key.clone(), alone)
            })
        };
        Some(Sweep { step: self.step, store, remove })
    }

    /// Looks for matches among the other side's records, oldest first, and then keeps the record.
    fn take<V: 'static, Other: 'static>(
        &self,
        cx: &mut Context<'_>,
        (side, this, other): (u8, &Side<K, V>, &Side<K, Other>),
        (key, value): (K, &V),
        combine: impl Fn(Option<&Other>) -> Out,
    ) -> Outcome {
        cx.enter(self.step);
        // As in Java, a record with a null key or value moves the clock too.
        self.unmatched.iter().try_for_each(|unmatched| unmatched.observe(cx).map(drop))?;
        let store = &this.rows.bytes;
        let key_bytes = store.encode_key(cx, &*self.keys, &key)?;
        let (key_bytes, bytes) = match (key_bytes, this.rows.encode_value(cx, Some(value))?) {
            (Some(key_bytes), Some(bytes)) => (key_bytes, bytes),
            (None, Some(_)) if this.is_preserved => return self.miss(cx, key, combine(None)),
            _ => {
                cx.drop_null();
                return Ok(());
            }
        };
        let time = cx.event_time()?;
        let slot = Slot::window(&key_bytes, time, store.next_serial(cx));
        let write = Write::new(&slot, Some(&bytes), time);
        store.check_size(cx, &write)?;

        let is_matched =
            self.emit_matches(cx, (side, this.reach, other), (&key, &key_bytes), &combine)?;
        match self.unmatched.as_ref().filter(|_| this.is_preserved && !is_matched) {
            Some(unmatched) if time + this.reach < unmatched.timeline(cx).now() => {
                self.miss(cx, key, combine(None))?;
            }
            Some(unmatched) => {
                add_unmatched(cx, unmatched, (side, this.reach), &key_bytes, &bytes)?
            }
            None => {}
        }
        if store.observe(cx)? < store.kept_from(cx) {
            cx.count_late();
            return Ok(());
        }
        store.write(cx, &write)
    }

    fn emit_matches<Other: 'static>(
        &self,
        cx: &mut Context<'_>,
        (side, reach, other): (u8, i64, &Side<K, Other>),
        (key, key_bytes): (&K, &[u8]),
        combine: impl Fn(Option<&Other>) -> Out,
    ) -> Outcome<bool> {
        let (store, time) = (&other.rows.bytes, cx.origin.timestamp);
        let from = Slot::bound(key_bytes, (time - other.reach).max(store.kept_from(cx)));
        let to = Slot::bound(key_bytes, time + reach + 1);
        let mut matches = Cursor::new(store, (Included(from.to_vec()), Excluded(to.to_vec())));
        let mut is_matched = false;
        while let Some((slot, stored)) = matches.next(cx, store)? {
            cx.epoch.probe.note_record();
            let row = store.format.row(&stored);
            let other_time = store.format.time(&slot, row.timestamp, row.rank);
            if let Some(unmatched) = self.unmatched.as_ref().filter(|_| other.is_preserved) {
                let entry = unmatched_key(other_time, LEFT + RIGHT - side, key_bytes);
                if unmatched.get(cx, &entry)?.is_some() {
                    unmatched.stage(cx, &Write::new(&entry, None, time), Staging::BLIND)?;
                }
            }
            let joined = combine(Some(&other.rows.decode_value(cx.partition, &slot, row.value)?));
            let own = mem::replace(&mut cx.origin.timestamp, time.max(other_time));
            self.next.push(cx, key.clone(), joined)?;
            (cx.origin.timestamp, is_matched) = (own, true);
        }
        Ok(is_matched)
    }

    fn miss(&self, cx: &mut Context<'_>, key: K, alone: Out) -> Outcome {
        cx.epoch.counts.misses += 1;
        self.next.push(cx, key, alone)
    }
}

fn unmatched_key(time: i64, side: u8, key: &[u8]) -> Scratch {
    Scratch::of([&time.to_be_bytes(), &[side], key])
}

fn add_unmatched(
    cx: &mut Context<'_>,
    store: &LoggedStore,
    (side, reach): (u8, i64),
    key: &[u8],
    value: &[u8],
) -> Outcome {
    let time = cx.origin.timestamp;
    let entry = unmatched_key(time, side, key);
    let earlier = store.get(cx, &entry)?.map(|row| row.value);
    let how = Staging { may_have_row: earlier.is_some(), ..Staging::BLIND };
    let (count, items) = earlier.and_then(split_list).unwrap_or_default();
    let mut list = Scratch::of([&[SIZED_LIST], &count.saturating_add(1).to_be_bytes(), items]);
    sized::write(&mut list, Some(&Scratch::of([&[side], value])));
    let write = Write::new(&entry, Some(&list), time).ranked(time + reach);
    store.check_size(cx, &write)?;
    store.stage(cx, &write, how)
}

/// The count, and the items.
fn split_list(list: &[u8]) -> Option<(i32, &[u8])> {
    let ([_, count @ ..], items) = list.split_first_chunk::<LIST_HEADER_BYTES>()?;
    Some((i32::from_be_bytes(*count), items))
}

/// The time, the side, the key and the values.
type Unmatched<'a> = (i64, u8, &'a [u8], Vec<&'a [u8]>);

fn split_unmatched<'a>(mut key: &'a [u8], list: &'a [u8]) -> Option<Unmatched<'a>> {
    let (time, [side]) = (sized::read_fixed(&mut key)?, sized::read_fixed(&mut key)?);
    let (_, mut items) = split_list(list)?;
    let values = iter::from_fn(|| (!items.is_empty()).then(|| sized::read(&mut items)??.get(1..)));
    Some((i64::from_be_bytes(time), side, key, values.collect::<Option<_>>()?))
}
