//! The tables of inputs and outputs in `docs/joins.md`.

use millpond_core::testing::TestDriver;
use millpond_core::{Topology, millis};

use super::{JOINED, put, start};
use crate::sides::{KINDS, LEFT, RESULTS, RIGHT, Rows, pair, stream, table, without_nulls};

/// In place of a result.
const DELETED: i64 = -1;

/// A topic, a key, a value and a time, and then the results of each kind of join.
type Line<const KINDS: usize> = (Rows, i64, Option<i64>, i64, [&'static [i64]; KINDS]);

#[track_caller]
fn check<const N: usize>(lines: &[Line<N>], column: usize, mut driver: TestDriver) {
    for (line, (topic, key, value, time, expected)) in lines.iter().enumerate() {
        put(&mut driver, topic, *key, *value, *time);
        let found = driver.read(&RESULTS).unwrap();
        let found: Vec<_> = found.iter().map(|(_, result)| result.unwrap_or(DELETED)).collect();
        assert_eq!(found, expected[column], "line {line} of {:?}", KINDS[column]);
    }
}

#[test]
fn a_stream_and_a_table_or_a_global_table() {
    let lines: [Line<2>; _] = [
        (LEFT, 0, Some(7), 0, [&[], &[7_000]]),
        (RIGHT, 0, Some(1), 1, [&[], &[]]),
        (LEFT, 0, Some(8), 2, [&[8_001], &[8_001]]),
        (RIGHT, 0, None, 3, [&[], &[]]),
        (LEFT, 0, Some(9), 4, [&[], &[9_000]]),
    ];
    for (column, kind) in KINDS[..2].iter().enumerate() {
        for loads_first in [false, true] {
            let driver = start(|it| {
                let rows = table(it, &RIGHT);
                let rows = if loads_first { rows.loaded_first() } else { rows.by_event_time() };
                kind.look_up(stream(it, &LEFT), rows).to(JOINED);
            });
            check(&lines, column, driver);
        }
        let driver = start(|it| {
            let (records, rows) =
                (stream(it, &LEFT), it.global_table(without_nulls(&RIGHT), "rows"));
            let joined = match column {
                0 => records.join_global(&rows, |&key, _| key, |l, r| pair(Some(l), Some(r))),
                _ => records.left_join_global(&rows, |&key, _| key, |l, r| pair(Some(l), r)),
            };
            joined.to(JOINED);
        });
        check(&lines, column, driver);
    }
}

#[test]
fn two_streams() {
    let lines: [Line<3>; _] = [
        (LEFT, 0, Some(7), 0, [&[], &[], &[]]),
        (RIGHT, 0, Some(1), 5, [&[7_001], &[7_001], &[7_001]]),
        (LEFT, 1, Some(8), 6, [&[], &[], &[]]),
        (RIGHT, 2, Some(2), 7, [&[], &[], &[]]),
        (LEFT, 3, Some(9), 30, [&[], &[8_000], &[8_000, 2]]),
    ];
    for (column, kind) in KINDS.iter().enumerate() {
        let topology = Topology::new();
        kind.streams(stream(&topology, &LEFT), stream(&topology, &RIGHT), millis(10)).to(JOINED);
        check(&lines, column, TestDriver::builder(&topology).partitions(1).build().unwrap());
    }
}

#[test]
fn two_tables() {
    let lines: [Line<3>; _] = [
        (RIGHT, 0, Some(1), 0, [&[], &[], &[1]]),
        (LEFT, 0, Some(7), 0, [&[7_001], &[7_001], &[7_001]]),
        (RIGHT, 0, None, 0, [&[DELETED], &[7_000], &[7_000]]),
        (LEFT, 0, None, 0, [&[], &[DELETED], &[DELETED]]),
    ];
    for (column, kind) in KINDS.iter().enumerate() {
        let driver = start(|it| kind.tables(&table(it, &LEFT), &table(it, &RIGHT)).to(JOINED));
        check(&lines, column, driver);
    }
}

#[test]
fn two_tables_by_a_foreign_key() {
    let lines: [Line<2>; _] = [
        (RIGHT, 1, Some(1), 0, [&[], &[]]),
        (RIGHT, 2, Some(2), 0, [&[], &[]]),
        (LEFT, 0, Some(70), 0, [&[], &[70_000]]),
        (LEFT, 0, Some(71), 0, [&[71_001], &[71_001]]),
        (RIGHT, 1, Some(3), 0, [&[71_003], &[71_003]]),
        (LEFT, 0, Some(79), 0, [&[DELETED], &[79_000]]),
        (LEFT, 0, None, 0, [&[DELETED], &[DELETED]]),
    ];
    for (column, kind) in KINDS[..2].iter().enumerate() {
        let driver =
            start(|it| kind.by_foreign_key(&table(it, &LEFT), &table(it, &RIGHT)).to(JOINED));
        check(&lines, column, driver);
    }
}
