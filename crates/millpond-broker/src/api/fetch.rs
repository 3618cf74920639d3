//! Fetch. Every request is a full one: answering with session id 0 declines a session.

use bytes::Bytes;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::fetch_response::{
    AbortedTransaction, EpochEndOffset, FetchableTopicResponse, PartitionData,
};
use kafka_protocol::messages::{FetchRequest, FetchResponse};

use super::{Call, Handler, reads_committed};
use crate::state::log::Log;
use crate::state::topics::Topics;
use crate::state::{Result, State, millis};
use crate::{NodeId, ResponseError};

/// Kafka's default `fetch.max.bytes`.
const MAX_BYTES: i32 = 55 << 20;

impl Handler for FetchRequest {
    async fn handle(&self, call: &Call<'_>) -> Result<FetchResponse> {
        if self.session_id != 0 {
            return Ok(FetchResponse::default()
                .with_error_code(ResponseError::FetchSessionIdNotFound.code()));
        }
        let deadline = call.cluster.read().now + millis(self.max_wait_ms);
        let attempt = |state: &State| {
            let mut reader = Reader::new(self, state, call.node);
            let response = respond(self, |topic, wanted| reader.read(topic, wanted));
            (reader.is_satisfied() || state.now >= deadline).then_some(response)
        };
        Ok(call.cluster.wait_for(Some(deadline), attempt).await)
    }

    fn refuse(&self, error: ResponseError, _version: i16) -> FetchResponse {
        respond(self, |_, _| Err(error))
    }

    fn topics(&self, known: &Topics) -> Vec<String> {
        self.topics
            .iter()
            .filter_map(|topic| known.resolve(&topic.topic, topic.topic_id).ok())
            .collect()
    }
}

/// One pass over the partitions of a request, which share its limit on size.
struct Reader<'a> {
    request: &'a FetchRequest,
    state: &'a State,
    node: NodeId,
    bytes_read: usize,
    has_bad_news: bool,
}

impl<'a> Reader<'a> {
    fn new(request: &'a FetchRequest, state: &'a State, node: NodeId) -> Self {
        Self { request, state, node, bytes_read: 0, has_bad_news: false }
    }

    fn is_satisfied(&self) -> bool {
        self.has_bad_news || self.bytes_read >= size(self.request.min_bytes)
    }

    fn read(&mut self, topic: &FetchTopic, wanted: &FetchPartition) -> Result<PartitionData> {
        self.try_read(topic, wanted).inspect_err(|_| self.has_bad_news = true)
    }

    fn try_read(&mut self, topic: &FetchTopic, wanted: &FetchPartition) -> Result<PartitionData> {
        let name = self.state.topics.resolve(&topic.topic, topic.topic_id)?;
        let log = &self
            .state
            .led_by(self.node, &name, wanted.partition, wanted.current_leader_epoch)?
            .log;
        let data = PartitionData::default()
            .with_high_watermark(log.end())
            .with_last_stable_offset(log.stable_end())
            .with_log_start_offset(log.start());
        if let Some(divergence) = divergence(log, wanted)? {
            self.has_bad_news = true;
            return Ok(data.with_diverging_epoch(divergence));
        }
        if !(log.start()..=log.end()).contains(&wanted.fetch_offset) {
            return Err(ResponseError::OffsetOutOfRange);
        }

        let read_committed = reads_committed(self.request.isolation_level);
        let (records, next_offset) =
            self.take_batches(log, wanted, log.visible_end(read_committed));
        let aborted = log.aborted(wanted.fetch_offset, next_offset).map(|transaction| {
            AbortedTransaction::default()
                .with_producer_id(transaction.producer_id.into())
                .with_first_offset(transaction.first_offset)
        });
        Ok(data
            .with_records(Some(records))
            .with_aborted_transactions(read_committed.then(|| aborted.collect())))
    }

    /// Returns the bytes that fit, and the offset after the last batch among them.
    fn take_batches(&mut self, log: &Log, wanted: &FetchPartition, end: i64) -> (Bytes, i64) {
        let room = size(self.request.max_bytes).saturating_sub(self.bytes_read);
        let room = room.min(size(wanted.partition_max_bytes));
        let (mut records, mut next_offset) = (Vec::new(), wanted.fetch_offset);
        for stored in log.read(wanted.fetch_offset, end) {
            let batch = stored.bytes();
            let left = room.saturating_sub(records.len());
            // The first batch of a response is never too large, so a reader always gets on.
            let is_first = self.bytes_read == 0 && records.is_empty();
            if batch.len() > left && !is_first {
                // Kafka cuts its file at the limit, so a reader must cope with part of a batch.
                if !records.is_empty() {
                    records.extend_from_slice(&batch[..left]);
                }
                break;
            }
            records.extend_from_slice(&batch);
            next_offset = stored.batch.header().next_offset();
        }
        self.bytes_read += records.len();
        (records.into(), next_offset)
    }
}

/// Where the log parted from what the client has read, if it says which epoch that was in.
fn divergence(log: &Log, wanted: &FetchPartition) -> Result<Option<EpochEndOffset>> {
    if wanted.last_fetched_epoch < 0 || wanted.fetch_offset < log.start() {
        return Ok(None);
    }
    let (epoch, end) =
        log.end_of_epoch(wanted.last_fetched_epoch).ok_or(ResponseError::OffsetOutOfRange)?;
    let has_diverged = epoch < wanted.last_fetched_epoch || end < wanted.fetch_offset;
    Ok(has_diverged.then(|| EpochEndOffset::default().with_epoch(epoch).with_end_offset(end)))
}

fn size(bytes: i32) -> usize {
    bytes.clamp(0, MAX_BYTES) as usize
}

fn respond(
    request: &FetchRequest,
    mut read: impl FnMut(&FetchTopic, &FetchPartition) -> Result<PartitionData>,
) -> FetchResponse {
    let failed = |error: ResponseError| {
        PartitionData::default().with_error_code(error.code()).with_high_watermark(-1)
    };
    let topics = request.topics.iter().map(|topic| {
        let partitions = topic.partitions.iter().map(|wanted| {
            read(topic, wanted).unwrap_or_else(failed).with_partition_index(wanted.partition)
        });
        FetchableTopicResponse::default()
            .with_topic(topic.topic.clone())
            .with_topic_id(topic.topic_id)
            .with_partitions(partitions.collect())
    });
    FetchResponse::default().with_responses(topics.collect())
}
