//! What is known about a cluster's brokers, leaders and coordinators. Any of it may be stale.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use kafka_protocol::ResponseError;
use kafka_protocol::messages::MetadataResponse;
use kafka_protocol::messages::metadata_response::MetadataResponseTopic;
use uuid::Uuid;

use crate::TopicPartition;
use crate::error::{Attempt, Fault, check};
use crate::net::{Address, address};

/// A leader's epoch can rise with no request failing, so it is looked up again now and then.
const MAX_TOPIC_AGE: Duration = Duration::from_secs(30);

pub(super) struct Cluster {
    bootstrap: Vec<Address>,
    brokers: BTreeMap<i32, Address>,
    /// Which broker is asked first for metadata.
    rotation: usize,
    topics: BTreeMap<String, (Instant, Arc<Topic>)>,
    pub(super) coordinators: BTreeMap<Coordinator, Address>,
}

#[derive(Debug)]
pub(crate) struct Topic {
    pub(crate) id: Uuid,
    pub(crate) replicas: i16,
    /// Has an entry for every partition.
    pub(crate) leaders: BTreeMap<i32, Option<Leader>>,
}

#[derive(Clone, Debug)]
pub(crate) struct Leader {
    pub(crate) address: Address,
    pub(crate) epoch: i32,
}

/// The broker in charge of a group or of a transactional id.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Coordinator {
    Group(String),
    Transaction(String),
}

/// Topics by name. One that does not exist is absent; one that cannot be described has a fault.
pub(crate) type Topics = BTreeMap<String, Attempt<Arc<Topic>>>;

impl Cluster {
    pub(super) fn new(bootstrap: &[String]) -> Self {
        Self {
            bootstrap: bootstrap.iter().map(|address| address.as_str().into()).collect(),
            brokers: BTreeMap::new(),
            rotation: 0,
            topics: BTreeMap::new(),
            coordinators: BTreeMap::new(),
        }
    }

    pub(super) fn brokers(&self) -> &BTreeMap<i32, Address> {
        &self.brokers
    }

    /// Whom to ask about the cluster, in order: known brokers, then the bootstrap addresses.
    pub(super) fn informants(&self) -> Vec<Address> {
        let mut informants: Vec<_> = self.brokers.values().cloned().collect();
        informants.rotate_left(self.rotation % self.brokers.len().max(1));
        for address in &self.bootstrap {
            if !informants.contains(address) {
                informants.push(address.clone());
            }
        }
        informants
    }

    /// Asks another broker first from now on. One that is cut off would mislead us for ever.
    pub(super) fn distrust_informant(&mut self) {
        self.rotation = self.rotation.wrapping_add(1);
    }

    pub(super) fn topic(&self, name: &str, now: Instant) -> Option<Arc<Topic>> {
        let (learned, topic) = self.topics.get(name)?;
        (now - *learned < MAX_TOPIC_AGE).then(|| topic.clone())
    }

    pub(super) fn forget_topic(&mut self, name: &str) {
        self.topics.remove(name);
    }

    /// Takes in a broker's view, and gives the topics that it describes.
    pub(super) fn learn(&mut self, metadata: &MetadataResponse, now: Instant) -> Topics {
        self.brokers = (metadata.brokers.iter())
            .map(|broker| (broker.node_id.0, address(&broker.host, broker.port)))
            .collect();
        let mut topics = Topics::new();
        for entry in &metadata.topics {
            let Some(name) = entry.name.as_ref().map(|name| name.to_string()) else { continue };
            self.topics.remove(&name);
            if entry.error_code == ResponseError::UnknownTopicOrPartition.code() {
                continue;
            }
            let described = check(entry.error_code, format_args!("topic {name}"))
                .map(|()| Arc::new(self.describe(entry)));
            if let Ok(topic) = &described {
                self.topics.insert(name.clone(), (now, topic.clone()));
            }
            topics.insert(name, described);
        }
        topics
    }

    fn describe(&self, topic: &MetadataResponseTopic) -> Topic {
        let leaders = topic.partitions.iter().map(|partition| {
            let epoch = partition.leader_epoch;
            let address = self.brokers.get(&partition.leader_id).cloned();
            (partition.partition_index, address.map(|address| Leader { address, epoch }))
        });
        // A reassignment adds replicas for a while, so the lowest count is the intended one.
        let replicas = topic.partitions.iter().map(|partition| partition.replica_nodes.len()).min();
        let replicas = replicas.unwrap_or(0).try_into().unwrap_or(i16::MAX);
        Topic { id: topic.topic_id, replicas, leaders: leaders.collect() }
    }
}

impl Topic {
    pub(crate) fn leader(&self, partition: &TopicPartition) -> Attempt<Leader> {
        match self.leaders.get(&partition.partition) {
            Some(Some(leader)) => Ok(leader.clone()),
            Some(None) => Err(Fault::relocate(format_args!("{partition} has no leader"))),
            None => Err(Fault::relocate(format_args!("{partition} does not exist"))),
        }
    }
}

impl fmt::Display for Coordinator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Group(group) => write!(f, "group {group}"),
            Self::Transaction(id) => write!(f, "transactional id {id}"),
        }
    }
}
