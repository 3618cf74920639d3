//! What can go wrong, and what to do about it.

mod code;
mod fault;

use std::time::Duration;

pub use code::ErrorCode;
pub(crate) use fault::{Attempt, Fault, Pace, answer_for, check, check_with, worst_of};

use crate::TopicPartition;

/// The result of a Kafka operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure that retrying inside the client did not cure. See [`Error::recovery`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Every attempt failed until the retry timeout. A write may still have taken effect.
    #[error(
        "could not {action} within {waited:.1?}: {cause}; check that Kafka is healthy and can be \
         reached at {addresses}, and at the addresses that its brokers advertise"
    )]
    Unavailable {
        /// What was being done.
        action: &'static str,
        /// The bootstrap addresses.
        addresses: String,
        /// How long it kept failing.
        waited: Duration,
        /// Why the last attempt failed.
        cause: String,
    },

    /// Something other than a broker answered.
    #[error(
        "{address} does not speak plain Kafka ({cause}); check the port, and that its listener \
         does not expect TLS"
    )]
    NotKafka {
        /// Where it answered.
        address: String,
        /// What was wrong with the answer.
        cause: String,
    },

    /// A broker knows no version of a request that this client speaks.
    #[error(
        "the broker at {address} does not support {request}; use a broker listener of Kafka 3.3 \
         or later"
    )]
    UnsupportedBroker {
        /// The broker.
        address: String,
        /// The request, with the versions that would do.
        request: String,
    },

    /// A broker answered with an error code.
    #[error(
        "Kafka refused a request for {resource} with {code}{}; {}",
        quoted(.message),
        .code.remedy()
    )]
    Refused {
        /// The topic, partition, group or producer concerned.
        resource: String,
        /// The broker's code.
        code: ErrorCode,
        /// The broker's own words, where it gave any.
        message: Option<String>,
    },

    /// A partition's log does not hold the offset to be read next.
    #[error(
        "offset {offset} is outside the log of {partition}; its records were deleted or the topic \
         was recreated, so choose another offset to read from"
    )]
    OffsetOutOfRange {
        /// The partition.
        partition: TopicPartition,
        /// The offset that was asked for.
        offset: i64,
    },

    /// Records that were already read are no longer in the log.
    #[error(
        "{partition} was read up to offset {offset}, but its new leader lost the records from \
         {end_offset} on; turn off unclean leader election, and rebuild what came from them"
    )]
    LogTruncated {
        /// The partition.
        partition: TopicPartition,
        /// How far it had been read.
        offset: i64,
        /// Where the leader's log departs from what was read.
        end_offset: i64,
    },

    /// A fetched batch is damaged, or in a format from before Kafka 0.11.
    #[error(
        "cannot read the batch at offset {offset} of {partition}: {cause}; check the broker's \
         disk, or move past the batch"
    )]
    CorruptBatch {
        /// The partition.
        partition: TopicPartition,
        /// The first offset that could not be read.
        offset: i64,
        /// What is wrong with the batch.
        cause: String,
    },

    /// A partition being read does not exist, or its topic was deleted and created again.
    #[error(
        "{partition} does not exist, or its topic was deleted while being read; create the topic \
         if it is missing, and start again"
    )]
    TopicGone {
        /// The partition.
        partition: TopicPartition,
    },

    /// A group member's subscription or assignment does not follow the consumer protocol.
    #[error(
        "a group member's metadata is malformed ({cause}); check that no other program uses the \
         group"
    )]
    MalformedMember {
        /// What is wrong with it.
        cause: String,
    },

    /// A request has a field that the protocol cannot carry.
    #[error("cannot encode a request: {cause}")]
    Unencodable {
        /// Which limit it passes.
        cause: String,
    },

    /// Offsets were offered under a negative generation, which brokers accept from anyone.
    #[error("offsets for group {group} have no generation to fence them; join the group first")]
    NoGeneration {
        /// The group.
        group: String,
    },

    /// Offsets were offered, with no transaction, under a generation in which a commit went unanswered.
    #[error(
        "an earlier commit for group {group} may still arrive; join the group again to fence it"
    )]
    SpentGeneration {
        /// The group.
        group: String,
    },

    /// A producer was used after a call that failed or was dropped midway.
    #[error("the producer's last call did not finish; reset the producer before using it again")]
    ProducerUnsettled,
}

/// What the caller must do after an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recovery {
    /// Kafka is unavailable, and the outcome of a write is unknown. Try again later.
    Retry,
    /// The producer was fenced, or lost its transaction or its sequence. Reset it, and start again
    /// from the committed offsets.
    Reopen,
    /// The generation is over. Join the group again.
    Rejoin,
    /// The group no longer knows this member. Give up its partitions, and join as a new one.
    NewMember,
    /// Nothing will change until a person acts.
    Stop,
}

impl Error {
    /// What to do next.
    pub fn recovery(&self) -> Recovery {
        match self {
            Self::Unavailable { .. } => Recovery::Retry,
            Self::Refused { code, .. } => code.recovery(),
            Self::SpentGeneration { .. } => Recovery::Rejoin,
            Self::ProducerUnsettled => Recovery::Reopen,
            Self::NotKafka { .. }
            | Self::UnsupportedBroker { .. }
            | Self::OffsetOutOfRange { .. }
            | Self::LogTruncated { .. }
            | Self::CorruptBatch { .. }
            | Self::TopicGone { .. }
            | Self::MalformedMember { .. }
            | Self::Unencodable { .. }
            | Self::NoGeneration { .. } => Recovery::Stop,
        }
    }
}

fn quoted(message: &Option<String>) -> String {
    message.as_ref().map_or_else(String::new, |message| format!(" (\"{message}\")"))
}
