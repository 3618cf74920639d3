//! A processor's window and session stores. A record's value is the seed of one call.

use std::collections::BTreeMap;
use std::ops::{Bound, RangeBounds};

use fastrand::Rng;
use millpond_core::processor::{Entries, Failure, SessionValues, WindowValues};
use millpond_core::{Session, Store, Topology, Windowed, millis};

use super::trial::{Trial, any_range, awkward_key, each_seed, on_disk_or_not, read_somehow};
use crate::{NUMBERS, OUT, s};

type Key = Vec<u8>;
type Keys = (Bound<Key>, Bound<Key>);
type Times = (Bound<i64>, Bound<i64>);
/// A window has its start as both bounds.
type Rows = Vec<(Session<Key>, i64)>;

const RETENTION_MS: i64 = 25;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Windows,
    Duplicates,
    Sessions,
}

enum Call {
    Get(Session<Key>),
    Put(Session<Key>, i64),
    Delete(Session<Key>),
    Fetch(Key, Times),
    Range(Keys, Times),
    DeleteRange(Keys, Times),
    Prefix(Key),
    Clear,
}

impl Call {
    fn random(rng: &mut Rng, kind: Kind, now: i64) -> Self {
        let key = |rng: &mut Rng| awkward_key(rng, 2);
        let time = |rng: &mut Rng| now - rng.i64(0..30);
        // Coarse, so that calls meet the same rows.
        let end = time(rng).max(0) / 8 * 8;
        let start = if kind == Kind::Sessions { (end - 9 * rng.i64(0..2)).max(0) } else { end };
        let row = Session::new(key(rng), start, end);
        match rng.u8(..100) {
            0 => Self::Clear,
            1..4 => Self::DeleteRange(any_range(rng, key), any_range(rng, time)),
            4..10 => Self::Delete(row),
            10..20 => Self::Get(row),
            20..30 => Self::Fetch(row.key, any_range(rng, time)),
            30..42 => Self::Range(any_range(rng, key), any_range(rng, time)),
            42..50 => Self::Prefix(row.key),
            _ => Self::Put(row, rng.i64(0..100)),
        }
    }

    fn on_windows(self, rows: &WindowValues<'_, Key, i64>, rng: &mut Rng) -> Result<Rows, Failure> {
        let mut read = |scan: Entries<'_, (Windowed<Key>, i64)>| {
            let name = |(Windowed { key, start }, value)| (Session::new(key, start, start), value);
            read_somehow(scan, rng).into_iter().map(|row| row.map(name)).collect()
        };
        match self {
            Self::Get(at) => {
                return Ok(Vec::from_iter(rows.get(&at.key, at.start)?.map(|it| (at, it))));
            }
            Self::Fetch(key, times) => return read(rows.fetch(&key, times)?),
            Self::Range(keys, times) => return read(rows.range(keys, times)?),
            Self::Prefix(prefix) => return read(rows.prefix(prefix)),
            Self::Put(at, value) => rows.put(&at.key, at.start, &value),
            Self::Delete(at) => rows.delete(&at.key, at.start),
            Self::DeleteRange(keys, times) => rows.range(keys, times)?.delete_all(),
            Self::Clear => rows.clear(),
        }
        .map(|()| Vec::new())
    }

    fn on_sessions(
        self,
        rows: &SessionValues<'_, Key, i64>,
        rng: &mut Rng,
    ) -> Result<Rows, Failure> {
        let mut read = |scan: Entries<'_, _>| read_somehow(scan, rng).into_iter().collect();
        match self {
            Self::Get(at) => {
                return Ok(Vec::from_iter(rows.get(&at.key, at.start, at.end)?.map(|it| (at, it))));
            }
            Self::Fetch(key, times) => return read(rows.fetch(&key, times)?),
            Self::Range(keys, times) => return read(rows.range(keys, times)?),
            Self::Prefix(prefix) => return read(rows.prefix(prefix)),
            Self::Put(at, value) => rows.put(&at.key, at.start, at.end, &value),
            Self::Delete(at) => rows.delete(&at.key, at.start, at.end),
            Self::DeleteRange(keys, times) => rows.range(keys, times)?.delete_all(),
            Self::Clear => rows.clear(),
        }
        .map(|()| Vec::new())
    }
}

