use std::time::Duration;

use kafka_protocol::messages::DeleteRecordsRequest;
use kafka_protocol::messages::delete_records_request::{
    DeleteRecordsPartition, DeleteRecordsTopic,
};
use millpond_batch::{Batch, BatchError, ProducerStamp};
use millpond_broker::ResponseError::*;
use millpond_broker::{Cluster, Compaction};
use tokio::time::{Instant, sleep};

use crate::client::*;

#[tokio::test(start_paused = true)]
async fn only_the_last_five_batches_are_recognised_as_retries() {
    let (cluster, mut client) = start(Cluster::builder());
    let batch = |epoch, base_sequence| {
        produce(ProducerStamp { id: 7, epoch, base_sequence, transactional: false }, None, "v")
    };
    for sequence in 0..6 {
        assert_eq!(client.produce(&batch(1, sequence), 9).await, Ok(sequence.into()));
    }
    assert_eq!(client.produce(&batch(1, 1), 9).await, Ok(1));
    assert_eq!(client.produce(&batch(1, 0), 9).await, Err(OutOfOrderSequenceNumber));
    assert_eq!(client.produce(&batch(1, 7), 9).await, Err(OutOfOrderSequenceNumber));
    assert_eq!(client.produce(&batch(2, 6), 9).await, Err(OutOfOrderSequenceNumber));
    assert_eq!(client.produce(&batch(0, 6), 9).await, Err(InvalidProducerEpoch));

    cluster.expire_producer_ids();
    assert_eq!(client.produce(&batch(1, 1), 9).await, Ok(6));
}

#[tokio::test(start_paused = true)]
async fn a_topics_settings_are_enforced() {
    let cluster = Cluster::builder().build();
    cluster.create_topic_with(
        TOPIC,
        1,
        &[("cleanup.policy", "compact"), ("max.message.bytes", "100")],
    );
    let mut client = Client::connect(&cluster, 1);

    let large = produce(ProducerStamp::NONE, Some("k"), &"v".repeat(100));
    assert_eq!(client.produce(&large, 9).await, Err(MessageTooLarge));
    assert_eq!(
        client.produce(&produce(ProducerStamp::NONE, None, "v"), 9).await,
        Err(InvalidRecord)
    );

    let partitions = vec![DeleteRecordsPartition::default()];
    let topics = vec![DeleteRecordsTopic::default().with_name(topic()).with_partitions(partitions)];
    let response = client.call(&DeleteRecordsRequest::default().with_topics(topics), 2).await;
    assert_eq!(check(response.topics[0].partitions[0].error_code), Err(PolicyViolation));
}

#[tokio::test(start_paused = true)]
async fn a_fetch_waits_for_records_or_for_its_deadline() {
    let (cluster, mut client) = start(Cluster::builder());
    let (request, began) = (fetch(0).with_max_wait_ms(500), Instant::now());
    assert_eq!(batches(client.fetch(&request).await.unwrap()), []);
    assert_eq!(began.elapsed(), Duration::from_millis(500));

    let (data, ()) = tokio::join!(client.fetch(&request), async {
        sleep(Duration::from_millis(100)).await;
        cluster.append(TOPIC, None, Some(b"v"));
    });
    assert_eq!(batches(data.unwrap()).len(), 1);
    assert_eq!(began.elapsed(), Duration::from_millis(600));
}

#[tokio::test(start_paused = true)]
async fn a_fetch_gets_one_batch_however_small_its_limit() {
    let (cluster, mut client) = start(Cluster::builder());
    cluster.append(TOPIC, None, Some(b"a"));
    cluster.append(TOPIC, None, Some(b"b"));
    assert_eq!(batches(client.fetch(&fetch(0).with_max_bytes(1)).await.unwrap()).len(), 1);

    cluster.advance_log_start(TOPIC, 0, 1);
    assert_eq!(client.fetch(&fetch(0)).await, Err(OffsetOutOfRange));
    assert_eq!(client.fetch(&fetch(3)).await, Err(OffsetOutOfRange));

    cluster.corrupt_batch(TOPIC, 0, 1);
    let mut records = client.fetch(&fetch(1)).await.unwrap().records.unwrap();
    assert!(matches!(Batch::split_from(&mut records), Err(BatchError::Checksum { .. })));
}

#[tokio::test(start_paused = true)]
async fn only_the_leader_serves_a_partition() {
    let (cluster, mut old_leader) = start(Cluster::builder().nodes(3));
    cluster.move_leader(TOPIC, 0, 2);
    assert_eq!(old_leader.fetch(&fetch(0)).await, Err(NotLeaderOrFollower));

    let mut new_leader = Client::connect(&cluster, 2);
    let mut stale = fetch(0);
    stale.topics[0].partitions[0].current_leader_epoch = 0;
    assert_eq!(new_leader.fetch(&stale).await, Err(FencedLeaderEpoch));

    new_leader.send(&fetch(0).with_max_wait_ms(500), 12).await;
    cluster.stop_node(2);
    assert_eq!(new_leader.receive::<kafka_protocol::messages::FetchRequest>(12).await, None);
    assert!(Client::connect(&cluster, cluster.leader(TOPIC, 0)).fetch(&fetch(0)).await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_reader_can_find_where_a_log_was_truncated() {
    let (cluster, mut client) = start(Cluster::builder());
    cluster.append(TOPIC, None, Some(b"kept"));
    cluster.append(TOPIC, None, Some(b"lost"));
    cluster.truncate(TOPIC, 0, 1);
    cluster.append(TOPIC, None, Some(b"new"));
    assert_eq!(committed_values(&cluster), ["kept", "new"]);

    let mut request = fetch(2);
    request.topics[0].partitions[0].last_fetched_epoch = 0;
    assert_eq!(client.fetch(&request).await.unwrap().diverging_epoch.end_offset, 1);
}

#[test]
fn compaction_keeps_the_last_record_of_each_key_at_its_offset() {
    let cluster = Cluster::builder().build();
    cluster.create_topic(TOPIC, 1);
    for (key, value) in [("a", Some("1")), ("b", Some("2")), ("a", Some("3")), ("b", None)] {
        cluster.append(TOPIC, Some(key.as_bytes()), value.map(str::as_bytes));
    }
    let offsets =
        || cluster.committed_records(TOPIC).iter().map(|it| it.offset).collect::<Vec<_>>();
    cluster.compact(TOPIC, Compaction::default());
    assert_eq!(offsets(), [2, 3]);
    cluster.compact(TOPIC, Compaction::default().drop_tombstones());
    assert_eq!(offsets(), [2]);
}
