//! The DSL, through the test driver.

mod aggregations;
mod bad_input;
mod mistakes;
mod model;
mod stateless;

use millpond_core::Topic;

const IN: Topic<String, String> = Topic::new("in");
const OUT: Topic<String, String> = Topic::new("out");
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
