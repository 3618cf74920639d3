//! What members tell each other through the coordinator, framed as Kafka's consumers frame it.

use bytes::{Buf, Bytes};
use kafka_protocol::messages::{
    ConsumerProtocolAssignment, ConsumerProtocolSubscription, consumer_protocol_assignment,
    consumer_protocol_subscription,
};
use kafka_protocol::protocol::{Decodable, Encodable};

use crate::net::{decode, name};
use crate::partition::{keyed, numbers_by_topic};
use crate::{Error, Result, TopicPartition};

/// The first version with owned partitions. Later ones only append fields, which we can ignore.
const VERSION: i16 = 1;

/// What a member brings to a rebalance.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Subscription {
    /// The topics that it reads. Brokers do not expire their offsets while it is a member.
    pub topics: Vec<String>,
    /// The partitions that it still holds.
    pub owned: Vec<TopicPartition>,
    /// For the assignor.
    pub user_data: Bytes,
}

/// What a member takes from a rebalance.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Assignment {
    /// The partitions that it is to read.
    pub partitions: Vec<TopicPartition>,
    /// From the assignor.
    pub user_data: Bytes,
}

impl Subscription {
    pub(super) fn encode(&self) -> Result<Bytes> {
        let owned = numbers_by_topic(&self.owned, |topic, numbers| {
            consumer_protocol_subscription::TopicPartition::default()
                .with_topic(topic)
                .with_partitions(numbers)
        });
        let message = ConsumerProtocolSubscription::default()
            .with_topics(self.topics.iter().map(|topic| name(topic)).collect())
            .with_owned_partitions(owned)
            .with_user_data(Some(self.user_data.clone()));
        encode_versioned(&message)
    }

    pub(super) fn decode(bytes: Bytes) -> Result<Self> {
        let message: ConsumerProtocolSubscription = decode_versioned(bytes)?;
        let owned = message.owned_partitions.into_iter();
        Ok(Self {
            topics: message.topics.iter().map(ToString::to_string).collect(),
            owned: owned.flat_map(|it| partitions(&it.topic, it.partitions)).collect(),
            user_data: message.user_data.unwrap_or_default(),
        })
    }
}

impl Assignment {
    pub(super) fn encode(&self) -> Result<Bytes> {
        let assigned = numbers_by_topic(&self.partitions, |topic, numbers| {
            consumer_protocol_assignment::TopicPartition::default()
                .with_topic(topic)
                .with_partitions(numbers)
        });
        let message = ConsumerProtocolAssignment::default()
            .with_assigned_partitions(assigned)
            .with_user_data(Some(self.user_data.clone()));
        encode_versioned(&message)
    }

    pub(super) fn decode(bytes: Bytes) -> Result<Self> {
        // A member that the leader left out gets no bytes at all.
        if bytes.is_empty() {
            return Ok(Self::default());
        }
        let message: ConsumerProtocolAssignment = decode_versioned(bytes)?;
        let assigned = message.assigned_partitions.into_iter();
        Ok(Self {
            partitions: assigned.flat_map(|it| partitions(&it.topic, it.partitions)).collect(),
            user_data: message.user_data.unwrap_or_default(),
        })
    }
}

fn partitions(topic: &str, numbers: Vec<i32>) -> impl Iterator<Item = TopicPartition> + use<> {
    keyed(topic, numbers, |&number| number).map(|(partition, _)| partition)
}

fn encode_versioned(message: &impl Encodable) -> Result<Bytes> {
    let mut bytes = VERSION.to_be_bytes().to_vec();
    let encoded = message.encode(&mut bytes, VERSION);
    encoded.map_err(|error| Error::Unencodable { cause: error.to_string() })?;
    Ok(bytes.into())
}

fn decode_versioned<M: Decodable>(mut bytes: Bytes) -> Result<M> {
    let version = bytes.try_get_i16().map_err(|_| "it has no version".to_owned());
    let message = version.and_then(|version| decode(&mut bytes, version.min(VERSION)));
    message.map_err(|cause| Error::MalformedMember { cause })
}
