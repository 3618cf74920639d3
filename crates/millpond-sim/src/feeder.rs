//! Writes the input: plain records, and transactions of which some abort.
//!
//! The model is made from what the input topics hold in the end, so a write here may fail.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use millpond::host::Host as _;
use millpond_batch::{BatchBuilder, BufferPool, Compression, partition_for_key};
use millpond_broker::NewRecord;
use millpond_kafka::{
    Client, ClientConfig, Producer, ProducerConfig, TopicPartition, TransactionConfig,
};
use tokio::time::sleep;

use crate::machine::{Host, Machine};
use crate::workloads::Workload;
use crate::workloads::lookups::STALE;
use crate::workloads::time::time_of;
use crate::world::World;

pub(crate) struct Feeder {
    world: Arc<World>,
    /// Each record's value is a number that no other has.
    last_id: AtomicI64,
}

impl Feeder {
    pub(crate) fn new(world: &Arc<World>) -> Self {
        let sides = world.shape.workloads.iter().filter_map(|workload| workload.side());
        sides.filter(|side| side.is_preloaded).for_each(|side| preload(world, side.topic));
        Self { world: Arc::clone(world), last_id: AtomicI64::new(0) }
    }

    /// Writes for as long as it is polled.
    pub(crate) async fn keep_feeding(&self) {
        let random = &self.world.random;
        loop {
            let count = if random.one_in(40) { 60 } else { random.within(1..=4) };
            let workload = random.pick(&self.world.shape.workloads);
            self.append(workload, self.any_input(workload), (0..count).map(|_| self.any_key()));
            sleep(random.millis(1..=250)).await;
        }
    }

    /// Makes the output show every row of the running stores.
    pub(crate) fn touch_every_key(&self) {
        for &workload in &self.world.shape.workloads {
            self.append(workload, workload.input(), 0..self.world.shape.keys);
        }
    }

    /// Writes one transaction, and says whether it wrote records and then aborted them.
    pub(crate) async fn transact(&self) -> millpond_kafka::Result<bool> {
        let World { random, shape, .. } = &*self.world;
        let client = bystander(&self.world);
        let id = format!("feeder-{}", self.next_id());
        let transaction = Some(TransactionConfig { id, timeout: Duration::from_secs(3) });
        let config = ProducerConfig { transaction, compression: Compression::None };
        let mut producer = Producer::start(&client, config).await?;

        // Its records land whenever they can, which would make an event time late.
        let mut may_commit = true;
        let batches = (0..random.within(1..=6)).map(|_| {
            let (key, id) = (key_bytes(self.any_key()), self.next_id().to_be_bytes());
            let mut batch = BatchBuilder::new(&BufferPool::new(0), 0);
            batch.push(&millpond_batch::NewRecord::new(
                self.world.wall_clock_ms(),
                Some(&key),
                Some(&id),
            ));
            let workload = random.pick(&shape.workloads);
            may_commit &= !workload.is_timed();
            let topic = self.any_input(workload);
            (
                TopicPartition::new(topic, partition_for_key(&key, shape.partitions)),
                vec![batch.finish()],
            )
        });
        producer.send(batches.collect()).await?;
        sleep(random.millis(0..=600)).await;
        match may_commit && random.one_in(3) {
            true => producer.commit().await.map(|()| false),
            false => producer.reset().await.map(|()| true),
        }
    }

    fn append(&self, workload: &dyn Workload, topic: &str, keys: impl Iterator<Item = usize>) {
        let record = |key| {
            let id = self.next_id();
            let record = NewRecord::new(Some(&key_bytes(key)), Some(&id.to_be_bytes()));
            if workload.is_timed() {
                record.timestamp(time_of(workload.input(), id))
            } else {
                record
            }
        };
        self.world.cluster.append_all(topic, keys.map(record));
    }

    fn any_input(&self, workload: &dyn Workload) -> &'static str {
        let side = workload.side().filter(|_| self.world.random.one_in(2));
        side.map_or(workload.input(), |side| side.topic)
    }

    fn any_key(&self) -> usize {
        self.world.random.within(0..=self.world.shape.keys - 1)
    }

    fn next_id(&self) -> i64 {
        self.last_id.fetch_add(1, Relaxed)
    }
}

/// A client that is not part of the application, so that no trap catches its requests.
pub(crate) fn bystander(world: &Arc<World>) -> Client {
    let config = ClientConfig {
        bootstrap: world.cluster.bootstrap().split(',').map(str::to_owned).collect(),
        client_id: "bystander".to_owned(),
        request_timeout: Duration::from_secs(1),
        retry_timeout: Duration::from_secs(2),
    };
    let host = Host::on(world, &Machine::new(world.machines.len()));
    Client::new(config, Arc::clone(host.platform()))
}

fn preload(world: &World, topic: &str) {
    for row in [STALE, STALE + 1] {
        let record = |key| NewRecord::new(Some(&key_bytes(key)), Some(&row.to_be_bytes()));
        let later = world.wall_clock_ms() + 1_800_000;
        world
            .cluster
            .append_all(topic, (0..world.shape.keys).map(|it| record(it).timestamp(later)));
    }
}

fn key_bytes(key: usize) -> Vec<u8> {
    format!("k{key}").into_bytes()
}
