//! What the tests share. Every wait is for a condition, and has a deadline.

mod instance;
mod kafka;
mod program;
mod tables;
mod timed;
mod topologies;

use std::thread;
use std::time::{Duration, Instant};

pub(crate) use instance::Instance;
pub(crate) use kafka::{Kafka, Names, block_on, record};
use millpond::{Error, ErrorKind};
pub(crate) use program::{Program, child_app};
pub(crate) use tables::*;
pub(crate) use timed::*;
pub(crate) use topologies::*;

/// Only a failing test waits this long.
pub(crate) const DEADLINE: Duration = Duration::from_secs(40);

/// For a timeout that a test must never have to wait for.
pub(crate) const FOR_EVER: Duration = Duration::from_mins(10);

pub(crate) const TRANSACTION_VERSIONS: [i16; 2] = [1, 2];

const POLL_INTERVAL: Duration = Duration::from_millis(5);

pub(crate) const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

#[track_caller]
pub(crate) fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + DEADLINE;
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        thread::sleep(POLL_INTERVAL);
    }
}

#[track_caller]
pub(crate) fn assert_says(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "{phrase:?} is not in: {text}");
    }
}

#[track_caller]
pub(crate) fn assert_error(error: &Error, kind: ErrorKind, phrases: &[&str]) {
    assert_says(&error.to_string(), phrases);
    assert_eq!(error.kind(), kind, "{error}");
}
