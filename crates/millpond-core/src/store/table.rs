//! A table's store: decoded rows over a byte store and a changelog.

use std::mem;
use std::sync::Arc;

use millpond_batch::NewRecord;
use millpond_codec::{CodecError, Encoded, Headers, Part};
use millpond_state::MAX_KEY_BYTES;

use super::cache::{Cache, Row};
use super::format::{TIMESTAMP_BYTES, begin_row, split_row};
use super::{AnyCache, Flush};
use crate::epoch::UpdateChecks;
use crate::error::{Outcome, show_key, state_error};
use crate::operator::{Observer, StepId, Subscriber};
use crate::plan::{OutputId, Wiring};
use crate::task::{Context, Origin};
use crate::topology::{BoundCodecs, Codecs};
use crate::{Emit, TaskError, TopologyError};

/// What an allocator and the cache's index add to each row.
const ROW_OVERHEAD_BYTES: usize = 24;

/// The logic of one store. Its rows are in each task, at `index`.
pub(crate) struct TableStore<K, V> {
    step: StepId,
    index: usize,
    name: String,
    changelog_name: Arc<str>,
    changelog: Option<OutputId>,
    pub(crate) codecs: BoundCodecs<K, V>,
    on_every_update: Vec<Arc<dyn Observer<K, V>>>,
    on_flush: Vec<Arc<dyn Observer<K, V>>>,
}

impl<K: Send + 'static, V: Send + 'static> TableStore<K, V> {
    pub(crate) fn wire(
        wiring: &mut Wiring<'_>,
        codecs: &Codecs<K, V>,
    ) -> Result<Arc<Self>, TopologyError> {
        let changelog_name = wiring.changelog_name();
        let (name, options) = wiring.store();
        let subscribers = wiring.children::<Subscriber<K, V>>();
        let observers = |emit| {
            let wanting = subscribers.iter().filter(|subscriber| subscriber.emit == emit);
            wanting.map(|subscriber| Arc::clone(&subscriber.observer)).collect()
        };
        let table = Arc::new(Self {
            step: wiring.step(),
            index: wiring.store_index(),
            name: name.to_owned(),
            codecs: wiring.bind(codecs, &changelog_name)?,
            changelog: options.logged.then(|| wiring.output(&changelog_name)),
            changelog_name: changelog_name.into(),
            on_every_update: observers(Emit::EveryUpdate),
            on_flush: observers(Emit::Latest),
        });
        wiring.add_store(table.clone());
        Ok(table)
    }

    /// Changes a key's value in place. `None` is no row, before and after.
    #[inline]
    pub(crate) fn update(
        &self,
        cx: &mut Context<'_>,
        key: K,
        change: impl FnOnce(&mut Option<V>),
    ) -> Outcome {
        cx.enter(self.step);
        cx.with_cache(self.index, |cache: &mut Cache<K, V>, cx| {
            let Some(at) = self.load(cx, cache, key)? else { return Ok(()) };
            let row = &mut cache.rows[at];
            let earlier_timestamp = if row.value.is_some() { row.timestamp } else { i64::MIN };
            let apply = |value: &mut Option<V>| {
                change(value);
                value.take_if(|value| self.codecs.value.is_absent(value));
            };
            if cx.epoch.update_checks == UpdateChecks::AtFlush {
                apply(&mut row.value);
            } else if !self.apply_or_undo(cx, &row.key_bytes, &mut row.value, apply)? {
                return Ok(());
            }

            cx.epoch.counts.merged_updates += u64::from(row.update > 0);
            cache.updates += 1;
            row.update = cache.updates;
            row.timestamp = earlier_timestamp.max(cx.origin.timestamp);
            (row.input, row.offset) = (cx.origin.input, cx.origin.offset);
            // A value that owns memory may have grown, by about as much as the record brought.
            let mut grown = if mem::needs_drop::<V>() { cx.input_bytes } else { 0 };
            if cx.headers.is_empty() || self.on_flush.is_empty() {
                row.headers = None;
            } else if row.headers.replace(Box::new(cx.headers.clone())).is_none() {
                grown += cx.headers.memory_bytes();
            }
            cache.bytes += grown;
            cx.epoch.cached_bytes += grown;

            let record_timestamp = mem::replace(&mut cx.origin.timestamp, row.timestamp);
            for observer in &self.on_every_update {
                observer.changed(cx, &row.key, row.value.as_ref())?;
            }
            cx.origin.timestamp = record_timestamp;
            Ok(())
        })
    }

