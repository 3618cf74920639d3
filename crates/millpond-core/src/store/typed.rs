//! A store with its codecs, and the steps that follow it.

use std::sync::Arc;

use millpond_codec::{Codec, CodecError, Encoded, Headers, Part};

use super::{AnyCache, Flush, LoggedStore, Scratch, Staging, Write, scan_all};
use crate::TaskError;
use crate::error::{Outcome, show_key, state_error};
use crate::operator::{StepId, Subscribers, Update};
use crate::task::Context;
use crate::topology::BoundCodecs;

/// `K` is the key as the changelog has it, so it includes any window.
///
/// As it stands, every write is encoded at once, which lets scans and clocks see it.
pub(crate) struct TypedStore<K, V> {
    pub(crate) step: StepId,
    pub(crate) bytes: LoggedStore,
    pub(crate) codecs: BoundCodecs<K, V>,
    pub(crate) subscribers: Subscribers<K, V>,
}

impl LoggedStore {
    /// Gives `None` for a null key.
    #[inline]
    pub(crate) fn encode_key<K: 'static>(
        &self,
        cx: &Context<'_>,
        codec: &dyn Codec<K>,
        key: &K,
    ) -> Outcome<Option<Scratch>> {
        let bytes = self.encode(cx, Part::Key, codec, key)?;
        self.check_key(
            cx,
            Scratch::slice(&bytes).unwrap_or_default(),
            self.format.max_key_bytes(),
        )?;
        Ok(bytes)
    }

    #[inline]
    pub(super) fn check_key(&self, cx: &Context<'_>, key: &[u8], limit: usize) -> Outcome {
        if key.len() <= limit {
            return Ok(());
        }
        let (record, store) = (cx.record_id(), self.name.to_string());
        Err(Box::new(TaskError::KeyTooLong { record, store, bytes: key.len(), limit }))
    }

    #[inline]
    fn encode<T: 'static>(
        &self,
        cx: &Context<'_>,
        part: Part,
        codec: &dyn Codec<T>,
        value: &T,
    ) -> Outcome<Option<Scratch>> {
        let mut bytes = Scratch::new();
        match codec.encode(value, &mut bytes, &mut Headers::new()) {
            Ok(encoded) => Ok((encoded == Encoded::Bytes).then_some(bytes)),
            Err(cause) => {
                let (record, topic) = (cx.record_id(), Arc::clone(&self.changelog_name));
                Err(Box::new(TaskError::Unencodable { record, topic, part, cause }))
            }
        }
    }

    #[cold]
    pub(crate) fn undecodable(
        &self,
        partition: i32,
        key: &[u8],
        cause: CodecError,
    ) -> Box<TaskError> {
        let (store, key) = (self.name.to_string(), show_key(Some(key)));
        Box::new(TaskError::UndecodableState { store, partition, key, cause })
    }
}

impl<K: 'static, V: 'static> TypedStore<K, V> {
    #[inline]
    pub(crate) fn encode_key(&self, cx: &Context<'_>, key: &K) -> Outcome<Option<Scratch>> {
        self.bytes.encode_key(cx, &*self.codecs.key, key)
    }

    /// Gives `None` for a value that deletes its row.
    #[inline]
    pub(crate) fn encode_value(
        &self,
        cx: &Context<'_>,
        value: Option<&V>,
    ) -> Outcome<Option<Scratch>> {
        let Some(value) = value else { return Ok(None) };
        self.bytes.encode(cx, Part::Value, &*self.codecs.value, value)
    }

    pub(crate) fn decode_key(&self, partition: i32, key: &[u8]) -> Outcome<K> {
        let decoded = self.codecs.key.decode(Some(key), &Headers::new());
        decoded.map_err(|cause| self.bytes.undecodable(partition, key, cause))
    }

    #[inline]
    pub(crate) fn decode_value(&self, partition: i32, key: &[u8], value: &[u8]) -> Outcome<V> {
        let decoded = self.codecs.value.decode(Some(value), &Headers::new());
        decoded.map_err(|cause| self.bytes.undecodable(partition, key, cause))
    }

