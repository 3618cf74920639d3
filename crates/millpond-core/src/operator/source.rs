use millpond_batch::Record;
use millpond_codec::{Headers, Part};

use super::{Next, StepId};
use crate::TaskError;
use crate::error::Outcome;
use crate::task::Context;
use crate::time::UNKNOWN;
use crate::topology::{BoundCodecs, EventTime};

/// Where bytes become typed records.
pub(crate) trait Decode: Send + Sync {
    fn receive(&self, cx: &mut Context<'_>, record: &Record<'_>) -> Outcome;

    /// The event time that the record will be given, if that is not its timestamp.
    fn time_of(&self, cx: &Context<'_>, record: &Record<'_>) -> Option<i64>;
}

pub(crate) struct Source<K, V> {
    pub(crate) step: StepId,
    pub(crate) codecs: BoundCodecs<K, V>,
    pub(crate) event_time: Option<EventTime<K, V>>,
    pub(crate) next: Next<K, V>,
}

impl<K: 'static, V: 'static> Decode for Source<K, V> {
    fn receive(&self, cx: &mut Context<'_>, record: &Record<'_>) -> Outcome {
        cx.enter(self.step);
        cx.origin.timestamp = record.timestamp;
        let (part, cause) = match self.codecs.key.decode(record.key, cx.headers) {
            Ok(key) => match self.codecs.value.decode(record.value, cx.headers) {
                Ok(value) => return self.pass_on(cx, key, value),
                Err(cause) => (Part::Value, cause),
            },
            Err(cause) => (Part::Key, cause),
        };
        cx.epoch.reject(TaskError::Undecodable { record: cx.record_id(), part, cause })
    }

    /// A record that will be refused may as well go first.
    fn time_of(&self, cx: &Context<'_>, record: &Record<'_>) -> Option<i64> {
        let event_time = self.event_time.as_ref()?;
        cx.enter(self.step);
        let mut headers = Headers::new();
        record.headers.iter().for_each(|(name, value)| headers.push(name, value));
        let key = self.codecs.key.decode(record.key, &headers).ok();
        let value = self.codecs.value.decode(record.value, &headers).ok();
        Some(key.zip(value).and_then(|(key, value)| event_time(&key, &value)).unwrap_or(UNKNOWN))
    }
}

impl<K, V> Source<K, V> {
    #[inline]
    fn pass_on(&self, cx: &mut Context<'_>, key: K, value: V) -> Outcome {
        if let Some(event_time) = &self.event_time {
            cx.origin.timestamp = event_time(&key, &value).unwrap_or(UNKNOWN);
            if let Err(error) = cx.event_time() {
                return cx.epoch.tolerate(error);
            }
        }
        cx.time.note_read(cx.origin, cx.wall_ms);
        self.next.push(cx, key, value)
    }
}
