//! OffsetCommit and TxnOffsetCommit.

use kafka_protocol::messages::offset_commit_request::OffsetCommitRequestPartition;
use kafka_protocol::messages::offset_commit_response::{
    OffsetCommitResponsePartition, OffsetCommitResponseTopic,
};
use kafka_protocol::messages::txn_offset_commit_request::TxnOffsetCommitRequestPartition;
use kafka_protocol::messages::txn_offset_commit_response::{
    TxnOffsetCommitResponsePartition, TxnOffsetCommitResponseTopic,
};
use kafka_protocol::messages::{
    OffsetCommitRequest, OffsetCommitResponse, TxnOffsetCommitRequest, TxnOffsetCommitResponse,
};

use super::{Call, Handler, code};
use crate::ResponseError;
use crate::state::group::Offset;
use crate::state::topics::Topics;
use crate::state::transaction::Producer;
use crate::state::{Committer, Result, Writer};

const ADDS_GROUP_SINCE: i16 = 5;

impl Handler for OffsetCommitRequest {
    async fn handle(&self, call: &Call<'_>) -> Result<OffsetCommitResponse> {
        let committer = Committer {
            group: &self.group_id,
            member: &self.member_id,
            generation: self.generation_id_or_member_epoch,
            producer_id: None,
        };
        let mut state = call.cluster.write();
        state.check_group_coordinator(call.node)?;
        state.admit(committer)?;
        Ok(respond(self, |topic, partition| {
            let offset = Offset {
                offset: partition.committed_offset,
                leader_epoch: partition.committed_leader_epoch,
                metadata: partition.committed_metadata.clone().unwrap_or_default(),
            };
            state.commit_offset(committer, (topic, partition.partition_index), offset)
        }))
    }

    fn refuse(&self, error: ResponseError, _version: i16) -> OffsetCommitResponse {
        respond(self, |_, _| Err(error))
    }

    fn topics(&self, _known: &Topics) -> Vec<String> {
        self.topics.iter().map(|topic| topic.name.to_string()).collect()
    }
}

fn respond(
    request: &OffsetCommitRequest,
    mut commit: impl FnMut(&str, &OffsetCommitRequestPartition) -> Result<()>,
) -> OffsetCommitResponse {
    let topics = request.topics.iter().map(|topic| {
        let partitions = topic.partitions.iter().map(|partition| {
            OffsetCommitResponsePartition::default()
                .with_partition_index(partition.partition_index)
                .with_error_code(code(&commit(&topic.name, partition)))
        });
        OffsetCommitResponseTopic::default()
            .with_name(topic.name.clone())
            .with_partitions(partitions.collect())
    });
    OffsetCommitResponse::default().with_topics(topics.collect())
}

impl Handler for TxnOffsetCommitRequest {
    async fn handle(&self, call: &Call<'_>) -> Result<TxnOffsetCommitResponse> {
        let producer = Producer { id: self.producer_id.0, epoch: self.producer_epoch };
        let writer = Writer {
            transactional_id: Some(&self.transactional_id),
            adds_implicitly: call.version >= ADDS_GROUP_SINCE,
        };
        let committer = Committer {
            group: &self.group_id,
            member: &self.member_id,
            generation: self.generation_id_or_member_epoch,
            producer_id: Some(producer.id),
        };
        let mut state = call.cluster.write();
        state.check_group_coordinator(call.node)?;
        state.enlist_group(writer, producer, &self.group_id)?;
        state.admit(committer)?;
        Ok(respond_in_transaction(self, |topic, partition| {
            let offset = Offset {
                offset: partition.committed_offset,
                leader_epoch: partition.committed_leader_epoch,
                metadata: partition.committed_metadata.clone().unwrap_or_default(),
            };
            state.commit_offset(committer, (topic, partition.partition_index), offset)
        }))
    }

    fn refuse(&self, error: ResponseError, _version: i16) -> TxnOffsetCommitResponse {
        respond_in_transaction(self, |_, _| Err(error))
    }

    fn topics(&self, _known: &Topics) -> Vec<String> {
        self.topics.iter().map(|topic| topic.name.to_string()).collect()
    }
}

fn respond_in_transaction(
    request: &TxnOffsetCommitRequest,
    mut commit: impl FnMut(&str, &TxnOffsetCommitRequestPartition) -> Result<()>,
) -> TxnOffsetCommitResponse {
    let topics = request.topics.iter().map(|topic| {
        let partitions = topic.partitions.iter().map(|partition| {
            TxnOffsetCommitResponsePartition::default()
                .with_partition_index(partition.partition_index)
                .with_error_code(code(&commit(&topic.name, partition)))
        });
        TxnOffsetCommitResponseTopic::default()
            .with_name(topic.name.clone())
            .with_partitions(partitions.collect())
    });
    TxnOffsetCommitResponse::default().with_topics(topics.collect())
}
