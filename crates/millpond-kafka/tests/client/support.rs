//! What the tests share.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use millpond_batch::{BatchBuilder, BufferPool, Compression, NewRecord, UnsentBatch};
use millpond_broker::{Action, ApiKey, Broker};
use millpond_kafka::*;
use parking_lot::Mutex;
use tokio::runtime::{Builder, Runtime};

const DEADLINE: Duration = Duration::from_secs(60);

pub(crate) fn platform() -> Arc<dyn Platform> {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
        Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap()
    });
    Arc::new(TokioPlatform::new(RUNTIME.handle().clone()))
}

/// Polls a test outside Tokio, and shows that every future in it is `Send`.
pub(crate) fn run(test: impl Future<Output = ()> + Send) {
    pollster::block_on(platform().timeout(DEADLINE, test)).expect("the test hung");
}

pub(crate) async fn until(condition: impl Fn() -> bool) {
    while !condition() {
        platform().sleep(Duration::from_millis(2)).await;
    }
}

pub(crate) fn config(bootstrap: &str) -> ClientConfig {
    ClientConfig {
        bootstrap: bootstrap.split(',').map(str::to_owned).collect(),
        client_id: "test".into(),
        request_timeout: Duration::from_secs(10),
        retry_timeout: Duration::from_secs(30),
    }
}

pub(crate) fn unique(prefix: &str) -> String {
    format!("client-test-{prefix}-{:x}", platform().random())
}

pub(crate) struct Kafka {
    pub(crate) client: Client,
    broker: Option<Broker>,
    topics: Mutex<Vec<String>>,
}

impl Kafka {
    /// Real Kafka if there is one, or else the embedded broker.
    pub(crate) fn any() -> Self {
        match std::env::var("MILLPOND_TEST_KAFKA") {
            Ok(address) => Self::with(config(&address), None),
            Err(_) => Self::embedded(2),
        }
    }

    /// Three embedded nodes.
    pub(crate) fn embedded(transaction_version: i16) -> Self {
        let builder = Broker::builder().nodes(3).transaction_version(transaction_version);
        let broker = builder.start().unwrap();
        Self::with(config(&broker.bootstrap()), Some(broker))
    }

    fn with(config: ClientConfig, broker: Option<Broker>) -> Self {
        Self { client: Client::new(config, platform()), broker, topics: Mutex::default() }
    }

    pub(crate) fn configured(mut self, change: impl FnOnce(&mut ClientConfig)) -> Self {
        let mut config = self.client.config().clone();
        change(&mut config);
        self.client = Client::new(config, platform());
        self
    }

    pub(crate) fn broker(&self) -> &Broker {
        self.broker.as_ref().expect("this test needs the embedded broker")
    }

    /// Notes the kind of each request that reaches the broker from now on.
    pub(crate) fn record_requests(&self) -> Requests {
        let requests = Requests::default();
        let seen = requests.clone();
        self.broker().intercept(move |request| {
            seen.0.lock().push(request.api);
            Action::Pass
        });
        requests
    }

    pub(crate) async fn topic(
        &self,
        partitions: i32,
        configs: &[(&str, &str)],
    ) -> Vec<TopicPartition> {
        let name = unique("topic");
        let configs = configs.iter().map(|&(key, value)| (key.into(), value.into())).collect();
        let topic = NewTopic { name: name.clone(), partitions, replicas: 1, configs };
        self.client.create_topics(&[topic]).await.unwrap();
        self.topics.lock().push(name.clone());
        (0..partitions).map(|number| TopicPartition::new(&*name, number)).collect()
    }

    pub(crate) async fn partition(&self) -> TopicPartition {
        self.topic(1, &[]).await.remove(0)
    }

    pub(crate) async fn producer(&self, transactional_id: Option<&str>) -> Producer {
        let transaction =
            transactional_id.map(|id| TransactionConfig { id: id.into(), timeout: DEADLINE });
        let config = ProducerConfig { transaction, compression: Compression::None };
        Producer::start(&self.client, config).await.unwrap()
    }

    pub(crate) async fn transactional(&self) -> Producer {
        self.producer(Some(&unique("producer"))).await
    }

    /// Appends a batch for each value.
    pub(crate) async fn append(&self, partition: &TopicPartition, values: &[&str]) {
        send(&mut self.producer(None).await, partition, values).await.unwrap();
    }

    pub(crate) fn fetcher(&self, max_buffered_bytes: usize) -> Fetcher {
        let config = FetchConfig { max_buffered_bytes, min_poll_interval: Duration::ZERO };
        Fetcher::new(&self.client, config)
    }

