//! Records that a join keeps in a store.

use std::collections::BTreeMap;

use millpond_core::testing::TestRecord;
use millpond_core::{Clock, Store, Topic, millis};

use super::{JOINED, put, start, values};
use crate::sides::{KINDS, Kind, LEFT, RIGHT, stream, table, without_nulls};

#[test]
fn records_of_one_key_and_time_all_outlive_a_wipe() {
    for kind in KINDS {
        let mut driver =
            start(|it| kind.streams(stream(it, &LEFT), stream(it, &RIGHT), millis(10)).to(JOINED));
        for value in 1..=5 {
            put(&mut driver, &LEFT, 0, value, 100);
            driver.restart().unwrap();
        }
        driver.crash_and_wipe().unwrap();
        put(&mut driver, &RIGHT, 0, 9, 100);
        driver.finish().unwrap();
        assert_eq!(values(&mut driver), [1_009, 2_009, 3_009, 4_009, 5_009]);

        // Compaction would keep only one of two records with the same key.
        let this = if kind == Kind::Outer { "outer-this" } else { "this" };
        let changelog = format!("test-near-{this}-join-store-changelog");
        let logged = driver.read(&Topic::<Vec<u8>, i64>::named(changelog)).unwrap();
        assert_eq!(BTreeMap::from_iter(logged).len(), 5);
    }
}

#[test]
fn records_that_waited_keep_their_order_their_times_and_their_headers() {
    for has_grace in [false, true] {
        let mut driver = start(|it| {
            let store = Store::<i64, i64>::new("rows").versioned(millis(100));
            let rows = it.table(without_nulls(&RIGHT), store).loaded_first();
            let rows = match has_grace {
                true => rows.grace("waiting", millis(50)),
                false => rows.wait_for_rows("waiting", Clock::Event, millis(50)),
            };
            Kind::Inner.look_up(stream(it, &LEFT), rows).to(JOINED);
        });
        let record =
            |value: i64, time| TestRecord::new(0, value).at(time).header("of", [time as u8]);
        for (value, time) in [(3, 20), (1, 10), (2, 10)] {
            driver.send_record(&without_nulls(&LEFT), record(value, time).partition(0)).unwrap();
            driver.commit().unwrap();
            driver.crash_and_wipe().unwrap();
        }
        driver.send_record(&without_nulls(&RIGHT), record(9, 5).partition(0)).unwrap();
        driver.finish().unwrap();

        let found = driver.read_records(&JOINED).unwrap();
        let partition = found[0].partition.unwrap();
        let expected = [(1_009, 10), (2_009, 10), (3_009, 20)];
        assert_eq!(found, expected.map(|(value, time)| record(value, time).partition(partition)));
    }
}

#[test]
fn a_wait_by_the_wall_clock_ends_with_no_further_input() {
    let mut driver = start(|it| {
        let rows =
            table(it, &RIGHT).loaded_first().wait_for_rows("waiting", Clock::Wall, millis(50));
        Kind::Left.look_up(stream(it, &LEFT), rows).to(JOINED);
    });
    put(&mut driver, &LEFT, 0, 7, 0);
    for (ms, expected) in [(0, &[][..]), (49, &[]), (1, &[7_000])] {
        driver.advance_clock(millis(ms)).unwrap();
        assert_eq!(values(&mut driver), expected);
        driver.crash_and_wipe().unwrap();
    }
    assert_eq!(driver.counts().misses, 1);
}
