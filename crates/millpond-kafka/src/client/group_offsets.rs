//! The offsets that a group has committed.

use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::ResponseError;
use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use kafka_protocol::messages::offset_fetch_request::{
    OffsetFetchRequestGroup, OffsetFetchRequestTopics,
};
use kafka_protocol::messages::{
    DeleteGroupsRequest, DeleteGroupsResponse, OffsetCommitRequest, OffsetCommitResponse,
    OffsetFetchRequest, OffsetFetchResponse,
};

use super::Coordinator;
use crate::error::{Fault, answer_for, check, worst_of};
use crate::net::{Call, Connections, name};
use crate::partition::{by_topic, keyed, numbers_by_topic};
use crate::{Client, Generation, Result, TopicPartition};

/// How far a group has got in a partition.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CommittedOffset {
    /// The next offset to read.
    pub offset: i64,
    /// Whatever was committed with it. Brokers allow 4 KiB by default.
    pub metadata: String,
}

/// What to do about offsets that an open transaction may be about to commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stability {
    /// Wait until that transaction has ended.
    Stable,
    /// Give what was committed before it.
    Latest,
}

impl Client {
    /// The offsets that `group` has committed. A partition that has none is absent.
    pub async fn committed_offsets(
        &self,
        group: &str,
        partitions: &[TopicPartition],
        stability: Stability,
    ) -> Result<BTreeMap<TopicPartition, CommittedOffset>> {
        let partitions: BTreeSet<_> = partitions.iter().collect();
        let topics = numbers_by_topic(partitions.iter().copied(), |name, numbers| {
            OffsetFetchRequestTopics::default().with_name(name).with_partition_indexes(numbers)
        });
        let query =
            OffsetFetchRequestGroup::default().with_group_id(name(group)).with_topics(Some(topics));
        let request = OffsetFetchRequest::default()
            .with_groups(vec![query])
            .with_require_stable(stability == Stability::Stable);

        let group = Coordinator::Group(group.to_owned());
        let read = |mut response: OffsetFetchResponse| {
            let answer = response.groups.pop().ok_or_else(|| Fault::omitted(&group))?;
            check(answer.error_code, &group)?;
            let answers = (answer.topics.into_iter())
                .flat_map(|topic| keyed(&topic.name, topic.partitions, |it| it.partition_index))
                .collect();
            let mut offsets = BTreeMap::new();
            for &partition in &partitions {
                let entry = answer_for(&answers, partition)?;
                check(entry.error_code, format_args!("{partition} in {group}"))?;
                if let offset @ 0.. = entry.committed_offset {
                    let metadata = entry.metadata.as_deref().unwrap_or_default().to_owned();
                    offsets.insert(partition.clone(), CommittedOffset { offset, metadata });
                }
            }
            Ok(offsets)
        };
        let (action, call) = ("fetch committed offsets", Call::new(request));
        self.ask_coordinator(action, &self.0.connections, &group, call, read).await
    }

    /// Commits offsets outside any transaction.
    ///
    /// A tool can set the offsets of an empty group with generation -1 and an empty member id.
    pub async fn commit_offsets(
        &self,
        generation: &Generation,
        offsets: &BTreeMap<TopicPartition, CommittedOffset>,
    ) -> Result<()> {
        self.commit_offsets_over(&self.0.connections, generation, offsets).await
    }

    pub(crate) async fn commit_offsets_over(
        &self,
        connections: &Connections,
        generation: &Generation,
        offsets: &BTreeMap<TopicPartition, CommittedOffset>,
    ) -> Result<()> {
        let entries = offsets.iter().map(|(partition, committed)| {
            let entry = OffsetCommitRequestPartition::default()
                .with_partition_index(partition.partition)
                .with_committed_offset(committed.offset)
                .with_committed_metadata(Some(name(&committed.metadata)));
            (partition, entry)
        });
        let request = OffsetCommitRequest::default()
            .with_group_id(name(&generation.group))
            .with_member_id(name(&generation.member_id))
            .with_generation_id_or_member_epoch(generation.id)
            .with_topics(by_topic(entries, |name, entries| {
                OffsetCommitRequestTopic::default().with_name(name).with_partitions(entries)
            }));

        let group = Coordinator::Group(generation.group.clone());
        let read = |response: OffsetCommitResponse| {
            let answers = (response.topics.into_iter())
                .flat_map(|topic| keyed(&topic.name, topic.partitions, |it| it.partition_index))
                .collect();
            worst_of(offsets.keys().map(|partition| {
                let code = answer_for(&answers, partition)?.error_code;
                check(code, format_args!("{partition} in {group}"))
            }))
        };
        let call = Call::new(request);
        self.ask_coordinator("commit offsets", connections, &group, call, read).await
    }

    /// Deletes `group` with its offsets, if it exists. It must have no members.
    pub async fn delete_group(&self, group: &str) -> Result<()> {
        let call = Call::new(DeleteGroupsRequest::default().with_groups_names(vec![name(group)]));
        let group = Coordinator::Group(group.to_owned());
        let read = |response: DeleteGroupsResponse| {
            let code = response.results.first().ok_or_else(|| Fault::omitted(&group))?.error_code;
            if code == ResponseError::GroupIdNotFound.code() { Ok(()) } else { check(code, &group) }
        };
        self.ask_coordinator("delete a group", &self.0.connections, &group, call, read).await
    }
}
