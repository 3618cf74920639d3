use millpond_core::testing::TestDriver;

use super::{JOINED, put, results, start};
use crate::read_timed;
use crate::sides::{Kind, LEFT, RIGHT, table};

/// With the right rows 1 and 2.
fn started(kind: Kind) -> TestDriver {
    let mut driver =
        start(|it| kind.by_foreign_key(&table(it, &LEFT), &table(it, &RIGHT)).to(JOINED));
    put(&mut driver, &RIGHT, 1, 1, 10);
    put(&mut driver, &RIGHT, 2, 2, 10);
    driver
}

#[test]
fn no_deletion_falls_between_two_foreign_keys() {
    let inner = [Some(71_001), Some(72_002), None, Some(71_001), None];
    let left = [Some(70_000), Some(71_001), Some(72_002), Some(70_000), Some(71_001), None];
    for (kind, expected) in [(Kind::Inner, &inner[..]), (Kind::Left, &left)] {
        let mut driver = started(kind);
        for row in [Some(70), Some(71), Some(72), Some(70), Some(71), None] {
            put(&mut driver, &LEFT, 0, row, 0);
            driver.commit().unwrap();
        }
        assert_eq!(Vec::from_iter(results(&mut driver).iter().map(|it| it.1)), expected);
    }
}

#[test]
fn a_deletion_is_not_lost_when_its_row_changes_again_before_the_answer() {
    let cases = [
        [(LEFT, 0, Some(79)), (LEFT, 0, Some(89))],
        [(LEFT, 0, None), (LEFT, 0, Some(79))],
        [(LEFT, 0, Some(70)), (LEFT, 0, Some(80))],
        [(LEFT, 0, Some(70)), (LEFT, 0, None)],
        [(RIGHT, 1, None), (LEFT, 0, Some(81))],
    ];
    for (case, changes) in cases.into_iter().enumerate() {
        let mut driver = started(Kind::Inner);
        put(&mut driver, &LEFT, 0, 71, 0);
        assert_eq!(results(&mut driver), [(0, Some(71_001))]);
        changes.iter().for_each(|(topic, key, row)| put(&mut driver, topic, *key, *row, 0));
        assert_eq!(results(&mut driver).last(), Some(&(0, None)), "case {case}");
    }
}

#[test]
fn a_result_has_the_later_time_of_its_rows_or_that_of_the_right_rows_change() {
    let mut driver = started(Kind::Inner);
    for (topic, key, row, time, expected) in
        [(LEFT, 0, 71, 5, 10), (LEFT, 0, 81, 15, 15), (RIGHT, 1, 3, 12, 12)]
    {
        put(&mut driver, &topic, key, row, time);
        assert_eq!(
            Vec::from_iter(read_timed(&mut driver, &JOINED).iter().map(|it| it.2)),
            [expected]
        );
    }
}
