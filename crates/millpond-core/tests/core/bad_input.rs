use std::collections::BTreeMap;

use millpond_core::testing::{TestDriver, TestRecord};
use millpond_core::{ErrorPolicy, Topic, Topology};

use crate::{COUNTS, IN, OUT, assert_says, s};

const RAW: Topic<String, Option<Vec<u8>>> = Topic::new("in");

fn driver(topology: &Topology, policy: ErrorPolicy) -> TestDriver {
    TestDriver::builder(topology).error_policy(policy).build().unwrap()
}

#[test]
fn an_undecodable_record_stops_or_is_skipped() {
    let topology = Topology::new();
    topology.stream(IN).group_by_key().count("counts").to(COUNTS);
    let record = |value: &[u8]| TestRecord::new(s("k"), Some(value.to_vec())).partition(2);

    let mut stopping = driver(&topology, ErrorPolicy::Stop);
    stopping.send_record(&RAW, record(b"good")).unwrap();
    let error = stopping.send_record(&RAW, record(b"\xff")).unwrap_err();
    assert_says(error, &["value", "topic `in`, partition 2, offset 1", "error.policy=skip"]);
    assert_eq!(stopping.counts().processed, 0);

    let mut skipping = driver(&topology, ErrorPolicy::Skip);
    for value in [&b"good"[..], b"\xff", b"good"] {
        skipping.send_record(&RAW, record(value)).unwrap();
    }
    assert_eq!(skipping.read(&COUNTS).unwrap(), [(s("k"), 2)]);
    assert_eq!(skipping.counts().skipped, 1);
}

#[test]
fn an_oversized_output_stops_or_is_skipped() {
    let topology = Topology::new();
    topology.stream(IN).map_values(|size| "x".repeat(size.parse().unwrap())).to(OUT);

    let error = driver(&topology, ErrorPolicy::Stop).send(&IN, s("k\n"), s("1048576")).unwrap_err();
    assert_says(error, &["offset 0", "key \"k\\n\"", "`out`", "max.message.bytes"]);

    let mut skipping = driver(&topology, ErrorPolicy::Skip);
    // 61 bytes of batch and 12 of record around the value reach Kafka's limit exactly.
    for size in ["1048516", "1048515"] {
        skipping.send(&IN, s("k"), s(size)).unwrap();
    }
    let sizes: Vec<_> = skipping.read(&OUT).unwrap().iter().map(|(_, value)| value.len()).collect();
    assert_eq!((sizes, skipping.counts().skipped), (vec![1_048_515], 1));
}

#[test]
fn skipping_an_oversized_aggregate_takes_back_only_that_update() {
    let topology = Topology::new();
    topology.stream(IN).group_by_key().reduce("texts", |text, more| text.push_str(&more));

    let mut driver = driver(&topology, ErrorPolicy::Skip);
    for (key, size) in [("big", 600_000), ("small", 1), ("big", 600_000), ("big", 5)] {
        driver.send(&IN, s(key), "x".repeat(size)).unwrap();
    }
    for _ in 0..2 {
        let rows: BTreeMap<String, String> = driver.store("texts").unwrap();
        assert_eq!((rows["big"].len(), rows["small"].len()), (600_005, 1));
        driver.crash_and_wipe().unwrap();
    }
    assert_eq!(driver.counts().skipped, 1);
}

#[test]
fn a_key_too_long_for_a_store_is_refused() {
    let topology = Topology::new();
    topology.stream(IN).group_by_key().count("counts");
    let error =
        driver(&topology, ErrorPolicy::Stop).send(&IN, "k".repeat(70_000), s("")).unwrap_err();
    assert_says(error, &["70000 bytes", "store `counts`"]);
}

#[test]
fn a_record_cannot_choose_a_missing_illegal_or_internal_topic() {
    let topology = Topology::new();
    let stream = topology.stream(IN);
    stream.clone().group_by_key().count("counts");
    stream.to_chosen(|_, topic| topic.clone());
    for topic in ["absent", "../x", "test-counts-changelog"] {
        let error = driver(&topology, ErrorPolicy::Stop).send(&IN, s("k"), s(topic)).unwrap_err();
        assert_says(error, &[topic, "does not exist"]);
    }
}

#[test]
fn a_panic_names_its_step_and_is_never_skipped() {
    let topology = Topology::new();
    let line = line!() + 1;
    let numbers = topology.stream(IN).flat_map_values(|_| [1, 0].into_iter().map(|n: i64| 6 / n));
    numbers.map_values(|number| number).to(COUNTS);

    let error = driver(&topology, ErrorPolicy::Skip).send(&IN, s("k"), s("")).unwrap_err();
    assert_says(error, &["`flat_map_values`", &format!("bad_input.rs:{line}:"), "divide by zero"]);
}
