//! Topics, logs and offsets.

use std::collections::BTreeMap;
use std::slice;

use millpond_kafka::*;

use crate::support::*;

#[test]
fn a_topic_is_created_grown_and_deleted() {
    run(async {
        let kafka = Kafka::any();
        let (client, name) = (&kafka.client, unique("topic"));
        assert!(client.topics(&[&name]).await.unwrap().is_empty());

        let topic = NewTopic { name: name.clone(), partitions: 2, replicas: 1, configs: [].into() };
        client.create_topics(slice::from_ref(&topic)).await.unwrap();
        let created = client.topics(&[&name]).await.unwrap()[&name];
        assert_eq!((created.partitions, created.replicas), (2, 1));

        // Each step can be repeated, as it is after a lost reply.
        for _ in 0..2 {
            client.create_topics(slice::from_ref(&topic)).await.unwrap();
            client.add_partitions(&name, 5).await.unwrap();
            let grown = client.topics(&[&name]).await.unwrap()[&name];
            assert_eq!(grown, TopicInfo { partitions: 5, ..created });
        }
        for _ in 0..2 {
            client.delete_topics(&[&name]).await.unwrap();
            assert!(client.topics(&[&name]).await.unwrap().is_empty());
        }
    });
}

#[test]
fn an_impossible_topic_is_refused_with_the_remedy() {
    run(async {
        let name = unique("topic");
        let topic =
            NewTopic { name: name.clone(), partitions: 1, replicas: 99, configs: [].into() };
        let kafka = Kafka::any();
        let error = kafka.client.create_topics(&[topic]).await.unwrap_err();
        assert_stops(&error, &[&name, "no more replicas than there are brokers"]);
    });
}

#[test]
fn changing_one_setting_keeps_the_others() {
    run(async {
        let kafka = Kafka::any();
        let topic = kafka.topic(1, &[("cleanup.policy", "compact")]).await.remove(0).topic;
        let change = BTreeMap::from([("retention.ms".into(), "-1".into())]);
        kafka.client.set_topic_configs(&topic, &change).await.unwrap();
        loop {
            let configs = kafka.client.topic_configs(&[&topic]).await.unwrap();
            assert_eq!(configs[&*topic]["cleanup.policy"], "compact");
            if configs[&*topic]["retention.ms"] == "-1" {
                break;
            }
        }
    });
}

#[test]
fn landmarks_follow_deletion_and_open_transactions() {
    run(async {
        let kafka = Kafka::any();
        let partition = kafka.partition().await;
        kafka.append(&partition, &["a", "b", "c"]).await;
        let mut producer = kafka.transactional().await;
        let written = send(&mut producer, &partition, &["open"]).await.unwrap();
        kafka.client.delete_records(&[(partition.clone(), 2)].into()).await.unwrap();

        assert_eq!(kafka.offset(&partition, OffsetQuery::Earliest).await, 2);
        assert_eq!(kafka.offset(&partition, OffsetQuery::LastStable).await, 3);
        assert_eq!(kafka.offset(&partition, OffsetQuery::HighWatermark).await, 4);
        let end_of = |epoch| kafka.client.end_of_epoch(&partition, epoch);
        assert_eq!(end_of(written.leader_epoch).await, Ok(Some(4)));
        assert_eq!(end_of(written.leader_epoch + 9).await, Ok(None));
        producer.commit().await.unwrap();
    });
}

#[test]
fn offsets_keep_their_metadata_and_go_with_their_group() {
    run(async {
        let kafka = Kafka::any();
        let (client, partitions) = (&kafka.client, kafka.topic(2, &[]).await);
        let (mut member, generation) = kafka.joined().await;
        let committed =
            || client.committed_offsets(&generation.group, &partitions, Stability::Latest);
        client.commit_offsets(&generation, &at(&partitions[1], 7)).await.unwrap();
        assert_eq!(committed().await.unwrap(), at(&partitions[1], 7));

        assert_stops(&client.delete_group(&generation.group).await.unwrap_err(), &["members"]);
        member.leave().await.unwrap();
        client.delete_group(&generation.group).await.unwrap();
        client.delete_group(&generation.group).await.unwrap();
        assert!(committed().await.unwrap().is_empty());
    });
}

#[test]
fn requests_follow_leaders_and_coordinators_off_a_stopped_node() {
    run(async {
        let kafka = Kafka::embedded(2);
        let partitions = kafka.topic(6, &[]).await;
        let (mut member, generation) = kafka.joined().await;
        for node in 1..=3 {
            kafka.broker().stop_node(node);
            let ends = kafka.client.list_offsets(&partitions, OffsetQuery::HighWatermark).await;
            assert_eq!(ends.unwrap().len(), 6);
            member.heartbeat(&generation).await.unwrap();
            kafka.client.commit_offsets(&generation, &at(&partitions[0], 1)).await.unwrap();
            kafka.broker().restart_node(node);
        }
    });
}
