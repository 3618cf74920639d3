//! The settings of changelogs: ours, the user's, and those that Java has left.

use millpond::{Clock, Compression, ErrorKind, Store, hours};
use millpond_broker::Record;

use crate::harness::*;

#[track_caller]
fn assert_set(kafka: &Kafka, topic: &str, expected: &[(&str, &str)]) {
    wait_until(&format!("{topic} has {expected:?}"), || {
        let found = kafka.settings(topic);
        expected.iter().all(|&(name, value)| found[name] == value)
    });
}

const UNLIMITED: [(&str, &str); 2] = [("retention.ms", "-1"), ("retention.bytes", "-1")];

#[test]
fn each_kind_of_store_gets_its_own_and_the_users() {
    let kafka = Kafka::any(1);
    let build = |segment_bytes: i32| {
        move |names: &Names| {
            reading_timed(names, |input| {
                let unique = input.dedup("seen", DEDUP_WINDOW);
                let table = Store::<String, i64>::new("table").time_to_live(Clock::Wall, hours(1));
                unique.clone().group_by_key().count(table).to(names.name("out"));
                count_to_out(
                    names,
                    unique,
                    COUNTS.changelog_setting("segment.bytes", segment_bytes),
                );
            })
        }
    };
    kafka.run(build(2_000_000), &kafka.config());
    assert_set(&kafka, "table-changelog", &[("cleanup.policy", "compact")]);
    assert_set(&kafka, SEEN, &[("cleanup.policy", "delete"), ("segment.bytes", "52428800")]);
    let windows = [("cleanup.policy", "compact,delete"), ("segment.bytes", "2000000")];
    assert_set(&kafka, CHANGELOG, &windows);
    [SEEN, CHANGELOG].iter().for_each(|topic| assert_set(&kafka, topic, &UNLIMITED));

    kafka.run(build(3_000_000), &kafka.config());
    assert_set(&kafka, CHANGELOG, &[("segment.bytes", "3000000")]);
}

const HARMFUL: [(&str, &str); 3] = [
    ("retention.bytes", "1000000"),
    ("retention.ms", "12499"),
    ("message.timestamp.type", "LogAppendTime"),
];

#[test]
fn a_harmful_one_is_refused_when_it_is_given() {
    let kafka = Kafka::embedded(1);
    for (name, value) in HARMFUL.into_iter().chain([("cleanup.policy", "compact")]) {
        let build = deduplicating_in(Store::new("seen").changelog_setting(name, value));
        let error = kafka.app(build, &kafka.config()).start().unwrap_err();
        assert_error(&error, ErrorKind::Topology, &[&format!("{name}={value}"), "seen"]);
    }
    let table = numbering_in(COUNTS.changelog_setting("retention.ms", i64::MAX));
    let error = kafka.app(table, &kafka.config()).start().unwrap_err();
    assert_error(&error, ErrorKind::Topology, &["live state", "time_to_live"]);
}

#[test]
fn a_harmful_one_is_refused_when_it_is_found() {
    for (name, value) in HARMFUL {
        let kafka = Kafka::any(1);
        kafka.create(SEEN, 1, &[(name, value)]);
        let error = kafka.start(deduplicating, &kafka.config()).failure();
        assert_error(&error, ErrorKind::Topology, &[&format!("{name}={value}"), "kafka-configs"]);
        assert_eq!(kafka.settings(SEEN)[name], value);
    }
}

#[test]
fn a_harmful_one_that_is_set_later_stops_the_app() {
    let kafka = Kafka::any(1);
    let instance = kafka.start(windowing, &kafka.config().metadata_max_age(millis(50)));
    instance.drain();
    kafka.configure(CHANGELOG, "retention.bytes", "1000");
    assert_error(&instance.failure(), ErrorKind::Topology, &["retention.bytes=1000"]);
}

/// A count of `a`, as Java logs it.
fn java_row(start: i64, count: i64) -> Record {
    let key = [&b"a"[..], &(*ZERO + start).to_be_bytes(), &[0; 4]].concat();
    Record { timestamp: *ZERO + start, ..record(key, count.to_be_bytes()) }
}

/// Leaves what a Java application would, whose first window the broker has deleted.
fn inherit_from_java(metadata: &str) -> Kafka {
    let kafka = Kafka::any(1);
    // Java's is the store's retention and a day. A real broker would apply that to these rows.
    let settings = [("cleanup.policy", "compact,delete"), ("retention.ms", "259210000")];
    kafka.create(CHANGELOG, 1, &settings);
    let rows = [java_row(0, 1), java_row(50_000, 7), java_row(50_000, 8)];
    kafka.send_with(&mut kafka.producer(false, Compression::None), CHANGELOG, rows);
    kafka.delete_below(CHANGELOG, 1);
    kafka.send_timed(&[("a", 50_000)]);
    kafka.commit_end(metadata);
    kafka
}

#[test]
fn a_changelog_of_javas_is_taken_over_and_switched_to_trimming() {
    // A partition time with no entries, in both of Java's versions, and a tool's nothing.
    for metadata in ["AQAAAAAAAAAH", "AgAAAAAAAAAH", ""] {
        let kafka = inherit_from_java(metadata);
        kafka.send_timed(&[("a", 51_000), ("a", 60_000)]);
        kafka.catch_up(windowing, &kafka.config());
        kafka.expect_results(&[("a@50000", 9)]);
        assert_set(&kafka, CHANGELOG, &[("retention.ms", &i64::MAX.to_string()), UNLIMITED[1]]);
        assert!(kafka.start_of(CHANGELOG) >= 3);
    }
}

#[test]
fn once_it_is_taken_over_a_gap_in_it_is_noticed() {
    let kafka = inherit_from_java("");
    kafka.catch_up(windowing, &kafka.config());
    kafka.delete_below(CHANGELOG, 3);
    let error = kafka.start(windowing, &kafka.config()).failure();
    assert_error(&error, ErrorKind::DataLoss, &["from offset 1 to 3"]);
}
