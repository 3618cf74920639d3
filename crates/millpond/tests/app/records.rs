//! Null, empty and oversized keys and values, before and after a restore.

use millpond::{ErrorKind, ErrorPolicy, Topic, Topology};
use millpond_broker::Record;

use crate::harness::*;

type Bytes = Option<Vec<u8>>;

fn pairs(records: Vec<Record>) -> Vec<(Bytes, Bytes)> {
    records.into_iter().map(|record| (record.key, record.value)).collect()
}

#[test]
fn a_null_key_is_set_aside_by_a_count_but_empty_and_zero_are_keys() {
    let kafka = Kafka::any(1);
    kafka.create("mapped", 1, &[]);
    let build = |names: &Names| {
        let topology = Topology::new();
        let input = topology.stream(Topic::<Bytes, String>::named(names.name("in")));
        let mapped = input.map(|key, value| (key, value));
        mapped.clone().to(names.name("mapped"));
        mapped.group_by_key().count("counts").to(names.name("out"));
        topology
    };
    for count in [1, 2] {
        kafka.send([Record { key: None, ..record("", "v") }, record("", "v"), record([0; 4], "v")]);
        assert_eq!(kafka.run(build, &kafka.config()).counts().dropped_nulls, 1);
        assert_eq!(kafka.table("out", number), rows([("", count), ("\0\0\0\0", count)]));
    }
    assert_eq!(pairs(kafka.read("mapped")), pairs(kafka.read("in")));
    assert!(kafka.read(CHANGELOG).iter().all(|record| record.key.is_some()));
}

#[test]
fn no_value_no_bytes_and_the_text_null_stay_apart() {
    let kafka = Kafka::any(1);
    kafka.create("copy", 1, &[]);
    let build = |names: &Names| {
        let topology = Topology::new();
        let input = topology.stream(Topic::<String, Bytes>::named(names.name("in")));
        input.clone().to(names.name("copy"));
        // An aggregation leaves out null values, so a deletion has to be spelt.
        let edits = input.map_values(|value| value.unwrap_or_else(|| b"delete".to_vec()));
        let edit = |row: &mut Bytes, value: Vec<u8>| match &*value {
            b"show" => {}
            b"delete" => *row = None,
            _ => *row = Some(value),
        };
        edits.group_by_key().aggregate("rows", || None, edit).to(names.name("out"));
        topology
    };
    let batches = [
        vec![record("a", "old")],
        vec![Record { value: None, ..record("a", "") }, record("b", ""), record("c", "null")],
        ["a", "b", "c"].map(|key| record(key, "show")).to_vec(),
    ];
    for (round, records) in batches.into_iter().enumerate() {
        kafka.send(records);
        kafka.run(build, &kafka.config());
        if round > 0 {
            assert_eq!(kafka.table("out", text), rows([("b", ""), ("c", "null")]));
        }
    }
    assert_eq!(pairs(kafka.read("copy")), pairs(kafka.read("in")));
}

/// Appends as many bytes as each value says, and writes each key's length to `out`.
fn appending(names: &Names) -> Topology {
    reading(names, |input| {
        let append = |all: &mut String, size: String| *all += &"x".repeat(size.parse().unwrap());
        let texts = input.group_by_key().aggregate("texts", String::new, append);
        let lengths = texts.to_stream(millpond::Emit::Latest);
        lengths.map_values(|text| text.map(|text| text.len() as i64)).to(names.name("out"));
    })
}

#[test]
fn an_aggregate_that_outgrows_its_changelog_stops_the_app_until_the_limit_is_raised() {
    let kafka = Kafka::any(1);
    let instance = kafka.start(appending, &kafka.config());
    kafka.send_pairs(&[("big", "600000"), ("small", "1")]);
    instance.drain();
    kafka.send_pairs(&[("big", "600000"), ("small", "1")]);
    let phrases = ["texts-changelog", "key \"big\"", "offset 2", "max.message.bytes"];
    assert_error(&instance.failure(), ErrorKind::Record, &phrases);
    assert_eq!(kafka.table("out", number), rows([("big", 600_000), ("small", 1)]));

    kafka.configure("texts-changelog", "max.message.bytes", "2000000");
    kafka.run(appending, &kafka.config());
    kafka.send_pairs(&[("big", "1")]);
    kafka.run(appending, &kafka.config());
    assert_eq!(kafka.table("out", number), rows([("big", 1_200_001), ("small", 2)]));
}

#[test]
fn skipping_an_oversized_aggregate_keeps_store_and_changelog_in_step() {
    let kafka = Kafka::any(1);
    let config = || kafka.config().error_policy(ErrorPolicy::Skip);
    kafka.send_pairs(&[("big", "600000"), ("small", "1"), ("big", "600000"), ("big", "5")]);
    assert_eq!(kafka.run(appending, &config()).counts().skipped, 1);
    assert_eq!(kafka.table("out", number), rows([("big", 600_005), ("small", 1)]));

    kafka.send_pairs(&[("big", "1"), ("small", "1")]);
    assert_eq!(kafka.run(appending, &config()).counts().skipped, 0);
    assert_eq!(kafka.table("out", number), rows([("big", 600_006), ("small", 2)]));
}

#[test]
fn an_output_over_its_topics_own_limit_stops_the_app_or_is_skipped() {
    let kafka = Kafka::any(1);
    kafka.configure("out", "max.message.bytes", "2000");
    let fitting = (0..50).map(|key| record(key.to_string(), "x".repeat(900)));
    kafka.send([record("big", "x".repeat(2_000))].into_iter().chain(fitting));

    let error = kafka.start(copying, &kafka.config()).failure();
    let phrases = ["partition 0, offset 0", "key \"big\"", "2000", "max.message.bytes"];
    assert_error(&error, ErrorKind::Record, &phrases);
    assert_eq!((kafka.read("out"), kafka.committed("in")), (vec![], vec![0]));

    let skipping = kafka.run(copying, &kafka.config().error_policy(ErrorPolicy::Skip));
    assert_eq!((skipping.counts().skipped, kafka.read("out").len()), (1, 50));
}
