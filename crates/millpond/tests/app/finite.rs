//! Running until the input ends.

use millpond::{Config, State, Topology, Tumbling, seconds};

use crate::harness::*;

fn start(kafka: &Kafka, build: fn(&Names) -> Topology, config: &Config) -> Instance {
    Instance::start(kafka.app(build, config).until_input_ends())
}

#[track_caller]
fn assert_ends(instance: &Instance) {
    instance.reach(State::Stopped);
    instance.stopped().wait().unwrap();
}

/// Counts by key and second, and then sums all keys by ten seconds.
fn chained(names: &Names) -> Topology {
    reading_timed(names, |input| {
        let by_key = input.group_by(|key, _| key.clone()).window(Tumbling::of(seconds(1)));
        let all = by_key.count("by-key").final_results().group_by(|_, _| "all".to_owned());
        let sums = all.window(TEN_SECONDS).reduce("sums", |sum, count| *sum += count);
        let named = sums.final_results().map(|it, sum| ((it.start - *ZERO).to_string(), sum));
        named.to(names.name("out"));
    })
}

#[test]
fn every_window_of_a_chain_closes_on_any_number_of_instances() {
    for instances in [1, 2] {
        let kafka = Kafka::any(3);
        kafka.send((0..2_500).map(|at| timed((at % 7).to_string(), at * 10)));
        let instances = (0..instances).map(|_| start(&kafka, chained, &kafka.config()));
        Vec::from_iter(instances).iter().for_each(assert_ends);
        let expected = [("0", 1_000), ("10000", 1_000), ("20000", 500)];
        assert_eq!(kafka.results(), Vec::from_iter(rows(expected)));
    }
}

#[test]
fn clocks_go_no_further_than_the_last_window() {
    let kafka = Kafka::any(1);
    kafka.send_timed(&[("a", 1_000)]);
    assert_ends(&start(&kafka, windowing, &kafka.config()));
    kafka.send_timed(&[("a", 9_999), ("a", 10_000)]);
    let second = start(&kafka, windowing, &kafka.config());
    assert_ends(&second);
    assert_eq!(kafka.results(), Vec::from_iter(rows([("a@0", 1), ("a@10000", 1)])));
    assert_eq!(second.counts().late, 1);
}

#[test]
fn it_ends_when_there_is_nothing_to_read() {
    for build in [copying, deduplicating, chained] {
        let kafka = Kafka::any(1);
        assert_ends(&start(&kafka, build, &kafka.config()));
        // A tool commits no clocks.
        kafka.send_timed(&[("a", 0)]);
        kafka.commit_end("");
        assert_ends(&start(&kafka, build, &kafka.config()));
        assert_eq!(kafka.passed(), [""; 0]);
    }
}
