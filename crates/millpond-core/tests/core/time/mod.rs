//! Scenarios about clocks, and about what goes by them.

mod backlogs;
mod changelogs;
mod clocks;
mod floors;
mod metadata;
mod mistakes;
mod windows;

use millpond_core::testing::TestDriver;
use millpond_core::{Stream, Topic, Topology, Tumbling, Windowed, millis};

use crate::sorted;

const WINDOWS: Topic<Windowed<String>, i64> = Topic::new("windows");

/// Sums in tumbling windows with no grace, as final results.
fn sums(numbers: Stream<String, i64>, store: &str, size_ms: u64) -> Stream<Windowed<String>, i64> {
    let windows = numbers.group_by_key().window(Tumbling::of(millis(size_ms)));
    windows.reduce(store, |sum, number| *sum += number).final_results()
}

fn one_partition(topology: &Topology) -> TestDriver {
    TestDriver::builder(topology).partitions(1).build().unwrap()
}

/// Checks the keys, starts and values that [`WINDOWS`] has gained, in any order.
#[track_caller]
fn assert_windows(driver: &mut TestDriver, expected: &[(&str, i64, i64)]) {
    let found = driver.read(&WINDOWS).unwrap();
    let found = found.iter().map(|(window, value)| (window.key.as_str(), window.start, *value));
    assert_eq!(sorted(found.collect()), sorted(expected.to_vec()));
}
