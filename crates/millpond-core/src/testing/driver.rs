use std::any::type_name;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use millpond_batch::{BatchBuilder, BufferPool, NewRecord, Record, RecordHeaders};
use millpond_codec::{CodecError, Headers};
use millpond_state::MemoryEngine;

use super::instance::{Durable, Instance};
use super::topics::Topics;
use super::{TestError, TestRecord};
use crate::epoch::{Counts, EpochSettings};
use crate::plan::{Layout, OutputKind};
use crate::store::{StoreSize, TypedStore};
use crate::topology::{BoundCodecs, encode_to_vec};
use crate::{ErrorPolicy, Topic, Topology};

/// Runs a topology with the real tasks, partitions, caches and changelogs, but with no broker.
///
/// A record is processed when it is sent. It is committed when the clock has moved by the commit
/// interval, or when the test calls [`commit`](Self::commit) or looks at a topic or a store.
///
/// ```
/// # use millpond_core::{*, testing::*};
/// const CLICKS: Topic<String, String> = Topic::new("clicks");
/// const TOTALS: Topic<String, i64> = Topic::new("totals");
/// let topology = Topology::new();
/// topology.stream(CLICKS).group_by_key().count("counts").to(TOTALS);
///
/// let mut driver = TestDriver::new(&topology)?;
/// driver.send(&CLICKS, "ada".into(), "home".into())?;
/// driver.crash()?;
/// driver.send(&CLICKS, "ada".into(), "cart".into())?;
/// assert_eq!(driver.read(&TOTALS)?, [("ada".into(), 2)]);
/// # Ok::<(), TestError>(())
/// ```
pub struct TestDriver {
    durable: Durable,
    /// `None` after a failure; the next call starts over from the last commit.
    instance: Option<Instance>,
    clock_ms: i64,
    last_commit_ms: i64,
    commit_interval: Duration,
    is_stopped: bool,
    keyless_sent: i32,
    read_up_to: BTreeMap<(String, i32), i64>,
}

/// Sets up a [`TestDriver`].
#[must_use]
#[derive(Debug)]
pub struct TestDriverBuilder<'a> {
    topology: &'a Topology,
    partitions: i32,
    topics: BTreeMap<String, i32>,
    compacted: BTreeSet<String>,
    commit_interval: Duration,
    settings: EpochSettings,
    clock_ms: i64,
}

impl TestDriverBuilder<'_> {
    /// The partition count of the topics that the topology names. The default is 3.
    pub fn partitions(self, partitions: i32) -> Self {
        Self { partitions, ..self }
    }

    /// Gives one topic its own partition count, or creates one for `to_chosen` or a pattern.
    pub fn topic(mut self, name: &str, partitions: i32) -> Self {
        self.topics.insert(name.to_owned(), partitions.max(1));
        self
    }

    /// Says that a topic is only ever compacted, so that a table restores from it.
    pub fn compacted(mut self, topic: &str) -> Self {
        self.compacted.insert(topic.to_owned());
        self
    }

    /// The default is 100 ms. Zero commits after every record, so that no update is merged.
    pub fn commit_interval(self, commit_interval: Duration) -> Self {
        Self { commit_interval, ..self }
    }

    /// As `statestore.cache.max.bytes`.
    pub fn cache_max_bytes(mut self, bytes: usize) -> Self {
        self.settings.max_cached_bytes = bytes;
        self
    }

    /// As `error.policy`.
    pub fn error_policy(mut self, policy: ErrorPolicy) -> Self {
        self.settings.error_policy = policy;
        self
    }

    /// As `idle.timeout.ms`.
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.settings.idle_timeout = Some(timeout);
        self
    }

    /// Where the wall clock starts. The default is the year 2100, which no test's record is ahead of.
    pub fn clock_ms(self, clock_ms: i64) -> Self {
        Self { clock_ms, ..self }
    }

    /// Checks the topology, and starts it as the application [`TestDriver::APPLICATION_ID`].
    pub fn build(self) -> Result<TestDriver, TestError> {
        let Self {
            topology,
            partitions,
            mut topics,
            compacted,
            commit_interval,
            settings,
            clock_ms,
        } = self;
        let plan = Arc::new(topology.plan(TestDriver::APPLICATION_ID)?);
        let read = plan
            .inputs()
            .filter(|input| !input.internal && !input.is_pattern())
            .map(|input| &input.topic);
        let read = read.chain(plan.globals.iter().map(|global| &global.topic));
        let written = plan.outputs.iter().filter(|output| output.kind == OutputKind::Results);
        for topic in read.chain(written.map(|output| &output.topic)) {
            topics.entry(topic.to_string()).or_insert(partitions);
        }
        let layout = Layout::new(&plan, &topics, |it| compacted.contains(it))?;
        for output in &plan.outputs {
            topics.insert(output.topic.to_string(), layout.partitions(&output.topic));
        }
        let (topics, disk) = (Topics::new(topics), MemoryEngine::new());
        let (offsets, counts, sizes) = Default::default();
        Ok(TestDriver {
            durable: Durable { plan, layout, settings, topics, disk, offsets, counts, sizes },
            instance: None,
            clock_ms,
            last_commit_ms: clock_ms,
            commit_interval,
            is_stopped: false,
            keyless_sent: 0,
            read_up_to: BTreeMap::new(),
        })
    }
}

