//! Topics and records, for a test that does not want a client.

use std::collections::BTreeMap;

use millpond_batch::{
    BatchBuilder, BufferPool, Compression, ProducerStamp, RecordHeaders, partition_for_key,
};

use crate::Cluster;
use crate::state::config::TopicConfig;
use crate::state::topics::{NewTopic, Topic};
use crate::state::{self, State};

/// The size at which a batch is full, and also the default `batch.size` of Java's producer.
const BATCH_BYTES: usize = 16 << 10;

/// A record that was read from a topic.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    /// The partition that holds it.
    pub partition: i32,
    /// Its position there.
    pub offset: i64,
    /// Milliseconds since the Unix epoch.
    pub timestamp: i64,
    /// `None` is null, which differs from empty.
    pub key: Option<Vec<u8>>,
    /// `None` is null, which differs from empty.
    pub value: Option<Vec<u8>>,
    /// Names and values, in order.
    pub headers: Vec<(String, Option<Vec<u8>>)>,
}

/// A record for [`Cluster::append_all`].
///
/// ```
/// let record = millpond_broker::NewRecord::new(Some(b"key"), None).timestamp(1_000).partition(2);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct NewRecord {
    key: Option<Vec<u8>>,
    value: Option<Vec<u8>>,
    partition: Option<i32>,
    timestamp: Option<i64>,
    headers: Vec<(String, Option<Vec<u8>>)>,
}

/// The bounds of a partition's log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LogOffsets {
    /// The first offset that can be fetched.
    pub start: i64,
    /// The last stable offset, where readers of committed data stop.
    pub stable: i64,
    /// The high watermark.
    pub end: i64,
}

impl NewRecord {
    /// A record with the current time and no headers.
    pub fn new(key: Option<&[u8]>, value: Option<&[u8]>) -> Self {
        let (key, value) = (key.map(Vec::from), value.map(Vec::from));
        Self { key, value, partition: None, timestamp: None, headers: Vec::new() }
    }

    /// Sends it to this partition, whatever its key.
    pub fn partition(self, partition: i32) -> Self {
        Self { partition: Some(partition), ..self }
    }

    /// Sets its timestamp, in milliseconds since the Unix epoch.
    pub fn timestamp(self, timestamp: i64) -> Self {
        Self { timestamp: Some(timestamp), ..self }
    }

    /// Adds a header.
    pub fn header(mut self, name: &str, value: Option<&[u8]>) -> Self {
        self.headers.push((name.to_owned(), value.map(Vec::from)));
        self
    }

    fn write_to(&self, batch: &mut BatchBuilder, now_ms: i64, scratch: &mut Vec<u8>) {
        let headers = self.headers.iter().map(|(name, value)| (name.as_bytes(), value.as_deref()));
        batch.push(&millpond_batch::NewRecord {
            timestamp: self.timestamp.unwrap_or(now_ms),
            key: self.key.as_deref(),
            value: self.value.as_deref(),
            headers: RecordHeaders::encode(headers, scratch),
        });
    }
}

impl Cluster {
    /// Creates a topic with default settings and a replica on each of up to three nodes.
    ///
    /// # Panics
    /// If Kafka would refuse, for instance because the topic exists.
    #[track_caller]
    pub fn create_topic(&self, name: &str, partitions: i32) {
        self.create_topic_with(name, partitions, &[]);
    }

    /// Like [`create_topic`](Self::create_topic), with settings under Kafka's names.
    ///
    /// ```
    /// # let broker = millpond_broker::Broker::start()?;
    /// broker.create_topic_with("customers", 4, &[("cleanup.policy", "compact")]);
    /// assert_eq!(broker.topic_config("customers", "cleanup.policy").unwrap(), "compact");
    /// # Ok::<(), std::io::Error>(())
    /// ```
    #[track_caller]
    pub fn create_topic_with(&self, name: &str, partitions: i32, settings: &[(&str, &str)]) {
        let mut config = TopicConfig::default();
        for (setting, value) in settings {
            or_panic(config.set(setting, Some(value)), setting);
        }
        let State { topics, nodes, .. } = &mut *self.write();
        let replication_factor = nodes.iter().take(3).count() as i16;
        or_panic(
            topics.create(NewTopic { name, partitions, replication_factor, config }, nodes),
            name,
        );
    }

    /// Adds partitions to a topic until it has `count`.
    #[track_caller]
    pub fn grow_topic(&self, name: &str, count: i32) {
        let State { topics, nodes, .. } = &mut *self.write();
        or_panic(topics.grow(name, count, nodes), name);
    }

    /// Deletes a topic, and the offsets that were committed for it.
    #[track_caller]
    pub fn delete_topic(&self, name: &str) {
        or_panic(self.write().delete_topic(name), name);
    }

    /// The name and the partition count of each topic.
    pub fn topics(&self) -> BTreeMap<String, i32> {
        let state = self.read();
        let entry = |name: &str| {
            Some((name.to_owned(), state.topics.get(name).ok()?.partitions.len() as i32))
        };
        state.topics.names().filter_map(entry).collect()
    }

