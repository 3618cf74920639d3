//! Changelogs that lose their expired records, and restores from what is left.

use millpond::{ErrorKind, State, Store, Topology};
use millpond_broker::{Action, ApiKey, Gate, ResponseError};

use crate::harness::*;

/// Sends the ids `{prefix}0` to `{prefix}99`.
fn send_ids(kafka: &Kafka, prefix: &str, time: i64) {
    kafka.send((0..100).map(|id| timed(format!("{prefix}{id}"), time)));
}

/// Leaves a changelog of 100 expired ids and then 100 live ones. Gives where those begin.
fn expire_half(kafka: &Kafka, build: impl Fn(&Names) -> Topology) -> i64 {
    let instance = kafka.start(build, &kafka.config());
    send_ids(kafka, "old", 0);
    instance.drain();
    send_ids(kafka, "new", 20_000);
    instance.finish();
    let log = kafka.read(SEEN);
    log.iter().find(|it| it.key.as_ref().unwrap().starts_with(b"new")).unwrap().offset
}

/// The live ids must still be duplicates.
#[track_caller]
fn assert_remembered(kafka: &Kafka, instance: &Instance) {
    send_ids(kafka, "new", 21_000);
    instance.finish();
    assert_eq!((instance.counts().duplicates, kafka.passed().len()), (100, 200));
}

#[test]
fn a_restore_reads_nothing_that_has_expired() {
    for store in [Store::new("seen"), Store::new("seen").max_entries(1_000)] {
        let (kafka, build) = (Kafka::any(1), deduplicating_in(store));
        expire_half(&kafka, &build);
        let start = kafka.start_of(SEEN);
        assert!(start >= 100, "it starts at {start}");
        let (length, wiped) = (kafka.ends(SEEN)[0] - start, kafka.start(build, &kafka.config()));
        assert_remembered(&kafka, &wiped);
        assert_eq!(wiped.restored(), length as u64);
    }
}

#[test]
fn a_restore_skips_what_the_application_was_not_allowed_to_delete() {
    let kafka = Kafka::embedded(1);
    let refusal = kafka.broker().intercept(|request| match request.api {
        ApiKey::DeleteRecords => Action::Fail(ResponseError::TopicAuthorizationFailed),
        _ => Action::Pass,
    });
    expire_half(&kafka, deduplicating);
    assert!(refusal.fired() > 0);
    let wiped = kafka.start(deduplicating, &kafka.config());
    assert_remembered(&kafka, &wiped);
    assert!(wiped.restored() < 110, "it restored {}", wiped.restored());
    assert_says(&wiped.log(), &["keep growing"]);
}

#[test]
fn a_copy_behind_the_trim_point_goes_on_from_there() {
    let kafka = Kafka::any(1);
    let behind = kafka.config();
    kafka.send_timed(&[("a", 0)]);
    kafka.catch_up(windowing, &behind);
    let copied = kafka.ends(CHANGELOG)[0];
    for time in [15_000, 45_000] {
        kafka.send_timed(&[("a", time)]);
        kafka.catch_up(windowing, &kafka.config());
    }
    assert!(kafka.start_of(CHANGELOG) > copied);
    kafka.send_timed(&[("a", 46_000), ("a", 50_000)]);
    kafka.catch_up(windowing, &behind);
    kafka.expect_results(&[("a@0", 1), ("a@10000", 1), ("a@40000", 2)]);
}

#[test]
fn a_standby_that_trimming_overtakes_goes_on() {
    let kafka = Kafka::embedded(1);
    let owner = kafka.start(deduplicating, &kafka.config().standbys(1));
    send_ids(&kafka, "old", 0);
    owner.drain();
    let gate = kafka.hold(ApiKey::Fetch, SEEN);
    let standby = kafka.start(deduplicating, &kafka.config().standbys(1));
    assert!(gate.wait_until_reached(DEADLINE));
    send_ids(&kafka, "new", 20_000);
    wait_until("it is trimmed", || kafka.start_of(SEEN) >= 100);
    gate.release();
    owner.close();
    assert_remembered(&kafka, &standby);
}

#[test]
fn live_records_that_were_deleted_stop_the_app() {
    let kafka = Kafka::any(1);
    let live_from = expire_half(&kafka, deduplicating);
    kafka.delete_below(SEEN, live_from + 10);
    let error = kafka.start(deduplicating, &kafka.config()).failure();
    assert_error(&error, ErrorKind::DataLoss, &[SEEN, &format!("to {}", live_from + 10)]);
}

#[test]
fn a_retention_of_the_users_leaves_deleting_to_the_broker() {
    let kafka = Kafka::any(1);
    let week = 7 * 86_400_000;
    let build = deduplicating_in(Store::new("seen").changelog_setting("retention.ms", week));
    expire_half(&kafka, &build);
    assert_eq!(kafka.settings(SEEN)["retention.ms"], week.to_string());
    assert_eq!(kafka.start_of(SEEN), 0);
    kafka.delete_below(SEEN, 100);
    assert_remembered(&kafka, &kafka.start(&build, &kafka.config()));
}

#[test]
fn a_retention_of_the_users_that_overtakes_a_replay_stops_the_app() {
    let kafka = Kafka::embedded(1);
    let build = deduplicating_in(Store::new("seen").changelog_setting("retention.ms", 60_000));
    let live_from = expire_half(&kafka, &build);
    kafka.delete_below(SEEN, live_from + 10);
    assert_error(&kafka.start(&build, &kafka.config()).failure(), ErrorKind::DataLoss, &[SEEN]);
}

#[test]
fn the_trim_point_of_a_deleted_changelog_is_not_applied_to_the_next() {
    let kafka = Kafka::embedded(1);
    expire_half(&kafka, deduplicating);
    kafka.broker().delete_topic(&kafka.name(SEEN));
    send_ids(&kafka, "next", 20_000);
    assert_says(&kafka.run(deduplicating, &kafka.config()).log(), &["starts empty"]);
    assert_eq!(kafka.start_of(SEEN), 0);
    send_ids(&kafka, "next", 21_000);
    assert_eq!(kafka.run(deduplicating, &kafka.config()).counts().duplicates, 100);
}

#[test]
fn a_trim_while_a_standby_looks_at_the_log_is_no_gap() {
    let kafka = Kafka::embedded(1);
    let owner = kafka.start(deduplicating, &kafka.config().standbys(1));
    owner.drain();
    owner.reach(State::CaughtUp);
    // Its first look is for offsets that the state lacks. The next asks for the start and the end.
    let (gate, changelog, mut looks) = (Gate::new(), kafka.name(SEEN), 0);
    let held = gate.clone();
    kafka.broker().intercept(move |request| {
        let is_look = request.api == ApiKey::ListOffsets && request.topics.contains(&changelog);
        looks += usize::from(is_look);
        if is_look && looks == 2 { Action::HoldRequest(held.clone()) } else { Action::Pass }
    });
    let standby = kafka.start(deduplicating, &kafka.config().standbys(1));
    assert!(gate.wait_until_reached(DEADLINE));
    send_ids(&kafka, "old", 0);
    owner.drain();
    send_ids(&kafka, "new", 20_000);
    wait_until("it is trimmed", || kafka.start_of(SEEN) >= 100);
    gate.release();
    owner.close();
    assert_remembered(&kafka, &standby);
}
