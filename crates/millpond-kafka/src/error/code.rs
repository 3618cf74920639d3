//! The one table that says what each of Kafka's error codes means.

use std::fmt;

use kafka_protocol::ResponseError;

use crate::Recovery;

/// An error code from a broker. It prints as its name and number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ErrorCode(pub(super) ResponseError);

#[derive(Clone, Copy)]
pub(super) enum Meaning {
    /// Work that takes milliseconds is in the way.
    RetrySoon,
    Retry,
    /// Find the leader or coordinator again, then retry.
    Relocate,
    Reopen,
    Rejoin,
    NewMember,
    /// Holds the remedy.
    Stop(&'static str),
}

impl ErrorCode {
    pub(super) fn meaning(self) -> Meaning {
        use Meaning::*;
        use ResponseError::*;

        match self.0 {
            ConcurrentTransactions
            | UnstableOffsetCommit
            | OperationNotAttempted
            | MemberIdRequired => RetrySoon,

            CoordinatorLoadInProgress
            | NotEnoughReplicas
            | NotEnoughReplicasAfterAppend
            | OffsetNotAvailable
            | ThrottlingQuotaExceeded
            | ReassignmentInProgress => Retry,

            UnknownTopicOrPartition
            | UnknownTopicId
            | InconsistentTopicId
            | LeaderNotAvailable
            | NotLeaderOrFollower
            | FencedLeaderEpoch
            | UnknownLeaderEpoch
            | ReplicaNotAvailable
            | BrokerNotAvailable
            | KafkaStorageError
            | ListenerNotFound
            | NotController
            | CoordinatorNotAvailable
            | NotCoordinator
            | RequestTimedOut
            | NetworkException
            | RebootstrapRequired
            | UnknownServerError => Relocate,

            ProducerFenced
            | InvalidProducerEpoch
            | InvalidProducerIdMapping
            | UnknownProducerId
            | InvalidTxnState
            | TransactionAbortable
            | TransactionCoordinatorFenced
            | OutOfOrderSequenceNumber
            | DuplicateSequenceNumber => Reopen,

            IllegalGeneration | RebalanceInProgress | StaleMemberEpoch => Rejoin,

            UnknownMemberId | GroupIdNotFound => NewMember,

            InconsistentGroupProtocol => Stop(
                "Java Kafka Streams instances or plain consumers are using this group: stop them \
                 all first, or choose another application id",
            ),
            TopicAuthorizationFailed
            | GroupAuthorizationFailed
            | ClusterAuthorizationFailed
            | TransactionalIdAuthorizationFailed => Stop("grant this client an ACL for it"),
            MessageTooLarge | RecordListTooLarge => {
                Stop("write smaller records, or raise the topic's max.message.bytes")
            }
            InvalidTimestamp => Stop(
                "fix the timestamps, or relax the topic's message.timestamp.before.max.ms and \
                 message.timestamp.after.max.ms",
            ),
            InvalidRecord | CorruptMessage => Stop(
                "a record is damaged, or breaks a rule of the topic: a compacted one needs keys",
            ),
            UnsupportedCompressionType => Stop("choose another compression type"),
            OffsetOutOfRange => Stop("choose an offset that is in the log"),
            OffsetMetadataTooLarge | InvalidCommitOffsetSize => {
                Stop("commit less metadata, or raise the broker's offset.metadata.max.bytes")
            }
            InvalidTransactionTimeout => {
                Stop("keep the transaction timeout within the broker's transaction.max.timeout.ms")
            }
            InvalidSessionTimeout => Stop(
                "keep the session timeout between the broker's group.min.session.timeout.ms and \
                 group.max.session.timeout.ms",
            ),
            GroupMaxSizeReached => {
                Stop("run fewer instances, or raise the broker's group.max.size")
            }
            NonEmptyGroup => Stop("stop the group's members first"),
            InvalidGroupId => Stop("give the group a name"),
            InvalidTopicException => {
                Stop("name the topic with at most 249 ASCII letters, digits, '.', '_' and '-'")
            }
            InvalidReplicationFactor => Stop("ask for no more replicas than there are brokers"),
            InvalidPartitions | InvalidConfig | PolicyViolation => {
                Stop("change the topic's settings to ones that the cluster allows")
            }
            TopicDeletionDisabled => Stop("turn on the broker's delete.topic.enable"),
            UnsupportedVersion | UnsupportedForMessageFormat => Stop("use Kafka 3.3 or later"),

            other if other.is_retriable() => Relocate,
            _ => Stop("the broker's log may say more"),
        }
    }

    /// The number that Kafka's protocol guide lists it under.
    pub fn number(self) -> i16 {
        self.0.code()
    }

    pub(super) fn recovery(self) -> Recovery {
        match self.meaning() {
            Meaning::RetrySoon | Meaning::Retry | Meaning::Relocate => Recovery::Retry,
            Meaning::Reopen => Recovery::Reopen,
            Meaning::Rejoin => Recovery::Rejoin,
            Meaning::NewMember => Recovery::NewMember,
            Meaning::Stop(_) => Recovery::Stop,
        }
    }

    pub(super) fn remedy(self) -> &'static str {
        match self.meaning() {
            Meaning::RetrySoon | Meaning::Retry | Meaning::Relocate => "try again later",
            Meaning::Reopen => "the producer must be reset, and resume from the committed offsets",
            Meaning::Rejoin => "the group has moved on, so the member must join again",
            Meaning::NewMember => "the group dropped this member, which must join as a new one",
            Meaning::Stop(remedy) => remedy,
        }
    }
}

impl fmt::Display for ErrorCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            ResponseError::Unknown(number) => write!(f, "error {number}"),
            known => write!(f, "{known:?} (error {})", known.code()),
        }
    }
}
