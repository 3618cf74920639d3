//! Tables with a time to live, a limit on their rows, or both.

use std::collections::BTreeMap;

use fastrand::Rng;
use millpond_core::{Clock, Emit, Store, Topic, Topology, millis};

use super::trial::{Trial, applied, each_seed, on_disk_or_not};
use crate::NUMBERS;

const EVERY: Topic<String, Option<i64>> = Topic::new("every");
const LATEST: Topic<String, Option<i64>> = Topic::new("latest");
const CHANGELOG: Topic<String, Option<i64>> = Topic::new("test-sums-changelog");

struct Row {
    sum: i64,
    timestamp: i64,
    /// Its deadline, or the number of its last use.
    rank: i64,
}

#[derive(Default)]
struct Model {
    rows: BTreeMap<String, Row>,
    every: Vec<(String, Option<i64>)>,
    expired: u64,
    evicted: u64,
}

impl Model {
    fn remove(&mut self, key: &str, now: i64) {
        let has_expired = self.rows.remove(key).unwrap().rank <= now;
        *(if has_expired { &mut self.expired } else { &mut self.evicted }) += 1;
        self.every.push((key.to_owned(), None));
    }

    fn sweep(&mut self, now: i64, limit: usize) {
        while let Some((rank, key)) = self.rows.iter().map(|(key, it)| (it.rank, key.clone())).min()
            && (rank <= now || self.rows.len() > limit)
        {
            self.remove(&key, now);
        }
    }
}

fn check(clock: Option<Clock>, is_limited: bool, rng: &mut Rng) {
    let (ttl, limit) = (rng.i64(1..25), if is_limited { rng.usize(1..6) } else { usize::MAX });
    let mut store = on_disk_or_not(Store::<String, i64>::new("sums"), rng);
    if let Some(clock) = clock {
        store = store.time_to_live(clock, millis(ttl as u64));
    }
    if is_limited {
        store = store.max_entries(limit as u64);
    }
    let topology = Topology::new();
    let sums = topology.stream(NUMBERS).group_by_key().reduce(store, |sum, it| *sum += it);
    sums.to_stream(Emit::EveryUpdate).to(EVERY);
    sums.to_stream(Emit::Latest).to(LATEST);

    let (mut trial, mut model, mut now) = (Trial::start(&topology, rng), Model::default(), -1);
    for number in 0..100 {
        let (key, value, time) =
            (rng.char('a'..='h').to_string(), rng.i64(0..9), trial.next_time(30));
        match clock {
            Some(Clock::Event) => now = time.max(now),
            Some(Clock::Wall) if number % 4 == 0 => {
                now = trial.wait(rng.u64(..10));
                model.sweep(now, limit);
            }
            _ => {}
        }
        if model.rows.get(&key).is_some_and(|row| row.rank <= now) {
            model.remove(&key, now);
        }
        let row = model.rows.entry(key.clone()).or_insert(Row { sum: 0, timestamp: 0, rank: 0 });
        (row.sum, row.timestamp) = (row.sum + value, row.timestamp.max(time));
        row.rank = match clock {
            Some(Clock::Event) => row.timestamp + ttl,
            Some(Clock::Wall) => now + ttl,
            None => number,
        };
        model.every.push((key.clone(), Some(row.sum)));
        model.sweep(now, limit);
        trial.send(&NUMBERS, key, value, time);
    }

    let (driver, live) = (&mut trial.driver, applied(model.every.clone()));
    assert_eq!(driver.read(&EVERY).unwrap(), model.every);
    assert_eq!(applied(driver.read(&LATEST).unwrap()), live);
    assert_eq!(applied(driver.read(&CHANGELOG).unwrap()), live);
    assert_eq!(driver.store::<_, _, BTreeMap<String, i64>>("sums").unwrap(), live);
    let size = driver.store_sizes().unwrap()["sums"];
    assert_eq!((size.expired_rows, size.evicted_rows), (model.expired, model.evicted));
    assert!(model.expired + model.evicted > 0);
}

#[test]
fn a_time_to_live_by_event_time_matches_the_model() {
    each_seed(30, |rng| check(Some(Clock::Event), rng.bool(), rng));
}

#[test]
fn a_time_to_live_by_the_wall_clock_matches_the_model() {
    each_seed(30, |rng| check(Some(Clock::Wall), rng.bool(), rng));
}

#[test]
fn a_limit_evicts_the_least_recently_used() {
    each_seed(30, |rng| check(None, true, rng));
}
