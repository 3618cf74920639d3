use std::error::Error;
use std::fmt;
use std::panic::Location;
use std::sync::Arc;

use millpond_batch::BatchError;
use millpond_codec::{CodecError, Part};

/// What to do with a record that cannot be decoded, or a result that cannot be written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorPolicy {
    /// Stop the application, and commit nothing of the record's epoch.
    #[default]
    Stop,
    /// Leave out the record, the output or the update that failed, count it, and carry on.
    Skip,
}

/// A mistake in a topology, or a mismatch between it and its topics.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TopologyError {
    message: String,
    location: Option<&'static Location<'static>>,
}

impl TopologyError {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), location: None }
    }

    pub(crate) fn at(location: &'static Location<'static>, message: impl Into<String>) -> Self {
        Self { message: message.into(), location: Some(location) }
    }
}

impl fmt::Display for TopologyError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.location {
            Some(location) => write!(f, "{location}: {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

impl Error for TopologyError {}

/// Where an input record is in Kafka.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RecordId {
    /// Its topic.
    pub topic: Arc<str>,
    /// Its partition.
    pub partition: i32,
    /// Its offset.
    pub offset: i64,
}

impl RecordId {
    /// Stands in for the offset in what a clock has set off.
    pub(crate) const NO_OFFSET: i64 = -1;
}

impl fmt::Display for RecordId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { topic, partition, offset } = self;
        match *offset {
            Self::NO_OFFSET => {
                write!(f, "a timer, hook or closing window in partition {partition}")
            }
            _ => write!(f, "the record at topic `{topic}`, partition {partition}, offset {offset}"),
        }
    }
}

const OR_SKIP: &str = "or set error.policy=skip to leave such records out";

/// Why a task could not go on. Nothing of its open epoch may be committed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message explains its fields")]
pub enum TaskError {
    #[error(
        "the {part} of {record} cannot be decoded: {cause}. Check its type and codec, {OR_SKIP}"
    )]
    Undecodable { record: RecordId, part: Part, cause: CodecError },

    #[error(
        "a {part} for `{topic}`, from {record}, cannot be encoded: {cause}. Check its codec, {OR_SKIP}"
    )]
    Unencodable { record: RecordId, topic: Arc<str>, part: Part, cause: CodecError },

    #[error(
        "{record} gave {bytes} bytes for key {key}, and topic `{topic}` takes at most \
         {limit}. Raise that topic's max.message.bytes, {OR_SKIP}"
    )]
    TooLarge { record: RecordId, topic: Arc<str>, key: String, bytes: usize, limit: usize },

    #[error(
        "{record} has a key of {bytes} bytes, and store `{store}` takes at most {limit}. Group by a \
         shorter key or a hash, {OR_SKIP}"
    )]
    KeyTooLong { record: RecordId, store: String, bytes: usize, limit: usize },

    #[error(
        "{step} needs the event time of {record}, and {time} is {}. Correct its producer, or take \
         the time from the record with `Topic::event_time`, {OR_SKIP}",
        if *time < 0 { "missing or negative" } else { "more than an hour ahead of this machine's clock" }
    )]
    InvalidTime { record: RecordId, step: String, time: i64 },

    #[error("{step} refused {record}: {cause}. Correct the input, {OR_SKIP}")]
    Refused { record: RecordId, step: String, cause: Box<dyn Error + Send + Sync> },

    #[error(
        "{record} was routed to the topic {topic:?}, which does not exist. Create it, {OR_SKIP}"
    )]
    NoSuchTopic { record: RecordId, topic: String },

    #[error(
        "the joined topics `{}` and `{}` place their keys differently, so the join would miss: \
         {evidence}. Java and librdkafka hash keys differently by default. Make their producers \
         agree, or say how one does it with `Topic::partitioner`, and `repartition` the other",
        topics[0], topics[1]
    )]
    Misplaced { topics: [Arc<str>; 2], evidence: String },

    #[error("{record} cannot be read: {cause}")]
    CorruptBatch { record: RecordId, cause: BatchError },

    #[error(
        "the value of key {key} in store `{store}`, partition {partition}, cannot be decoded: \
         {cause}. Go back to the type and codec that wrote it, or start over under a new store name"
    )]
    UndecodableState { store: String, partition: i32, key: String, cause: CodecError },

    #[error("global table `{store}` is being loaded again")]
    Reloading { store: String },

    #[error("{step} panicked on {record}: {message}")]
    Panicked { record: RecordId, step: String, message: String },

    #[error(transparent)]
    State(#[from] millpond_state::Error),

    /// The [`Outlet`](crate::epoch::Outlet) failed.
    #[error(transparent)]
    Outlet(Box<dyn Error + Send + Sync>),
}

impl TaskError {
    /// Whether the fault lies with one record, so that the error policy applies.
    pub(crate) fn is_about_record(&self) -> bool {
        match self {
            Self::Undecodable { .. }
            | Self::Unencodable { .. }
            | Self::TooLarge { .. }
            | Self::KeyTooLong { .. }
            | Self::InvalidTime { .. }
            | Self::Refused { .. }
            | Self::NoSuchTopic { .. } => true,
            Self::CorruptBatch { .. }
            | Self::UndecodableState { .. }
            | Self::Misplaced { .. }
            | Self::Reloading { .. }
            | Self::Panicked { .. }
            | Self::State(_)
            | Self::Outlet(_) => false,
        }
    }
}

/// Boxed, so that the result of a step fits in a register.
pub(crate) type Outcome<T = ()> = Result<T, Box<TaskError>>;

pub(crate) fn state_error(error: millpond_state::Error) -> Box<TaskError> {
    Box::new(error.into())
}

/// The start of a key, in a form that is safe to print.
pub(crate) fn show_key(key: Option<&[u8]>) -> String {
    const SHOWN_BYTES: usize = 64;
    match key {
        None => "null".to_owned(),
        Some(key) if key.len() <= SHOWN_BYTES => format!("\"{}\"", key.escape_ascii()),
        Some(key) => format!("\"{}\"...", key[..SHOWN_BYTES].escape_ascii()),
    }
}
