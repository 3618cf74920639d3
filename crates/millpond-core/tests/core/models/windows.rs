//! Windowed aggregations. A window is named as a session is, and one of fixed size by its start twice.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use millpond_core::{
    Emit, Hopping, Session, Sessions, Sliding, Store, Table, Topic, Topology, Windowed, millis,
};

use super::trial::{Trial, applied, each_seed, on_disk_or_not};
use crate::{NUMBERS, read_timed};

type Window = Session<String>;
type Update = (Window, Option<i64>, i64);
/// Each is a time and a value.
type Records = Vec<(i64, i64)>;

const EVERY: Topic<Window, Option<i64>> = Topic::new("every");
const LATEST: Topic<Window, Option<i64>> = Topic::new("latest");
const CHANGES: Topic<Window, Option<i64>> = Topic::new("changes");
const FINALS: Topic<Window, Option<i64>> = Topic::new("finals");
const LATE: Topic<String, i64> = Topic::new("late");

#[derive(Clone, Copy)]
enum Shape {
    Hopping { size: i64, advance: i64 },
    Sliding { difference: i64 },
    Sessions { gap: i64 },
}

#[derive(Clone, Copy)]
enum Aggregation {
    Count,
    Largest,
    Sum,
    EvenLessOdd,
}

impl Aggregation {
    fn of(self, records: &[(i64, i64)]) -> i64 {
        let values = records.iter().map(|&(_, value)| value);
        match self {
            Self::Count => records.len() as i64,
            Self::Largest => values.max().unwrap(),
            Self::Sum => 100 + values.sum::<i64>(),
            Self::EvenLessOdd => values.map(|it| if it % 2 == 0 { it } else { -it }).sum(),
        }
    }
}

#[derive(Clone, Copy)]
struct Case {
    shape: Shape,
    grace: i64,
    aggregation: Aggregation,
    /// Stores are laid out differently without them.
    has_finals: bool,
}

impl Case {
    fn random(shape: Shape, grace: i64, rng: &mut Rng) -> Self {
        use Aggregation::*;
        let aggregation = [Count, Largest, Sum, EvenLessOdd][rng.usize(..4)];
        Self { shape, grace, aggregation, has_finals: rng.u8(..4) > 0 }
    }

    fn topology(self, rng: &mut Rng) -> Topology {
        let (topology, ms) = (Topology::new(), |span: i64| millis(span as u64));
        let store = on_disk_or_not(Store::<String, i64>::new("rows"), rng);
        let numbers = topology.stream(NUMBERS);
        let grouped = |keep: fn(i64) -> bool| {
            let groups = numbers.clone().filter(move |_, &value| keep(value)).group_by_key();
            groups.late().to(LATE);
            groups
        };
        let (add, largest) =
            (|sum: &mut i64, it| *sum += it, |top: &mut i64, it: i64| *top = it.max(*top));
        let all = || grouped(|_| true);
        let both = || {
            let (even, odd) = (grouped(|it| it % 2 == 0), grouped(|it| it % 2 == 1));
            even.cogroup(|| 0, add).and(odd, |sum, it| *sum -= it)
        };
        let windows = match self.shape {
            Shape::Hopping { size, advance } => Hopping::of(ms(size), ms(advance)),
            Shape::Sliding { difference } => Sliding::of(ms(difference)),
            Shape::Sessions { gap } => {
                let sessions = Sessions::with_gap(ms(gap)).grace(ms(self.grace));
                let merge = |sum: &mut i64, other| *sum += other - 100;
                let table = match self.aggregation {
                    Aggregation::Count => all().sessions(sessions).count(store),
                    Aggregation::Largest => all().sessions(sessions).reduce(store, largest),
                    Aggregation::Sum => {
                        all().sessions(sessions).aggregate(store, || 100, add, merge)
                    }
                    Aggregation::EvenLessOdd => both().sessions(sessions).aggregate(store, add),
                };
                self.publish(&table, |session| session);
                return topology;
            }
        };
        let windows = windows.grace(ms(self.grace));
        let table = match self.aggregation {
            Aggregation::Count => all().window(windows).count(store),
            Aggregation::Largest => all().window(windows).reduce(store, largest),
            Aggregation::Sum => all().window(windows).aggregate(store, || 100, add),
            Aggregation::EvenLessOdd => both().window(windows).aggregate(store),
        };
        self.publish(&table, |Windowed { key, start }| fixed(&key, start));
        topology
    }

    fn publish<K: Clone + 'static>(self, table: &Table<K, i64>, name: fn(K) -> Window) {
        let modes = [(Emit::EveryUpdate, EVERY), (Emit::Latest, LATEST), (Emit::OnChange, CHANGES)];
        for (emit, topic) in
            modes.into_iter().chain(self.has_finals.then_some((Emit::Final, FINALS)))
        {
            table.to_stream(emit).map(move |key, value| (name(key), value)).to(topic);
        }
    }
}

