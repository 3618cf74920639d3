//! Exactly-once under lost, late and refused requests.

use std::time::Duration;

use futures_util::future::join;
use millpond_broker::{Action, ApiKey, Gate, ResponseError};
use millpond_kafka::*;

use crate::support::*;

/// A producer that commits its offsets under a real generation.
struct Pipeline {
    kafka: Kafka,
    partition: TopicPartition,
    generation: Generation,
    producer: Producer,
}

impl Pipeline {
    async fn on(kafka: Kafka) -> Self {
        let (partition, (_, generation)) = (kafka.partition().await, kafka.joined().await);
        Self { producer: kafka.transactional().await, kafka, partition, generation }
    }

    async fn transact(&mut self, values: &[&str], offset: i64) -> Result<()> {
        send(&mut self.producer, &self.partition, values).await?;
        self.producer.send_offsets(&self.generation, &at(&self.partition, offset)).await?;
        self.producer.commit().await
    }

    async fn assert_committed(&self, values: &[&str], offset: i64) {
        assert_eq!(self.kafka.values(&self.partition).await, values);
        assert_eq!(self.kafka.committed(&self.generation, &self.partition).await, Some(offset));
    }
}

fn impatient(version: i16) -> Kafka {
    Kafka::embedded(version).configured(|it| it.request_timeout = Duration::from_millis(500))
}

#[test]
fn losing_any_request_or_reply_changes_nothing() {
    use ApiKey::*;
    let steps: [(i16, &[ApiKey]); 2] = [
        (1, &[AddPartitionsToTxn, Produce, AddOffsetsToTxn, TxnOffsetCommit, EndTxn]),
        (2, &[Produce, TxnOffsetCommit, EndTxn]),
    ];
    let timed_out = Action::ApplyThenFail(ResponseError::RequestTimedOut);
    let losses = [Action::Disconnect, Action::ApplyThenDisconnect, timed_out];
    run(async {
        for (version, apis) in steps {
            for (&api, loss) in apis
                .iter()
                .flat_map(|api| losses.iter().map(move |it| (api, it)))
                .collect::<Vec<_>>()
            {
                let mut pipeline = Pipeline::on(Kafka::embedded(version)).await;
                let hook = pipeline.kafka.broker().intercept_next(api, loss.clone());
                pipeline.transact(&["a", "b", "c"], 1).await.unwrap();
                pipeline.transact(&["d"], 2).await.unwrap();
                assert_eq!(hook.fired(), 1, "{api:?} under version {version}");
                pipeline.assert_committed(&["a", "b", "c", "d"], 2).await;
            }
        }
    });
}

#[test]
fn a_fault_amid_pipelined_batches_keeps_their_order_and_position() {
    let faults = [
        Action::Fail(ResponseError::NotEnoughReplicas),
        Action::ApplyThenFail(ResponseError::NotEnoughReplicasAfterAppend),
        Action::ApplyThenDisconnect,
    ];
    let values: Vec<_> = "a b c d e f g h i j k l".split(' ').collect();
    run(async {
        for fault in faults {
            let kafka = Kafka::embedded(2);
            let partition = kafka.partition().await;
            let mut actions = [Action::Pass, Action::Pass, fault].into_iter();
            let hook = kafka.broker().intercept(move |request| match request.api {
                ApiKey::Produce => actions.next().unwrap_or(Action::Pass),
                _ => Action::Pass,
            });
            let position = send(&mut kafka.producer(None).await, &partition, &values).await;
            assert_eq!((hook.fired(), position.unwrap().next_offset), (1, 12));
            assert_eq!(kafka.values(&partition).await, values);
        }
    });
}

#[test]
fn a_second_batch_waits_until_the_partition_has_taken_the_first() {
    run(async {
        let kafka = Kafka::embedded(1);
        let partition = kafka.partition().await;
        let refusal = Action::Fail(ResponseError::NotLeaderOrFollower);
        let hook = kafka.broker().intercept_next(ApiKey::Produce, refusal);
        send(&mut kafka.producer(None).await, &partition, &["a", "b"]).await.unwrap();
        assert_eq!(hook.fired(), 1);
        assert_eq!(kafka.values(&partition).await, ["a", "b"]);
    });
}

#[test]
fn a_late_commit_cannot_end_the_next_transaction() {
    run(async {
        for version in [1, 2] {
            let mut pipeline = Pipeline::on(impatient(version)).await;
            let gate = Gate::new();
            pipeline
                .kafka
                .broker()
                .intercept_next(ApiKey::EndTxn, Action::HoldRequest(gate.clone()));
            pipeline.transact(&["a"], 1).await.unwrap();

            send(&mut pipeline.producer, &pipeline.partition, &["half done"]).await.unwrap();
            gate.release();
            gate.applied().await;
            pipeline.producer.reset().await.unwrap();
            pipeline.assert_committed(&["a"], 1).await;
        }
    });
}

