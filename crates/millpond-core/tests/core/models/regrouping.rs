//! A regrouping agrees with the updates of its table, whatever made that.

use std::collections::BTreeMap;
use std::fmt::Debug;

use millpond_core::testing::TestDriver;
use millpond_core::{
    Clock, Emit, Hopping, Sessions, Sliding, Store, Table, Topic, Topology, millis,
};

use super::source::KEYS;
use super::trial::{Trial, applied, each_seed};
use crate::sides::{Kind, LEFT, RIGHT, stream, table};

const UPDATES: Topic<String, Option<i64>> = Topic::new("updates");

fn add(sum: &mut i64, more: i64) {
    *sum += more;
}

fn regroup<K: Clone + Debug + 'static>(table: Table<K, i64>) {
    table.to_stream(Emit::EveryUpdate).map(|key, row| (format!("{key:?}"), row)).to(UPDATES);
    // The rows of the last group have a null key, and are left out.
    let group = |row: i64| Some(row % 4).filter(|&group| group < 3);
    table.group_by(move |_, &row| (group(row), ())).count("counts");
    table.group_by(move |_, &row| (group(row), row)).reduce("sums", add, |sum, row| *sum -= row);
}

#[test]
fn groups_hold_exactly_the_rows_that_their_table_has() {
    let mut shapes = (0..10).cycle();
    each_seed(30, |rng| {
        let (topology, shape, span) = (Topology::new(), shapes.next().unwrap(), millis(8));
        let (groups, right) = (stream(&topology, &LEFT).group_by_key(), table(&topology, &RIGHT));
        let limited = Store::<i64, i64>::new("rows").max_entries(2);
        let expiring = Store::<i64, i64>::new("rows").time_to_live(Clock::Event, span);
        match shape {
            0 => regroup(groups.reduce("rows", add)),
            1 => regroup(groups.reduce(limited, add)),
            2 => regroup(groups.reduce(expiring, add).filter(|_, sum| sum % 5 > 0)),
            3 => regroup(groups.window(Hopping::of(span, span / 2)).reduce("rows", add)),
            4 => regroup(groups.window(Sliding::of(span)).reduce("rows", add)),
            5 => regroup(groups.sessions(Sessions::with_gap(span).grace(span)).reduce("rows", add)),
            6 => regroup(groups.reduce("rows", add).suppress("waiting", span)),
            7 => regroup(right.suppress(limited, span).filter(|_, row| *row > 2)),
            8 => regroup(Kind::Outer.tables(&groups.count("rows"), &right)),
            _ => {
                regroup(Kind::Inner.tables(&groups.count("rows"), &right).suppress("waiting", span))
            }
        }

        let mut trial = Trial::of(TestDriver::builder(&topology).partitions(rng.i32(1..4)), rng);
        for _ in 0..70 {
            let (key, value, time) = (rng.i64(0..KEYS), rng.i64(1..10), trial.next_time(10));
            match rng.u8(..8) {
                0 => trial.send(&RIGHT, key, None, time),
                1..4 => trial.send(&RIGHT, key, Some(value), time),
                _ => trial.send(&LEFT, key, Some(value), time),
            }
        }
        let updates = trial.driver.read(&UPDATES).unwrap();
        assert!(!updates.is_empty(), "shape {shape}");
        let rows = applied(updates);
        let [counts, sums]: [BTreeMap<Option<i64>, i64>; 2] =
            ["counts", "sums"].map(|store| trial.driver.store(store).unwrap());
        for group in 0..3 {
            let members = rows.values().filter(|&row| row % 4 == group);
            let found = [&counts, &sums].map(|it| it.get(&Some(group)).copied().unwrap_or(0));
            assert_eq!(found, [members.clone().count() as i64, members.sum()], "shape {shape}");
        }
        assert!(!counts.contains_key(&None));
    });
}
