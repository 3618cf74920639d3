//! What readers get, and what it costs in memory.

use millpond_kafka::*;

use crate::support::*;

#[test]
fn an_empty_partition_answers_at_once_and_then_follows_the_log() {
    run(async {
        let kafka = Kafka::any();
        let partition = kafka.partition().await;
        let mut reader = kafka.reader(&partition, 0);
        let first = reader.next().await.unwrap();
        assert_eq!((first.batches.len(), first.next_offset, first.last_stable_offset), (0, 0, 0));

        let written = send(&mut kafka.producer(None).await, &partition, &["a"]).await.unwrap();
        let second = reader.next().await.unwrap();
        assert_eq!(values_in(&second), ["a"]);
        assert_eq!((second.next_offset, second.leader_epoch), (1, Some(written.leader_epoch)));
    });
}

#[test]
fn aborted_batches_and_markers_are_passed_over() {
    run(async {
        let kafka = Kafka::any();
        let partition = kafka.partition().await;
        let (mut fickle, mut steady) = (kafka.transactional().await, kafka.transactional().await);
        send(&mut fickle, &partition, &["aborted"]).await.unwrap();
        send(&mut steady, &partition, &["a"]).await.unwrap();
        send(&mut fickle, &partition, &["aborted"]).await.unwrap();
        steady.commit().await.unwrap();
        fickle.reset().await.unwrap();
        send(&mut fickle, &partition, &["b"]).await.unwrap();
        fickle.commit().await.unwrap();
        send(&mut fickle, &partition, &["aborted"]).await.unwrap();
        fickle.reset().await.unwrap();

        // Five batches and four markers.
        assert_eq!(read_to(&mut kafka.reader(&partition, 0), 9).await, ["a", "b"]);
        assert_eq!(read_to(&mut kafka.reader(&partition, 2), 9).await, ["b"]);
    });
}

#[test]
fn two_readers_can_share_a_partition() {
    run(async {
        let kafka = Kafka::any();
        let (partition, fetcher) = (kafka.partition().await, kafka.fetcher(1 << 20));
        kafka.append(&partition, &["a", "b"]).await;
        let [mut early, mut late] = [0, 1].map(|offset| fetcher.open(partition.clone(), offset));
        assert_eq!(read_to(&mut early, 2).await, ["a", "b"]);
        assert_eq!(read_to(&mut late, 2).await, ["b"]);
        kafka.append(&partition, &["c"]).await;
        assert_eq!(read_to(&mut early, 3).await, ["c"]);
        assert_eq!(read_to(&mut late, 3).await, ["c"]);
    });
}

#[test]
fn an_offset_outside_the_log_is_an_error() {
    run(async {
        let kafka = Kafka::any();
        let partition = kafka.partition().await;
        kafka.append(&partition, &["a", "b"]).await;
        kafka.client.delete_records(&[(partition.clone(), 1)].into()).await.unwrap();
        for offset in [0, 3] {
            let error = kafka.reader(&partition, offset).next().await.unwrap_err();
            assert_eq!(error, Error::OffsetOutOfRange { partition: partition.clone(), offset });
        }
    });
}

#[test]
fn a_recreated_topic_is_not_mistaken_for_the_old_one() {
    run(async {
        let kafka = Kafka::any();
        let partition = kafka.partition().await;
        let mut reader = kafka.reader(&partition, 0);
        reader.next().await.unwrap();
        let name = partition.topic.to_string();
        kafka.client.delete_topics(&[&name]).await.unwrap();
        let topic = NewTopic { name, partitions: 1, replicas: 1, configs: [].into() };
        kafka.client.create_topics(&[topic]).await.unwrap();
        kafka.append(&partition, &["impostor"]).await;
        assert_eq!(reader.next().await.unwrap_err(), Error::TopicGone { partition });
    });
}

#[test]
fn waiting_readers_get_batches_larger_than_the_whole_budget() {
    run(async {
        let kafka = Kafka::any();
        let (partitions, large) = (kafka.topic(6, &[]).await, "x".repeat(100_000));
        for partition in &partitions {
            kafka.append(partition, &["small", &large, &large]).await;
        }
        let fetcher = kafka.fetcher(10_000);
        let readers: Vec<_> = partitions.iter().map(|it| fetcher.open(it.clone(), 0)).collect();
        let mut hoard = Vec::new();
        for mut reader in readers {
            let mut position = 0;
            while position < 3 {
                let fetched = reader.next().await.unwrap();
                position = fetched.next_offset;
                hoard.extend(fetched.batches);
            }
        }
        assert_eq!(hoard.len(), 18);
        assert!(fetcher.buffered_bytes() >= 1_200_000, "batches count while they are held");
        hoard.clear();
        until(|| fetcher.buffered_bytes() == 0).await;
    });
}

#[test]
fn prefetching_stays_near_the_budget_even_beside_a_stalled_reader() {
    const BUDGET: usize = 8 << 20;
    const BATCHES: i32 = 8192;
    run(async {
        for count in [2, 256] {
            let kafka = Kafka::embedded(2);
            let (partitions, value) = (kafka.topic(count, &[]).await, "x".repeat(4000));
            let batches = || (0..BATCHES / count).map(|_| batch(&[&value])).collect();
            let all = partitions.iter().map(|partition| (partition.clone(), batches())).collect();
            kafka.producer(None).await.send(all).await.unwrap();

            let fetcher = kafka.fetcher(BUDGET);
            let mut readers: Vec<_> =
                partitions.into_iter().map(|it| fetcher.open(it, 0)).collect();
            until(|| fetcher.buffered_bytes() >= BUDGET / 2).await;
            let _stalled = readers.pop();
            while let Some(mut reader) = readers.pop() {
                let fetched = reader.next().await.unwrap();
                let held = fetcher.buffered_bytes();
                assert!(held <= BUDGET * 5 / 4, "{held} bytes held for {count} partitions");
                if fetched.next_offset < fetched.last_stable_offset {
                    readers.insert(0, reader);
                }
            }
        }
    });
}