    #[inline]
    pub(crate) fn decode_some(
        &self,
        cx: &Context<'_>,
        key: &[u8],
        value: Option<&[u8]>,
    ) -> Outcome<Option<V>> {
        value.map(|value| self.decode_value(cx.partition, key, value)).transpose()
    }

    pub(crate) fn decode(&self, partition: i32, key: &[u8], value: &[u8]) -> Outcome<(K, V)> {
        Ok((self.decode_key(partition, key)?, self.decode_value(partition, key, value)?))
    }

    /// Every row in the task's partition that has not expired, once the store has been flushed.
    pub(crate) fn live_rows(&self, cx: &mut Context<'_>) -> Outcome<Vec<(K, V)>> {
        let (format, partition, mut rows) = (self.bytes.format, cx.partition, Vec::new());
        if cx.stores[self.bytes.index].is_none() {
            return Ok(rows);
        }
        let is_live = self.bytes.liveness(cx);
        for entry in scan_all(&mut self.bytes.shelf(cx).bytes, format) {
            let (key, stored) = entry.map_err(state_error)?;
            let (key, row) = (format.logged_key(&key), format.row(&stored));
            if is_live(&key, row) {
                rows.push(self.decode(partition, &key, row.value)?);
            }
        }
        Ok(rows)
    }

    /// Sets a row with the record's timestamp, in a store that no step follows.
    pub(crate) fn put(
        &self,
        cx: &mut Context<'_>,
        key: &[u8],
        value: Option<&V>,
        rank: i64,
    ) -> Outcome {
        let value = self.encode_value(cx, value)?;
        let write = Write::new(key, Scratch::slice(&value), cx.origin.timestamp).ranked(rank);
        self.bytes.check_size(cx, &write)?;
        self.bytes.stage(cx, &write, Staging::BLIND)
    }

    /// Runs a closure of the user's on a value, in which an absent result is no value.
    #[inline]
    pub(crate) fn change(&self, value: &mut Option<V>, change: impl FnOnce(&mut Option<V>)) {
        change(value);
        value.take_if(|value| self.codecs.value.is_absent(value));
    }

    /// The value in `old`, after `change`.
    pub(crate) fn changed(
        &self,
        cx: &Context<'_>,
        key: &[u8],
        old: Option<&[u8]>,
        change: impl FnOnce(&mut Option<V>),
    ) -> Outcome<Option<V>> {
        let mut value = self.decode_some(cx, key, old)?;
        self.change(&mut value, change);
        Ok(value)
    }

    /// Makes a change to a row that held `old`, and tells those who want each update.
    pub(crate) fn update(
        &self,
        cx: &mut Context<'_>,
        (key, value): (&K, Option<&V>),
        write: &Write<'_>,
        old: Option<&[u8]>,
    ) -> Outcome {
        self.bytes.check_size(cx, write)?;
        let Subscribers { latest, .. } = &self.subscribers;
        let (may_have_row, keeps_headers) = (old.is_some(), !latest.is_empty());
        let how = Staging { may_have_row, keeps_headers, old: old.filter(|_| latest.want_old) };
        self.bytes.stage(cx, write, how)?;
        let was = self.decode_some(cx, write.key, old.filter(|_| self.subscribers.want_old()))?;
        let update = Update::to(value).from(was.as_ref());
        self.subscribers.updated(cx, key, update, write.timestamp, old != write.value)
    }
}

impl<K: 'static, V: 'static> Flush for TypedStore<K, V> {
    fn new_cache(&self) -> Option<AnyCache> {
        None
    }

    fn flush(&self, cx: &mut Context<'_>) -> Outcome {
        self.bytes.drain(cx, |cx, row| {
            if self.subscribers.latest.is_empty() {
                return Ok(());
            }
            cx.enter(self.step);
            let key = self.decode_key(cx.partition, &row.key_bytes)?;
            let value = row.value.as_ref().map(|staged| &staged.value[..]);
            let new = self.decode_some(cx, &row.key_bytes, value)?;
            let old = self.decode_some(cx, &row.key_bytes, row.key.as_deref())?;
            self.subscribers.latest.show(cx, &key, Update::to(new.as_ref()).from(old.as_ref()))
        })
    }
}
