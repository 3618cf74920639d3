//! The harness: a driver with random settings, and faults between its records.

use std::collections::BTreeMap;
use std::ops::Bound::{self, Excluded, Included, Unbounded};

use fastrand::Rng;
use millpond_core::testing::{TestDriver, TestDriverBuilder};
use millpond_core::{Store, Topic, Topology, millis};

use crate::send_at;

/// Runs a case with each seed, and names the one that fails.
pub(super) fn each_seed(seeds: u64, mut case: impl FnMut(&mut Rng)) {
    struct Running(u64);

    impl Drop for Running {
        fn drop(&mut self) {
            if std::thread::panicking() {
                eprintln!("failed with seed {}", self.0);
            }
        }
    }

    for running in (0..seeds).map(Running) {
        case(&mut Rng::with_seed(running.0));
    }
}

pub(super) struct Trial {
    pub(super) driver: TestDriver,
    rng: Rng,
    /// The time of a record that is in order.
    front: i64,
    last_topic: String,
}

impl Trial {
    /// With one partition, so that a model needs one clock and can expect one order.
    pub(super) fn start(topology: &Topology, rng: &mut Rng) -> Self {
        Self::of(TestDriver::builder(topology).partitions(1), rng)
    }

    pub(super) fn of(builder: TestDriverBuilder<'_>, rng: &mut Rng) -> Self {
        let builder = builder
            .cache_max_bytes([0, 600, 1 << 20][rng.usize(..3)])
            .commit_interval(millis(if rng.u8(..5) == 0 { 0 } else { u64::MAX }));
        let front = if rng.bool() { 0 } else { 1000 };
        Self { driver: builder.build().unwrap(), rng: rng.fork(), front, last_topic: String::new() }
    }

    /// A time that mostly creeps forward, now and then leaps, and may lag by up to `disorder`.
    pub(super) fn next_time(&mut self, disorder: i64) -> i64 {
        self.front += if self.rng.u8(..25) == 0 { self.rng.i64(0..40) } else { 0 };
        self.front += self.rng.i64(0..3);
        (self.front - if self.rng.bool() { self.rng.i64(0..=disorder) } else { 0 }).max(0)
    }

    /// Sends a record, and then perhaps commits or fails.
    pub(super) fn send<K: 'static, V: 'static>(
        &mut self,
        topic: &Topic<K, V>,
        key: K,
        value: V,
        time: i64,
    ) {
        send_at(&mut self.driver, topic, key, value, time);
        self.disturb();
    }

    /// Commits whenever the topic changes, so that a replay cannot interleave two in a new way.
    pub(super) fn take_turn<K, V>(&mut self, topic: &Topic<K, V>) {
        if std::mem::replace(&mut self.last_topic, topic.name().to_owned()) != topic.name() {
            self.driver.commit().unwrap();
        }
    }

    /// Commits first, since a record that is replayed would see the later wall clock.
    pub(super) fn wait(&mut self, ms: u64) -> i64 {
        self.driver.commit().unwrap();
        self.driver.advance_clock(millis(ms)).unwrap();
        self.disturb();
        self.driver.clock_ms()
    }

    fn disturb(&mut self) {
        match self.rng.u8(..40) {
            0 => self.driver.crash(),
            1 => self.driver.crash_and_wipe(),
            2 => self.driver.restart(),
            3..9 => self.driver.commit(),
            _ => Ok(()),
        }
        .unwrap();
    }
}

pub(super) fn on_disk_or_not<K, V>(store: Store<K, V>, rng: &mut Rng) -> Store<K, V> {
    if rng.u8(..4) == 0 { store.in_memory() } else { store }
}

/// The table that a series of updates leaves.
pub(super) fn applied<K: Ord, V>(
    updates: impl IntoIterator<Item = (K, Option<V>)>,
) -> BTreeMap<K, V> {
    let last = BTreeMap::from_iter(updates);
    last.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
}

/// Short keys that are prefixes of each other, made of the bytes that layouts treat specially.
pub(super) fn awkward_key(rng: &mut Rng, max_bytes: usize) -> Vec<u8> {
    (0..rng.usize(..=max_bytes)).map(|_| [0, 1, 0xff][rng.usize(..3)]).collect()
}

/// The two ends may be in either order.
pub(super) fn any_range<T>(rng: &mut Rng, pick: impl Fn(&mut Rng) -> T) -> (Bound<T>, Bound<T>) {
    let mut bound = || match rng.u8(..5) {
        0 => Unbounded,
        1 | 2 => Included(pick(rng)),
        _ => Excluded(pick(rng)),
    };
    (bound(), bound())
}

/// Reads forward, backward, or from both ends in turn, as `rng` has it.
pub(super) fn read_somehow<T>(
    mut rows: impl DoubleEndedIterator<Item = T>,
    rng: &mut Rng,
) -> Vec<T> {
    let backward = [0, 2, 4][rng.usize(..3)];
    std::iter::from_fn(|| if rng.u8(..4) < backward { rows.next_back() } else { rows.next() })
        .collect()
}