    /// Finds a key's row, reading it from the byte store on its first use in the epoch.
    ///
    /// Gives `None` for a key that cannot have a row.
    #[inline]
    fn load(
        &self,
        cx: &mut Context<'_>,
        cache: &mut Cache<K, V>,
        key: K,
    ) -> Outcome<Option<usize>> {
        let key_bytes = &mut cx.epoch.scratch.key;
        key_bytes.clear();
        match self.codecs.key.encode(&key, key_bytes, &mut Headers::new()) {
            Ok(Encoded::Bytes) if key_bytes.len() <= MAX_KEY_BYTES => {}
            unusable => return self.refuse_key(cx, unusable).map(|()| None),
        }
        let hash = match cache.find(key_bytes) {
            Ok(at) => return Ok(Some(at)),
            Err(hash) => hash,
        };
        let store = &mut cx.stores[self.index].as_mut().expect("a fed store is open").bytes;
        let stored = store.get(key_bytes).map_err(state_error)?;
        let bytes = size_of::<Row<K, V>>() + ROW_OVERHEAD_BYTES + 2 * key_bytes.len();
        let bytes = bytes + stored.map_or(0, <[u8]>::len);
        let stored = stored.map(|row| self.decode_row(cx.partition, key_bytes, row)).transpose()?;
        cache.bytes += bytes;
        cx.epoch.cached_bytes += bytes;
        Ok(Some(cache.insert(hash, key, key_bytes, stored)))
    }

    #[cold]
    fn refuse_key(&self, cx: &mut Context<'_>, encoded: Result<Encoded, CodecError>) -> Outcome {
        let error = match encoded {
            Ok(Encoded::Null) => {
                cx.drop_null();
                return Ok(());
            }
            Ok(Encoded::Bytes) => TaskError::KeyTooLong {
                record: cx.record_id(),
                store: self.name.clone(),
                bytes: cx.epoch.scratch.key.len(),
            },
            Err(cause) => self.unencodable(cx, Part::Key, cause),
        };
        cx.epoch.reject(error)
    }

    /// Applies a change, and takes it back if its result could not be stored.
    ///
    /// Waiting for the flush to find out would cost every update that was merged with this one.
    fn apply_or_undo(
        &self,
        cx: &mut Context<'_>,
        key: &[u8],
        value: &mut Option<V>,
        change: impl FnOnce(&mut Option<V>),
    ) -> Outcome<bool> {
        let mut undo = mem::take(&mut cx.epoch.scratch.undo);
        let mut redo = mem::take(&mut cx.epoch.scratch.value);
        let before = self.encode_row(cx, key, 0, value.as_ref(), &mut undo)?;
        let decode = |row: Option<&[u8]>, partition| {
            row.map(|row| Ok(self.decode_row(partition, key, row)?.1)).transpose()
                as Outcome<Option<V>>
        };
        change(value);
        let applied = match self.encode_row(cx, key, 0, value.as_ref(), &mut redo) {
            Ok(after) => {
                if cx.epoch.update_checks == UpdateChecks::RoundTrip {
                    *value = decode(after, cx.partition)?;
                }
                true
            }
            Err(error) => {
                cx.epoch.reject(*error)?;
                *value = decode(before, cx.partition)?;
                false
            }
        };
        (cx.epoch.scratch.undo, cx.epoch.scratch.value) = (undo, redo);
        Ok(applied)
    }

