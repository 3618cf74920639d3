use kafka_protocol::messages::ProduceRequest;
use millpond_batch::ProducerStamp;
use millpond_broker::{Action, ApiKey, Cluster, Gate, ResponseError};

use crate::client::*;

fn write(value: &str) -> ProduceRequest {
    produce(ProducerStamp::NONE, None, value)
}

#[tokio::test(start_paused = true)]
async fn an_action_decides_what_is_applied_and_what_is_answered() {
    let error = ResponseError::RequestTimedOut;
    for (action, applied, answer) in [
        (Action::Fail(error), 0, Some(error.code())),
        (Action::ApplyThenFail(error), 1, Some(error.code())),
        (Action::Disconnect, 0, None),
        (Action::ApplyThenDisconnect, 1, None),
    ] {
        let (cluster, mut client) = start(Cluster::builder());
        let hook = cluster.intercept(move |request| {
            assert_eq!(request.topics, [TOPIC]);
            action.clone()
        });
        client.send(&write("a"), 9).await;
        let response = client.receive::<ProduceRequest>(9).await;
        assert_eq!(response.map(|it| it.responses[0].partition_responses[0].error_code), answer);
        assert_eq!((hook.fired(), committed_values(&cluster).len()), (1, applied));
    }
}

#[tokio::test(start_paused = true)]
async fn a_held_request_outlives_its_connection() {
    let (cluster, mut impatient) = start(Cluster::builder());
    let gate = Gate::new();
    cluster.intercept_next(ApiKey::Produce, Action::HoldRequest(gate.clone()));
    impatient.send(&write("old"), 9).await;
    gate.reached().await;
    drop(impatient);

    Client::connect(&cluster, 1).produce(&write("new"), 9).await.unwrap();
    gate.release();
    gate.applied().await;
    assert_eq!(committed_values(&cluster), ["new", "old"]);
}
