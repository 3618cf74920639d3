//! Work that is larger than the memory budget.

use millpond::processor::Timers;
use millpond::{Clock, ErrorKind, State, Topology};
use millpond_broker::Record;

use crate::harness::*;

const SMALLEST_BUDGET: usize = 16 << 20;

/// Sends rows that add up to more than the budget, and gives how many.
fn send_rows(kafka: &Kafka) -> usize {
    let count = SMALLEST_BUDGET / 8_000;
    kafka.send((0..count).map(|key| record(key.to_string(), format!("{key:>10000}"))));
    count
}

#[test]
fn state_spills_to_disk_while_it_is_built_and_while_it_is_restored() {
    let kafka = Kafka::embedded(24);
    let config = || kafka.config().memory_max_bytes(SMALLEST_BUDGET).workers(2);
    let count = send_rows(&kafka);
    kafka.run(editing(false), &config());
    kafka.send((0..count).step_by(10).map(|key| record(key.to_string(), "show")));
    kafka.run(editing(false), &config());

    let written = kafka.read("out");
    assert_eq!(written.len(), count + count.div_ceil(10));
    for record in written {
        assert_eq!(text(record.value.unwrap()).trim(), text(record.key.unwrap()));
    }
}

#[test]
fn a_store_in_memory_that_outgrows_the_budget_stops_the_app_and_its_restore() {
    let kafka = Kafka::embedded(1);
    let small = kafka.config().memory_max_bytes(SMALLEST_BUDGET);
    send_rows(&kafka);
    let phrases = ["rows", "raise the memory budget"];
    assert_error(&kafka.start(editing(true), &small).failure(), ErrorKind::State, &phrases);

    kafka.run(editing(true), &kafka.config().memory_max_bytes(SMALLEST_BUDGET * 16));
    let restoring = kafka.start(editing(true), &small);
    assert_error(&restoring.failure(), ErrorKind::State, &phrases);
    assert!(!restoring.states().contains(&State::Running));
}

/// Sets a timer for each key, at the end of its window.
fn timing(names: &Names) -> Topology {
    const DUE: Timers<String> = Timers::new("due", Clock::Event);
    reading_timed(names, |input| {
        let processor = input.processor("set", DUE);
        processor
            .on_timer(DUE, |key, _, _, out| out.forward(key, 1_i64))
            .process(|key, _, due, out| due.set(&key, out.timestamp() + 10_000))
            .to(names.name("out"));
    })
}

/// One record makes more results due than an epoch holds. `DUE_AT_ONCE` sets how many.
fn assert_comes_out_in_pieces(build: fn(&Names) -> Topology) {
    let count = std::env::var("DUE_AT_ONCE").map_or(5_000, |count| count.parse().unwrap());
    let key_bytes = SMALLEST_BUDGET / 2 / count;
    let kafka = Kafka::any(1);
    let config = kafka.config().memory_max_bytes(SMALLEST_BUDGET);
    kafka.send((0..count).map(|key| timed(format!("{key:>key_bytes$}"), 0)));
    kafka.run(build, &config);
    kafka.send_timed(&[("last", 10_000)]);
    let instance = kafka.start(build, &config);
    // Whatever is left at the stop must come out after it.
    wait_until("results come", || kafka.ends("out")[0] > 0);
    instance.close();
    kafka.catch_up(build, &config);

    let results = kafka.read("out");
    let keys = results.iter().map(|Record { key, .. }| text(key.clone().unwrap()));
    let keys = keys.map(|key| key.trim_end_matches("@0").trim().parse::<usize>().unwrap());
    assert!(keys.eq(0..count), "there are {} results", results.len());
    let markers = kafka.ends("out")[0] as usize - count;
    assert!(markers > 2, "they came in {markers} transactions");
}

#[test]
fn windows_that_close_at_once_come_out_in_several_commits() {
    assert_comes_out_in_pieces(windowing);
}

#[test]
fn timers_that_fire_at_once_come_out_in_several_commits() {
    assert_comes_out_in_pieces(timing);
}
