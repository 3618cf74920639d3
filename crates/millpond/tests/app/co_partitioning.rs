//! Joined topics must have equal keys in equal partitions.

use std::collections::BTreeMap;

use millpond::{ErrorKind, Partitioner, Topology};
use millpond_broker::Record;

use crate::harness::*;

/// The remedy: the stream goes through a topic that is placed like the table's.
fn repartitioning(partitioner: Partitioner) -> impl Fn(&Names) -> Topology {
    move |names| {
        let topology = Topology::new();
        let rows = text_topic(names, ROWS).partitioner(partitioner.clone());
        let table = topology.table(rows, NAMES);
        let orders = topology.stream(text_topic(names, "in")).repartition("like-rows");
        orders.left_join(table.loaded_first(), or_miss).to(names.name("out"));
        topology
    }
}

#[track_caller]
fn assert_the_remedy_works(kafka: &Kafka, partitioner: Partitioner) {
    kafka.run(repartitioning(partitioner), &kafka.config());
    let results = kafka.read("out");
    assert_eq!(results.iter().filter(|it| it.value.as_deref() == Some(b"row")).count(), 200);
    assert_eq!(results.len(), 200);
}

#[test]
fn unequal_partition_counts_are_refused_with_the_remedy() {
    let kafka = Kafka::any(2);
    kafka.create(ROWS, 3, &[]);
    kafka.send((0..200).map(|key| order(key.to_string())));
    kafka.send_to(ROWS, (0..200).map(|key| record(key.to_string(), "row")));
    let error = kafka.start(enriching, &kafka.config()).failure();
    let phrases = [&*kafka.name("in"), &kafka.name(ROWS), "2 partitions", "has 3", "`repartition`"];
    assert_error(&error, ErrorKind::Topology, &phrases);
    assert!(!kafka.has_topic(NAMES_CHANGELOG));
    assert_the_remedy_works(&kafka, Partitioner::java());
}

#[test]
fn a_joined_topic_that_grows_stops_the_app() {
    let kafka = Kafka::any(2).with_rows(COMPACTED);
    let instance = kafka.start(enriching, &kafka.config().metadata_max_age(millis(50)));
    instance.tables_loaded(DEADLINE).wait().unwrap();
    kafka.grow("in", 3);
    assert_error(&instance.failure(), ErrorKind::Topology, &["3 partitions", "`repartition`"]);
}

#[test]
fn librdkafkas_placement_against_javas_stops_the_app_with_the_remedy() {
    let kafka = Kafka::any(4).with_rows(&[]);
    kafka.send((0..200).map(|key| order(key.to_string())));
    let rows = (0..200).map(|key| key.to_string()).map(|key| Record {
        partition: Partitioner::librdkafka().partition(key.as_bytes(), 4),
        ..record(key, "row")
    });
    kafka.send_to(ROWS, rows);
    let phrases = [&*kafka.name("in"), &kafka.name(ROWS), "librdkafka", "`Topic::partitioner`"];
    assert_error(&kafka.start(enriching, &kafka.config()).failure(), ErrorKind::Topology, &phrases);
    assert_the_remedy_works(&kafka, Partitioner::librdkafka());
}

#[test]
fn a_rekeyed_stream_meets_rows_that_java_placed_and_is_written_as_java_would() {
    // From the tests of Java's `Utils.murmur2`.
    let hashes = [("21", -973_932_308), ("foobar", -790_332_482), ("abc", 479_470_107)];
    let keys = (3..1_000).map(|key| format!("k{key}")).chain(hashes.map(|it| it.0.to_owned()));
    let kafka = Kafka::any(10).with_rows(COMPACTED);
    kafka.send_to(ROWS, keys.clone().map(|key| record(&key, &key)));
    kafka.send(keys.enumerate().map(|(at, key)| record(at.to_string(), key)));
    let build = |names: &Names| {
        let topology = Topology::new();
        let table = topology.table(text_topic(names, ROWS), NAMES);
        let orders = topology.stream(text_topic(names, "in")).select_key(|_, key| key.clone());
        orders.repartition("by-row").join(table.loaded_first(), |_, it| it).to(names.name("out"));
        topology
    };
    assert_eq!(kafka.run(build, &kafka.config()).counts().misses, 0);

    let places = |topic| {
        let records = kafka.read(topic).into_iter();
        BTreeMap::from_iter(records.map(|it| (text(it.key.unwrap()), (it.partition, it.value))))
    };
    let results = places("out");
    assert_eq!((results.len(), kafka.read("out").len()), (1_000, 1_000));
    assert_eq!(results, places(ROWS));
    for (key, hash) in hashes {
        assert_eq!(results[key].0, (hash & i32::MAX) % 10, "{key}");
    }
}
