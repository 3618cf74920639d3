use std::time::Duration;

use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestTopic;
use kafka_protocol::messages::txn_offset_commit_request::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use kafka_protocol::messages::{
    AddPartitionsToTxnRequest, EndTxnRequest, GroupId, InitProducerIdRequest, OffsetFetchRequest,
    TransactionalId, TxnOffsetCommitRequest,
};
use millpond_batch::ProducerStamp;
use millpond_broker::ResponseError::*;
use millpond_broker::{Cluster, Compaction};
use tokio::time::sleep;

use crate::client::*;

const TIMEOUT: Duration = Duration::from_secs(10);
const COMMIT: bool = true;
const ABORT: bool = false;

/// A producer id and its epoch.
type Producer = (i64, i16);

fn id() -> TransactionalId {
    TransactionalId("writer".into())
}

impl Client {
    async fn init(&mut self) -> Result<Producer> {
        let request = InitProducerIdRequest::default()
            .with_transactional_id(Some(id()))
            .with_transaction_timeout_ms(TIMEOUT.as_millis() as i32);
        let response = self.call(&request, 4).await;
        check(response.error_code).map(|()| (response.producer_id.0, response.producer_epoch))
    }

    async fn add_partition(&mut self, producer: Producer) -> Result<()> {
        let added = AddPartitionsToTxnTopic::default().with_name(topic()).with_partitions(vec![0]);
        let request = AddPartitionsToTxnRequest::default()
            .with_v3_and_below_transactional_id(id())
            .with_v3_and_below_producer_id(producer.0.into())
            .with_v3_and_below_producer_epoch(producer.1)
            .with_v3_and_below_topics(vec![added]);
        let topics = self.call(&request, 3).await.results_by_topic_v3_and_below;
        check(topics[0].results_by_partition[0].partition_error_code)
    }

    async fn write(
        &mut self,
        producer: Producer,
        sequence: i32,
        value: &str,
        version: i16,
    ) -> Result<i64> {
        let stamp = ProducerStamp {
            id: producer.0,
            epoch: producer.1,
            base_sequence: sequence,
            transactional: true,
        };
        self.produce(&produce(stamp, Some("key"), value).with_transactional_id(Some(id())), version)
            .await
    }

    async fn end(&mut self, producer: Producer, commit: bool, version: i16) -> Result<Producer> {
        let request = EndTxnRequest::default()
            .with_transactional_id(id())
            .with_producer_id(producer.0.into())
            .with_producer_epoch(producer.1)
            .with_committed(commit);
        let response = self.call(&request, version).await;
        check(response.error_code).map(|()| (response.producer_id.0, response.producer_epoch))
    }

    async fn send_offset(
        &mut self,
        producer: Producer,
        generation: i32,
        offset: i64,
    ) -> Result<()> {
        let partitions =
            vec![TxnOffsetCommitRequestPartition::default().with_committed_offset(offset)];
        let offsets =
            TxnOffsetCommitRequestTopic::default().with_name(topic()).with_partitions(partitions);
        let request = TxnOffsetCommitRequest::default()
            .with_transactional_id(id())
            .with_group_id(GroupId("group".into()))
            .with_producer_id(producer.0.into())
            .with_producer_epoch(producer.1)
            .with_generation_id_or_member_epoch(generation)
            .with_topics(vec![offsets]);
        check(self.call(&request, 5).await.topics[0].partitions[0].error_code)
    }

    async fn stable_offset(&mut self) -> Result<i64> {
        let wanted =
            OffsetFetchRequestTopic::default().with_name(topic()).with_partition_indexes(vec![0]);
        let request = OffsetFetchRequest::default()
            .with_group_id(GroupId("group".into()))
            .with_topics(Some(vec![wanted]))
            .with_require_stable(true);
        let partition = &self.call(&request, 7).await.topics[0].partitions[0];
        check(partition.error_code).map(|()| partition.committed_offset)
    }
}

#[tokio::test(start_paused = true)]
async fn records_and_offsets_appear_together_once_the_markers_are_written() {
    let (cluster, mut client) = start(Cluster::builder());
    cluster.delay_markers(Duration::from_secs(1));
    let producer = client.init().await.unwrap();
    client.write(producer, 0, "a", 12).await.unwrap();
    assert_eq!(client.send_offset(producer, 3, 42).await, Err(IllegalGeneration));
    client.send_offset(producer, -1, 42).await.unwrap();
    let next = client.end(producer, COMMIT, 5).await.unwrap();

    assert_eq!(batches(client.fetch(&fetch(0)).await.unwrap()), []);
    assert_eq!(client.stable_offset().await, Err(UnstableOffsetCommit));
    assert_eq!(client.write(next, 0, "b", 12).await, Err(ConcurrentTransactions));

    assert_eq!(batches(client.fetch(&fetch(0).with_max_wait_ms(5000)).await.unwrap()).len(), 2);
    assert_eq!(client.stable_offset().await, Ok(42));
}

