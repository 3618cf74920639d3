//! The model of a table from a topic, which the models of joins are made of.

use std::collections::BTreeMap;

use fastrand::Rng;
use millpond_core::testing::{TestDriver, TestDriverBuilder};
use millpond_core::{Clock, Partitioner, Store, Topic, Topology, millis};

use super::trial::{Trial, applied, on_disk_or_not};
use crate::sides::{Numbers, RESULTS, Rows, without_nulls};

pub(super) const KEYS: i64 = 6;

#[derive(Clone, Copy, Debug)]
pub(super) enum Keeps {
    Latest,
    For(Clock, i64),
    Versions(i64),
}

impl Keeps {
    pub(super) fn any(rng: &mut Rng) -> Self {
        match rng.u8(..6) {
            0 => Self::For(Clock::Event, rng.i64(1..30)),
            1 => Self::For(Clock::Wall, rng.i64(1..30)),
            2 | 3 => Self::Versions(rng.i64(0..30)),
            _ => Self::Latest,
        }
    }
}

pub(super) struct Source {
    topic: Rows,
    keeps: Keeps,
    /// The event time of each partition.
    clocks: Vec<i64>,
    versions: BTreeMap<i64, BTreeMap<i64, Option<i64>>>,
    pub(super) late: u64,
}

impl Source {
    pub(super) fn new(topic: Rows, keeps: Keeps, partitions: usize) -> Self {
        Self { topic, keeps, clocks: vec![-1; partitions], versions: BTreeMap::new(), late: 0 }
    }

    pub(super) fn table(&self, topology: &Topology, rng: &mut Rng) -> Numbers {
        let store = on_disk_or_not(Store::<i64, i64>::named(self.topic.name()), rng);
        let store = match self.keeps {
            Keeps::Latest => store,
            Keeps::For(clock, ttl) => store.time_to_live(clock, millis(ttl as u64)),
            Keeps::Versions(history) => store.versioned(millis(history as u64)),
        };
        topology.table(without_nulls(&self.topic), store)
    }

    pub(super) fn create<'a>(
        &self,
        builder: TestDriverBuilder<'a>,
        rng: &mut Rng,
    ) -> TestDriverBuilder<'a> {
        let builder = builder.topic(self.topic.name(), self.clocks.len() as i32);
        if rng.bool() { builder.compacted(self.topic.name()) } else { builder }
    }

    /// Sets a row to one of `values`, or deletes it.
    pub(super) fn change(&mut self, trial: &mut Trial, time: i64, values: &[i64], rng: &mut Rng) {
        let key = rng.i64(0..KEYS);
        let value = rng.choice(values).copied().filter(|_| rng.u8(..4) > 0);
        let partition = partition_of(key, self.clocks.len());
        let (clock, versions) =
            (&mut self.clocks[partition], self.versions.entry(key).or_default());
        *clock = time.max(*clock);
        match self.keeps {
            Keeps::Versions(history) if time < *clock - history => self.late += 1,
            Keeps::Versions(_) => drop(versions.insert(time, value)),
            Keeps::For(Clock::Wall, _) => *versions = [(trial.driver.clock_ms(), value)].into(),
            Keeps::For(Clock::Event, _) | Keeps::Latest => *versions = [(time, value)].into(),
        }
        trial.send(&self.topic, key, value, time);
    }

    /// The row that a stream's record meets at `time`, or else the latest one.
    pub(super) fn get(&self, trial: &Trial, key: i64, time: Option<i64>) -> Option<i64> {
        let versions = self.versions.get(&key)?;
        let (&since, &latest) = versions.last_key_value()?;
        let clock = self.clocks[partition_of(key, self.clocks.len())];
        match (self.keeps, time) {
            (Keeps::For(Clock::Wall, ttl), _) if trial.driver.clock_ms() >= since + ttl => None,
            (Keeps::For(Clock::Event, ttl), _) if time.max(Some(clock)) >= Some(since + ttl) => {
                None
            }
            (Keeps::Versions(history), Some(time)) if time < since => {
                versions.range(..=time).next_back()?.1.filter(|_| time >= clock - history)
            }
            _ => latest,
        }
    }

    pub(super) fn rows(&self, trial: &Trial) -> BTreeMap<i64, i64> {
        rows_by(|key| self.get(trial, key, None))
    }
}

pub(super) fn partition_of(key: i64, partitions: usize) -> usize {
    Partitioner::java().partition(&key.to_be_bytes(), partitions as i32) as usize
}

pub(super) fn rows_by(row: impl Fn(i64) -> Option<i64>) -> BTreeMap<i64, i64> {
    (0..KEYS).filter_map(|key| Some((key, row(key)?))).collect()
}

/// Follows a table through its updates, and through a regrouping, which needs its old values.
#[derive(Default)]
pub(super) struct Follower(Vec<(i64, Option<i64>)>);

impl Follower {
    pub(super) fn of(table: &Numbers) -> Self {
        table.to(Topic::<i64, i64>::named(RESULTS.name()));
        let groups = table.group_by(|_, &row| (row % 3, row));
        groups.aggregate("sums", || 0, |sum: &mut i64, row| *sum += row, |sum, row| *sum -= row);
        Self::default()
    }

    #[track_caller]
    pub(super) fn expect(&mut self, driver: &mut TestDriver, rows: &BTreeMap<i64, i64>) {
        self.0.extend(driver.read(&RESULTS).unwrap());
        assert_eq!(applied(self.0.clone()), *rows);
        let sums: BTreeMap<i64, i64> = driver.store("sums").unwrap();
        for group in 0..3 {
            let sum: i64 = rows.values().filter(|&row| row % 3 == group).sum();
            assert_eq!(sums.get(&group).copied().unwrap_or(0), sum, "group {group} of {rows:?}");
        }
    }
}
