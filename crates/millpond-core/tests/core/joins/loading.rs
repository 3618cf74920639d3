//! A stream waits for its table, however the table is made and the task comes to open.

use millpond_core::testing::TestDriver;
use millpond_core::{Topic, Topology};

use super::{JOINED, put, start, values};
use crate::sides::{
    Kind, LEFT, Numbers, RESULTS, RIGHT, Rows, pair, rekeyed, stream, table, without_nulls,
};

const KEYS: std::ops::Range<i64> = 1..9;
/// Has the row 0 for each key.
const ZEROS: Rows = Topic::new("zeros");

/// Each has the rows of the right topic.
const TABLES: [fn(&Topology) -> Numbers; 8] = [
    |it| table(it, &RIGHT),
    |it| table(it, &RIGHT).filter(|_, _| true).map_values(|_, row| *row).materialize("copy"),
    |it| Kind::Inner.tables(&table(it, &ZEROS), &table(it, &RIGHT)),
    |it| stream(it, &RIGHT).group_by_key().reduce("last", |last, row| *last = row),
    |it| rekeyed(stream(it, &RIGHT).repartition("first")).to_table("moved"),
    |it| {
        let groups = table(it, &RIGHT).group_by(|&key, &row| (key, row));
        groups.reduce("sums", |sum, row| *sum += row, |sum, row| *sum -= row)
    },
    |it| {
        let (zeros, rows) = (table(it, &ZEROS), table(it, &RIGHT));
        zeros.join_on(&rows, "on", |&key, _| Some(key), |_, &row| row).materialize("joined")
    },
    |it| {
        stream(it, &RIGHT).to("middle");
        table(it, &Rows::new("middle"))
    },
];

fn started(shape: usize, is_stream_moved: bool) -> TestDriver {
    let topology = Topology::new();
    let mut records = stream(&topology, &LEFT);
    if is_stream_moved {
        records = records.repartition("records");
    }
    Kind::Left.look_up(records, TABLES[shape](&topology).loaded_first()).to(JOINED);
    TestDriver::builder(&topology).topic("zeros", 3).compacted("right").build().unwrap()
}

fn send_rows(driver: &mut TestDriver, row: i64) {
    for key in KEYS {
        put(driver, &ZEROS, key, 0, 1000 + row);
        put(driver, &RIGHT, key, row, 1000 + row);
    }
}

fn send_records(driver: &mut TestDriver) {
    KEYS.for_each(|key| put(driver, &LEFT, key, key, 0));
}

fn joined_with(row: i64) -> Vec<i64> {
    KEYS.map(|key| pair(Some(key), Some(row))).collect()
}

fn each_driver(case: impl Fn(TestDriver, usize)) {
    for shape in 0..TABLES.len() {
        [false, true].into_iter().for_each(|is_moved| case(started(shape, is_moved), shape));
    }
}

#[test]
fn records_meet_rows_that_are_stamped_later_at_each_start() {
    let failures: [fn(&mut TestDriver) -> _; _] =
        [TestDriver::commit, TestDriver::crash, TestDriver::crash_and_wipe];
    each_driver(|mut driver, shape| {
        for (row, fail) in (1..).zip(failures) {
            let backlog = |driver: &mut TestDriver| {
                send_records(driver);
                send_rows(driver, row);
                Ok(())
            };
            driver.while_stopped(backlog).unwrap();
            fail(&mut driver).unwrap();
            assert_eq!(values(&mut driver), joined_with(row), "table {shape}");
        }
        assert_eq!(driver.counts().late, 0);
    });
}

#[test]
fn an_empty_table_holds_nothing_up() {
    each_driver(|mut driver, shape| {
        for _ in 0..2 {
            send_records(&mut driver);
            assert_eq!(values(&mut driver), joined_with(0), "table {shape}");
            driver.crash().unwrap();
        }
    });
}

#[test]
fn a_table_that_its_own_join_writes_does_not_wait_for_itself() {
    let mut driver = start(|it| {
        let totals = table(it, &RESULTS).loaded_first();
        stream(it, &LEFT).left_join(totals, |more, total| total.unwrap_or(0) + more).to(JOINED);
    });
    for total in 1..4 {
        driver.while_stopped(|driver| driver.send(&LEFT, 0, Some(1))).unwrap();
        assert_eq!(values(&mut driver), [total]);
    }
}

#[test]
fn the_driver_joins_a_record_when_it_is_sent() {
    for shape in 0..4 {
        let mut driver = started(shape, false);
        for row in [1, 3] {
            send_rows(&mut driver, row);
            send_records(&mut driver);
            send_rows(&mut driver, row + 1);
            assert_eq!(values(&mut driver), joined_with(row), "table {shape}");
            driver.restart().unwrap();
        }
    }
}

#[test]
fn by_event_time_a_backlog_is_taken_in_the_order_of_its_timestamps() {
    let mut driver = start(|it| {
        Kind::Left.look_up(stream(it, &LEFT), table(it, &RIGHT).by_event_time()).to(JOINED)
    });
    let backlog = |driver: &mut TestDriver| {
        [(1, 10), (2, 20)].into_iter().for_each(|(row, time)| put(driver, &RIGHT, 0, row, time));
        [5, 15, 25].into_iter().for_each(|time| put(driver, &LEFT, 0, time, time));
        Ok(())
    };
    driver.while_stopped(backlog).unwrap();
    assert_eq!(values(&mut driver), [5_000, 15_001, 25_002]);
}

#[test]
fn a_global_table_is_loaded_before_any_record() {
    let mut driver = start(|it| {
        let rows = it.global_table(without_nulls(&RIGHT), "rows");
        stream(it, &LEFT)
            .left_join_global(&rows, |&key, _| key, |l, r| pair(Some(l), r))
            .to(JOINED);
    });
    let backlog = |driver: &mut TestDriver| {
        send_records(driver);
        KEYS.for_each(|key| put(driver, &RIGHT, key, 1, 1000));
        Ok(())
    };
    driver.while_stopped(backlog).unwrap();
    driver.crash_and_wipe().unwrap();
    assert_eq!(values(&mut driver), joined_with(1));
}
