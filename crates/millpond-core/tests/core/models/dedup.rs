use std::collections::BTreeMap;

use fastrand::Rng;
use millpond_core::testing::TestDriver;
use millpond_core::{Dedup, Deduplicated, Store, Topic, Topology, millis};

use super::trial::{Trial, each_seed, on_disk_or_not};
use crate::{read_timed, sorted};

type Id = Option<String>;

const EVENTS: Topic<Id, i64> = Topic::new("events");
const VERDICTS: [Topic<Id, i64>; 3] =
    [Topic::new("unique"), Topic::new("copies"), Topic::new("late")];
const UNIQUE: usize = 0;
const DUPLICATE: usize = 1;
const LATE: usize = 2;

struct Model {
    window: i64,
    grace: i64,
    limit: usize,
    clock: i64,
    /// The times of the copies that were let through.
    passed: BTreeMap<String, Vec<i64>>,
    evicted: u64,
}

impl Model {
    fn new(window: i64, grace: i64, limit: usize) -> Self {
        Self { window, grace, limit, clock: 0, passed: BTreeMap::new(), evicted: 0 }
    }

    fn judge(&mut self, id: &Id, time: i64) -> usize {
        let Some(id) = id else { return UNIQUE };
        self.clock = self.clock.max(time);
        let oldest = self.clock - self.window - self.grace;
        self.passed.values_mut().for_each(|times| times.retain(|&time| time >= oldest));
        self.passed.retain(|_, times| !times.is_empty());
        if time < oldest {
            return LATE;
        }
        let times = self.passed.entry(id.clone()).or_default();
        if times.iter().any(|copy| (copy - time).abs() <= self.window) {
            return DUPLICATE;
        }
        times.push(time);
        if self.passed.len() > self.limit {
            let by_age = self.passed.iter().map(|(id, times)| (times.iter().max(), id.clone()));
            let (_, id) = by_age.min().unwrap();
            self.passed.remove(&id);
            self.evicted += 1;
        }
        UNIQUE
    }
}

fn publish(Deduplicated { unique, duplicates, late, .. }: Deduplicated<Id, i64>) {
    [unique, duplicates, late].into_iter().zip(VERDICTS).for_each(|(it, topic)| it.to(topic));
}

fn id_of(number: i64) -> Id {
    (number % 9 > 0).then(|| "x".repeat(number as usize % 9 - 1))
}

fn check_by_key(limit: Option<usize>, rng: &mut Rng) -> [usize; 3] {
    let (window, grace) = (rng.i64(1..20), rng.bool().then(|| rng.i64(0..30)));
    let mut dedup = Dedup::within(millis(window as u64));
    let mut store = on_disk_or_not(Store::<Id, ()>::new("seen"), rng);
    if let Some(grace) = grace {
        dedup = dedup.grace(millis(grace as u64));
    }
    if let Some(limit) = limit {
        store = store.max_entries(limit as u64);
    }
    let topology = Topology::new();
    publish(topology.stream(EVENTS).split_duplicates(store, dedup));

    let mut model = Model::new(window, grace.unwrap_or(window / 4), limit.unwrap_or(usize::MAX));
    let (mut trial, mut expected) = (Trial::start(&topology, rng), [vec![], vec![], vec![]]);
    for number in 0..120 {
        let (id, time) = (id_of(rng.i64(0..9)), trial.next_time(30));
        expected[model.judge(&id, time)].push((id.clone(), number, time));
        trial.send(&EVENTS, id, number, time);
    }
    let driver = &mut trial.driver;
    assert_eq!(VERDICTS.map(|topic| read_timed(driver, &topic)), expected);
    let (counts, lengths) = (driver.counts(), expected.map(|records| records.len()));
    assert_eq!([counts.duplicates as usize, counts.late as usize], lengths[1..]);
    assert_eq!(driver.store_sizes().unwrap()["seen"].evicted_rows, model.evicted);
    let stored: BTreeMap<Id, ()> = driver.store("seen").unwrap();
    assert!(stored.keys().flatten().eq(model.passed.keys()), "{stored:?}");
    lengths
}

#[test]
fn dedup_by_key_matches_the_model() {
    let mut is_reached = [false; 3];
    each_seed(40, |rng| {
        is_reached.iter_mut().zip(check_by_key(None, rng)).for_each(|(it, count)| *it |= count > 0);
    });
    assert_eq!(is_reached, [true; 3]);
}

#[test]
fn dedup_with_a_limit_forgets_the_same_ids_after_a_restore() {
    each_seed(40, |rng| assert!(check_by_key(Some(rng.usize(1..6)), rng)[UNIQUE] > 0));
}

#[test]
fn dedup_by_id_matches_the_model_across_partitions() {
    each_seed(20, |rng| {
        // The grace covers the disorder, since the floor decides what is late behind a repartition.
        let (window, grace, topology) = (rng.i64(1..20), 30, Topology::new());
        let dedup = Dedup::within(millis(window as u64)).grace(millis(grace as u64));
        publish(topology.stream(EVENTS).split_duplicates_by("seen", dedup, |_, &it| id_of(it)));

        let mut trial = Trial::of(TestDriver::builder(&topology), rng);
        let (mut model, mut expected) =
            (Model::new(window, grace, usize::MAX), [vec![], vec![], vec![]]);
        for _ in 0..60 {
            let (key, value, time) =
                (id_of(rng.i64(0..9)), rng.i64(0..900), trial.next_time(grace));
            expected[model.judge(&id_of(value), time)].push((key.clone(), value, time));
            trial.send(&EVENTS, key, value, time);
            // Copies from different partitions race, unless each has arrived before the next is sent.
            trial.driver.commit().unwrap();
        }
        let found = VERDICTS.map(|topic| sorted(read_timed(&mut trial.driver, &topic)));
        assert_eq!(found, expected.map(sorted));
    });
}
