//! Topics, their partitions and who leads them.

use std::collections::BTreeMap;

use uuid::Uuid;

use super::config::TopicConfig;
use super::log::Log;
use super::nodes::Nodes;
use super::{ResponseError, Result};
use crate::NodeId;

/// In the whole cluster, so that a few bytes of request cannot ask for gigabytes.
const MAX_PARTITIONS: usize = 100_000;
const MAX_NAME_LENGTH: usize = 249;

pub(crate) struct Topics {
    by_name: BTreeMap<String, Topic>,
    cluster_identity: u64,
    created: u64,
}

pub(crate) struct Topic {
    pub(crate) id: Uuid,
    pub(crate) replication_factor: i16,
    pub(crate) config: TopicConfig,
    pub(crate) partitions: Vec<Partition>,
    /// How many keyless records the test itself has appended, to spread the next.
    pub(crate) keyless_appends: usize,
}

pub(crate) struct Partition {
    pub(crate) leader: NodeId,
    pub(crate) log: Log,
}

pub(crate) struct NewTopic<'a> {
    pub(crate) name: &'a str,
    pub(crate) partitions: i32,
    pub(crate) replication_factor: i16,
    pub(crate) config: TopicConfig,
}

impl Topics {
    pub(super) fn new(cluster_identity: u64) -> Self {
        Self { by_name: BTreeMap::new(), cluster_identity, created: 0 }
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.by_name.keys().map(String::as_str)
    }

    pub(crate) fn get(&self, name: &str) -> Result<&Topic> {
        self.by_name.get(name).ok_or(ResponseError::UnknownTopicOrPartition)
    }

    pub(crate) fn get_mut(&mut self, name: &str) -> Result<&mut Topic> {
        self.by_name.get_mut(name).ok_or(ResponseError::UnknownTopicOrPartition)
    }

    /// The name of a topic that a request gives by name or, in newer versions, by id.
    pub(crate) fn resolve(&self, name: &str, id: Uuid) -> Result<String> {
        if id.is_nil() {
            return Ok(name.to_owned());
        }
        let found = self.by_name.iter().find(|(_, topic)| topic.id == id);
        found.map(|(name, _)| name.clone()).ok_or(ResponseError::UnknownTopicId)
    }

    pub(crate) fn partition(&self, topic: &str, index: i32) -> Result<&Partition> {
        let partitions = &self.get(topic)?.partitions;
        let partition = usize::try_from(index).ok().and_then(|index| partitions.get(index));
        partition.ok_or(ResponseError::UnknownTopicOrPartition)
    }

    pub(crate) fn partition_mut(&mut self, topic: &str, index: i32) -> Result<&mut Partition> {
        let partitions = &mut self.get_mut(topic)?.partitions;
        let partition = usize::try_from(index).ok().and_then(|index| partitions.get_mut(index));
        partition.ok_or(ResponseError::UnknownTopicOrPartition)
    }

    pub(crate) fn partitions_mut(&mut self) -> impl Iterator<Item = &mut Partition> {
        self.by_name.values_mut().flat_map(|topic| &mut topic.partitions)
    }

    pub(crate) fn check_new(&self, new: &NewTopic<'_>, nodes: &Nodes) -> Result<()> {
        if !is_legal_name(new.name) {
            return Err(ResponseError::InvalidTopicException);
        }
        if self.by_name.contains_key(new.name) {
            return Err(ResponseError::TopicAlreadyExists);
        }
        if !(1..=nodes.iter().count()).contains(&(new.replication_factor as usize)) {
            return Err(ResponseError::InvalidReplicationFactor);
        }
        self.check_room(0, new.partitions)
    }

    pub(crate) fn create(&mut self, new: NewTopic<'_>, nodes: &Nodes) -> Result<Uuid> {
        self.check_new(&new, nodes)?;
        self.created += 1;
        let id = Uuid::from_u64_pair(self.cluster_identity, self.created);
        let NewTopic { name, partitions, replication_factor, config } = new;
        let topic =
            Topic { id, replication_factor, config, partitions: Vec::new(), keyless_appends: 0 };
        self.by_name.insert(name.to_owned(), topic);
        self.grow(name, partitions, nodes)?;
        Ok(id)
    }

    pub(crate) fn check_growth(&self, name: &str, count: i32) -> Result<()> {
        self.check_room(self.get(name)?.partitions.len(), count)
    }

    pub(crate) fn grow(&mut self, name: &str, count: i32, nodes: &Nodes) -> Result<()> {
        self.check_growth(name, count)?;
        let partitions = &mut self.get_mut(name)?.partitions;
        let partition = |index| Partition { leader: nodes.running_in_turn(index), log: Log::new() };
        partitions.extend((partitions.len()..count as usize).map(partition));
        Ok(())
    }

    pub(super) fn remove(&mut self, name: &str) -> Result<()> {
        self.by_name.remove(name).map(drop).ok_or(ResponseError::UnknownTopicOrPartition)
    }

    fn check_room(&self, current: usize, wanted: i32) -> Result<()> {
        let total: usize = self.by_name.values().map(|topic| topic.partitions.len()).sum();
        match usize::try_from(wanted).unwrap_or(0).saturating_sub(current) {
            0 => Err(ResponseError::InvalidPartitions),
            added if total + added > MAX_PARTITIONS => Err(ResponseError::PolicyViolation),
            _ => Ok(()),
        }
    }
}

impl Partition {
    pub(crate) fn elect(&mut self, leader: NodeId) {
        self.leader = leader;
        self.log.begin_leader_epoch();
    }
}

pub(crate) fn is_legal_name(name: &str) -> bool {
    !matches!(name, "" | "." | "..")
        && name.len() <= MAX_NAME_LENGTH
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}
