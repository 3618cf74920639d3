//! Results when nothing goes wrong.

use std::iter::repeat_n;
use std::sync::Arc;

use millpond::{Compression, Emit, Guarantee, State};
use millpond_broker::{Action, ApiKey, Record};
use millpond_kafka::{FetchConfig, Fetcher, TopicPartition};
use parking_lot::Mutex;

use crate::harness::*;

#[test]
fn words_are_counted_exactly_by_one_worker_or_several() {
    let kafka = Kafka::any(4);
    let config = kafka.config();
    for workers in [1, 3, 12] {
        kafka.send_lines(500 + workers);
        let instance = kafka.run(word_count, &config.clone().workers(workers));
        kafka.assert_words_counted();
        assert_eq!(instance.counts().processed, 6 * (500 + workers as u64), "lines and words");
        assert!(!instance.log().contains("WARN"));
    }
}

#[test]
fn every_compression_is_read_and_written() {
    let kafka = Kafka::any(1);
    let config = kafka.config();
    for compression in Compression::ALL {
        let records = repeat_n(record(compression.name(), "heron ".repeat(50)), 20);
        kafka.send_with(&mut kafka.producer(false, compression), "in", records);
        let start = kafka.ends("out")[0];
        kafka.run(copying, &config.clone().compression(compression));
        assert_eq!(contents(kafka.read("out")), contents(kafka.read("in")));

        let fetch = FetchConfig { max_buffered_bytes: 8 << 20, min_poll_interval: millis(0) };
        let fetcher = Fetcher::new(&kafka.client, fetch);
        let mut reader = fetcher.open(TopicPartition::new(kafka.name("out"), 0), start);
        let written = block_on(reader.next()).unwrap();
        assert_eq!(written.batches[0].header().compression().unwrap(), compression);
    }
}

#[test]
fn headers_and_timestamps_pass_through_a_repartition() {
    let kafka = Kafka::any(1);
    let headers = [("trace", Some("1")), ("none", None), ("empty", Some("")), ("trace", Some("2"))];
    let headers = headers.map(|(name, value)| (name.to_owned(), value.map(Vec::from))).to_vec();
    let (first, second) = (record("a", "1"), record("b", "2"));
    kafka.send([Record { headers, ..first }, Record { timestamp: second.timestamp - 9, ..second }]);
    let build = |names: &Names| reading(names, |it| it.repartition("again").to(names.name("out")));
    kafka.run(build, &kafka.config());
    assert_eq!(contents(kafka.read("out")), contents(kafka.read("in")));
}

#[test]
fn each_record_can_choose_its_topic() {
    let kafka = Kafka::any(2);
    kafka.create("other", 3, &[]);
    kafka.send_pairs(&[("a", "out"), ("b", "other"), ("c", "out")]);
    let build = |names: &Names| {
        let prefix = names.name("");
        reading(names, |input| input.to_chosen(move |_, topic| format!("{prefix}{topic}")))
    };
    kafka.run(build, &kafka.config());
    assert_eq!(kafka.table("out", text), rows([("a", "out"), ("c", "out")]));
    assert_eq!(kafka.table("other", text), rows([("b", "other")]));
    assert_eq!(kafka.read("other")[0].partition, millpond_batch::partition_for_key(b"b", 3));
}

#[test]
fn aborted_input_is_never_processed() {
    let kafka = Kafka::any(1);
    let mut producer = kafka.producer(true, Compression::None);
    for (key, commits) in [("kept", true), ("lost", false), ("kept", true), ("lost", false)] {
        kafka.send_with(&mut producer, "in", [record(key, "")]);
        if commits { block_on(producer.commit()) } else { block_on(producer.reset()) }.unwrap();
    }
    kafka.run(numbering, &kafka.config());
    assert_eq!(kafka.numbers(), rows([("kept", [1, 2])]));
}

#[test]
fn at_least_once_is_exact_when_nothing_fails() {
    let kafka = Kafka::any(2);
    for lines in [300, 200] {
        kafka.send_lines(lines);
        kafka.run(word_count, &kafka.config().guarantee(Guarantee::AtLeastOnce));
        kafka.assert_words_counted();
    }
    let offsets: i64 = kafka.ends("out").iter().sum();
    assert_eq!(offsets as usize, kafka.read("out").len(), "there are no transaction markers");
}

#[test]
fn at_least_once_writes_output_then_changelogs_from_last_to_first_then_offsets() {
    let kafka = Kafka::embedded(1);
    let build = |names: &Names| {
        reading(names, |input| {
            let first = input.group_by_key().count("first").to_stream(Emit::EveryUpdate);
            first.group_by_key().count("second").to(names.name("out"));
        })
    };
    let instance = kafka.start(build, &kafka.config().guarantee(Guarantee::AtLeastOnce));
    instance.reach(State::CaughtUp);
    let writes = Arc::new(Mutex::new(Vec::new()));
    let seen = Arc::clone(&writes);
    kafka.broker().intercept(move |request| {
        let is_write = matches!(request.api, ApiKey::Produce | ApiKey::OffsetCommit);
        if is_write && request.client_id != "harness" {
            seen.lock().push(request.topics.clone());
        }
        Action::Pass
    });
    kafka.send_keys(1);
    instance.drain();
    let expected = ["out", "second-changelog", "first-changelog", "in"];
    assert_eq!(*writes.lock(), expected.map(|topic| [kafka.name(topic)]));
}

#[test]
fn a_fan_out_larger_than_an_epoch_commits_whole() {
    const COPIES: usize = 3_000;
    let kafka = Kafka::any(1);
    kafka.send([record("a", "x".repeat(1_000)), record("b", "y")]);
    let build = |names: &Names| {
        reading(names, |it| it.flat_map_values(|it| repeat_n(it, COPIES)).to(names.name("out")))
    };
    // An epoch gets a sixteenth of this.
    kafka.run(build, &kafka.config().memory_max_bytes(16 << 20));
    let keys = kafka.read("out").into_iter().map(|record| text(record.key.unwrap()));
    assert!(keys.eq(repeat_n("a", COPIES).chain(repeat_n("b", COPIES))));
}

#[test]
fn the_commit_interval_and_the_cache_change_volume_but_not_results() {
    let changelog_records = |commit_interval, cache_bytes| {
        let kafka = Kafka::any(1);
        let config = kafka.config().commit_interval(commit_interval).cache_max_bytes(cache_bytes);
        let seen = Arc::new(Mutex::new(0));
        let counter = Arc::clone(&seen);
        let build = |names: &Names| {
            let count = move |_: &String, _: &String| *counter.lock() += 1;
            reading(names, |input| number_to_out(names, input.inspect(count), COUNTS))
        };
        let instance = kafka.start(build, &config);
        for round in 1..=5 {
            kafka.send_keys(10);
            wait_until("the round is processed", || *seen.lock() == 10 * round);
            if commit_interval < FOR_EVER {
                instance.drain();
            }
        }
        instance.close();
        kafka.assert_numbered();
        kafka.read(CHANGELOG).len()
    };
    assert_eq!(changelog_records(FOR_EVER, 1 << 20), 10);
    assert_eq!(changelog_records(millis(0), 1 << 20), 50);
    assert_eq!(changelog_records(FOR_EVER, 0), 50);
}

/// Records without their offsets, which transaction markers shift.
fn contents(records: Vec<Record>) -> Vec<Record> {
    records.into_iter().map(|record| Record { offset: 0, ..record }).collect()
}
