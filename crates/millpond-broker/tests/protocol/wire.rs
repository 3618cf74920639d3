use kafka_protocol::messages::*;
use kafka_protocol::protocol::Request;
use millpond_batch::ProducerStamp;
use millpond_broker::{Action, Broker, Cluster, ResponseError};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::client::*;

/// Sends a request in each advertised version, and returns those frames.
async fn in_every_version<R: Request>(cluster: &Cluster, request: R) -> Vec<Vec<u8>> {
    let mut client = Client::connect(cluster, 1);
    let apis = client.call(&ApiVersionsRequest::default(), 0).await.api_keys;
    let api = apis.iter().find(|api| api.api_key == R::KEY).unwrap();
    let mut frames = Vec::new();
    for version in api.min_version..=api.max_version {
        client.call(&request, version).await;
        cluster.intercept_next(
            R::KEY.try_into().unwrap(),
            Action::Fail(ResponseError::UnknownServerError),
        );
        client.call(&request, version).await;
        frames.push(frame(&request, version));
    }
    frames
}

#[tokio::test(start_paused = true)]
async fn every_version_is_answered_and_no_damage_to_it_causes_a_panic() {
    let (cluster, _) = start(Cluster::builder());
    let mut frames = in_every_version(&cluster, produce(ProducerStamp::NONE, None, "v")).await;
    frames.extend(in_every_version(&cluster, fetch(0)).await);
    frames.extend(in_every_version(&cluster, MetadataRequest::default().with_topics(None)).await);
    macro_rules! defaults {
        ($($request:ident)*) => { $(frames.extend(in_every_version(&cluster, $request::default()).await);)* };
    }
    defaults! {
        ApiVersionsRequest ListOffsetsRequest OffsetForLeaderEpochRequest FindCoordinatorRequest
        InitProducerIdRequest AddPartitionsToTxnRequest AddOffsetsToTxnRequest TxnOffsetCommitRequest
        EndTxnRequest JoinGroupRequest SyncGroupRequest HeartbeatRequest LeaveGroupRequest
        DescribeGroupsRequest ListGroupsRequest DeleteGroupsRequest OffsetCommitRequest
        OffsetFetchRequest CreateTopicsRequest DeleteTopicsRequest CreatePartitionsRequest
        DescribeConfigsRequest IncrementalAlterConfigsRequest DeleteRecordsRequest
    }

    for frame in frames {
        for position in 0..frame.len() {
            for byte in [0x00, 0x02, 0x7f, 0x80, 0xff] {
                let mut damaged = frame.clone();
                damaged[position] = byte;
                let (mut client, server) = tokio::io::duplex(1 << 20);
                client.write_all(&damaged).await.unwrap();
                client.shutdown().await.unwrap();
                cluster.serve(1, server).await;
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_newer_client_is_told_which_version_to_ask_in() {
    let (_cluster, mut client) = start(Cluster::builder().transaction_version(1));
    client.send(&ApiVersionsRequest::default(), 4).await;
    let response = client.receive::<ApiVersionsRequest>(0).await.unwrap();
    assert_eq!(check(response.error_code), Err(ResponseError::UnsupportedVersion));
    assert_eq!(response.api_keys[0].max_version, 3);
}

#[tokio::test(start_paused = true)]
async fn a_frame_larger_than_the_limit_is_not_waited_for() {
    let (_cluster, mut client) = start(Cluster::builder());
    client.stream.write_all(&[0x7f, 0xff, 0xff, 0xff, 0, 0, 0, 9]).await.unwrap();
    assert_eq!(client.stream.read(&mut [0]).await.unwrap(), 0);
}

#[tokio::test]
async fn brokers_have_their_own_topic_ids_and_stop_when_dropped() {
    let mut ids = Vec::new();
    for _ in 0..2 {
        let broker = Broker::start().unwrap();
        broker.create_topic(TOPIC, 1);
        let mut socket = tokio::net::TcpStream::connect(broker.bootstrap()).await.unwrap();
        let (stream, mut relay) = tokio::io::duplex(1 << 16);
        tokio::spawn(async move { tokio::io::copy_bidirectional(&mut socket, &mut relay).await });
        let mut client = Client { stream };
        ids.push(
            client.call(&MetadataRequest::default().with_topics(None), 12).await.topics[0].topic_id,
        );

        drop(broker);
        assert_eq!(client.receive::<MetadataRequest>(12).await, None);
    }
    assert_ne!(ids[0], ids[1]);
}
