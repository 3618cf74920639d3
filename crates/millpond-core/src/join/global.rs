use millpond_codec::{Encoded, Headers, Part};

use crate::TaskError;
use crate::error::{Outcome, show_key};
use crate::store::{Scratch, global};
use crate::task::Context;
use crate::topology::BoundCodecs;

/// Reads the instance's copy of a global table.
pub struct GlobalReader<K, V> {
    /// An index into the plan's globals.
    pub(crate) index: usize,
    pub(crate) codecs: BoundCodecs<K, V>,
}

impl<K: 'static, V: 'static> GlobalReader<K, V> {
    /// The outer `None` is for a null key.
    pub(crate) fn get(&self, cx: &Context<'_>, key: &K) -> Outcome<Option<Option<V>>> {
        let (plan, mut bytes) = (&cx.epoch.plan.globals[self.index], Scratch::new());
        let encoded =
            self.codecs.key.encode(key, &mut bytes, &mut Headers::new()).map_err(|cause| {
                let (record, topic) = (cx.record_id(), plan.topic.clone());
                TaskError::Unencodable { record, topic, part: Part::Key, cause }
            })?;
        if encoded == Encoded::Null {
            return Ok(None);
        } else if bytes.len() > global::MAX_KEY_BYTES {
            return Ok(Some(None));
        }
        let Some(store) = cx.globals[self.index].as_ref() else {
            return Err(Box::new(TaskError::Reloading { store: plan.name.clone() }));
        };
        let Some(value) = global::read(store, &bytes)? else { return Ok(Some(None)) };
        let value = self.codecs.value.decode(Some(&value), &Headers::new()).map_err(|cause| {
            let (store, key) = (plan.name.clone(), show_key(Some(&bytes)));
            TaskError::UndecodableState { store, partition: 0, key, cause }
        })?;
        Ok(Some(Some(value)))
    }
}