    /// The value of a topic's setting, if Kafka has one of that name.
    #[track_caller]
    pub fn topic_config(&self, topic: &str, setting: &str) -> Option<String> {
        or_panic(self.read().topics.get(topic), topic).config.get(setting).map(str::to_owned)
    }

    /// Appends a record, in a batch of its own, to the partition where Java's producer would put its
    /// key. Records with no key take the partitions in turn.
    #[track_caller]
    pub fn append(&self, topic: &str, key: Option<&[u8]>, value: Option<&[u8]>) {
        self.append_all(topic, [NewRecord::new(key, value)]);
    }

    /// Like [`append`](Self::append), but fills batches, and readers see all the records at once.
    /// The topic's limits on size and on null keys do not apply.
    ///
    /// ```
    /// use millpond_broker::{Broker, NewRecord};
    ///
    /// let broker = Broker::start()?;
    /// broker.create_topic("lines", 2);
    /// let text = "one\ntwo\nthree";
    /// broker.append_all("lines", text.lines().map(|line| NewRecord::new(None, Some(line.as_bytes()))));
    /// assert_eq!(broker.log_offsets("lines", 0).end, 2);
    /// # Ok::<(), std::io::Error>(())
    /// ```
    #[track_caller]
    pub fn append_all(&self, topic: &str, records: impl IntoIterator<Item = NewRecord>) {
        // The caller's iterator runs with no lock held, since it may be slow or use the cluster.
        let (now_ms, count, first_turn) = {
            let state = self.read();
            let Topic { partitions, keyless_appends, .. } =
                or_panic(state.topics.get(topic), topic);
            (state.wall_clock_ms(), partitions.len(), *keyless_appends)
        };
        let (pool, mut scratch, mut turn) = (BufferPool::new(0), Vec::new(), first_turn);
        let mut batches = BTreeMap::<i32, Vec<BatchBuilder>>::new();
        for record in records {
            let partition = match (record.partition, &record.key) {
                (Some(partition), _) => partition,
                (None, Some(key)) => partition_for_key(key, count as i32),
                (None, None) => {
                    turn += 1;
                    ((turn - 1) % count) as i32
                }
            };
            let batches = batches.entry(partition).or_default();
            let batch = match batches.last_mut() {
                Some(batch) if batch.len() < BATCH_BYTES => batch,
                _ => batches.push_mut(BatchBuilder::new(&pool, 0)),
            };
            record.write_to(batch, now_ms, &mut scratch);
        }

        let mut state = self.write();
        or_panic(state.topics.get_mut(topic), topic).keyless_appends += turn - first_turn;
        for (partition, batches) in batches {
            let log = &mut or_panic(state.topics.partition_mut(topic, partition), topic).log;
            for batch in batches {
                or_panic(
                    log.append(&batch.finish().stamp(ProducerStamp::NONE, Compression::None)),
                    topic,
                );
            }
        }
    }

    /// What a `read_committed` consumer would get from a topic, ordered by partition and offset.
    #[track_caller]
    pub fn committed_records(&self, topic: &str) -> Vec<Record> {
        let state = self.read();
        let mut records = Vec::new();
        for (index, partition) in (0..).zip(&or_panic(state.topics.get(topic), topic).partitions) {
            partition.log.for_each_committed(|record| records.push(to_owned(index, record)));
        }
        records
    }

    /// Where a partition's log starts and ends.
    #[track_caller]
    pub fn log_offsets(&self, topic: &str, partition: i32) -> LogOffsets {
        let state = self.read();
        let log = &or_panic(state.topics.partition(topic, partition), topic).log;
        LogOffsets { start: log.start(), stable: log.stable_end(), end: log.end() }
    }

    /// The offset that a group has committed for a partition, if any.
    pub fn committed_offset(&self, group: &str, topic: &str, partition: i32) -> Option<i64> {
        let state = self.read();
        Some(state.groups.get(group)?.offsets.get(&(topic.to_owned(), partition))?.offset)
    }

    /// The ids of a group's members.
    pub fn group_members(&self, group: &str) -> Vec<String> {
        let state = self.read();
        state
            .groups
            .get(group)
            .into_iter()
            .flat_map(|group| group.members.keys().cloned())
            .collect()
    }

    /// The transactional ids whose transaction is open, or waits for its markers.
    pub fn open_transactions(&self) -> Vec<String> {
        self.read().transactions.open().map(str::to_owned).collect()
    }
}

fn to_owned(partition: i32, record: millpond_batch::Record<'_>) -> Record {
    let headers = record.headers.iter();
    Record {
        partition,
        offset: record.offset,
        timestamp: record.timestamp,
        key: record.key.map(Vec::from),
        value: record.value.map(Vec::from),
        headers: headers
            .map(|(name, value)| (String::from_utf8_lossy(name).into_owned(), value.map(Vec::from)))
            .collect(),
    }
}

/// A test that names something wrongly should fail on that line.
#[track_caller]
pub(crate) fn or_panic<T>(result: state::Result<T>, subject: &str) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("the broker refused `{subject}`: {error:?}"),
    }
}