    pub(crate) fn reader(&self, partition: &TopicPartition, offset: i64) -> PartitionReader {
        self.fetcher(32 << 20).open(partition.clone(), offset)
    }

    pub(crate) async fn offset(&self, partition: &TopicPartition, query: OffsetQuery) -> i64 {
        self.client.list_offsets(std::slice::from_ref(partition), query).await.unwrap()[partition]
    }

    /// The committed values, once every transaction that has written to `partition` has ended.
    pub(crate) async fn values(&self, partition: &TopicPartition) -> Vec<String> {
        let end = self.offset(partition, OffsetQuery::HighWatermark).await;
        read_to(&mut self.reader(partition, 0), end).await
    }

    pub(crate) fn member(&self, group: &str, protocol: &str) -> Group {
        let config = GroupConfig {
            group: group.into(),
            client_id: "member".into(),
            protocol: protocol.into(),
            session_timeout: Duration::from_secs(30),
            rebalance_timeout: Duration::from_secs(30),
        };
        Group::new(&self.client, config)
    }

    /// The only member of a new group.
    pub(crate) async fn joined(&self) -> (Group, Generation) {
        let mut member = self.member(&unique("group"), "test");
        let generation = join_alone(&mut member).await;
        (member, generation)
    }

    pub(crate) async fn committed(
        &self,
        of: &Generation,
        partition: &TopicPartition,
    ) -> Option<i64> {
        let partitions = std::slice::from_ref(partition);
        let offsets = self.client.committed_offsets(&of.group, partitions, Stability::Stable).await;
        offsets.unwrap().get(partition).map(|committed| committed.offset)
    }
}

impl Drop for Kafka {
    fn drop(&mut self) {
        let topics = self.topics.get_mut();
        if self.broker.is_none() && !topics.is_empty() && !std::thread::panicking() {
            pollster::block_on(self.client.delete_topics(topics)).unwrap();
        }
    }
}

#[derive(Clone, Default)]
pub(crate) struct Requests(Arc<Mutex<Vec<ApiKey>>>);

impl Requests {
    pub(crate) fn count(&self, api: ApiKey) -> usize {
        self.0.lock().iter().filter(|&&seen| seen == api).count()
    }
}

pub(crate) async fn join_alone(member: &mut Group) -> Generation {
    let generation = member.join(&Subscription::default()).await.unwrap().generation;
    let assignments = vec![(generation.member_id.clone(), Assignment::default())];
    member.sync(&generation, assignments).await.unwrap();
    generation
}

/// A batch of records that have no key.
pub(crate) fn batch(values: &[&str]) -> UnsentBatch {
    let mut builder = BatchBuilder::new(&BufferPool::new(0), 0);
    let now = platform().wall_clock_ms();
    values.iter().for_each(|it| builder.push(&NewRecord::new(now, None, Some(it.as_bytes()))));
    builder.finish()
}

/// Sends a batch for each value.
pub(crate) async fn send(
    producer: &mut Producer,
    partition: &TopicPartition,
    values: &[&str],
) -> Result<LogPosition> {
    let batches = values.iter().map(|value| batch(&[value])).collect();
    Ok(producer.send(vec![(partition.clone(), batches)]).await?[partition])
}

pub(crate) fn at(
    partition: &TopicPartition,
    offset: i64,
) -> BTreeMap<TopicPartition, CommittedOffset> {
    [(partition.clone(), CommittedOffset { offset, metadata: "clock".into() })].into()
}

pub(crate) fn values_in(fetched: &Fetched) -> Vec<String> {
    let mut values = Vec::new();
    for batch in &fetched.batches {
        let mut records = batch.records().unwrap();
        while let Some(record) = records.read().unwrap() {
            values.push(String::from_utf8(record.value.unwrap().to_vec()).unwrap());
        }
    }
    values
}

pub(crate) async fn read_to(reader: &mut PartitionReader, end: i64) -> Vec<String> {
    let mut values = Vec::new();
    loop {
        let fetched = reader.next().await.unwrap();
        values.extend(values_in(&fetched));
        if fetched.next_offset >= end {
            return values;
        }
    }
}

pub(crate) async fn read_to_error(reader: &mut PartitionReader) -> Error {
    loop {
        if let Err(error) = reader.next().await {
            return error;
        }
    }
}

#[track_caller]
pub(crate) fn assert_stops(error: &Error, mentioning: &[&str]) {
    assert_eq!(error.recovery(), Recovery::Stop, "{error}");
    assert!(mentioning.iter().all(|words| error.to_string().contains(words)), "{error}");
}
