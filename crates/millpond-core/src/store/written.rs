//! A table whose byte store sees each update at once, so that it can be looked up, expire, keep
//! versions, and say what a row held before.

use std::sync::Arc;

use super::{Format, Front, Scratch, Staging, TypedStore, Write, versions};
use crate::Clock;
use crate::error::{Outcome, state_error};
use crate::operator::Update;
use crate::task::Context;

pub(crate) struct WrittenTable<K, V>(pub(crate) Arc<TypedStore<K, V>>);

impl<K: 'static, V: 'static> WrittenTable<K, V> {
    /// Changes a key's value. `None` is no row, before and after.
    pub(crate) fn update(
        &self,
        cx: &mut Context<'_>,
        key: K,
        change: impl FnOnce(&mut Option<V>),
    ) -> Outcome {
        let Self(rows) = self;
        let Some(key_bytes) = rows.encode_key(cx, &key)? else {
            cx.drop_null();
            return Ok(());
        };
        let (old, timestamp) = self.read_live(cx, &key, &key_bytes)?.unzip();
        let timestamp = timestamp.unwrap_or(i64::MIN).max(cx.origin.timestamp);
        let total = rows.changed(cx, &key_bytes, Scratch::slice(&old), change)?;
        let value = rows.encode_value(cx, total.as_ref())?;
        let write = self.ranked(cx, Write::new(&key_bytes, Scratch::slice(&value), timestamp));
        rows.update(cx, (&key, total.as_ref()), &write, Scratch::slice(&old))
    }

    /// Replaces a row, whatever its timestamp was.
    pub(crate) fn set(&self, cx: &mut Context<'_>, key: &K, value: Option<&V>) -> Outcome {
        let Some(key_bytes) = self.0.encode_key(cx, key)? else {
            cx.drop_null();
            return Ok(());
        };
        let value = value.filter(|value| !self.0.codecs.value.is_absent(value));
        let bytes = self.0.encode_value(cx, value)?;
        // A value such as `()` is not absent, and yet is stored as null.
        let value = value.filter(|_| bytes.is_some());
        self.set_encoded(cx, (key, value), (&key_bytes, Scratch::slice(&bytes)))
    }

    /// The same, with the bytes at hand.
    pub(crate) fn set_encoded(
        &self,
        cx: &mut Context<'_>,
        (key, value): (&K, Option<&V>),
        (key_bytes, value_bytes): (&[u8], Option<&[u8]>),
    ) -> Outcome {
        let (Self(rows), write) = (self, Write::new(key_bytes, value_bytes, cx.origin.timestamp));
        if rows.bytes.format == Format::Versions {
            return self.add_version(cx, (key, value), &write);
        }
        if rows.subscribers.is_empty() && rows.bytes.lifetime.clock().is_none() {
            let write = self.ranked(cx, write);
            rows.bytes.check_size(cx, &write)?;
            return rows.bytes.stage(cx, &write, Staging::BLIND);
        }
        let old = self.read_live(cx, key, key_bytes)?.map(|(value, _)| value);
        let write = self.ranked(cx, write);
        rows.update(cx, (key, value), &write, Scratch::slice(&old))
    }

    /// Deletes a row that has expired, or is one too many.
    pub(crate) fn remove(
        &self,
        cx: &mut Context<'_>,
        key: &K,
        row: &Front,
        is_due: bool,
    ) -> Outcome {
        self.0.bytes.shelf(cx).tally.expired_rows += u64::from(is_due);
        // A time from the wall clock would push the event time of later steps.
        let is_event_time = is_due && self.0.bytes.lifetime.clock() == Some(Clock::Event);
        let timestamp = if is_event_time { row.time } else { row.timestamp };
        self.0.update(cx, (key, None), &Write::new(&row.key, None, timestamp), Some(&row.value))
    }

    /// A row's value and timestamp. If it has expired by this record, it is first deleted.
    fn read_live(
        &self,
        cx: &mut Context<'_>,
        key: &K,
        key_bytes: &[u8],
    ) -> Outcome<Option<(Scratch, i64)>> {
        let store = &self.0.bytes;
        if store.lifetime.clock() == Some(Clock::Event) {
            store.observe(cx)?;
        }
        let expired_to = store.lifetime.expired_to(cx, store);
        let Some(row) = store.get(cx, key_bytes)? else { return Ok(None) };
        if row.rank > expired_to {
            return Ok(Some((Scratch::of([row.value]), row.timestamp)));
        }
        let (value, timestamp, time) = (row.value.to_vec(), row.timestamp, row.rank);
        self.remove(cx, key, &Front { key: key_bytes.to_vec(), value, timestamp, time }, true)?;
        Ok(None)
    }

    fn ranked<'w>(&self, cx: &mut Context<'_>, write: Write<'w>) -> Write<'w> {
        let store = &self.0.bytes;
        write.ranked(store.lifetime.rank_of_write(cx, store, write.timestamp, None))
    }

    /// Every version must reach the changelog, so none is merged.
    fn add_version(
        &self,
        cx: &mut Context<'_>,
        (key, value): (&K, Option<&V>),
        write: &Write<'_>,
    ) -> Outcome {
        let (store, subscribers) = (&self.0.bytes, &self.0.subscribers);
        let time = store.observe(cx)?;
        if time < store.kept_from(cx) {
            cx.count_late();
            return Ok(());
        }
        store.check_size(cx, write)?;
        let latest = match subscribers.is_empty() {
            true => None,
            false => {
                versions::latest(&mut store.shelf(cx).bytes, write.key).map_err(state_error)?
            }
        };
        store.write(cx, write)?;
        let is_latest = latest.as_ref().is_none_or(|latest| latest.from <= time);
        let old_bytes = latest.and_then(|latest| latest.value);
        let wants_old = subscribers.want_old() || subscribers.latest.want_old;
        let old = self.0.decode_some(cx, write.key, old_bytes.as_deref().filter(|_| wants_old))?;
        let update = Update { new: value, old: old.as_ref(), is_latest };
        subscribers.updated(
            cx,
            key,
            update,
            time,
            is_latest && old_bytes.as_deref() != write.value,
        )?;
        if is_latest { subscribers.latest.show_at(cx, key, update, time) } else { Ok(()) }
    }
}