fn fixed(key: &str, start: i64) -> Window {
    Session::new(key.to_owned(), start, start)
}

fn latest_time(records: &[(i64, i64)]) -> i64 {
    records.iter().map(|&(time, _)| time).max().unwrap()
}

fn within(records: &[(i64, i64)], start: i64, difference: i64) -> Records {
    records.iter().copied().filter(|it| (start..=start + difference).contains(&it.0)).collect()
}

/// Keeps every record of every window for ever.
struct Model {
    case: Case,
    clock: i64,
    by_key: BTreeMap<String, Records>,
    windows: BTreeMap<Window, Records>,
    every: Vec<Update>,
    changes: Vec<Update>,
    late: Vec<(String, i64, i64)>,
}

impl Model {
    fn new(case: Case) -> Self {
        let (by_key, windows, every, changes, late) = Default::default();
        Self { case, clock: 0, by_key, windows, every, changes, late }
    }

    /// `time` is a window's start, or a session's end.
    fn is_open(&self, time: i64) -> bool {
        let passed = self.clock - self.case.grace;
        match self.case.shape {
            Shape::Hopping { size, .. } => time + size > passed,
            Shape::Sliding { difference: span } | Shape::Sessions { gap: span } => {
                time + span >= passed
            }
        }
    }

    fn is_kept(&self, time: i64) -> bool {
        match self.case.shape {
            Shape::Sliding { difference } => self.is_open(time + 2 * difference),
            _ => self.is_open(time),
        }
    }

    fn add(&mut self, key: &str, record @ (time, value): (i64, i64)) {
        self.clock = self.clock.max(time);
        let is_on_time = match self.case.shape {
            Shape::Hopping { size, advance } => self.hop(key, record, size, advance),
            Shape::Sliding { difference } => self.slide(key, record, difference),
            Shape::Sessions { gap } => self.join_session(key, record, gap),
        };
        if !is_on_time {
            self.late.push((key.to_owned(), value, time));
        }
    }

    fn hop(&mut self, key: &str, record: (i64, i64), size: i64, advance: i64) -> bool {
        let starts = (record.0 - size + 1..=record.0).filter(|it| *it >= 0 && it % advance == 0);
        let (open, closed): (Vec<_>, Vec<_>) = starts.partition(|&start| self.is_open(start));
        for window in open.into_iter().map(|start| fixed(key, start)) {
            let records = self.windows.get(&window).into_iter().flatten().copied();
            self.set(window, records.chain([record]).collect());
        }
        closed.is_empty()
    }

    /// Works out all of the key's windows afresh, from their definition.
    fn slide(&mut self, key: &str, record: (i64, i64), difference: i64) -> bool {
        let all = self.by_key.entry(key.to_owned()).or_default();
        all.push(record);
        let all = all.clone();
        let starts = all.iter().flat_map(|&(time, _)| [(time - difference).max(0), time + 1]);
        for start in BTreeSet::from_iter(starts) {
            let (window, records) = (fixed(key, start), within(&all, start, difference));
            if !records.is_empty() && self.windows.get(&window) != Some(&records) {
                self.set(window, records);
            }
        }
        self.is_open((record.0 - difference).max(0))
    }

    fn join_session(&mut self, key: &str, record @ (time, _): (i64, i64), gap: i64) -> bool {
        let is_near = |it: &&Window| {
            it.key == key && self.is_open(it.end) && (it.start - gap..=it.end + gap).contains(&time)
        };
        let near: Vec<_> = self.windows.keys().filter(is_near).cloned().collect();
        let mut records: Records = near.iter().flat_map(|it| self.windows[it].clone()).collect();
        records.push(record);
        let start = records.iter().map(|&(time, _)| time).min().unwrap();
        let merged = Session::new(key.to_owned(), start, latest_time(&records));
        if !self.is_open(merged.end) {
            return false;
        }
        for session in near {
            let deletion = (session.clone(), None, session.end);
            if session != merged {
                self.windows.remove(&session);
                self.changes.push(deletion.clone());
            }
            self.every.extend((merged.start != merged.end).then_some(deletion));
        }
        self.set(merged, records);
        true
    }

    fn set(&mut self, window: Window, records: Records) {
        let value = self.case.aggregation.of(&records);
        let update = (window.clone(), Some(value), latest_time(&records));
        if self.windows.insert(window, records).map(|it| self.case.aggregation.of(&it))
            != Some(value)
        {
            self.changes.push(update.clone());
        }
        self.every.push(update);
    }

    /// By time, and then by key.
    fn rows(&self, is_wanted: impl Fn(i64) -> bool) -> Vec<Update> {
        let rows = self.windows.iter().filter(|(window, _)| is_wanted(window.end));
        let row = |(window, records): (&Window, &Records)| {
            (window.clone(), Some(self.case.aggregation.of(records)), latest_time(records))
        };
        let mut rows: Vec<_> = rows.map(row).collect();
        rows.sort_by_key(|(window, ..)| window.end);
        rows
    }
}

