//! More falls due at once than one commit can hold.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use millpond_core::processor::Timers;
use millpond_core::testing::TestRecord;
use millpond_core::{Clock, Emit, Sessions, Store, Stream, Topic, Topology, millis};

use super::{one_partition, sums};
use crate::{NUMBERS, assert_says, s, send_at};

const KEYS: usize = 400;
/// The results come to a little more than one epoch of the driver's.
const RESULT_BYTES: usize = 48 << 10;
const BULKY: Topic<String, Vec<u8>> = Topic::new("bulky");

/// `results` must give one record for each key, once time has moved on.
fn survives_a_crash_midway(results: impl Fn(Stream<String, i64>) -> Stream<String, i64>) {
    let (topology, calls) = (Topology::new(), Arc::new(AtomicUsize::new(0)));
    let counted = Arc::clone(&calls);
    let inflate = move |_| {
        assert_ne!(counted.fetch_add(1, Relaxed), KEYS - 10, "planned crash");
        vec![0; RESULT_BYTES]
    };
    results(topology.stream(NUMBERS)).map_values(inflate).to(BULKY);

    let mut driver = one_partition(&topology);
    let keys: Vec<_> = (0..KEYS).map(|key| format!("{key:03}")).collect();
    keys.iter().for_each(|key| send_at(&mut driver, &NUMBERS, key.clone(), 1, 5));
    let error = driver.send_record(&NUMBERS, TestRecord::new(s("last"), 1).at(100)).unwrap_err();
    assert_says(error, &["planned crash"]);
    driver.crash_and_wipe().unwrap();

    assert_eq!(Vec::from_iter(driver.read(&BULKY).unwrap().into_iter().map(|it| it.0)), keys);
    assert!(calls.load(Relaxed) < KEYS + KEYS / 2, "the work before the crash was not committed");
}

#[test]
fn windows_close_once_each() {
    survives_a_crash_midway(|numbers| sums(numbers, "sums", 10).map(|it, sum| (it.key, sum)));
}

#[test]
fn sessions_close_once_each() {
    survives_a_crash_midway(|numbers| {
        let sessions = numbers.group_by_key().sessions(Sessions::with_gap(millis(10)));
        sessions.count("counts").final_results().map(|it, count| (it.key, count))
    });
}

#[test]
fn timers_fire_once_each() {
    const TIMERS: Timers<String> = Timers::new("timers", Clock::Event);
    survives_a_crash_midway(|numbers| {
        let alarm = numbers.processor("alarm", TIMERS);
        let alarm = alarm.on_timer(TIMERS, |key, time, _, out| out.forward(key, time));
        alarm.process(|key, _, timers, out| timers.set(&key, out.timestamp() + 10))
    });
}

#[test]
fn rows_expire_once_each() {
    survives_a_crash_midway(|numbers| {
        let counts = numbers
            .group_by_key()
            .count(Store::new("counts").time_to_live(Clock::Event, millis(10)));
        counts.to_stream(Emit::EveryUpdate).filter_map(|_, count| count.is_none().then_some(0))
    });
}
