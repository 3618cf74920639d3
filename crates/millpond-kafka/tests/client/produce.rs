//! Writing and committing, when nothing goes wrong on the way.

use millpond_batch::Compression;
use millpond_kafka::*;

use crate::support::*;

#[test]
fn many_batches_reach_many_partitions_in_order() {
    run(async {
        let kafka = Kafka::any();
        let partitions = [kafka.topic(3, &[]).await, kafka.topic(2, &[]).await].concat();
        let values: Vec<_> = (0..40).map(|number| format!("{number:0>200}")).collect();
        let config = ProducerConfig { transaction: None, compression: Compression::Lz4 };
        let mut producer = Producer::start(&kafka.client, config).await.unwrap();
        for (half, end) in values.chunks(20).zip([20, 40]) {
            let batches = || half.chunks(2).map(|pair| batch(&[&pair[0], &pair[1]])).collect();
            let all = partitions.iter().map(|partition| (partition.clone(), batches())).collect();
            let positions = producer.send(all).await.unwrap();
            assert!(partitions.iter().all(|partition| positions[partition].next_offset == end));
        }
        for partition in &partitions {
            assert_eq!(kafka.values(partition).await, values);
        }
    });
}

#[test]
fn records_and_offsets_commit_together_or_not_at_all() {
    run(async {
        let kafka = Kafka::any();
        let partition = kafka.partition().await;
        let (_member, generation) = kafka.joined().await;
        let mut producer = kafka.transactional().await;
        for (offset, value, commits) in [(1, "a", true), (2, "b", true), (3, "lost", false)] {
            send(&mut producer, &partition, &[value]).await.unwrap();
            send(&mut producer, &partition, &[value]).await.unwrap();
            producer.send_offsets(&generation, &at(&partition, offset)).await.unwrap();
            if commits { producer.commit().await } else { producer.reset().await }.unwrap();
        }
        assert_eq!(kafka.values(&partition).await, ["a", "a", "b", "b"]);
        assert_eq!(kafka.committed(&generation, &partition).await, Some(2));
    });
}

#[test]
fn a_transaction_may_hold_only_offsets_or_nothing() {
    run(async {
        let kafka = Kafka::any();
        let partition = kafka.partition().await;
        let (_member, generation) = kafka.joined().await;
        let mut producer = kafka.transactional().await;
        producer.send(vec![(partition.clone(), vec![])]).await.unwrap();
        producer.commit().await.unwrap();
        producer.send_offsets(&generation, &at(&partition, 5)).await.unwrap();
        producer.commit().await.unwrap();
        assert_eq!(kafka.committed(&generation, &partition).await, Some(5));
    });
}

#[test]
fn offsets_refused_for_their_generation_can_be_sent_under_the_next() {
    run(async {
        for kafka in [Kafka::any(), Kafka::embedded(1)] {
            let partition = kafka.partition().await;
            let (mut member, old) = kafka.joined().await;
            let mut producer = kafka.transactional().await;
            send(&mut producer, &partition, &["a"]).await.unwrap();
            let new = join_alone(&mut member).await;

            let offsets = at(&partition, 1);
            let unfenced = Generation { id: -1, ..new.clone() };
            assert_stops(&producer.send_offsets(&unfenced, &offsets).await.unwrap_err(), &[]);
            let error = producer.send_offsets(&old, &offsets).await.unwrap_err();
            assert_eq!(error.recovery(), Recovery::Rejoin);
            producer.send_offsets(&new, &offsets).await.unwrap();
            producer.commit().await.unwrap();
            assert_eq!(kafka.values(&partition).await, ["a"]);
            assert_eq!(kafka.committed(&new, &partition).await, Some(1));
        }
    });
}

#[test]
fn a_fenced_producer_commits_nothing_until_it_is_reset() {
    run(async {
        for kafka in [Kafka::any(), Kafka::embedded(1)] {
            let (partition, id) = (kafka.partition().await, unique("producer"));
            let mut producer = kafka.producer(Some(&id)).await;
            send(&mut producer, &partition, &["zombie"]).await.unwrap();
            kafka.client.fence_producer(&id).await.unwrap();

            assert_eq!(producer.commit().await.unwrap_err().recovery(), Recovery::Reopen);
            assert_eq!(producer.commit().await, Err(Error::ProducerUnsettled));
            producer.reset().await.unwrap();
            send(&mut producer, &partition, &["a"]).await.unwrap();
            producer.commit().await.unwrap();
            assert_eq!(kafka.values(&partition).await, ["a"]);
        }
    });
}

#[test]
fn a_rejected_batch_stops_with_its_partition_and_the_remedy() {
    run(async {
        let kafka = Kafka::any();
        let cases = [
            (("max.message.bytes", "500"), "raise the topic's max.message.bytes"),
            (("cleanup.policy", "compact"), "needs keys"),
        ];
        for (setting, remedy) in cases {
            let partition = kafka.topic(1, &[setting]).await.remove(0);
            let mut producer = kafka.producer(None).await;
            let error = send(&mut producer, &partition, &[&"x".repeat(999)]).await.unwrap_err();
            assert_stops(&error, &[&partition.to_string(), remedy]);
        }
    });
}
