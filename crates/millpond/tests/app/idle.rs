//! The idle timeout, which moves event time on while there is nothing to read.

use millpond::{Compression, State};

use crate::harness::*;

#[test]
fn it_closes_the_last_window_of_a_quiet_topic() {
    for build in [windowing, regrouping] {
        let kafka = Kafka::any(2);
        kafka.send_timed(&[("a", 9_000), ("a", 9_990)]);
        let _instance = kafka.start(build, &kafka.config().idle_timeout(millis(50)));
        kafka.expect_results(&[("a@0", 2)]);
    }
}

#[test]
fn it_waits_for_input_that_cannot_be_read_yet() {
    let kafka = Kafka::any(1);
    kafka.send_timed(&[("a", 9_990)]);
    let mut producer = kafka.producer(true, Compression::None);
    kafka.send_with(&mut producer, "in", [timed("a", 9_991)]);
    let _instance = kafka.start(windowing, &kafka.config().idle_timeout(millis(1)));
    wait_until("the first is read", || kafka.committed("in") == [1]);

    // The same timeout has had time to act in an application that started later.
    let witness = Kafka::any(1);
    witness.send_timed(&[("a", 9_900)]);
    let witnessing = witness.start(windowing, &witness.config().idle_timeout(millis(1)));
    witnessing.reach(State::Running);
    witness.expect_results(&[("a@0", 1)]);

    block_on(producer.commit()).unwrap();
    kafka.expect_results(&[("a@0", 2)]);
}