#[tokio::test(start_paused = true)]
async fn under_version_2_late_requests_cannot_touch_the_next_transaction() {
    let (cluster, mut client) = start(Cluster::builder());
    let first = client.init().await.unwrap();
    client.write(first, 0, "a", 12).await.unwrap();
    let second = client.end(first, COMMIT, 5).await.unwrap();
    assert_eq!(client.end(first, COMMIT, 5).await, Ok(second));
    assert_eq!(client.end(first, ABORT, 5).await, Err(InvalidTxnState));

    client.write(second, 0, "b", 12).await.unwrap();
    assert_eq!(client.write(first, 1, "late", 12).await, Err(InvalidProducerEpoch));
    assert_eq!(client.end(first, COMMIT, 5).await, Err(ProducerFenced));
    assert_eq!(committed_values(&cluster), ["a"]);
}

#[tokio::test(start_paused = true)]
async fn under_version_1_a_late_commit_ends_the_next_transaction() {
    let (cluster, mut client) = start(Cluster::builder().transaction_version(1));
    let producer = client.init().await.unwrap();
    assert_eq!(client.write(producer, 0, "a", 9).await, Err(InvalidTxnState));
    for (sequence, value) in [(0, "a"), (1, "half of b")] {
        client.add_partition(producer).await.unwrap();
        client.write(producer, sequence, value, 9).await.unwrap();
        client.end(producer, COMMIT, 3).await.unwrap();
    }
    assert!(client.end(producer, COMMIT, 3).await.is_ok());
    assert_eq!(committed_values(&cluster), ["a", "half of b"]);
}

#[tokio::test(start_paused = true)]
async fn a_successor_or_a_timeout_aborts_and_fences() {
    let (cluster, mut client) = start(Cluster::builder());
    let zombie = client.init().await.unwrap();
    client.write(zombie, 0, "a", 12).await.unwrap();
    assert_eq!(client.init().await, Err(ConcurrentTransactions));
    let successor = client.init().await.unwrap();
    assert_eq!(client.end(zombie, COMMIT, 5).await, Err(ProducerFenced));

    client.write(successor, 0, "b", 12).await.unwrap();
    sleep(TIMEOUT).await;
    assert_eq!(client.end(successor, COMMIT, 5).await, Err(InvalidTxnState));

    let aborted = client.fetch(&fetch(0)).await.unwrap().aborted_transactions.unwrap();
    assert_eq!(aborted.iter().map(|it| it.first_offset).collect::<Vec<_>>(), [0, 2]);
    assert!(committed_values(&cluster).is_empty());
}

#[tokio::test(start_paused = true)]
async fn an_exhausted_epoch_gives_way_to_a_new_producer_id() {
    let (cluster, mut client) = start(Cluster::builder());
    cluster.start_epochs_near_overflow(0);
    let last = client.init().await.unwrap();
    client.write(last, 0, "a", 12).await.unwrap();
    assert_eq!(client.end(last, COMMIT, 5).await, Ok((last.0 + 1, 0)));
    assert_eq!(client.end(last, COMMIT, 5).await, Ok((last.0 + 1, 0)));
    assert_eq!(committed_values(&cluster), ["a"]);
}

#[tokio::test(start_paused = true)]
async fn compaction_can_leave_nothing_at_the_end_of_a_log() {
    let (cluster, mut client) = start(Cluster::builder());
    let mut producer = client.init().await.unwrap();
    for (value, outcome) in [("kept", COMMIT), ("aborted", ABORT)] {
        client.write(producer, 0, value, 12).await.unwrap();
        producer = client.end(producer, outcome, 5).await.unwrap();
    }
    let options = Compaction::default().remove_markers();
    cluster.compact(TOPIC, options);
    let [placeholder] = &batches(client.fetch(&fetch(1)).await.unwrap())[..] else {
        panic!("one batch")
    };
    assert_eq!((placeholder.header().record_count, placeholder.header().next_offset()), (0, 4));

    cluster.compact(TOPIC, options.drop_empty_batches());
    assert_eq!(batches(client.fetch(&fetch(1)).await.unwrap()), []);
    assert_eq!(committed_values(&cluster), ["kept"]);
}
