//! The DSL, through the test driver.

mod aggregations;
mod bad_input;
mod joins;
mod mistakes;
mod models;
mod processors;
mod sides;
mod stateless;
mod time;

use millpond_core::Topic;
use millpond_core::testing::{TestDriver, TestRecord};

const IN: Topic<String, String> = Topic::new("in");
const OUT: Topic<String, String> = Topic::new("out");
const NUMBERS: Topic<String, i64> = Topic::new("numbers");
const COUNTS: Topic<String, i64> = Topic::new("counts-out");

fn s(text: &str) -> String {
    text.to_owned()
}

fn sorted<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort();
    items
}

#[track_caller]
fn assert_says(error: impl std::fmt::Display, parts: &[&str]) {
    let message = error.to_string();
    for part in parts {
        assert!(message.contains(part), "{message:?} lacks {part:?}");
    }
}

#[track_caller]
fn send_at<K: 'static, V: 'static>(
    driver: &mut TestDriver,
    topic: &Topic<K, V>,
    key: K,
    value: V,
    time: i64,
) {
    driver.send_record(topic, TestRecord::new(key, value).at(time)).unwrap();
}

/// Keys, values and timestamps.
#[track_caller]
fn read_timed<K: 'static, V: 'static>(
    driver: &mut TestDriver,
    topic: &Topic<K, V>,
) -> Vec<(K, V, i64)> {
    let records = driver.read_records(topic).unwrap().into_iter();
    records.map(|record| (record.key, record.value, record.timestamp.unwrap())).collect()
}
