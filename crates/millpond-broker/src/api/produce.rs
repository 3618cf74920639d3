//! Produce.

use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::produce_response::{PartitionProduceResponse, TopicProduceResponse};
use kafka_protocol::messages::{ProduceRequest, ProduceResponse};

use super::{Call, Handler, code};
use crate::ResponseError;
use crate::state::topics::Topics;
use crate::state::{Result, Writer};

const ABORTABLE_SINCE: i16 = 11;
const ADDS_PARTITIONS_SINCE: i16 = 12;

struct Appended {
    base_offset: i64,
    log_start: i64,
}

impl Handler for ProduceRequest {
    async fn handle(&self, call: &Call<'_>) -> Result<ProduceResponse> {
        if !(-1..=1).contains(&self.acks) {
            return Err(ResponseError::InvalidRequiredAcks);
        }
        let writer = Writer {
            transactional_id: self.transactional_id.as_ref().map(|id| id.as_str()),
            adds_implicitly: call.version >= ADDS_PARTITIONS_SINCE,
        };
        let mut state = call.cluster.write();
        Ok(respond(self, |topic, data| {
            let name = state.topics.resolve(&topic.name, topic.topic_id)?;
            let records = data.records.clone().unwrap_or_default();
            let base_offset = match state.produce(call.node, writer, (&name, data.index), records) {
                Err(ResponseError::InvalidTxnState) if call.version >= ABORTABLE_SINCE => {
                    Err(ResponseError::TransactionAbortable)
                }
                result => result,
            }?;
            Ok(Appended {
                base_offset,
                log_start: state.topics.partition(&name, data.index)?.log.start(),
            })
        }))
    }

    fn refuse(&self, error: ResponseError, _version: i16) -> ProduceResponse {
        respond(self, |_, _| Err(error))
    }

    fn topics(&self, known: &Topics) -> Vec<String> {
        self.topic_data
            .iter()
            .filter_map(|topic| known.resolve(&topic.name, topic.topic_id).ok())
            .collect()
    }

    fn expects_reply(&self) -> bool {
        self.acks != 0
    }
}

fn respond(
    request: &ProduceRequest,
    mut append: impl FnMut(&TopicProduceData, &PartitionProduceData) -> Result<Appended>,
) -> ProduceResponse {
    let topics = request.topic_data.iter().map(|topic| {
        let partitions = topic.partition_data.iter().map(|data| {
            let result = append(topic, data);
            let response = PartitionProduceResponse::default()
                .with_index(data.index)
                .with_error_code(code(&result));
            let appended = result.unwrap_or(Appended { base_offset: -1, log_start: -1 });
            response
                .with_base_offset(appended.base_offset)
                .with_log_start_offset(appended.log_start)
        });
        TopicProduceResponse::default()
            .with_name(topic.name.clone())
            .with_topic_id(topic.topic_id)
            .with_partition_responses(partitions.collect())
    });
    ProduceResponse::default().with_responses(topics.collect())
}