#[derive(Default)]
struct Model {
    /// By key, end and start, and then in the order of writing.
    rows: BTreeMap<(Key, i64, i64), Vec<i64>>,
    clock: i64,
    late: u64,
}

impl Model {
    fn answer(&mut self, call: Call, kind: Kind, rng: &mut Rng) -> Rows {
        let meets =
            |start: i64, end: i64, times: &Times| (start..=end).any(|it| times.contains(&it));
        let mut scan = |is_wanted: &dyn Fn(&Session<Key>) -> bool| {
            read_somehow(self.all().into_iter().filter(|(at, _)| is_wanted(at)), rng)
        };
        match call {
            Call::Get(at) => return Vec::from_iter(self.all().into_iter().rfind(|it| it.0 == at)),
            Call::Fetch(key, times) => {
                return scan(&|at| at.key == key && meets(at.start, at.end, &times));
            }
            Call::Range(keys, times) => {
                return scan(&|at| keys.contains(&at.key) && meets(at.start, at.end, &times));
            }
            Call::Prefix(prefix) => return scan(&|at| at.key.starts_with(&prefix)),
            Call::Put(Session { key, start, end }, value) => {
                let values = self.rows.entry((key, end, start)).or_default();
                values.retain(|_| kind == Kind::Duplicates);
                values.push(value);
                self.clock = self.clock.max(end);
                self.late += u64::from(end + RETENTION_MS <= self.clock);
                self.rows.retain(|(_, end, _), _| end + RETENTION_MS > self.clock);
            }
            Call::Delete(at) => drop(self.rows.remove(&(at.key, at.end, at.start))),
            Call::DeleteRange(keys, times) => {
                self.rows.retain(|(key, end, start), _| {
                    !keys.contains(key) || !meets(*start, *end, &times)
                });
            }
            Call::Clear => self.rows.clear(),
        }
        Vec::new()
    }

    fn all(&self) -> Rows {
        let rows = self.rows.iter().flat_map(|((key, end, start), values)| {
            values.iter().map(|&value| (Session::new(key.clone(), *start, *end), value))
        });
        rows.collect()
    }
}

fn check(kind: Kind, rng: &mut Rng) {
    let (topology, retention) = (Topology::new(), millis(RETENTION_MS as u64));
    let (seeds, store) =
        (topology.stream(NUMBERS), on_disk_or_not(Store::<Key, i64>::new("rows"), rng));
    let answers = if kind == Kind::Sessions {
        seeds.process_values("calls", store.sessions(retention), move |_, seed, rows, out| {
            let rng = &mut Rng::with_seed(seed as u64);
            out.forward(Call::random(rng, kind, out.timestamp()).on_sessions(&rows, rng)?)
        })
    } else {
        let declare =
            if kind == Kind::Windows { Store::windows } else { Store::windows_with_duplicates };
        seeds.process_values("calls", declare(store, retention), move |_, seed, rows, out| {
            let rng = &mut Rng::with_seed(seed as u64);
            out.forward(Call::random(rng, kind, out.timestamp()).on_windows(&rows, rng)?)
        })
    };
    answers.map_values(|rows| format!("{rows:?}")).to(OUT);

    let (mut trial, mut model, mut expected) =
        (Trial::start(&topology, rng), Model::default(), vec![]);
    for _ in 0..150 {
        let (seed, time) = (rng.i64(0..), trial.next_time(10) / 2);
        let rng = &mut Rng::with_seed(seed as u64);
        expected.push(format!("{:?}", model.answer(Call::random(rng, kind, time), kind, rng)));
        trial.send(&NUMBERS, s(""), seed, time);
    }
    let answers = trial.driver.read(&OUT).unwrap();
    assert_eq!(answers.len(), expected.len());
    answers.iter().zip(expected).for_each(|((_, answer), expected)| assert_eq!(*answer, expected));
    assert_eq!(trial.driver.counts().late, model.late);
}

#[test]
fn a_window_store_matches_a_map() {
    each_seed(25, |rng| check(Kind::Windows, rng));
}

#[test]
fn a_window_store_with_duplicates_matches_a_map() {
    each_seed(25, |rng| check(Kind::Duplicates, rng));
}

#[test]
fn a_session_store_matches_a_map() {
    each_seed(25, |rng| check(Kind::Sessions, rng));
}
