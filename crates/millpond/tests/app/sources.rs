//! Sources by pattern, and where a source begins.

use millpond::{Compression, ErrorKind, StartAt, Store, Topic, Topology, hours};
use millpond_broker::Record;

use crate::harness::*;

fn named(names: &Names, name: &str) -> Topic<String, String> {
    Topic::named(names.name(name))
}

/// Counts the keys of every `in-..` topic.
fn counting_matches(names: &Names) -> Topology {
    let topology = Topology::new();
    let all = topology.stream_matching(named(names, r"in-\w+"));
    all.group_by_key().count("counts").to(Topic::named(names.name("out")));
    topology
}

fn send_to(kafka: &Kafka, topic: &str, keys: &[&str]) {
    let records = keys.iter().map(|key| record(key, ""));
    kafka.send_with(&mut kafka.producer(false, Compression::None), topic, records);
}

#[test]
fn a_pattern_reads_whole_names_and_takes_in_topics_that_come_later() {
    let kafka = Kafka::any(2);
    for topic in ["in-a", "in-b", "in-a-archive"] {
        kafka.create(topic, 2, &[]);
        send_to(&kafka, topic, &["coot", "heron"]);
    }
    let config = kafka.config().metadata_max_age(millis(50));
    let expect = |coots: i64, herons: i64| {
        let counts = rows([("coot", coots), ("heron", herons)]);
        wait_until("all is counted", || kafka.table("out", number) == counts);
    };
    let instance = kafka.start(counting_matches, &config);
    expect(2, 2);
    kafka.create("in-c", 2, &[]);
    send_to(&kafka, "in-c", &["coot"]);
    expect(3, 2);
    instance.close();

    send_to(&kafka, "in-b", &["heron"]);
    kafka.run(counting_matches, &config.state_dir(kafka.new_disk()));
    assert_eq!(kafka.table("out", number), rows([("coot", 3), ("heron", 3)]));
}

#[test]
fn a_pattern_that_cannot_be_right_is_refused() {
    let kafka = Kafka::any(2);
    let refusal = |build: fn(&Names) -> Topology| kafka.start(build, &kafka.config()).failure();
    assert_error(&refusal(counting_matches), ErrorKind::Topology, &["no topic matches"]);

    kafka.create("in-a", 2, &[]);
    let twice = refusal(|names| {
        let topology = counting_matches(names);
        topology.stream(named(names, "in-a")).for_each(|_, _| {});
        topology
    });
    assert_error(&twice, ErrorKind::Topology, &[&kafka.name("in-a"), "Narrow the pattern"]);

    kafka.create("in-b", 3, &[]);
    let unequal = [kafka.name("in-a"), kafka.name("in-b")];
    assert_error(&refusal(counting_matches), ErrorKind::Topology, &[&unequal[0], &unequal[1]]);
}

#[test]
fn mistakes_in_sources_are_refused_with_their_line() {
    let refusal = |build: fn(&Topology)| {
        let topology = Topology::new();
        build(&topology);
        millpond::testing::TestDriver::new(&topology).expect_err("it is refused").to_string()
    };
    let pattern = refusal(|it| drop(it.stream_matching(Topic::<String, String>::new("in-("))));
    assert_says(&pattern, &["sources.rs", "not a regular expression"]);

    const LATEST: Topic<String, String> = Topic::new("in").start_at(StartAt::Latest);
    let table = refusal(|it| drop(it.table(LATEST, Store::new("rows"))));
    assert_says(&table, &["sources.rs", "a table needs all of its topic"]);

    let two_starts = refusal(|it| {
        it.stream(LATEST).for_each(|_, _| {});
        it.stream(LATEST.start_at(StartAt::Time(5))).for_each(|_, _| {});
    });
    assert_says(&two_starts, &["sources.rs", "another stream starts this topic"]);
}

#[test]
fn a_start_position_applies_only_to_the_first_run() {
    let ago = |hours: i64| now_ms() - hours * 3_600_000;
    let aged = |key, hours| Record { timestamp: ago(hours), ..record(key, "") };
    for (start, first_run) in [
        (StartAt::Earliest, &["old", "recent"][..]),
        (StartAt::Time(ago(2)), &["recent"]),
        (StartAt::Ago(hours(2)), &["recent"]),
        (StartAt::Time(ago(-2)), &[]),
        (StartAt::Latest, &[]),
    ] {
        let kafka = Kafka::any(1);
        let copying = |names: &Names| {
            let topology = Topology::new();
            let input = named(names, "in").start_at(start);
            topology.stream(input).to(Topic::named(names.name("out")));
            topology
        };
        kafka.send([aged("old", 3), aged("recent", 1)]);
        kafka.run(copying, &kafka.config());
        kafka.send([aged("while stopped", 5)]);
        kafka.run(copying, &kafka.config());
        assert_eq!(kafka.passed(), [first_run, &["while stopped"]].concat(), "{start:?}");
    }
}
