//! Input that stops the application must say why and what to do, and commit nothing of its epoch.

use std::iter::repeat_n;
use std::net::TcpListener;

use millpond::{ErrorKind, ErrorPolicy, OffsetReset, State};
use millpond_broker::ApiKey;

use crate::harness::*;

#[test]
fn an_undecodable_record_stops_the_app_or_is_skipped_and_counted() {
    let kafka = Kafka::any(1);
    let config = kafka.config();
    kafka.send([record("k", "good"), record("k", "good"), record("k", b"\xff"), record("k", "")]);
    let error = kafka.start(numbering, &config.clone().commit_interval(FOR_EVER)).failure();
    let place = format!("topic `{}`, partition 0, offset 2", kafka.name("in"));
    assert_error(&error, ErrorKind::Record, &[&place, "cannot be decoded", "error.policy=skip"]);
    assert_eq!((kafka.read("out"), kafka.read(CHANGELOG)), (vec![], vec![]));
    assert_eq!(kafka.committed("in"), [0]);

    let skipping = kafka.run(numbering, &config.error_policy(ErrorPolicy::Skip));
    assert_eq!(skipping.counts().skipped, 1);
    assert_says(&skipping.log(), &["WARN", &place]);
    assert_eq!(kafka.numbers(), rows([("k", [1, 2, 3])]));
}

#[test]
fn a_panic_after_output_was_sent_early_leaves_none_of_it() {
    let kafka = Kafka::any(1);
    kafka.send([record("k", "x".repeat(1_000))]);
    let build = |names: &Names| {
        let fan_out =
            |value| repeat_n(value, 3_000).chain(std::iter::from_fn(|| panic!("no more")));
        reading(names, |input| input.flat_map_values(fan_out).to(names.name("out")))
    };
    let config = kafka.config().memory_max_bytes(16 << 20).transaction_timeout(FOR_EVER);
    let error = kafka.start(build, &config).failure();
    assert_error(&error, ErrorKind::Closure, &["`flat_map_values`", "offset 0", "no more"]);
    assert!(kafka.ends("out")[0] > 0, "output was sent");
    assert_eq!((kafka.read("out"), kafka.committed("in")), (vec![], vec![0]));
}

#[test]
fn a_missing_input_or_output_topic_is_named() {
    let kafka = Kafka::any(1);
    let absent = Names { id: kafka.name("absent") };
    let error = kafka.start(|_| copying(&absent), &kafka.config()).failure();
    assert_error(&error, ErrorKind::Topology, &["input topic", &absent.name("in"), "Create it"]);

    let build = |names: &Names| reading(names, |input| input.to(absent.name("out")));
    let error = kafka.start(build, &kafka.config()).failure();
    assert_error(&error, ErrorKind::Topology, &["output topic", &absent.name("out"), "Create it"]);
}

#[test]
fn a_missing_chosen_topic_is_named() {
    let kafka = Kafka::any(1);
    kafka.send([record("k", kafka.name("absent"))]);
    let build = |names: &Names| reading(names, |input| input.to_chosen(|_, topic| topic.clone()));
    let error = kafka.start(build, &kafka.config()).failure();
    assert_error(&error, ErrorKind::Record, &[&kafka.name("absent"), "offset 0", "Create it"]);
}

#[test]
fn an_unreachable_cluster_is_named_whether_it_hangs_up_or_stays_silent() {
    let kafka = Kafka::embedded(1);
    kafka.broker().stop_node(1);
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    for address in [kafka.bootstrap(), silent.local_addr().unwrap().to_string()] {
        let config = kafka.config().bootstrap_servers(&address);
        let config = config.api_timeout(millis(200)).request_timeout(millis(100));
        let instance = kafka.start(copying, &config);
        let error = instance.drained(DEADLINE).wait().unwrap_err();
        assert_error(&error, ErrorKind::Kafka, &[&address, "check that Kafka"]);
    }
}

#[test]
fn a_corrupt_batch_stops_the_app_even_when_skipping() {
    let kafka = Kafka::embedded(1);
    let config = kafka.config().error_policy(ErrorPolicy::Skip);
    (0..3).for_each(|_| kafka.send_keys(2));
    kafka.broker().corrupt_batch(&kafka.name("in"), 0, 2);
    let error = kafka.start(numbering, &config).failure();
    assert_error(&error, ErrorKind::Record, &[&kafka.name("in"), "offset 2", "checksum", "disk"]);
    assert!(kafka.committed("in")[0] <= 2);

    kafka.broker().repair_batch(&kafka.name("in"), 0, 2);
    kafka.run(numbering, &config);
    kafka.assert_numbered();

    kafka.broker().corrupt_batch(&kafka.name(CHANGELOG), 0, 0);
    let error = kafka.start(numbering, &kafka.config()).failure();
    assert_error(&error, ErrorKind::Record, &[CHANGELOG, "offset 0", "checksum"]);
}

#[test]
fn input_deleted_before_it_was_read_stops_the_app_unless_a_reset_is_chosen() {
    for (reset, processed) in [(OffsetReset::Earliest, 3), (OffsetReset::Latest, 0)] {
        let kafka = Kafka::any(1);
        let config = kafka.config();
        kafka.send_keys(5);
        kafka.run(numbering, &config);
        kafka.send_keys(10);
        kafka.delete_below("in", 12);

        let error = kafka.start(numbering, &config).failure();
        let phrases = ["7 records", &kafka.name("in"), "from offset 5 to 12", "auto.offset.reset"];
        assert_error(&error, ErrorKind::DataLoss, &phrases);

        let instance = kafka.run(numbering, &config.offset_reset(reset));
        assert_eq!(instance.counts().processed, processed);
        assert_says(&instance.log(), &["WARN", "7 records"]);
    }
}

#[test]
fn retention_that_overtakes_a_running_app_stops_it() {
    let kafka = Kafka::embedded(1);
    let gate = kafka.hold(ApiKey::Fetch, "in");
    kafka.send_keys(10);
    let instance = kafka.start(numbering, &kafka.config());
    assert!(gate.wait_until_reached(DEADLINE));
    kafka.delete_below("in", 4);
    gate.release();
    assert_error(&instance.failure(), ErrorKind::DataLoss, &["4 records", "auto.offset.reset"]);
}

#[test]
fn a_new_app_starts_where_the_reset_policy_says_and_only_once() {
    let kafka = Kafka::any(1);
    kafka.send_pairs(&[("old", "")]);
    let error = kafka.start(copying, &kafka.config().offset_reset(OffsetReset::None)).failure();
    assert_error(&error, ErrorKind::DataLoss, &["no committed offset", "auto.offset.reset"]);

    let latest = kafka.config().offset_reset(OffsetReset::Latest);
    let instance = kafka.start(copying, &latest);
    instance.reach(State::CaughtUp);
    instance.close();
    kafka.send_pairs(&[("while stopped", "")]);
    kafka.run(copying, &latest);
    assert_eq!(kafka.table("out", text), rows([("while stopped", "")]));
}

#[test]
fn state_of_another_type_stops_the_app_even_when_skipping() {
    let kafka = Kafka::any(1);
    kafka.send_pairs(&[("k", "text")]);
    kafka.run(editing(false), &kafka.config());
    kafka.send_pairs(&[("k", "")]);
    let config = kafka.config().error_policy(ErrorPolicy::Skip);
    let error = kafka.start(numbering_in(millpond::Store::new("rows")), &config).failure();
    assert_error(&error, ErrorKind::State, &["key \"k\"", "store `rows`", "new store name"]);
}
