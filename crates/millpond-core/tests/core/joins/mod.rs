//! Scenarios about tables and joins.

mod expiry;
mod fan_out;
mod foreign_keys;
mod loading;
mod malformed;
mod manual;
mod mistakes;
mod names;
mod nulls;
mod placement;
mod waiting;

use millpond_core::testing::TestDriver;
use millpond_core::{Topic, Topology};

use crate::sides::{RESULTS, Rows};
use crate::sorted;

const JOINED: Topic<i64, i64> = Topic::new("results");

fn start(build: impl FnOnce(&Topology)) -> TestDriver {
    let topology = Topology::new();
    build(&topology);
    TestDriver::new(&topology).unwrap()
}

#[track_caller]
fn put(driver: &mut TestDriver, topic: &Rows, key: i64, value: impl Into<Option<i64>>, time: i64) {
    crate::send_at(driver, topic, key, value.into(), time);
}

/// What the results have gained, by key, and in order within each.
#[track_caller]
fn results(driver: &mut TestDriver) -> Vec<(i64, Option<i64>)> {
    let mut results = driver.read(&RESULTS).unwrap();
    results.sort_by_key(|&(key, _)| key);
    results
}

/// The same without the keys, where none is a deletion.
#[track_caller]
fn values(driver: &mut TestDriver) -> Vec<i64> {
    sorted(driver.read(&JOINED).unwrap().into_iter().map(|(_, value)| value).collect())
}