#[test]
fn renewing_the_epoch_does_not_fence_a_successor() {
    run(async {
        let kafka = Kafka::embedded(1);
        let partition = kafka.partition().await;
        let mut zombie = kafka.producer(Some("shared")).await;
        kafka.broker().intercept_next(ApiKey::Produce, Action::Disconnect);
        send(&mut zombie, &partition, &["a"]).await.unwrap();
        zombie.commit().await.unwrap();

        let mut successor = kafka.producer(Some("shared")).await;
        let error = send(&mut zombie, &partition, &["zombie"]).await.unwrap_err();
        assert_eq!(error.recovery(), Recovery::Reopen);
        send(&mut successor, &partition, &["b"]).await.unwrap();
        successor.commit().await.unwrap();
        assert_eq!(kafka.values(&partition).await, ["a", "b"]);
    });
}

#[test]
fn before_kafka_4_offsets_wait_until_the_previous_ones_are_stable() {
    run(async {
        let mut pipeline = Pipeline::on(Kafka::embedded(1)).await;
        pipeline.transact(&["a"], 1).await.unwrap();
        let requests = pipeline.kafka.record_requests();
        let unstable = pipeline.kafka.broker().intercept(|request| match request.api {
            ApiKey::OffsetFetch => Action::Fail(ResponseError::UnstableOffsetCommit),
            _ => Action::Pass,
        });
        let coordinator = async {
            until(|| unstable.fired() >= 3 || requests.count(ApiKey::TxnOffsetCommit) > 0).await;
            assert_eq!(requests.count(ApiKey::TxnOffsetCommit), 0);
            unstable.remove();
        };
        join(pipeline.transact(&["b"], 2), coordinator).await.0.unwrap();
        pipeline.assert_committed(&["a", "b"], 2).await;
    });
}

#[test]
fn an_unknown_outcome_is_settled_by_a_reset() {
    run(async {
        for version in [1, 2] {
            for (loss, committed) in [(Action::Disconnect, 1), (Action::ApplyThenDisconnect, 2)] {
                let kafka = Kafka::embedded(version)
                    .configured(|it| it.retry_timeout = Duration::from_millis(200));
                let mut pipeline = Pipeline::on(kafka).await;
                pipeline.transact(&["a"], 1).await.unwrap();
                pipeline.kafka.broker().intercept(move |request| match request.api {
                    ApiKey::EndTxn => loss.clone(),
                    _ => Action::Pass,
                });
                let error = pipeline.transact(&["b"], 2).await.unwrap_err();
                assert_eq!(error.recovery(), Recovery::Retry);
                assert_eq!(pipeline.transact(&["c"], 3).await, Err(Error::ProducerUnsettled));
                pipeline.producer.reset().await.unwrap();
                pipeline.assert_committed(&["a", "b"][..committed], committed as i64).await;
            }
        }
    });
}

#[test]
fn a_send_that_was_dropped_midway_cannot_be_committed() {
    run(async {
        let Pipeline { kafka, partition, mut producer, .. } =
            Pipeline::on(Kafka::embedded(2)).await;
        let gate = Gate::new();
        kafka.broker().intercept_next(ApiKey::Produce, Action::HoldReply(gate.clone()));
        tokio::select! {
            _ = send(&mut producer, &partition, &["a", "b"]) => panic!("the reply is held"),
            () = gate.reached() => {}
        }
        assert_eq!(producer.commit().await, Err(Error::ProducerUnsettled));
    });
}

#[test]
fn transactions_outlast_moves_slow_markers_and_epoch_overflow() {
    run(async {
        for version in [1, 2] {
            let kafka = Kafka::embedded(version);
            kafka.broker().start_epochs_near_overflow(2);
            kafka.broker().delay_markers(Duration::from_millis(10));
            let mut pipeline = Pipeline::on(kafka).await;
            let values = ["a", "b", "c", "d", "e", "f"];
            for (round, value) in (1..).zip(values) {
                let broker = pipeline.kafka.broker();
                broker.move_leader(&pipeline.partition.topic, 0, round % 3 + 1);
                broker.move_group_coordinator((round + 1) % 3 + 1);
                broker.move_transaction_coordinator((round + 2) % 3 + 1);
                // Under version 1, this is what makes the epoch rise.
                broker.intercept_next(ApiKey::EndTxn, Action::ApplyThenDisconnect);
                pipeline.transact(&[value], round.into()).await.unwrap();
            }
            pipeline.assert_committed(&values, 6).await;
        }
    });
}

#[test]
fn an_expired_producer_id_asks_for_a_reopen() {
    run(async {
        for version in [1, 2] {
            let mut pipeline = Pipeline::on(Kafka::embedded(version)).await;
            pipeline.transact(&["a"], 1).await.unwrap();
            pipeline.kafka.broker().expire_producer_ids();
            let error = pipeline.transact(&["b"], 2).await.unwrap_err();
            assert_eq!(error.recovery(), Recovery::Reopen, "{error}");
            pipeline.producer.reset().await.unwrap();
            pipeline.transact(&["b"], 2).await.unwrap();
            pipeline.assert_committed(&["a", "b"], 2).await;
        }
    });
}
