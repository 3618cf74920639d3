//! OffsetFetch, which has one layout for a single group and another for several.

use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::messages::offset_fetch_response::{
    OffsetFetchResponseGroup, OffsetFetchResponsePartition, OffsetFetchResponsePartitions,
    OffsetFetchResponseTopic, OffsetFetchResponseTopics,
};
use kafka_protocol::messages::{GroupId, OffsetFetchRequest, OffsetFetchResponse};

use super::{Call, Handler, code, text};
use crate::ResponseError;
use crate::state::Result;
use crate::state::group::{Group, Offset};
use crate::state::topics::Topics;

const SEVERAL_GROUPS_SINCE: i16 = 8;

/// Partition indexes by topic.
type Wanted<'a> = BTreeMap<&'a str, BTreeSet<i32>>;

impl Handler for OffsetFetchRequest {
    async fn handle(&self, call: &Call<'_>) -> Result<OffsetFetchResponse> {
        let state = call.cluster.read();
        state.check_group_coordinator(call.node)?;
        let unknown = Group::default();
        let mut groups = questions(self).into_iter().map(|(id, wanted)| {
            let group = state.groups.get(id.as_str()).unwrap_or(&unknown);
            let topics = answer(group, wanted, self.require_stable);
            OffsetFetchResponseGroup::default().with_group_id(id.clone()).with_topics(topics)
        });
        Ok(if call.version >= SEVERAL_GROUPS_SINCE {
            OffsetFetchResponse::default().with_groups(groups.collect())
        } else {
            let topics = groups.next().unwrap_or_default().topics;
            OffsetFetchResponse::default()
                .with_topics(topics.into_iter().map(in_old_layout).collect())
        })
    }

    fn refuse(&self, error: ResponseError, _version: i16) -> OffsetFetchResponse {
        let groups = self.groups.iter().map(|group| {
            OffsetFetchResponseGroup::default()
                .with_group_id(group.group_id.clone())
                .with_error_code(error.code())
        });
        OffsetFetchResponse::default().with_error_code(error.code()).with_groups(groups.collect())
    }

    fn topics(&self, _known: &Topics) -> Vec<String> {
        questions(self)
            .into_values()
            .flatten()
            .flat_map(Wanted::into_keys)
            .map(str::to_owned)
            .collect()
    }
}

/// What is wanted of each group; `None` is all that it has.
fn questions(request: &OffsetFetchRequest) -> BTreeMap<&GroupId, Option<Wanted<'_>>> {
    if request.groups.is_empty() {
        let topics = request.topics.as_ref();
        let wanted = topics.map(|topics| {
            gather(topics.iter().map(|it| (it.name.as_str(), &it.partition_indexes[..])))
        });
        return BTreeMap::from([(&request.group_id, wanted)]);
    }
    let groups = request.groups.iter().map(|group| {
        let topics = group.topics.as_ref();
        let wanted = topics.map(|topics| {
            gather(topics.iter().map(|it| (it.name.as_str(), &it.partition_indexes[..])))
        });
        (&group.group_id, wanted)
    });
    groups.collect()
}

fn gather<'a>(topics: impl Iterator<Item = (&'a str, &'a [i32])>) -> Wanted<'a> {
    let mut wanted = Wanted::new();
    for (topic, indexes) in topics {
        wanted.entry(topic).or_default().extend(indexes);
    }
    wanted
}

fn answer(
    group: &Group,
    wanted: Option<Wanted<'_>>,
    require_stable: bool,
) -> Vec<OffsetFetchResponseTopics> {
    let all = group
        .offsets
        .partitions()
        .map(|(topic, index)| (topic.as_str(), std::slice::from_ref(index)));
    let topics = wanted.unwrap_or_else(|| gather(all)).into_iter().map(|(topic, indexes)| {
        let mut partition = (topic.to_owned(), 0);
        let partitions = indexes.into_iter().map(|index| {
            partition.1 = index;
            let found = if require_stable && !group.offsets.is_stable(&partition) {
                Err(ResponseError::UnstableOffsetCommit)
            } else {
                Ok(group.offsets.get(&partition))
            };
            let offset = found.ok().flatten().cloned().unwrap_or(Offset::NONE);
            OffsetFetchResponsePartitions::default()
                .with_partition_index(index)
                .with_error_code(code(&found))
                .with_committed_offset(offset.offset)
                .with_committed_leader_epoch(offset.leader_epoch)
                .with_metadata(Some(offset.metadata))
        });
        OffsetFetchResponseTopics::default()
            .with_name(text(topic).into())
            .with_partitions(partitions.collect())
    });
    topics.collect()
}

fn in_old_layout(topic: OffsetFetchResponseTopics) -> OffsetFetchResponseTopic {
    let partitions = topic.partitions.into_iter().map(|partition| {
        OffsetFetchResponsePartition::default()
            .with_partition_index(partition.partition_index)
            .with_error_code(partition.error_code)
            .with_committed_offset(partition.committed_offset)
            .with_committed_leader_epoch(partition.committed_leader_epoch)
            .with_metadata(partition.metadata)
    });
    OffsetFetchResponseTopic::default().with_name(topic.name).with_partitions(partitions.collect())
}
