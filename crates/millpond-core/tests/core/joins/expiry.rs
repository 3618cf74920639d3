//! Joins of tables whose rows have a time to live.

use millpond_core::{Clock, Store, Topology, millis};

use super::{JOINED, put, results, start, values};
use crate::sides::{Kind, LEFT, Numbers, RIGHT, Rows, stream, table, without_nulls};

fn expiring(topology: &Topology, topic: &Rows, clock: Clock) -> Numbers {
    let store = Store::<i64, i64>::named(topic.name()).time_to_live(clock, millis(10));
    topology.table(without_nulls(topic), store)
}

#[test]
fn rows_that_expire_together_delete_their_result() {
    let mut driver = start(|it| {
        let [left, right] = [LEFT, RIGHT].map(|topic| expiring(it, &topic, Clock::Wall));
        Kind::Inner.tables(&left, &right).to(JOINED);
    });
    put(&mut driver, &LEFT, 0, 7, 0);
    put(&mut driver, &RIGHT, 0, 1, 0);
    driver.advance_clock(millis(10)).unwrap();
    assert_eq!(results(&mut driver), [(0, Some(7_001)), (0, None)]);
}

#[test]
fn a_table_meets_a_row_until_that_rows_own_clock_deletes_it() {
    for join in [Kind::tables, Kind::by_foreign_key] {
        let mut driver = start(|it| {
            join(Kind::Inner, &table(it, &LEFT), &expiring(it, &RIGHT, Clock::Event)).to(JOINED);
        });
        put(&mut driver, &RIGHT, 1, 2, 0);
        for (row, time, result) in
            [(Some(71), 0, Some(71_002)), (Some(81), 50, Some(81_002)), (None, 50, None)]
        {
            put(&mut driver, &LEFT, 1, row, time);
            assert_eq!(results(&mut driver), [(1, result)]);
        }
    }
}

#[test]
fn a_record_meets_no_row_that_expired_before_it() {
    let ways: [fn(Numbers, &Topology) -> _; _] = [
        |rows, _| rows.by_event_time(),
        |rows, _| rows.by_event_time().wait_for_rows("waiting", Clock::Event, millis(5)),
        |rows, it| Kind::Outer.tables(&table(it, &Rows::new("empty")), &rows).by_event_time(),
    ];
    for way in ways {
        let mut driver = start(|it| {
            let rows = way(expiring(it, &RIGHT, Clock::Event), it);
            Kind::Left.look_up(stream(it, &LEFT), rows).to(JOINED);
        });
        put(&mut driver, &RIGHT, 0, 1, 0);
        put(&mut driver, &LEFT, 0, 7, 9);
        put(&mut driver, &LEFT, 0, 8, 10);
        driver.finish().unwrap();
        assert_eq!(values(&mut driver), [7_001, 8_000]);
    }
}
