//! A cluster, with one application's topics on it. Topics go by the short end of their names.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock, mpsc};
use std::thread;

use millpond::{Compression, Config, Topology};
use millpond_batch::{BatchBuilder, BufferPool, NewRecord, RecordHeaders, partition_for_key};
use millpond_broker::{Action, ApiKey, Broker, Gate, Record};
use millpond_kafka::*;
use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::runtime::Builder;

use super::{DEADLINE, POLL_INTERVAL, millis, wait_until};

const BATCH_BYTES: usize = 64 << 10;

static PLATFORM: LazyLock<Arc<dyn Platform>> = LazyLock::new(|| {
    let runtime = Builder::new_current_thread().enable_all().build().unwrap();
    let platform = TokioPlatform::new(runtime.handle().clone());
    thread::spawn(move || runtime.block_on(std::future::pending::<()>()));
    Arc::new(platform)
});

#[track_caller]
pub(crate) fn block_on<T>(work: impl Future<Output = T>) -> T {
    pollster::block_on(PLATFORM.timeout(DEADLINE, work)).expect("Kafka did not answer in time")
}

/// A record for its key's partition, with the current time.
pub(crate) fn record(key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Record {
    Record {
        partition: -1,
        offset: -1,
        timestamp: PLATFORM.wall_clock_ms(),
        key: Some(key.as_ref().to_vec()),
        value: Some(value.as_ref().to_vec()),
        headers: Vec::new(),
    }
}

/// An application id, which begins the name of each of a test's topics.
pub(crate) struct Names {
    pub(crate) id: String,
}

impl Names {
    pub(crate) fn name(&self, topic: &str) -> String {
        format!("{}-{topic}", self.id)
    }
}

pub(crate) struct Kafka {
    pub(crate) client: Client,
    names: Names,
    broker: Option<Broker>,
    producer: Mutex<Option<Producer>>,
    to_delete: Mutex<Vec<String>>,
    disks: TempDir,
}

impl Kafka {
    /// Real Kafka if there is one. The topics `in` and `out` have this many partitions.
    pub(crate) fn any(partitions: i32) -> Self {
        match std::env::var("MILLPOND_TEST_KAFKA") {
            Ok(bootstrap) => Self::connect(&bootstrap, None, partitions),
            Err(_) => Self::embedded(partitions),
        }
    }

    pub(crate) fn embedded(partitions: i32) -> Self {
        Self::embedded_with(Broker::builder(), partitions)
    }

    pub(crate) fn with_transaction_version(version: i16, partitions: i32) -> Self {
        Self::embedded_with(Broker::builder().transaction_version(version), partitions)
    }

    pub(crate) fn embedded_with(builder: millpond_broker::Builder, partitions: i32) -> Self {
        let broker = builder.start().unwrap();
        Self::connect(&broker.bootstrap(), Some(broker), partitions)
    }

    fn connect(bootstrap: &str, broker: Option<Broker>, partitions: i32) -> Self {
        let config = ClientConfig {
            bootstrap: bootstrap.split(',').map(str::to_owned).collect(),
            client_id: "harness".into(),
            request_timeout: DEADLINE / 4,
            retry_timeout: DEADLINE,
        };
        let kafka = Self {
            client: Client::new(config, Arc::clone(&PLATFORM)),
            names: Names { id: format!("app-test-{:x}", PLATFORM.random()) },
            broker,
            producer: Mutex::default(),
            to_delete: Mutex::default(),
            disks: tempfile::tempdir().unwrap(),
        };
        kafka.create("in", partitions, &[]);
        kafka.create("out", partitions, &[]);
        kafka
    }

    pub(crate) fn broker(&self) -> &Broker {
        self.broker.as_ref().expect("this test needs the embedded broker")
    }

    pub(crate) fn bootstrap(&self) -> String {
        self.client.config().bootstrap.join(",")
    }

    /// A state directory that does not exist yet.
    pub(crate) fn new_disk(&self) -> PathBuf {
        self.disks.path().join(format!("{:x}", PLATFORM.random()))
    }

    /// Settings for an instance with an empty disk. A clone has the same disk.
    pub(crate) fn config(&self) -> Config {
        Config::new(self.bootstrap()).state_dir(self.new_disk()).commit_interval(millis(20))
    }

    /// Has the internal topics of `topology` deleted after the test.
    pub(crate) fn adopt_topics_of(&self, topology: &Topology) {
        let outputs = topology.plan(&self.id).into_iter().flat_map(|plan| plan.outputs);
        self.to_delete.lock().extend(outputs.map(|output| output.topic.to_string()));
    }

    pub(crate) fn create(&self, topic: &str, partitions: i32, settings: &[(&str, &str)]) {
        let topic = NewTopic {
            name: self.name(topic),
            partitions,
            replicas: 1,
            configs: settings.iter().map(|&(name, value)| (name.into(), value.into())).collect(),
        };
        self.to_delete.lock().push(topic.name.clone());
        block_on(self.client.create_topics(&[topic])).unwrap();
    }

    pub(crate) fn grow(&self, topic: &str, partitions: i32) {
        block_on(self.client.add_partitions(&self.name(topic), partitions)).unwrap();
        wait_until("the topic has grown", || self.info(topic).partitions == partitions);
    }

    pub(crate) fn info(&self, topic: &str) -> TopicInfo {
        let name = self.name(topic);
        block_on(self.client.topics(&[&name])).unwrap()[&name]
    }

    pub(crate) fn settings(&self, topic: &str) -> BTreeMap<String, String> {
        let name = self.name(topic);
        block_on(self.client.topic_configs(&[&name])).unwrap().remove(&name).unwrap()
    }

    pub(crate) fn configure(&self, topic: &str, setting: &str, value: &str) {
        let change = [(setting.to_owned(), value.to_owned())].into();
        block_on(self.client.set_topic_configs(&self.name(topic), &change)).unwrap();
        wait_until("the setting shows", || self.settings(topic)[setting] == value);
    }

    /// Does to partition 0 what retention would.
    pub(crate) fn delete_below(&self, topic: &str, offset: i64) {
        let below = [(TopicPartition::new(self.name(topic), 0), offset)].into();
        block_on(self.client.delete_records(&below)).unwrap();
    }

    pub(crate) fn producer(&self, is_transactional: bool, compression: Compression) -> Producer {
        let transaction = TransactionConfig { id: self.name("harness"), timeout: DEADLINE };
        let config =
            ProducerConfig { transaction: is_transactional.then_some(transaction), compression };
        block_on(Producer::start(&self.client, config)).unwrap()
    }

    /// Sends records to `in`.
    pub(crate) fn send(&self, records: impl IntoIterator<Item = Record>) {
        self.send_to("in", records);
    }

    pub(crate) fn send_to(&self, topic: &str, records: impl IntoIterator<Item = Record>) {
        let mut producer = self.producer.lock();
        let producer = producer.get_or_insert_with(|| self.producer(false, Compression::None));
        self.send_with(producer, topic, records);
    }

    pub(crate) fn send_pairs(&self, pairs: &[(&str, &str)]) {
        self.send(pairs.iter().map(|(key, value)| record(key, value)));
    }

    /// Sends one record for each of the keys `k0`, `k1` and so on.
    pub(crate) fn send_keys(&self, count: usize) {
        self.send((0..count).map(|number| record(format!("k{number}"), "")));
    }

    pub(crate) fn send_with(
        &self,
        producer: &mut Producer,
        topic: &str,
        records: impl IntoIterator<Item = Record>,
    ) {
        let (partitions, pool) = (self.partitions(topic), BufferPool::new(0));
        let (mut batches, mut scratch) = (BTreeMap::<_, Vec<BatchBuilder>>::new(), Vec::new());
        for Record { partition, timestamp, key, value, headers, .. } in records {
            let at = key.as_ref().map_or(0, |key| partition_for_key(key, partitions.len() as i32));
            let at = if partition < 0 { at } else { partition };
            let batches = batches.entry(partitions[at as usize].clone()).or_default();
            if batches.last().is_none_or(|batch| batch.len() > BATCH_BYTES) {
                batches.push(BatchBuilder::new(&pool, 0));
            }
            let headers = headers.iter().map(|(name, value)| (name.as_bytes(), value.as_deref()));
            let headers = RecordHeaders::encode(headers, &mut scratch);
            let (key, value) = (key.as_deref(), value.as_deref());
            batches.last_mut().unwrap().push(&NewRecord { timestamp, key, value, headers });
        }
        let finish = |batches: Vec<_>| batches.into_iter().map(BatchBuilder::finish).collect();
        let batches = batches.into_iter().map(|(at, batches)| (at, finish(batches)));
        block_on(producer.send(batches.collect())).unwrap();
    }

    /// Runs `scenario` while a steady trickle of keys arrives.
    pub(crate) fn under_load<T>(&self, scenario: impl FnOnce() -> T) -> T {
        self.send_keys(20);
        thread::scope(|scope| {
            let (_running, ended) = mpsc::channel::<()>();
            scope.spawn(move || {
                while ended.recv_timeout(POLL_INTERVAL * 2) == Err(mpsc::RecvTimeoutError::Timeout)
                {
                    self.send_keys(20);
                }
            });
            scenario()
        })
    }

    /// The committed records, once every transaction that has written to the topic has ended.
    pub(crate) fn read(&self, topic: &str) -> Vec<Record> {
        let config = FetchConfig { max_buffered_bytes: 32 << 20, min_poll_interval: millis(0) };
        let (fetcher, mut records) = (Fetcher::new(&self.client, config), Vec::new());
        let bounds = self.offsets(topic, OffsetQuery::Earliest).into_iter().zip(self.ends(topic));
        // All are opened first, so that one fetch serves them and none waits behind a long poll.
        let readers = self
            .partitions(topic)
            .into_iter()
            .zip(bounds)
            .map(|(at, (start, end))| (at.partition, fetcher.open(at, start), start, end));
        for (partition, mut reader, mut position, end) in readers.collect::<Vec<_>>() {
            while position < end {
                let fetched = block_on(reader.next()).unwrap();
                for batch in &fetched.batches {
                    let mut batch = batch.records().unwrap();
                    while let Some(record) = batch.read().unwrap() {
                        records.extend((record.offset >= position).then(|| own(partition, record)));
                    }
                }
                position = fetched.next_offset;
            }
        }
        records
    }

    /// The last value of each key that is not deleted.
    pub(crate) fn table<V>(&self, topic: &str, decode: fn(Vec<u8>) -> V) -> BTreeMap<String, V> {
        let pairs = self.read(topic).into_iter().map(|it| (super::text(it.key.unwrap()), it.value));
        let latest: BTreeMap<_, _> = pairs.collect();
        latest.into_iter().filter_map(|(key, value)| Some((key, decode(value?)))).collect()
    }

    pub(crate) fn offsets(&self, topic: &str, query: OffsetQuery) -> Vec<i64> {
        let offsets = block_on(self.client.list_offsets(&self.partitions(topic), query));
        offsets.unwrap().into_values().collect()
    }

    pub(crate) fn ends(&self, topic: &str) -> Vec<i64> {
        self.offsets(topic, OffsetQuery::HighWatermark)
    }

    /// The application's committed offsets, with 0 for none.
    pub(crate) fn committed(&self, topic: &str) -> Vec<i64> {
        let partitions = self.partitions(topic);
        let offsets = self.client.committed_offsets(&self.id, &partitions, Stability::Latest);
        let offsets = block_on(offsets).unwrap();
        partitions.iter().map(|at| offsets.get(at).map_or(0, |it| it.offset)).collect()
    }

    /// Waits, with no handle, until what is in `in` now has been committed.
    #[track_caller]
    pub(crate) fn wait_until_consumed(&self) {
        let ends = self.ends("in");
        wait_until("the input is consumed", || {
            self.committed("in").iter().zip(&ends).all(|(offset, end)| offset >= end)
        });
    }

    /// Commits the end of partition 0 of `in`, as a tool or a Java application would.
    pub(crate) fn commit_end(&self, metadata: &str) {
        self.commit_offset("in", self.ends("in")[0], metadata);
    }

    pub(crate) fn commit_offset(&self, topic: &str, offset: i64, metadata: &str) {
        let outsider = Generation { group: self.id.clone(), member_id: String::new(), id: -1 };
        let at = CommittedOffset { offset, metadata: metadata.to_owned() };
        let offsets = [(TopicPartition::new(self.name(topic), 0), at)].into();
        block_on(self.client.commit_offsets(&outsider, &offsets)).unwrap();
    }

    /// Where partition 0 starts.
    pub(crate) fn start_of(&self, topic: &str) -> i64 {
        self.offsets(topic, OffsetQuery::Earliest)[0]
    }

    /// A member of the application's group that is not Millpond's runtime.
    pub(crate) fn stranger(&self, protocol: &str) -> Group {
        let config = GroupConfig {
            group: self.id.clone(),
            client_id: "stranger".into(),
            protocol: protocol.into(),
            session_timeout: DEADLINE,
            rebalance_timeout: DEADLINE,
        };
        Group::new(&self.client, config)
    }

    /// Holds the application's requests of one kind for a topic, until the gate is released.
    pub(crate) fn hold(&self, api: ApiKey, topic: &str) -> Gate {
        let (gate, topic) = (Gate::new(), self.name(topic));
        let held = gate.clone();
        self.broker().intercept(move |request| {
            match request.api == api
                && request.topics.contains(&topic)
                && request.client_id != "harness"
            {
                true => Action::HoldRequest(held.clone()),
                false => Action::Pass,
            }
        });
        gate
    }

    fn partitions(&self, topic: &str) -> Vec<TopicPartition> {
        let name = self.name(topic);
        (0..self.info(topic).partitions).map(|at| TopicPartition::new(&*name, at)).collect()
    }
}

impl Deref for Kafka {
    type Target = Names;

    fn deref(&self) -> &Names {
        &self.names
    }
}

impl Drop for Kafka {
    fn drop(&mut self) {
        if self.broker.is_some() {
            return;
        }
        let Self { client, to_delete, names, .. } = self;
        let deleted = pollster::block_on(async {
            let existing = client.topics(to_delete.get_mut()).await?;
            client.delete_topics(&Vec::from_iter(existing.into_keys())).await?;
            client.delete_group(&names.id).await
        });
        if let Err(error) = deleted {
            eprintln!("{} is left on the cluster: {error}", names.id);
        }
    }
}

fn own(partition: i32, record: millpond_batch::Record<'_>) -> Record {
    let headers = record.headers.iter();
    Record {
        partition,
        offset: record.offset,
        timestamp: record.timestamp,
        key: record.key.map(Vec::from),
        value: record.value.map(Vec::from),
        headers: headers
            .map(|(name, value)| (super::text(name.to_vec()), value.map(Vec::from)))
            .collect(),
    }
}
