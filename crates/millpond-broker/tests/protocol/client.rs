//! Just enough of a client to say what a test means.

use bytes::{BufMut, Bytes};
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{
    FetchRequest, ProduceRequest, RequestHeader, ResponseHeader, TopicName,
};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request};
use millpond_batch::{Batch, BatchBuilder, BufferPool, Compression, NewRecord, ProducerStamp};
use millpond_broker::{Builder, Cluster, NodeId, ResponseError};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};

pub(crate) const TOPIC: &str = "topic";

pub(crate) type Result<T> = std::result::Result<T, ResponseError>;

pub(crate) struct Client {
    pub(crate) stream: DuplexStream,
}

impl Client {
    pub(crate) fn connect(cluster: &Cluster, node: NodeId) -> Self {
        let (stream, server) = tokio::io::duplex(1 << 20);
        tokio::spawn(cluster.serve(node, server));
        Self { stream }
    }

    pub(crate) async fn send<R: Request>(&mut self, request: &R, version: i16) {
        self.stream.write_all(&frame(request, version)).await.unwrap();
    }

    /// Gives `None` if the broker closed the connection.
    pub(crate) async fn receive<R: Request>(&mut self, version: i16) -> Option<R::Response> {
        let mut frame = vec![0; self.stream.read_u32().await.ok()? as usize];
        self.stream.read_exact(&mut frame).await.unwrap();
        let mut frame = Bytes::from(frame);
        ResponseHeader::decode(&mut frame, R::Response::header_version(version)).unwrap();
        Some(R::Response::decode(&mut frame, version).unwrap())
    }

    pub(crate) async fn call<R: Request>(&mut self, request: &R, version: i16) -> R::Response {
        self.send(request, version).await;
        self.receive::<R>(version).await.expect("a response")
    }

    pub(crate) async fn produce(&mut self, request: &ProduceRequest, version: i16) -> Result<i64> {
        let response = &self.call(request, version).await.responses[0].partition_responses[0];
        check(response.error_code).map(|()| response.base_offset)
    }

    pub(crate) async fn fetch(&mut self, request: &FetchRequest) -> Result<PartitionData> {
        let data = self.call(request, 12).await.responses.remove(0).partitions.remove(0);
        check(data.error_code).map(|()| data)
    }
}

/// A cluster whose one topic has one partition, and a connection to its leader.
pub(crate) fn start(builder: Builder) -> (Cluster, Client) {
    let cluster = builder.build();
    cluster.create_topic(TOPIC, 1);
    let client = Client::connect(&cluster, cluster.leader(TOPIC, 0));
    (cluster, client)
}

pub(crate) fn frame<R: Request>(request: &R, version: i16) -> Vec<u8> {
    let header =
        RequestHeader::default().with_request_api_key(R::KEY).with_request_api_version(version);
    let mut frame = vec![0; 4];
    header.encode(&mut frame, R::header_version(version)).unwrap();
    request.encode(&mut frame, version).unwrap();
    let size = frame.len() as u32 - 4;
    (&mut frame[..]).put_u32(size);
    frame
}

pub(crate) fn check(code: i16) -> Result<()> {
    ResponseError::try_from_code(code).map_or(Ok(()), Err)
}

pub(crate) fn topic() -> TopicName {
    TopicName(TOPIC.into())
}

pub(crate) fn produce(stamp: ProducerStamp, key: Option<&str>, value: &str) -> ProduceRequest {
    let mut batch = BatchBuilder::new(&BufferPool::new(0), 0);
    batch.push(&NewRecord::new(0, key.map(str::as_bytes), Some(value.as_bytes())));
    let records = batch.finish().stamp(stamp, Compression::None).into_bytes();
    let data = PartitionProduceData::default().with_records(Some(records));
    let data = TopicProduceData::default().with_name(topic()).with_partition_data(vec![data]);
    ProduceRequest::default().with_acks(-1).with_topic_data(vec![data])
}

/// A `read_committed` fetch that does not wait.
pub(crate) fn fetch(offset: i64) -> FetchRequest {
    let partition =
        FetchPartition::default().with_fetch_offset(offset).with_partition_max_bytes(1 << 20);
    let wanted = FetchTopic::default().with_topic(topic()).with_partitions(vec![partition]);
    FetchRequest::default().with_isolation_level(1).with_min_bytes(1).with_topics(vec![wanted])
}

pub(crate) fn batches(data: PartitionData) -> Vec<Batch> {
    let mut records = data.records.unwrap();
    std::iter::from_fn(|| Batch::split_from(&mut records).unwrap()).collect()
}

pub(crate) fn committed_values(cluster: &Cluster) -> Vec<String> {
    let records = cluster.committed_records(TOPIC).into_iter();
    records.map(|record| String::from_utf8(record.value.unwrap()).unwrap()).collect()
}