fn table_of(updates: Vec<Update>) -> BTreeMap<Window, i64> {
    applied(updates.into_iter().map(|(window, value, _)| (window, value)))
}

fn send_one(trial: &mut Trial, model: &mut Model, rng: &mut Rng, disorder: i64) {
    let (key, value, time) =
        (rng.char('a'..='c').to_string(), rng.i64(0..6), trial.next_time(disorder));
    model.add(&key, (time, value));
    trial.send(&NUMBERS, key, value, time);
}

/// Gives the number of late records.
fn check(case: Case, disorder: i64, rng: &mut Rng) -> usize {
    let (mut trial, mut model) = (Trial::start(&case.topology(rng), rng), Model::new(case));
    let mut finals = Vec::new();
    for _ in 0..3 {
        (0..30).for_each(|_| send_one(&mut trial, &mut model, rng, disorder));
        if case.has_finals {
            finals.extend(read_timed(&mut trial.driver, &FINALS));
            assert_eq!(finals, model.rows(|time| !model.is_open(time)));
        }
    }
    let driver = &mut trial.driver;
    for (topic, expected) in [(EVERY, &mut model.every), (CHANGES, &mut model.changes)] {
        let mut updates = read_timed(driver, &topic);
        // The definition does not say in which order one record updates its windows.
        if let Shape::Sliding { .. } = case.shape {
            updates.sort_by_key(|(window, ..)| window.clone());
            expected.sort_by_key(|(window, ..)| window.clone());
        }
        assert_eq!(updates, *expected, "{}", topic.name());
    }
    let latest = read_timed(driver, &LATEST);
    assert!(latest.iter().all(|update| model.every.contains(update)), "{latest:?}");
    assert_eq!(table_of(latest), table_of(model.rows(|_| true)));
    assert_eq!(read_timed(driver, &LATE), model.late);
    assert_eq!(driver.counts().late, model.late.len() as u64);

    let stored: BTreeMap<Window, i64> = if let Shape::Sessions { .. } = case.shape {
        driver.store("rows").unwrap()
    } else {
        let rows: Vec<(Windowed<String>, i64)> = driver.store("rows").unwrap();
        rows.into_iter().map(|(window, value)| (fixed(&window.key, window.start), value)).collect()
    };
    assert_eq!(stored, table_of(model.rows(|time| model.is_kept(time))));
    if case.has_finals {
        driver.finish().unwrap();
        assert_eq!(read_timed(driver, &FINALS), model.rows(|time| model.is_open(time)));
    }
    model.late.len()
}

fn check_with_late_records(shape: impl Fn(&mut Rng) -> Shape) {
    let mut late = 0;
    each_seed(40, |rng| late += check(Case::random(shape(rng), rng.i64(0..8), rng), 20, rng));
    assert!(late > 100, "only {late} records were late");
}

#[test]
fn tumbling_windows_match_the_model() {
    check_with_late_records(|rng| {
        let size = rng.i64(1..15);
        Shape::Hopping { size, advance: size }
    });
}

#[test]
fn hopping_windows_match_the_model() {
    check_with_late_records(|rng| {
        let size = rng.i64(2..15);
        Shape::Hopping { size, advance: rng.i64(1..size) }
    });
}

#[test]
fn sessions_match_the_model() {
    check_with_late_records(|rng| Shape::Sessions { gap: rng.i64(1..8) });
}

#[test]
fn sliding_windows_with_ample_grace_match_their_definition() {
    each_seed(40, |rng| {
        let (shape, grace) = (Shape::Sliding { difference: rng.i64(1..15) }, rng.i64(0..20));
        assert_eq!(check(Case::random(shape, grace, rng), grace, rng), 0);
    });
}

#[test]
fn sliding_windows_with_tight_grace_lose_only_late_records() {
    each_seed(40, |rng| {
        let (difference, grace) = (rng.i64(1..15), rng.i64(0..5));
        let shape = Shape::Sliding { difference };
        let case = Case { shape, grace, aggregation: Aggregation::Count, has_finals: true };
        let (mut trial, mut model) = (Trial::start(&case.topology(rng), rng), Model::new(case));
        (0..90).for_each(|_| send_one(&mut trial, &mut model, rng, 20));
        trial.driver.finish().unwrap();

        assert_eq!(read_timed(&mut trial.driver, &LATE), model.late);
        let finals = read_timed(&mut trial.driver, &FINALS);
        let (emitted, counts) = (finals.len(), table_of(finals));
        assert_eq!(emitted, counts.len(), "a window came out twice");
        assert_eq!(counts, table_of(read_timed(&mut trial.driver, &EVERY)));
        for (window, &count) in &counts {
            let times = window.start..=window.start + difference;
            let late = model.late.iter().filter(|it| it.0 == window.key && times.contains(&it.2));
            let all = model.windows[window].len();
            assert!(
                (all - late.count()..=all).contains(&(count as usize)),
                "{window:?}: {count} of {all}"
            );
        }
    });
}
