//! A processor's key-value store. A record's value is the seed of what the processor does with it.

use std::collections::BTreeMap;
use std::ops::{Bound, RangeBounds};

use fastrand::Rng;
use millpond_core::processor::{Entries, Failure, KeyValues};
use millpond_core::{Clock, Store, Topic, Topology, millis};

use super::trial::{
    Trial, any_range, applied, awkward_key, each_seed, on_disk_or_not, read_somehow,
};
use crate::{NUMBERS, OUT, s};

type Key = Vec<u8>;
type Rows = Vec<(Key, i64)>;

const CHANGELOG: Topic<Key, Option<i64>> = Topic::new("test-rows-changelog");
const TTL_MS: i64 = 60;
const LIMIT: usize = 12;

#[derive(Clone, Copy, PartialEq)]
enum Life {
    Unlimited,
    Expiring(Clock),
    Limited,
}

enum Call {
    Get(Key),
    /// With a time to live of its own, if the store has one.
    Put(Key, i64, Option<i64>),
    Delete(Key),
    DeleteRange((Bound<Key>, Bound<Key>)),
    Clear,
    Range((Bound<Key>, Bound<Key>)),
    Prefix(Key),
    /// Deletes or raises each row while the scan is under way.
    ChangeEach,
}

impl Call {
    fn random(rng: &mut Rng, life: Life) -> Self {
        let key = |rng: &mut Rng| awkward_key(rng, 3);
        match rng.u8(..100) {
            0 => Self::Clear,
            1..3 => Self::DeleteRange(any_range(rng, key)),
            3..6 => Self::ChangeEach,
            6..12 => Self::Delete(key(rng)),
            12..26 => Self::Get(key(rng)),
            26..38 => Self::Range(any_range(rng, key)),
            38..46 => Self::Prefix(awkward_key(rng, 2)),
            _ => {
                let has_own_ttl = matches!(life, Life::Expiring(_)) && rng.bool();
                Self::Put(key(rng), rng.i64(0..100), has_own_ttl.then(|| rng.i64(0..200)))
            }
        }
    }

    fn on_store(self, rows: &KeyValues<'_, Key, i64>, rng: &mut Rng) -> Result<Rows, Failure> {
        let mut read = |scan: Entries<'_, _>| read_somehow(scan, rng).into_iter().collect();
        match self {
            Self::Get(key) => return Ok(Vec::from_iter(rows.get(&key)?.map(|it| (key, it)))),
            Self::Range(keys) => return read(rows.range(keys)?),
            Self::Prefix(prefix) => return read(rows.prefix(prefix)),
            Self::Put(key, value, None) => rows.put(&key, &value),
            Self::Put(key, value, Some(ttl)) => rows.put_for(&key, &value, millis(ttl as u64)),
            Self::Delete(key) => rows.delete(&key),
            Self::DeleteRange(keys) => rows.delete_range(keys),
            Self::Clear => rows.clear(),
            Self::ChangeEach => rows.all().try_for_each(|row| match row? {
                (key, value) if value % 4 == 0 => rows.delete(&key),
                (key, value) => rows.put(&key, &(value + 1)),
            }),
        }
        .map(|()| Vec::new())
    }
}

struct Model {
    life: Life,
    /// Each value with its deadline, or with the number of its last use.
    rows: BTreeMap<Key, (i64, i64)>,
    uses: i64,
    /// When the life of a row that is written now begins.
    born: i64,
}

