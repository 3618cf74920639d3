//! The steps that replace a table's rows: from a topic, from a stream, or from another table.

use std::sync::Arc;

use millpond_batch::Record;
use millpond_codec::{Headers, Part};

use super::{Decode, Observer, Step, Update};
use crate::error::Outcome;
use crate::store::WrittenTable;
use crate::task::Context;
use crate::time::{UNKNOWN, is_valid};
use crate::topology::{BoundCodecs, EventTime};
use crate::{RecordId, TaskError};

/// Judges the records of a table's topic, in the same way live and in a restore.
pub(crate) struct RowReader<K, V> {
    pub(crate) store: String,
    pub(crate) max_key_bytes: usize,
    pub(crate) codecs: BoundCodecs<K, V>,
    pub(crate) event_time: Option<EventTime<K, V>>,
}

/// A record of a table's topic. Its bytes are stored as they came.
pub(crate) struct ReadRow<'a, K, V> {
    pub(crate) key: K,
    pub(crate) value: Option<V>,
    pub(crate) key_bytes: &'a [u8],
    pub(crate) value_bytes: Option<&'a [u8]>,
    pub(crate) timestamp: i64,
}

impl<K: 'static, V: 'static> RowReader<K, V> {
    /// Gives `None` for a null key. Codecs get no headers, since a store keeps none.
    pub(crate) fn read<'a>(
        &self,
        record: &Record<'a>,
        id: impl Fn() -> RecordId,
        wall_ms: i64,
    ) -> Outcome<Option<ReadRow<'a, K, V>>> {
        let Some(key_bytes) = record.key else { return Ok(None) };
        if key_bytes.len() > self.max_key_bytes {
            let (store, bytes, limit) = (self.store.clone(), key_bytes.len(), self.max_key_bytes);
            return Err(Box::new(TaskError::KeyTooLong { record: id(), store, bytes, limit }));
        }
        let (BoundCodecs { key, value: values }, headers) = (&self.codecs, Headers::new());
        let undecodable = |part, cause| TaskError::Undecodable { record: id(), part, cause };
        let key = key.decode(Some(key_bytes), &headers).map_err(|it| undecodable(Part::Key, it))?;
        let value = record.value.map(|bytes| values.decode(Some(bytes), &headers)).transpose();
        let value = value.map_err(|cause| undecodable(Part::Value, cause))?;
        let value = value.filter(|value| !values.is_absent(value));
        let mut timestamp = record.timestamp;
        if let Some((event_time, value)) = self.event_time.as_ref().zip(value.as_ref()) {
            timestamp = event_time(&key, value).unwrap_or(UNKNOWN);
            if !is_valid(timestamp, wall_ms) {
                let step = format!("table `{}`", self.store);
                return Err(Box::new(TaskError::InvalidTime {
                    record: id(),
                    step,
                    time: timestamp,
                }));
            }
        }
        let value_bytes = record.value.filter(|_| value.is_some());
        Ok(Some(ReadRow { key, value, key_bytes, value_bytes, timestamp }))
    }
}

pub(crate) struct TableSource<K, V> {
    pub(crate) reader: Arc<RowReader<K, V>>,
    pub(crate) table: Arc<WrittenTable<K, V>>,
}

impl<K: 'static, V: 'static> Decode for TableSource<K, V> {
    fn receive(&self, cx: &mut Context<'_>, record: &Record<'_>) -> Outcome {
        cx.enter(self.table.0.step);
        let outcome = self.reader.read(record, || cx.record_id(), cx.wall_ms).and_then(|row| {
            let Some(ReadRow { key, value, key_bytes, value_bytes, timestamp }) = row else {
                cx.drop_null();
                return Ok(());
            };
            cx.origin.timestamp = timestamp;
            cx.time.note_read(cx.origin, cx.wall_ms);
            self.table.set_encoded(cx, (&key, value.as_ref()), (key_bytes, value_bytes))
        });
        outcome.or_else(|error| cx.epoch.tolerate(error))
    }

    fn time_of(&self, cx: &Context<'_>, record: &Record<'_>) -> Option<i64> {
        self.reader.event_time.as_ref()?;
        cx.enter(self.table.0.step);
        let row = self.reader.read(record, || cx.record_id(), cx.wall_ms);
        Some(row.ok().flatten().map_or(UNKNOWN, |row| row.timestamp))
    }
}

/// Makes each record, or each update of another table, its key's row.
pub(crate) struct Upsert<K, V>(pub(crate) Arc<WrittenTable<K, V>>);

impl<K: 'static, V: 'static> Step<K, Option<V>> for Upsert<K, V> {
    fn push(&self, cx: &mut Context<'_>, key: K, value: Option<V>) -> Outcome {
        self.changed(cx, &key, Update::to(value.as_ref()))
    }
}

impl<K: 'static, V: 'static> Observer<K, V> for Upsert<K, V> {
    fn changed(&self, cx: &mut Context<'_>, key: &K, update: Update<'_, V>) -> Outcome {
        let Self(table) = self;
        cx.enter(table.0.step);
        if !update.is_latest && !table.0.bytes.format.has_versions() {
            return Ok(());
        }
        table.set(cx, key, update.new).or_else(|error| cx.epoch.tolerate(error))
    }
}