    /// Encodes a row into `buffer`, and checks that the changelog will take it.
    #[inline]
    fn encode_row<'a>(
        &self,
        cx: &Context<'_>,
        key: &[u8],
        timestamp: i64,
        value: Option<&V>,
        buffer: &'a mut Vec<u8>,
    ) -> Outcome<Option<&'a [u8]>> {
        let Some(value) = value else { return Ok(None) };
        begin_row(buffer, timestamp);
        let encoded = self.codecs.value.encode(value, buffer, &mut Headers::new());
        if encoded.map_err(|cause| self.unencodable(cx, Part::Value, cause))? == Encoded::Null {
            return Ok(None);
        }
        if let Some(changelog) = self.changelog {
            let record = NewRecord::new(timestamp, Some(key), Some(&buffer[TIMESTAMP_BYTES..]));
            let fits = cx.epoch.output.check_size(changelog, &record);
            fits.map_err(|oversized| oversized.caused_by(cx.record_id()))?;
        }
        Ok(Some(buffer))
    }

    pub(crate) fn decode_row(&self, partition: i32, key: &[u8], row: &[u8]) -> Outcome<(i64, V)> {
        let decode = || {
            let (timestamp, value) =
                split_row(row).ok_or_else(|| CodecError::new("it has no timestamp"))?;
            Ok((timestamp, self.codecs.value.decode(Some(value), &Headers::new())?))
        };
        decode().map_err(|cause| {
            let (store, key) = (self.name.clone(), show_key(Some(key)));
            Box::new(TaskError::UndecodableState { store, partition, key, cause })
        })
    }

    fn write(&self, cx: &mut Context<'_>, row: &Row<K, V>, buffer: &mut Vec<u8>) -> Outcome {
        let key = &row.key_bytes[..];
        let encoded = self.encode_row(cx, key, row.timestamp, row.value.as_ref(), buffer)?;
        let store = &mut cx.stores[self.index].as_mut().expect("a fed store is open").bytes;
        match encoded {
            Some(bytes) => store.put(key, bytes).map_err(state_error)?,
            None => store.delete(key).map_err(state_error)?,
        }
        let value = encoded.map(|bytes| &bytes[TIMESTAMP_BYTES..]);
        let record = NewRecord::new(row.timestamp, Some(key), value);
        match self.changelog {
            Some(changelog) => cx.epoch.output.write(changelog, cx.partition, &record)?,
            None => cx.epoch.unlogged_bytes += record.size_bound(),
        }
        Ok(())
    }

    #[cold]
    fn unencodable(&self, cx: &Context<'_>, part: Part, cause: CodecError) -> TaskError {
        let topic = Arc::clone(&self.changelog_name);
        TaskError::Unencodable { record: cx.record_id(), topic, part, cause }
    }
}

impl<K: Send + 'static, V: Send + 'static> Flush for TableStore<K, V> {
    fn new_cache(&self) -> AnyCache {
        Box::new(Cache::<K, V>::new())
    }

    fn flush(&self, cx: &mut Context<'_>) -> Outcome {
        let origin = |row: &Row<K, V>| Origin {
            input: row.input,
            offset: row.offset,
            timestamp: row.timestamp,
        };
        cx.enter(self.step);
        cx.with_cache(self.index, |cache: &mut Cache<K, V>, cx| {
            let changed = cache.changed();
            let mut buffer = mem::take(&mut cx.epoch.scratch.value);
            for row in changed.iter().map(|&at| &cache.rows[at]) {
                cx.origin = origin(row);
                self.write(cx, row, &mut buffer)?;
            }
            cx.epoch.scratch.value = buffer;

            cx.input_bytes = cache.bytes / cache.rows.len().max(1);
            cx.epoch.cached_bytes -= cache.bytes;
            for at in changed {
                let row = &mut cache.rows[at];
                cx.epoch.probe.note_record();
                cx.origin = origin(row);
                match row.headers.take() {
                    Some(headers) => *cx.headers = *headers,
                    None => cx.headers.truncate(0),
                }
                for observer in &self.on_flush {
                    observer.changed(cx, &row.key, row.value.as_ref())?;
                }
            }
            cache.clear();
            Ok(())
        })
    }
}
