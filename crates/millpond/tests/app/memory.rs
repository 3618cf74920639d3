//! Work that is larger than the memory budget.

use millpond::{ErrorKind, State};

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
