use std::collections::HashMap;
use std::sync::Arc;

use millpond_batch::{NewRecord, RecordHeaders};
use millpond_codec::{Codec, CodecError, Encoded, Headers, Part};
use parking_lot::RwLock;

use super::{Observer, Step, StepId, Update};
use crate::error::Outcome;
use crate::plan::{OutputId, Wiring};
use crate::task::Context;
use crate::topology::graph::TopicRef;
use crate::topology::{BoundCodecs, Codecs};
use crate::{Partitioner, TaskError, Topic, TopologyError};

/// Input offsets that share a partition when their output has no key to choose one by.
const KEYLESS_RUN: i64 = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum NullKeys {
    Write,
    /// The aggregation behind the topic would drop them anyway.
    Drop,
}

/// Writes to one topic.
pub(crate) struct Sink<K, V> {
    step: StepId,
    output: OutputId,
    null_keys: NullKeys,
    window_bytes: usize,
    partitioner: Partitioner,
    codecs: BoundCodecs<K, V>,
    /// Whether the topic leads to a step that goes by event time.
    is_timed: bool,
    is_repartition: bool,
}

#[derive(Clone, Copy)]
struct Target<'a> {
    output: OutputId,
    null_keys: NullKeys,
    /// The bytes at the end of a key that have no say in its partition.
    window_bytes: usize,
    partitioner: &'a Partitioner,
    /// Overrides the partitioner, if the topic has such a partition.
    partition: Option<i32>,
}

impl<K: 'static, V: 'static> Sink<K, V> {
    pub(crate) fn wire(
        wiring: &mut Wiring<'_>,
        topic: &TopicRef,
        (codecs, partitioner): (&Codecs<K, V>, Option<&Partitioner>),
        null_keys: NullKeys,
    ) -> Result<Self, TopologyError> {
        let (codecs, is_repartition) = (wiring.bind_topic(codecs, topic)?, !topic.is_users());
        let window_bytes =
            if wiring.keeps_windows_together(topic) { codecs.key.window_bytes() } else { 0 };
        let partitioner = partitioner.or(wiring.partitioner_of(topic)).cloned().unwrap_or_default();
        let (step, output) = (wiring.step(), wiring.output(topic));
        let is_timed = wiring.link(topic, output);
        Ok(Self {
            step,
            output,
            null_keys,
            window_bytes,
            partitioner,
            codecs,
            is_timed,
            is_repartition,
        })
    }

    #[inline]
    pub(crate) fn send(
        &self,
        cx: &mut Context<'_>,
        key: &K,
        value: Option<&V>,
        partition: Option<i32>,
    ) -> Outcome {
        let Self { output, null_keys, window_bytes, ref partitioner, .. } = *self;
        cx.enter(self.step);
        if self.is_timed {
            match cx.event_time() {
                Ok(time) => cx.time.note_written(output, time, cx.wall_ms),
                // Here the error can still name the user's record, and the broker might refuse it.
                Err(error) if self.is_repartition => return cx.epoch.tolerate(error),
                Err(_) => {}
            }
        }
        let target = Target { output, null_keys, window_bytes, partitioner, partition };
        send(cx, target, &self.codecs, key, value)
    }
}

impl<K: 'static, V: 'static> Step<K, V> for Sink<K, V> {
    fn push(&self, cx: &mut Context<'_>, key: K, value: V) -> Outcome {
        self.send(cx, &key, Some(&value), None)
    }
}

impl<K: 'static, V: 'static> Observer<K, V> for Sink<K, V> {
    fn changed(&self, cx: &mut Context<'_>, key: &K, update: Update<'_, V>) -> Outcome {
        self.send(cx, key, update.new, None)
    }
}

/// Writes each record to the topic that the user's closure names.
pub(crate) struct RoutedSink<K, V, Choose> {
    step: StepId,
    codecs: Codecs<K, V>,
    partitioner: Partitioner,
    choose: Arc<Choose>,
    bound: RwLock<HashMap<String, Arc<BoundCodecs<K, V>>>>,
}

impl<K, V, Choose> RoutedSink<K, V, Choose> {
    pub(crate) fn new(step: StepId, model: &Topic<K, V>, choose: Arc<Choose>) -> Self {
        let (codecs, partitioner) =
            (model.codecs.clone(), model.partitioner.clone().unwrap_or_default());
        Self { step, codecs, partitioner, choose, bound: RwLock::default() }
    }