impl TestDriver {
    /// The start of the names of its internal topics.
    pub const APPLICATION_ID: &str = "test";

    /// A driver with default settings.
    pub fn new(topology: &Topology) -> Result<Self, TestError> {
        Self::builder(topology).build()
    }

    /// A driver with other settings.
    pub fn builder(topology: &Topology) -> TestDriverBuilder<'_> {
        TestDriverBuilder {
            topology,
            partitions: 3,
            topics: BTreeMap::new(),
            compacted: BTreeSet::new(),
            commit_interval: Duration::from_millis(100),
            settings: EpochSettings {
                max_bytes: 16 << 20,
                max_cached_bytes: 10 << 20,
                error_policy: ErrorPolicy::Stop,
                round_trip_updates: true,
                idle_timeout: None,
            },
            clock_ms: 4_102_444_800_000,
        }
    }

    /// Sends a record, stamped with the driver's clock, and processes it.
    pub fn send<K: 'static, V: 'static>(
        &mut self,
        topic: &Topic<K, V>,
        key: K,
        value: V,
    ) -> Result<(), TestError> {
        self.send_record(topic, TestRecord::new(key, value))
    }

    /// Sends a record that has its own timestamp, partition or headers, and processes it.
    pub fn send_record<K: 'static, V: 'static>(
        &mut self,
        topic: &Topic<K, V>,
        record: TestRecord<K, V>,
    ) -> Result<(), TestError> {
        let TestRecord { key, value, timestamp, partition, mut headers } = record;
        let (name, (partitions, codecs)) = (topic.name(), self.look_up(topic)?);
        let unencodable = |cause| TestError::Misuse(format!("cannot encode for `{name}`: {cause}"));
        let key = encode_to_vec(&*codecs.key, &key, &mut headers).map_err(unencodable)?;
        let value = encode_to_vec(&*codecs.value, &value, &mut headers).map_err(unencodable)?;
        let partition = match (partition, &key) {
            (Some(partition), _) if (0..partitions).contains(&partition) => partition,
            (Some(partition), _) => {
                return Err(TestError::Misuse(format!("`{name}` has no partition {partition}")));
            }
            (None, Some(key)) => {
                topic.partitioner.clone().unwrap_or_default().partition(key, partitions)
            }
            (None, None) => {
                self.keyless_sent += 1;
                (self.keyless_sent - 1) % partitions
            }
        };
        let (mut batch, mut wire) = (BatchBuilder::new(&BufferPool::new(0), 0), Vec::new());
        batch.push(&NewRecord {
            headers: RecordHeaders::encode(headers.iter().map(|h| (h.name, h.value)), &mut wire),
            ..NewRecord::new(timestamp.unwrap_or(self.clock_ms), key.as_deref(), value.as_deref())
        });
        // Or else a later update would overtake the records that still wait for their table.
        if !self.is_stopped && self.with_instance(|instance, _, _| Ok(instance.is_loading()))? {
            self.commit()?;
        }
        self.durable.topics.append(name, partition, batch.finish());
        if self.is_stopped { Ok(()) } else { self.advance_clock(Duration::ZERO) }
    }

    /// Stops cleanly, lets `send` fill the topics, and starts again with all that as a backlog.
    ///
    /// ```
    /// # use millpond_core::{*, testing::*};
    /// # const NAMES: Topic<i64, String> = Topic::new("names");
    /// # const ORDERS: Topic<i64, String> = Topic::new("orders");
    /// # const LABELS: Topic<i64, String> = Topic::new("labels");
    /// # let topology = Topology::new();
    /// let names = topology.table(NAMES, "names");
    /// topology.stream(ORDERS).join(names.loaded_first(), |order, name| order + &name).to(LABELS);
    ///
    /// let mut driver = TestDriver::new(&topology)?;
    /// driver.while_stopped(|driver| {
    ///     driver.send_record(&ORDERS, TestRecord::new(7, "flour for ".into()).at(1))?;
    ///     driver.send_record(&NAMES, TestRecord::new(7, "the mill".into()).at(2))
    /// })?;
    /// assert_eq!(driver.read(&LABELS)?, [(7, "flour for the mill".into())]);
    /// # Ok::<(), TestError>(())
    /// ```
    pub fn while_stopped(
        &mut self,
        send: impl FnOnce(&mut Self) -> Result<(), TestError>,
    ) -> Result<(), TestError> {
        self.commit()?;
        self.instance.take().map_or(Ok(()), Instance::close)?;
        self.is_stopped = true;
        let sent = send(self);
        self.is_stopped = false;
        sent.and_then(|()| self.with_instance(Instance::process))
    }

    /// Commits, and returns the keys and values that a topic has gained since it was last read.
    pub fn read<K: 'static, V: 'static>(
        &mut self,
        topic: &Topic<K, V>,
    ) -> Result<Vec<(K, V)>, TestError> {
        Ok(self.read_records(topic)?.into_iter().map(|record| (record.key, record.value)).collect())
    }

    /// Like [`read`](Self::read), with timestamps, partitions and headers.
    ///
    /// Records come partition by partition, and in order within each.
    pub fn read_records<K: 'static, V: 'static>(
        &mut self,
        topic: &Topic<K, V>,
    ) -> Result<Vec<TestRecord<K, V>>, TestError> {
        self.commit()?;
        let (name, (partitions, codecs)) = (topic.name(), self.look_up(topic)?);
        let undecodable = |cause| TestError::Misuse(format!("cannot decode `{name}`: {cause}"));
        let mut all = Vec::new();
        for partition in 0..partitions {
            let end = self.durable.topics.end(name, partition);
            let from = self.read_up_to.insert((name.to_owned(), partition), end).unwrap_or(0);
            for batch in self.durable.topics.fetch(name, partition, from) {
                let mut records = batch.records().expect("the driver wrote this batch");
                while let Some(record) = records.read().expect("the driver wrote this batch") {
                    all.push(decode(&codecs, &record).map_err(undecodable)?.partition(partition));
                }
            }
        }
        Ok(all)
    }

    /// Commits, and returns the live rows of a store from all partitions, in any collection.
    ///
    /// The keys of windows are `Windowed<K>`, and those of sessions `Session<K>`.
    ///
    /// ```
    /// # use millpond_core::{*, testing::*};
    /// # use std::collections::BTreeMap;
    /// # const CLICKS: Topic<String, String> = Topic::new("clicks");
    /// # let topology = Topology::new();
    /// # topology.stream(CLICKS).group_by_key().count("counts");
    /// # let mut driver = TestDriver::new(&topology)?;
    /// driver.send(&CLICKS, "ada".into(), "home".into())?;
    /// let counts: BTreeMap<String, i64> = driver.store("counts")?;
    /// assert_eq!(counts["ada"], 1);
    /// # Ok::<(), TestError>(())
    /// ```
    pub fn store<K, V, Rows>(&mut self, name: &str) -> Result<Rows, TestError>
    where
        K: 'static,
        V: 'static,
        Rows: FromIterator<(K, V)> + IntoIterator<Item = (K, V)>,
    {
        self.commit()?;
        let plan = Arc::clone(&self.durable.plan);
        let mut subs = plan.sub_topologies.iter().enumerate();
        let (sub, index) = subs
            .find_map(|(at, sub)| {
                Some((at, sub.stores.iter().position(|store| store.name == name)?))
            })
            .ok_or_else(|| TestError::Misuse(format!("the topology has no store `{name}`")))?;
        let typed = plan.sub_topologies[sub].stores[index].typed.downcast_ref();
        let typed: &TypedStore<K, V> = typed.ok_or_else(|| {
            TestError::Misuse(format!("store `{name}` does not hold `{}`", type_name::<(K, V)>()))
        })?;
        self.with_instance(|Instance { tasks, epoch, .. }, _, now_ms| {
            let mut rows = Vec::new();
            for (_, _, task) in tasks.iter_mut().filter(|task| task.0 == sub) {
                rows.extend(task.with_context(epoch, now_ms, |cx, _| typed.live_rows(cx))?);
            }
            Ok(rows.into_iter().collect())
        })
    }

    /// Commits, and returns each store's sizes and counts, summed over its partitions.
    pub fn store_sizes(&mut self) -> Result<BTreeMap<String, StoreSize>, TestError> {
        self.commit()?;
        Ok(self.durable.sizes.clone())
    }

    /// Commits until no record is left in a repartition topic, and every clock has done its work.
    pub fn commit(&mut self) -> Result<(), TestError> {
        self.settle(false)
    }

    /// Ends the input, which closes every open window, as `App::until_input_ends` does.
    ///
    /// ```
    /// # use millpond_core::{*, testing::*};
    /// # const CLICKS: Topic<String, String> = Topic::new("clicks");
    /// const HOURLY: Topic<Windowed<String>, i64> = Topic::new("hourly");
    /// # let topology = Topology::new();
    /// let windows = topology.stream(CLICKS).group_by_key().window(Tumbling::of(hours(1)));
    /// windows.count("counts").final_results().to(HOURLY);
    ///
    /// let mut driver = TestDriver::new(&topology)?;
    /// driver.send_record(&CLICKS, TestRecord::new("ada".into(), "home".into()).at(5_000))?;
    /// assert_eq!(driver.read(&HOURLY)?, []);
    /// driver.finish()?;
    /// assert_eq!(driver.read(&HOURLY)?, [(Windowed::new("ada".into(), 0), 1)]);
    /// # Ok::<(), TestError>(())
    /// ```
    pub fn finish(&mut self) -> Result<(), TestError> {
        self.settle(true)
    }

    /// The driver's wall clock, in milliseconds since the Unix epoch.
    pub fn clock_ms(&self) -> i64 {
        self.clock_ms
    }

    /// Moves the clock, and commits if the commit interval has passed.
    pub fn advance_clock(&mut self, by: Duration) -> Result<(), TestError> {
        // Intervals count from when a task opens, which must be before the time passes.
        self.with_instance(|_, _, _| Ok(()))?;
        self.clock_ms = self.clock_ms.saturating_add(by.as_millis().try_into().unwrap_or(i64::MAX));
        if Duration::from_millis(self.clock_ms.abs_diff(self.last_commit_ms))
            >= self.commit_interval
        {
            self.commit()
        } else {
            self.with_instance(Instance::process)
        }
    }

    /// Loses all that is not committed, restores the stores, and processes the lost input again.
    pub fn crash(&mut self) -> Result<(), TestError> {
        self.instance = None;
        self.with_instance(Instance::process)
    }

    /// Like [`crash`](Self::crash), and the disk is lost too, as when a task moves.
    pub fn crash_and_wipe(&mut self) -> Result<(), TestError> {
        self.durable.disk = MemoryEngine::new();
        self.crash()
    }

    /// Commits, stops cleanly, and starts again from the disk.
    pub fn restart(&mut self) -> Result<(), TestError> {
        self.while_stopped(|_| Ok(()))
    }

    /// What happened to the records of all commits so far.
    pub fn counts(&self) -> Counts {
        self.durable.counts
    }

    fn settle(&mut self, may_end: bool) -> Result<(), TestError> {
        self.last_commit_ms = self.clock_ms;
        self.with_instance(|instance, durable, now_ms| instance.settle(durable, now_ms, may_end))
    }

    fn look_up<K, V>(&self, topic: &Topic<K, V>) -> Result<(i32, BoundCodecs<K, V>), TestError> {
        let name = topic.name();
        let partitions = self.durable.topics.partitions(name).ok_or_else(|| {
            TestError::Misuse(format!("there is no topic `{name}`; the builder's `topic` adds one"))
        })?;
        Ok((partitions, topic.codecs.bind(name).map_err(TestError::Misuse)?))
    }

    fn with_instance<T>(
        &mut self,
        work: impl FnOnce(&mut Instance, &mut Durable, i64) -> Result<T, TestError>,
    ) -> Result<T, TestError> {
        let mut instance = match self.instance.take() {
            Some(instance) => instance,
            None => Instance::start(&mut self.durable, self.clock_ms)?,
        };
        let result = work(&mut instance, &mut self.durable, self.clock_ms)?;
        self.instance = Some(instance);
        Ok(result)
    }
}

impl fmt::Debug for TestDriver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TestDriver").field("clock_ms", &self.clock_ms).finish_non_exhaustive()
    }
}

fn decode<K: 'static, V: 'static>(
    codecs: &BoundCodecs<K, V>,
    record: &Record<'_>,
) -> Result<TestRecord<K, V>, CodecError> {
    let mut headers = Headers::new();
    record.headers.iter().for_each(|(name, value)| headers.push(name, value));
    let key = codecs.key.decode(record.key, &headers)?;
    let value = codecs.value.decode(record.value, &headers)?;
    Ok(TestRecord { headers, ..TestRecord::new(key, value).at(record.timestamp) })
}