impl Model {
    fn answer(&mut self, call: Call, rng: &mut Rng) -> Rows {
        let all = self.all().into_iter();
        match call {
            Call::Get(key) => {
                let found: Rows = all.filter(|row| row.0 == key).collect();
                if let ([(_, value)], Life::Limited) = (&found[..], self.life) {
                    self.put(key, *value, None);
                }
                return found;
            }
            Call::Range(keys) => return read_somehow(all.filter(|it| keys.contains(&it.0)), rng),
            Call::Prefix(start) => {
                return read_somehow(all.filter(|it| it.0.starts_with(&start)), rng);
            }
            Call::Put(key, value, ttl) => self.put(key, value, ttl),
            Call::Delete(key) => self.rows.retain(|it, _| *it != key),
            Call::DeleteRange(keys) => self.rows.retain(|key, _| !keys.contains(key)),
            Call::Clear => self.rows.clear(),
            Call::ChangeEach => {
                self.rows.clear();
                all.filter(|row| row.1 % 4 != 0).for_each(|(key, it)| self.put(key, it + 1, None));
            }
        }
        Vec::new()
    }

    fn all(&self) -> Rows {
        self.rows.iter().map(|(key, &(value, _))| (key.clone(), value)).collect()
    }

    fn put(&mut self, key: Key, value: i64, ttl: Option<i64>) {
        self.uses += 1;
        let deadline = self.born + ttl.unwrap_or(TTL_MS);
        self.rows
            .insert(key, (value, if self.life == Life::Limited { self.uses } else { deadline }));
    }

    fn sweep(&mut self, now: i64) {
        match self.life {
            Life::Expiring(_) => self.rows.retain(|_, &mut (_, deadline)| deadline > now),
            Life::Limited if self.rows.len() > LIMIT => {
                let least = self.rows.values().map(|&(_, used)| used).min();
                self.rows.retain(|_, &mut (_, used)| Some(used) != least);
            }
            _ => {}
        }
    }
}

fn check(life: Life, rng: &mut Rng) {
    let store = on_disk_or_not(Store::<Key, i64>::new("rows"), rng);
    let store = match life {
        Life::Unlimited => store,
        Life::Expiring(clock) => store.time_to_live(clock, millis(TTL_MS as u64)),
        Life::Limited => store.max_entries(LIMIT as u64),
    };
    let topology = Topology::new();
    let seeds = topology.stream(NUMBERS);
    // Two processors share the store, and each takes half of the calls.
    for (name, remainder) in [("even", 0), ("odd", 1)] {
        let half = seeds.clone().filter(move |_, seed| seed % 2 == remainder);
        half.process_values(name, store.clone(), move |_, seed, rows, out| {
            let rng = &mut Rng::with_seed(seed as u64);
            out.forward(format!("{:?}", Call::random(rng, life).on_store(&rows, rng)?))
        })
        .to(OUT);
    }

    let mut model = Model { life, rows: BTreeMap::new(), uses: 0, born: 0 };
    let (mut trial, mut expected, mut now) = (Trial::start(&topology, rng), Vec::new(), 0);
    for number in 0..150 {
        let (seed, time) = (rng.i64(0..), trial.next_time(30));
        if life != Life::Expiring(Clock::Wall) {
            (now, model.born) = (time.max(now), time);
        } else if number % 5 == 0 {
            now = trial.wait(rng.u64(..15));
            model.born = now;
        }
        let rng = &mut Rng::with_seed(seed as u64);
        model.sweep(now);
        expected.push((s(""), format!("{:?}", model.answer(Call::random(rng, life), rng))));
        model.sweep(now);
        trial.send(&NUMBERS, s(""), seed, time);
    }
    assert_eq!(trial.driver.read(&OUT).unwrap(), expected);
    assert_eq!(trial.driver.store::<_, _, Rows>("rows").unwrap(), model.all());
    assert_eq!(Vec::from_iter(applied(trial.driver.read(&CHANGELOG).unwrap())), model.all());
}

#[test]
fn a_plain_store_matches_a_map() {
    each_seed(25, |rng| check(Life::Unlimited, rng));
}

#[test]
fn a_store_with_times_to_live_matches_a_map() {
    each_seed(30, |rng| {
        check(Life::Expiring(if rng.bool() { Clock::Event } else { Clock::Wall }), rng)
    });
}

#[test]
fn a_store_with_a_limit_counts_a_get_as_a_use() {
    each_seed(20, |rng| check(Life::Limited, rng));
}
