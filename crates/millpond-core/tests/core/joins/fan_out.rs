//! One key with so many matches that they are more than an epoch holds.

use millpond_core::testing::TestDriver;
use millpond_core::{Topic, millis};

use super::{JOINED, put, start, values};
use crate::send_at;
use crate::sides::{LEFT, stream};

const MATCHES: i64 = 10_000;
const TEXTS: Topic<i64, String> = Topic::new("texts");

fn check(mut driver: TestDriver) {
    put(&mut driver, &LEFT, 0, MATCHES, 0);
    driver.commit().unwrap();
    send_at(&mut driver, &TEXTS, 0, "x".repeat(4000), 0);
    driver.crash().unwrap();
    assert!(values(&mut driver).into_iter().eq(0..MATCHES));
}

#[test]
fn a_right_row_answers_each_of_its_subscribers_once() {
    check(start(|it| {
        let left = stream(it, &LEFT).flat_map(|_, count| (0..count).map(|row| (row, row)));
        let right = it.table(TEXTS, "texts");
        left.to_table("rows").join_on(&right, "on", |_, _| Some(0), |&row, _| row).to(JOINED);
    }));
}

#[test]
fn a_record_is_paired_with_each_of_its_matches_once() {
    check(start(|it| {
        let left = stream(it, &LEFT).flat_map_values(|count| 0..count);
        let pairs =
            left.join_within(it.stream(TEXTS), "near", millis(5), |&l, text| (l, text.clone()));
        pairs.clone().map_values(|(_, text)| text).to("copies");
        pairs.map_values(|(value, _)| value).to(JOINED);
    }));
}
