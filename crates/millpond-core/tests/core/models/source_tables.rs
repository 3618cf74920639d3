//! Tables whose rows are replaced, and the tables that are derived from them.

use std::collections::BTreeMap;

use millpond_core::testing::TestDriver;
use millpond_core::{Emit, ErrorPolicy, Store, Topic, Topology};

use super::source::{Follower, KEYS, Keeps, Source};
use super::trial::{Trial, applied, each_seed};
use crate::read_timed;
use crate::sides::{LEFT, Rows, rekeyed, table};

const RAW: Topic<Option<i64>, Option<Vec<u8>>> = Topic::new("left");
const EDITS: Store<i64, i64> = Store::new("edits");

fn even(row: Option<i64>) -> Option<i64> {
    row.filter(|row| row % 2 == 0)
}

fn half(row: Option<i64>) -> Option<i64> {
    row.map(|row| row / 2)
}

fn derived_tables(source: u8) -> Topology {
    let topology = Topology::new();
    let rows = match source {
        0 => topology.stream(LEFT).to_table_with_deletions("left"),
        1 => rekeyed(topology.stream(LEFT)).to_table_with_deletions("left"),
        _ => table(&topology, &LEFT),
    };
    let evens = rows.filter(|_, row| row % 2 == 0);
    let halves = rows.map_values(|_, row| row / 2).materialize("halves");
    for (name, table) in [("rows", &rows), ("evens", &evens), ("halves", &halves)] {
        table.to_stream(Emit::EveryUpdate).to(format!("every-{name}"));
        table.to_stream(Emit::OnChange).to(format!("changed-{name}"));
        table.to_stream(Emit::Latest).to(format!("latest-{name}"));
    }
    rows.transform_values("revisions", EDITS, |key, row, edits, _| {
        let revision = edits.get(key)?.unwrap_or(0) + 1;
        edits.put(key, &revision)?;
        Ok(row.map(|_| revision))
    });
    topology
}

#[test]
fn every_way_of_emitting_matches_the_model() {
    each_seed(24, |rng| {
        let topology = derived_tables(rng.u8(..5));
        let builder = TestDriver::builder(&topology).partitions(rng.i32(1..4));
        let builder = builder.compacted(["left", "none"][rng.usize(..2)]);
        let mut trial = Trial::of(builder.error_policy(ErrorPolicy::Skip), rng);
        let (mut rows, mut updates, mut refused) = (BTreeMap::new(), Vec::new(), 0);
        for _ in 0..80 {
            let (key, time) = (rng.i64(0..KEYS), trial.next_time(20));
            let new = (rng.u8(..4) > 0).then(|| rng.i64(0..4));
            let bytes = new.map(|new| new.to_be_bytes().to_vec());
            let (key, bytes) = match rng.u8(..12) {
                0 => (None, bytes),
                1 => (Some(key), Some(b"bad".to_vec())),
                _ => {
                    updates.push((key, rows.insert(key, new).flatten(), new, time));
                    trial.send(&RAW, Some(key), bytes, time);
                    continue;
                }
            };
            refused += 1;
            trial.send(&RAW, key, bytes, time);
        }

        let driver = &mut trial.driver;
        updates.sort_by_key(|&(key, ..)| key);
        let views: [(_, fn(_) -> _); 3] = [("rows", |it| it), ("evens", even), ("halves", half)];
        for (name, view) in views {
            let mut read = |emit: &str| {
                let mut found = read_timed(driver, &Rows::named(format!("{emit}-{name}")));
                found.sort_by_key(|&(key, ..)| key);
                found
            };
            let expected = |is_shown: &dyn Fn(Option<i64>, Option<i64>) -> bool| -> Vec<_> {
                let shown =
                    updates.iter().filter(|&&(_, old, new, _)| is_shown(view(old), view(new)));
                shown.map(|&(key, _, new, time)| (key, view(new), time)).collect()
            };
            // A filter does not delete a row that it never let through.
            let every = expected(&|old, new| name != "evens" || old.or(new).is_some());
            assert_eq!(read("every"), every, "{name}");
            assert_eq!(read("changed"), expected(&|old, new| old != new), "{name}");
            let untimed = |(key, row, _)| (key, row);
            let latest = applied(read("latest").into_iter().map(untimed));
            assert_eq!(latest, applied(every.into_iter().map(untimed)), "{name}");
        }
        driver.crash_and_wipe().unwrap();
        let mut rows = applied(rows);
        assert_eq!(driver.store::<i64, i64, BTreeMap<_, _>>("left").unwrap(), rows);
        for (key, row) in &mut rows {
            *row = updates.iter().filter(|update| update.0 == *key).count() as i64;
        }
        assert_eq!(driver.store::<i64, i64, BTreeMap<_, _>>("revisions").unwrap(), rows);
        assert_eq!(driver.counts().skipped + driver.counts().dropped_nulls, refused);
    });
}

#[test]
fn later_steps_see_the_rows_that_are_latest_and_alive() {
    each_seed(36, |rng| {
        let topology = Topology::new();
        let mut source = Source::new(LEFT, Keeps::any(rng), rng.usize(1..4));
        let rows = source.table(&topology, rng);
        let mut follower = Follower::of(&match rng.u8(..5) {
            0 => rows.materialize("copy"),
            1 => rows.transform_values("copy", (), |_, row, (), _| Ok(row)),
            2 => rows.map_values(|_, row| -row).filter(|_, row| *row < 0).map_values(|_, row| -row),
            _ => rows,
        });
        let mut trial = Trial::of(source.create(TestDriver::builder(&topology), rng), rng);
        for _ in 0..6 {
            for _ in 0..12 {
                let time = trial.next_time(25);
                source.change(&mut trial, time, &[1, 2, 3, 4, 5], rng);
            }
            trial.wait(rng.u64(..20));
            let rows = source.rows(&trial);
            follower.expect(&mut trial.driver, &rows);
            assert_eq!(trial.driver.store::<i64, i64, BTreeMap<_, _>>("left").unwrap(), rows);
        }
        assert_eq!(trial.driver.counts().late, source.late);
    });
}
