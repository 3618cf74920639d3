//! Reading from brokers and logs that misbehave.

use std::time::Duration;

use millpond_broker::{Action, ApiKey, Compaction, Gate, ResponseError};
use millpond_kafka::*;

use crate::support::*;

/// A partition whose last offset is a marker that compaction has removed.
async fn ending_in_a_gap(kafka: &Kafka) -> TopicPartition {
    let partition = kafka.partition().await;
    kafka.broker().append(&partition.topic, Some(b"key"), Some(b"a"));
    let mut producer = kafka.transactional().await;
    send(&mut producer, &partition, &["aborted"]).await.unwrap();
    producer.reset().await.unwrap();
    kafka
        .broker()
        .compact(&partition.topic, Compaction::default().remove_markers().drop_empty_batches());
    partition
}

#[test]
fn the_position_crosses_a_gap_at_the_end_of_the_log() {
    run(async {
        let kafka = Kafka::embedded(2);
        let partition = ending_in_a_gap(&kafka).await;
        let mut reader = kafka.reader(&partition, 0);
        assert_eq!(read_to(&mut reader, 3).await, ["a"]);
        kafka.append(&partition, &["b"]).await;
        assert_eq!(read_to(&mut reader, 4).await, ["b"]);
    });
}

#[test]
fn a_gap_is_not_crossed_while_it_might_be_a_slow_read_from_tiered_storage() {
    run(async {
        let kafka = Kafka::embedded(2);
        let partition = ending_in_a_gap(&kafka).await;
        let denial = kafka.broker().intercept(|request| match request.api {
            ApiKey::DescribeConfigs => Action::Fail(ResponseError::TopicAuthorizationFailed),
            _ => Action::Pass,
        });
        let mut reader = kafka.reader(&partition, 1);
        tokio::select! {
            fetched = reader.next() => panic!("it skipped ahead: {fetched:?}"),
            () = until(|| denial.fired() >= 3) => {}
        }
    });
}

#[test]
fn a_reader_follows_its_leader_and_outlasts_an_outage() {
    run(async {
        let kafka =
            Kafka::embedded(2).configured(|it| it.retry_timeout = Duration::from_millis(50));
        let (broker, partition) = (kafka.broker(), kafka.partition().await);
        let mut reader = kafka.reader(&partition, 0);
        for node in 1..=3 {
            broker.move_leader(&partition.topic, 0, node);
            broker.append(&partition.topic, None, Some(b"a"));
            assert_eq!(read_to(&mut reader, node.into()).await, ["a"]);
        }
        (1..=3).for_each(|node| broker.stop_node(node));
        assert!(platform().timeout(Duration::from_millis(200), reader.next()).await.is_none());
        broker.restart_node(2);
        broker.append(&partition.topic, None, Some(b"b"));
        assert_eq!(read_to(&mut reader, 4).await, ["b"]);
    });
}

#[test]
fn out_of_range_from_a_lagging_leader_is_not_believed() {
    run(async {
        let kafka = Kafka::embedded(2);
        let partition = kafka.partition().await;
        kafka.append(&partition, &["a", "b"]).await;
        let lag = Action::Fail(ResponseError::OffsetOutOfRange);
        let hook = kafka.broker().intercept_next(ApiKey::Fetch, lag);
        assert_eq!(read_to(&mut kafka.reader(&partition, 1), 2).await, ["b"]);
        assert_eq!(hook.fired(), 1);
    });
}

#[test]
fn a_corrupt_batch_is_reported_after_the_good_ones_before_it() {
    run(async {
        let kafka = Kafka::embedded(2);
        let partition = kafka.partition().await;
        kafka.append(&partition, &["a", "b", "c"]).await;
        kafka.broker().corrupt_batch(&partition.topic, 0, 1);
        let mut reader = kafka.reader(&partition, 0);
        assert_eq!(read_to(&mut reader, 1).await, ["a"]);
        assert_stops(&reader.next().await.unwrap_err(), &[&format!("offset 1 of {partition}")]);
    });
}

#[test]
fn truncation_is_noticed_even_after_the_log_has_grown_back() {
    run(async {
        let kafka = Kafka::embedded(2);
        let partition = kafka.partition().await;
        kafka.append(&partition, &["a", "b"]).await;
        let mut reader = kafka.reader(&partition, 0);
        read_to(&mut reader, 2).await;
        kafka.broker().truncate(&partition.topic, 0, 1);
        kafka.append(&partition, &["x", "y"]).await;
        let truncated = Error::LogTruncated { partition, offset: 2, end_offset: 1 };
        assert_eq!(read_to_error(&mut reader).await, truncated);
    });
}

#[test]
fn a_missing_acl_reaches_the_reader() {
    run(async {
        let kafka = Kafka::embedded(2);
        let partition = kafka.partition().await;
        let denial = Action::Fail(ResponseError::TopicAuthorizationFailed);
        kafka.broker().intercept_next(ApiKey::Fetch, denial);
        assert_stops(&read_to_error(&mut kafka.reader(&partition, 0)).await, &["ACL"]);
    });
}

#[test]
fn a_long_poll_delays_neither_a_new_reader_nor_one_that_has_just_caught_up() {
    run(async {
        let kafka = Kafka::embedded(2).configured(|it| it.request_timeout = Duration::MAX);
        let (idle, busy) = (kafka.partition().await, kafka.partition().await);
        kafka.broker().move_leader(&idle.topic, 0, 1);
        kafka.broker().move_leader(&busy.topic, 0, 1);
        let fetcher = kafka.fetcher(1 << 20);
        let mut idle_reader = fetcher.open(idle, 0);
        idle_reader.next().await.unwrap();
        let gate = Gate::new();
        kafka.broker().intercept_next(ApiKey::Fetch, Action::HoldReply(gate.clone()));
        gate.reached().await;

        let mut reader = fetcher.open(busy.clone(), 0);
        for end in 1..=3 {
            kafka.broker().append(&busy.topic, None, Some(b"a"));
            assert_eq!(read_to(&mut reader, end).await, ["a"]);
        }
    });
}

#[test]
fn a_trickle_is_polled_no_more_often_than_allowed() {
    const INTERVAL: Duration = Duration::from_millis(30);
    run(async {
        let kafka = Kafka::embedded(2);
        let partition = kafka.partition().await;
        let config = FetchConfig { max_buffered_bytes: 1 << 20, min_poll_interval: INTERVAL };
        let start = platform().now();
        let mut reader = Fetcher::new(&kafka.client, config).open(partition.clone(), 0);
        reader.next().await.unwrap();
        for end in 1..=5 {
            kafka.broker().append(&partition.topic, None, Some(b"a"));
            read_to(&mut reader, end).await;
        }
        assert!(platform().now() - start >= INTERVAL * 4);
    });
}