    fn codecs_for(&self, topic: &str) -> Result<Arc<BoundCodecs<K, V>>, String> {
        if let Some(codecs) = self.bound.read().get(topic) {
            return Ok(Arc::clone(codecs));
        }
        let codecs = Arc::new(self.codecs.bind(topic)?);
        self.bound.write().insert(topic.to_owned(), Arc::clone(&codecs));
        Ok(codecs)
    }
}

impl<K: 'static, V: 'static, Choose, Name: AsRef<str>> Step<K, V> for RoutedSink<K, V, Choose>
where
    Choose: Fn(&K, &V) -> Name + Send + Sync,
{
    fn push(&self, cx: &mut Context<'_>, key: K, value: V) -> Outcome {
        cx.enter(self.step);
        let name = (self.choose)(&key, &value);
        let topic = name.as_ref();
        let Some(output) = cx.epoch.output.find(topic)? else {
            let missing = TaskError::NoSuchTopic { record: cx.record_id(), topic: topic.into() };
            return cx.epoch.reject(missing);
        };
        match self.codecs_for(topic) {
            Ok(codecs) => {
                let (window_bytes, partitioner) = (codecs.key.window_bytes(), &self.partitioner);
                let target = Target {
                    output,
                    null_keys: NullKeys::Write,
                    window_bytes,
                    partitioner,
                    partition: None,
                };
                send(cx, target, &codecs, &key, Some(&value))
            }
            Err(message) => {
                Err(Box::new(unencodable(cx, output, Part::Value, CodecError::new(message))))
            }
        }
    }
}

#[inline]
fn send<K: 'static, V: 'static>(
    cx: &mut Context<'_>,
    target @ Target { output, null_keys, .. }: Target<'_>,
    codecs: &BoundCodecs<K, V>,
    key: &K,
    value: Option<&V>,
) -> Outcome {
    let inherited_headers = cx.headers.len();
    let scratch = &mut cx.epoch.scratch;
    let sent = match encode(&*codecs.key, Some(key), &mut scratch.key, cx.headers) {
        Ok(Encoded::Null) if null_keys == NullKeys::Drop => {
            cx.drop_null();
            Ok(())
        }
        Ok(key) => match encode(&*codecs.value, value, &mut scratch.value, cx.headers) {
            Ok(value) => send_encoded(cx, target, key, value),
            Err(cause) => cx.epoch.reject(unencodable(cx, output, Part::Value, cause)),
        },
        Err(cause) => cx.epoch.reject(unencodable(cx, output, Part::Key, cause)),
    };
    // What a codec added belongs to this output alone.
    cx.headers.truncate(inherited_headers);
    sent
}

#[inline]
fn encode<T: 'static>(
    codec: &dyn Codec<T>,
    value: Option<&T>,
    buffer: &mut Vec<u8>,
    headers: &mut Headers,
) -> Result<Encoded, CodecError> {
    buffer.clear();
    value.map_or(Ok(Encoded::Null), |value| codec.encode(value, buffer, headers))
}

/// Sends the key and the value that are in the scratch buffers.
fn send_encoded(cx: &mut Context<'_>, target: Target<'_>, key: Encoded, value: Encoded) -> Outcome {
    let Target { output, window_bytes, partitioner, partition, .. } = target;
    let scratch = &mut cx.epoch.scratch;
    let record = NewRecord {
        timestamp: cx.origin.timestamp,
        key: (key == Encoded::Bytes).then_some(&scratch.key),
        value: (value == Encoded::Bytes).then_some(&scratch.value),
        headers: if cx.headers.is_empty() {
            RecordHeaders::EMPTY
        } else {
            let headers = cx.headers.iter().map(|header| (header.name, header.value));
            RecordHeaders::encode(headers, &mut scratch.headers)
        },
    };
    let partitions = cx.epoch.output.partitions(output);
    let partition = match (partition.filter(|it| (0..partitions).contains(it)), record.key) {
        (Some(partition), _) => partition,
        (None, Some(key)) => {
            partitioner.partition(&key[..key.len().saturating_sub(window_bytes)], partitions)
        }
        (None, None) => {
            let turn = i64::from(cx.partition) + cx.origin.offset / KEYLESS_RUN;
            turn.rem_euclid(partitions.into()) as i32
        }
    };
    match cx.epoch.output.check_size(output, &record) {
        Ok(()) => cx.epoch.output.write(output, partition, &record),
        Err(oversized) => cx.epoch.reject(oversized.caused_by(cx.record_id())),
    }
}

#[cold]
fn unencodable(cx: &Context<'_>, output: OutputId, part: Part, cause: CodecError) -> TaskError {
    let topic = Arc::clone(cx.epoch.output.topic(output));
    TaskError::Unencodable { record: cx.record_id(), topic, part, cause }
}
