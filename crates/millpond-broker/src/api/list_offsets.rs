//! ListOffsets and OffsetForLeaderEpoch: questions about positions in a log.

use kafka_protocol::messages::list_offsets_request::ListOffsetsPartition;
use kafka_protocol::messages::list_offsets_response::{
    ListOffsetsPartitionResponse, ListOffsetsTopicResponse,
};
use kafka_protocol::messages::offset_for_leader_epoch_request::OffsetForLeaderPartition;
use kafka_protocol::messages::offset_for_leader_epoch_response::{
    EpochEndOffset, OffsetForLeaderTopicResult,
};
use kafka_protocol::messages::{
    ListOffsetsRequest, ListOffsetsResponse, OffsetForLeaderEpochRequest,
    OffsetForLeaderEpochResponse,
};

use super::{Call, Handler, reads_committed};
use crate::ResponseError;
use crate::state::Result;
use crate::state::log::Log;
use crate::state::topics::Topics;

const LATEST: i64 = -1;
const EARLIEST: i64 = -2;
const MAX_TIMESTAMP: i64 = -3;
const LEADER_EPOCH_SINCE: i16 = 4;

impl Handler for ListOffsetsRequest {
    async fn handle(&self, call: &Call<'_>) -> Result<ListOffsetsResponse> {
        let state = call.cluster.read();
        Ok(list(self, |topic, wanted| {
            let log = &state
                .led_by(call.node, topic, wanted.partition_index, wanted.current_leader_epoch)?
                .log;
            let end = log.visible_end(reads_committed(self.isolation_level));
            let response = ListOffsetsPartitionResponse::default();
            let Some((offset, timestamp)) = look_up(log, wanted.timestamp, end)? else {
                return Ok(response);
            };
            let epoch = if call.version >= LEADER_EPOCH_SINCE { log.epoch_at(offset) } else { -1 };
            Ok(response.with_offset(offset).with_timestamp(timestamp).with_leader_epoch(epoch))
        }))
    }

    fn refuse(&self, error: ResponseError, _version: i16) -> ListOffsetsResponse {
        list(self, |_, _| Err(error))
    }

    fn topics(&self, _known: &Topics) -> Vec<String> {
        self.topics.iter().map(|topic| topic.name.to_string()).collect()
    }
}

/// An offset, and its timestamp if the question was about time.
fn look_up(log: &Log, timestamp: i64, end: i64) -> Result<Option<(i64, i64)>> {
    Ok(match timestamp {
        LATEST => Some((end, -1)),
        EARLIEST => Some((log.start(), -1)),
        MAX_TIMESTAMP => {
            let newest =
                log.read(log.start(), end).map(|stored| stored.batch.header().max_timestamp).max();
            newest.and_then(|timestamp| log.find_timestamp(timestamp, end))
        }
        0.. => log.find_timestamp(timestamp, end),
        _ => return Err(ResponseError::UnsupportedVersion),
    })
}

fn list(
    request: &ListOffsetsRequest,
    find: impl Fn(&str, &ListOffsetsPartition) -> Result<ListOffsetsPartitionResponse>,
) -> ListOffsetsResponse {
    let topics = request.topics.iter().map(|topic| {
        let partitions = topic.partitions.iter().map(|wanted| {
            find(&topic.name, wanted)
                .unwrap_or_else(|error| {
                    ListOffsetsPartitionResponse::default().with_error_code(error.code())
                })
                .with_partition_index(wanted.partition_index)
        });
        ListOffsetsTopicResponse::default()
            .with_name(topic.name.clone())
            .with_partitions(partitions.collect())
    });
    ListOffsetsResponse::default().with_topics(topics.collect())
}

impl Handler for OffsetForLeaderEpochRequest {
    async fn handle(&self, call: &Call<'_>) -> Result<OffsetForLeaderEpochResponse> {
        let state = call.cluster.read();
        Ok(epoch_ends(self, |topic, wanted| {
            let log =
                &state.led_by(call.node, topic, wanted.partition, wanted.current_leader_epoch)?.log;
            let (epoch, end) = log.end_of_epoch(wanted.leader_epoch).unwrap_or((-1, -1));
            Ok(EpochEndOffset::default().with_leader_epoch(epoch).with_end_offset(end))
        }))
    }

    fn refuse(&self, error: ResponseError, _version: i16) -> OffsetForLeaderEpochResponse {
        epoch_ends(self, |_, _| Err(error))
    }

    fn topics(&self, _known: &Topics) -> Vec<String> {
        self.topics.iter().map(|topic| topic.topic.to_string()).collect()
    }
}

fn epoch_ends(
    request: &OffsetForLeaderEpochRequest,
    find: impl Fn(&str, &OffsetForLeaderPartition) -> Result<EpochEndOffset>,
) -> OffsetForLeaderEpochResponse {
    let topics = request.topics.iter().map(|topic| {
        let partitions = topic.partitions.iter().map(|wanted| {
            find(&topic.topic, wanted)
                .unwrap_or_else(|error| EpochEndOffset::default().with_error_code(error.code()))
                .with_partition(wanted.partition)
        });
        OffsetForLeaderTopicResult::default()
            .with_topic(topic.topic.clone())
            .with_partitions(partitions.collect())
    });
    OffsetForLeaderEpochResponse::default().with_topics(topics.collect())
}
