//! DeleteRecords.

use kafka_protocol::messages::delete_records_request::DeleteRecordsPartition;
use kafka_protocol::messages::delete_records_response::{
    DeleteRecordsPartitionResult, DeleteRecordsTopicResult,
};
use kafka_protocol::messages::{DeleteRecordsRequest, DeleteRecordsResponse};

use super::{Call, Handler, code};
use crate::ResponseError;
use crate::state::Result;
use crate::state::topics::Topics;

const HIGH_WATERMARK: i64 = -1;

impl Handler for DeleteRecordsRequest {
    async fn handle(&self, call: &Call<'_>) -> Result<DeleteRecordsResponse> {
        let mut state = call.cluster.write();
        Ok(respond(self, |topic, wanted| {
            state.led_by(call.node, topic, wanted.partition_index, -1)?;
            if !state.topics.get(topic)?.config.has_policy("delete") {
                return Err(ResponseError::PolicyViolation);
            }
            let log = &mut state.topics.partition_mut(topic, wanted.partition_index)?.log;
            log.advance_start(if wanted.offset == HIGH_WATERMARK {
                log.end()
            } else {
                wanted.offset
            })?;
            Ok(log.start())
        }))
    }

    fn refuse(&self, error: ResponseError, _version: i16) -> DeleteRecordsResponse {
        respond(self, |_, _| Err(error))
    }

    fn topics(&self, _known: &Topics) -> Vec<String> {
        self.topics.iter().map(|topic| topic.name.to_string()).collect()
    }
}

fn respond(
    request: &DeleteRecordsRequest,
    mut delete: impl FnMut(&str, &DeleteRecordsPartition) -> Result<i64>,
) -> DeleteRecordsResponse {
    let topics = request.topics.iter().map(|topic| {
        let partitions = topic.partitions.iter().map(|wanted| {
            let log_start = delete(&topic.name, wanted);
            DeleteRecordsPartitionResult::default()
                .with_partition_index(wanted.partition_index)
                .with_error_code(code(&log_start))
                .with_low_watermark(log_start.unwrap_or(-1))
        });
        DeleteRecordsTopicResult::default()
            .with_name(topic.name.clone())
            .with_partitions(partitions.collect())
    });
    DeleteRecordsResponse::default().with_topics(topics.collect())
}
