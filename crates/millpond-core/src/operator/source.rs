use millpond_batch::Record;
use millpond_codec::Part;

use super::{Next, StepId};
use crate::TaskError;
use crate::error::Outcome;
use crate::task::Context;
use crate::topology::BoundCodecs;

/// Where bytes become typed records.
pub(crate) trait Decode: Send + Sync {
    fn receive(&self, cx: &mut Context<'_>, record: &Record<'_>) -> Outcome;
}

pub(crate) struct Source<K, V> {
    pub(crate) step: StepId,
    pub(crate) codecs: BoundCodecs<K, V>,
    pub(crate) next: Next<K, V>,
}

impl<K: 'static, V: 'static> Decode for Source<K, V> {
    fn receive(&self, cx: &mut Context<'_>, record: &Record<'_>) -> Outcome {
        cx.enter(self.step);
        let (part, cause) = match self.codecs.key.decode(record.key, cx.headers) {
            Ok(key) => match self.codecs.value.decode(record.value, cx.headers) {
                Ok(value) => return self.next.push(cx, key, value),
                Err(cause) => (Part::Value, cause),
            },
            Err(cause) => (Part::Key, cause),
        };
        cx.epoch.reject(TaskError::Undecodable { record: cx.record_id(), part, cause })
    }
}
