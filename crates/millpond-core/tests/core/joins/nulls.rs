//! What becomes of null keys and values, and how they and misses are counted.

use millpond_core::testing::TestDriver;
use millpond_core::{Clock, Stream, Table, Topic, Topology, millis};

use super::{JOINED, put, start};
use crate::sides::{Kind, LEFT, RIGHT, pair, table};
use crate::{send_at, sorted};

type Nullable = Option<i64>;
type Records = Stream<Nullable, Nullable>;

const RECORDS: Topic<Nullable, Nullable> = Topic::new("left");
const OTHERS: Topic<Nullable, Nullable> = Topic::new("right");
const ROWS: Topic<Nullable, i64> = Topic::new("right");
const PAIRS: Topic<Nullable, i64> = Topic::new("results");

/// The misses and the nulls.
fn counted(driver: &mut TestDriver) -> [u64; 2] {
    driver.commit().unwrap();
    [driver.counts().misses, driver.counts().dropped_nulls]
}

/// Sends a match, a miss, a null key and a null value, after a right row and one with a null key.
#[track_caller]
fn check(
    join: impl FnOnce(Records, &Topology) -> Stream<Nullable, i64>,
    results: &[i64],
    misses_and_nulls: [u64; 2],
) {
    let mut driver = start(|it| join(it.stream(RECORDS), it).to(PAIRS));
    send_at(&mut driver, &ROWS, Some(0), 1, 0);
    send_at(&mut driver, &ROWS, None, 2, 0);
    for (key, value) in [(Some(0), Some(7)), (Some(5), Some(8)), (None, Some(9)), (Some(0), None)] {
        send_at(&mut driver, &RECORDS, key, value, 1);
    }
    driver.finish().unwrap();
    assert_eq!(sorted(driver.read(&PAIRS).unwrap().iter().map(|it| it.1).collect()), results);
    assert_eq!(counted(&mut driver), misses_and_nulls);
}

fn rows(topology: &Topology) -> Table<Nullable, i64> {
    topology.table(ROWS, "rows")
}

#[test]
fn a_table_gives_a_null_value_to_the_joiner_and_has_no_row_for_a_null_key() {
    let inner = |l, r| pair(l, Some(r));
    check(|left, it| left.join(rows(it).by_event_time(), inner), &[1, 7_001], [1, 2]);
    let all = [1, 7_001, 8_000, 9_000];
    check(|left, it| left.left_join(rows(it).by_event_time(), pair), &all, [2, 1]);
    let waiting =
        |it: &Topology| rows(it).by_event_time().wait_for_rows("waiting", Clock::Event, millis(5));
    check(|left, it| left.join(waiting(it), inner), &[1, 7_001], [1, 2]);
    check(|left, it| left.left_join(waiting(it), pair), &all, [2, 1]);
}

#[test]
fn a_global_table_does_the_same() {
    let (rows, key_of) = (|it: &Topology| it.global_table(ROWS, "rows"), |&key: &_, _: &_| key);
    let inner = |l, r| pair(l, Some(r));
    check(|left, it| left.join_global(&rows(it), key_of, inner), &[1, 7_001], [1, 1]);
    let all = [1, 7_001, 8_000, 9_000];
    check(|left, it| left.left_join_global(&rows(it), key_of, pair), &all, [2, 0]);
}

#[test]
fn two_streams_drop_null_values_and_keep_null_keys_only_on_a_preserved_side() {
    for is_moved in [false, true] {
        let moved = |it: Records| if is_moved { it.select_key(|&key, _| key) } else { it };
        let (right, span) = (|it: &Topology| moved(it.stream(OTHERS)), millis(5));
        let either = |l: Option<&Nullable>, r: Option<&Nullable>| {
            pair(l.copied().flatten(), r.copied().flatten())
        };
        check(
            |left, it| moved(left).join_within(right(it), "near", span, |&l, &r| pair(l, r)),
            &[7_001],
            [0, 3],
        );
        check(
            |left, it| {
                moved(left)
                    .left_join_within(right(it), "near", span, move |l, r| either(Some(l), r))
            },
            &[7_001, 8_000, 9_000],
            [2, 2],
        );
        check(
            |left, it| moved(left).outer_join_within(right(it), "near", span, either),
            &[2, 7_001, 8_000, 9_000],
            [3, 1],
        );
    }
}

#[test]
fn joins_of_tables_count_rows_with_no_partner_and_null_foreign_keys() {
    let (by_key, by_foreign_key) = (Kind::tables as fn(_, &_, &_) -> _, Kind::by_foreign_key);
    for (join, kind, expected) in [
        (by_key, Kind::Inner, [3, 0]),
        (by_foreign_key, Kind::Inner, [1, 1]),
        (by_foreign_key, Kind::Left, [2, 0]),
    ] {
        let mut driver = start(|it| join(kind, &table(it, &LEFT), &table(it, &RIGHT)).to(JOINED));
        put(&mut driver, &RIGHT, 1, 1, 0);
        for (key, row) in [(1, Some(71)), (2, Some(72)), (3, Some(70)), (4, None)] {
            put(&mut driver, &LEFT, key, row, 0);
        }
        assert_eq!(counted(&mut driver), expected);
    }
}

#[test]
fn a_value_that_is_stored_as_null_is_no_row_for_later_steps_either() {
    let mut driver = start(|it| {
        let rows = it.stream(LEFT).map_values(drop).to_table("rows");
        rows.group_by(|&key, ()| (key, ())).count("counts").to(JOINED);
    });
    put(&mut driver, &LEFT, 0, 1, 0);
    put(&mut driver, &LEFT, 0, 2, 0);
    assert_eq!(driver.read(&JOINED).unwrap(), []);
}
