//! InitProducerId, AddPartitionsToTxn, AddOffsetsToTxn and EndTxn.

use kafka_protocol::messages::add_partitions_to_txn_response::{
    AddPartitionsToTxnPartitionResult, AddPartitionsToTxnTopicResult,
};
use kafka_protocol::messages::{
    AddOffsetsToTxnRequest, AddOffsetsToTxnResponse, AddPartitionsToTxnRequest,
    AddPartitionsToTxnResponse, EndTxnRequest, EndTxnResponse, InitProducerIdRequest,
    InitProducerIdResponse,
};

use super::{Call, Handler};
use crate::ResponseError;
use crate::state::topics::Topics;
use crate::state::transaction::{Participant, Producer};
use crate::state::{Result, millis};

const BUMPS_EPOCH_SINCE: i16 = 5;

impl Handler for InitProducerIdRequest {
    async fn handle(&self, call: &Call<'_>) -> Result<InitProducerIdResponse> {
        let expected = match (self.producer_id.0, self.producer_epoch) {
            (-1, -1) => None,
            (id @ 0.., epoch @ 0..) => Some(Producer { id, epoch }),
            _ => return Err(ResponseError::InvalidRequest),
        };
        let mut state = call.cluster.write();
        let (timeout, now) = (millis(self.transaction_timeout_ms), state.now);
        let producer = match &self.transactional_id {
            None => state.transactions.init_idempotent(),
            Some(id) if id.is_empty() => return Err(ResponseError::InvalidRequest),
            Some(id) => state.transactions_on(call.node)?.init(id, expected, timeout, now)?,
        };
        Ok(InitProducerIdResponse::default()
            .with_producer_id(producer.id.into())
            .with_producer_epoch(producer.epoch))
    }

    fn refuse(&self, error: ResponseError, version: i16) -> InitProducerIdResponse {
        InitProducerIdResponse::default()
            .with_error_code(fencing_code(error, version >= 4))
            .with_producer_epoch(-1)
    }
}

impl Handler for AddPartitionsToTxnRequest {
    async fn handle(&self, call: &Call<'_>) -> Result<AddPartitionsToTxnResponse> {
        let partitions = self
            .v3_and_below_topics
            .iter()
            .flat_map(|topic| topic.partitions.iter().map(|&index| (topic.name.as_str(), index)));
        let mut state = call.cluster.write();
        if partitions.clone().any(|(topic, index)| state.topics.partition(topic, index).is_err()) {
            return Ok(partition_results(self, |topic, index| {
                let missing = state.topics.partition(topic, index).err();
                missing.unwrap_or(ResponseError::OperationNotAttempted).code()
            }));
        }
        let producer = Producer {
            id: self.v3_and_below_producer_id.0,
            epoch: self.v3_and_below_producer_epoch,
        };
        let added =
            partitions.map(|(topic, index)| Participant::Partition((topic.to_owned(), index)));
        let now = state.now;
        state.transactions_on(call.node)?.add(
            &self.v3_and_below_transactional_id,
            producer,
            added,
            now,
        )?;
        Ok(partition_results(self, |_, _| 0))
    }

    fn refuse(&self, error: ResponseError, version: i16) -> AddPartitionsToTxnResponse {
        partition_results(self, |_, _| fencing_code(error, version >= 2))
    }

    fn topics(&self, _known: &Topics) -> Vec<String> {
        self.v3_and_below_topics.iter().map(|topic| topic.name.to_string()).collect()
    }
}

fn partition_results(
    request: &AddPartitionsToTxnRequest,
    code: impl Fn(&str, i32) -> i16,
) -> AddPartitionsToTxnResponse {
    let topics = request.v3_and_below_topics.iter().map(|topic| {
        let partitions = topic.partitions.iter().map(|&index| {
            AddPartitionsToTxnPartitionResult::default()
                .with_partition_index(index)
                .with_partition_error_code(code(&topic.name, index))
        });
        AddPartitionsToTxnTopicResult::default()
            .with_name(topic.name.clone())
            .with_results_by_partition(partitions.collect())
    });
    AddPartitionsToTxnResponse::default().with_results_by_topic_v3_and_below(topics.collect())
}

impl Handler for AddOffsetsToTxnRequest {
    async fn handle(&self, call: &Call<'_>) -> Result<AddOffsetsToTxnResponse> {
        let producer = Producer { id: self.producer_id.0, epoch: self.producer_epoch };
        let group = Participant::Group(self.group_id.to_string());
        let mut state = call.cluster.write();
        let now = state.now;
        state.transactions_on(call.node)?.add(&self.transactional_id, producer, [group], now)?;
        Ok(AddOffsetsToTxnResponse::default())
    }

    fn refuse(&self, error: ResponseError, version: i16) -> AddOffsetsToTxnResponse {
        AddOffsetsToTxnResponse::default().with_error_code(fencing_code(error, version >= 2))
    }
}

impl Handler for EndTxnRequest {
    async fn handle(&self, call: &Call<'_>) -> Result<EndTxnResponse> {
        let producer = Producer { id: self.producer_id.0, epoch: self.producer_epoch };
        let mut state = call.cluster.write();
        let now = state.now;
        let transactions = state.transactions_on(call.node)?;
        if call.version < BUMPS_EPOCH_SINCE {
            transactions.end(&self.transactional_id, producer, self.committed, now)?;
            return Ok(EndTxnResponse::default());
        }
        let next =
            transactions.end_and_bump(&self.transactional_id, producer, self.committed, now)?;
        Ok(EndTxnResponse::default()
            .with_producer_id(next.id.into())
            .with_producer_epoch(next.epoch))
    }

    fn refuse(&self, error: ResponseError, version: i16) -> EndTxnResponse {
        EndTxnResponse::default().with_error_code(fencing_code(error, version >= 2))
    }
}

/// Versions from before `PRODUCER_FENCED` get the error that it replaced.
fn fencing_code(error: ResponseError, knows_fenced: bool) -> i16 {
    match error {
        ResponseError::ProducerFenced if !knows_fenced => {
            ResponseError::InvalidProducerEpoch.code()
        }
        error => error.code(),
    }
}
