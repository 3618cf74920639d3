//! Joins of two streams and by a foreign key, across restores and under a small budget.

use millpond::{Emit, Topology, hours};
use millpond_broker::{Compaction, Record};

use crate::harness::*;

fn pairing(names: &Names) -> Topology {
    let topology = Topology::new();
    let [left, right] = ["in", ROWS].map(|topic| topology.stream(text_topic(names, topic)));
    let pair = |left: &String, right: &String| format!("{left}{right}");
    left.join_within(right, "pairs", hours(1), pair).to(names.name("out"));
    topology
}

/// A left row's value is its foreign key, if it is not empty.
fn referring(is_left_join: bool) -> impl Fn(&Names) -> Topology {
    move |names| {
        let topology = Topology::new();
        let left = topology.table(text_topic(names, "in"), "left");
        let right = topology.table(text_topic(names, ROWS), NAMES);
        let key_of = |_: &String, row: &String| Some(row.clone()).filter(|it| !it.is_empty());
        let joined = match is_left_join {
            true => {
                left.left_join_on(&right, "by", key_of, |_, it| or_miss(String::new(), it.cloned()))
            }
            false => left.join_on(&right, "by", key_of, |_, it| it.clone()),
        };
        joined.to_stream(Emit::EveryUpdate).to(names.name("out"));
        topology
    }
}

fn values(kafka: &Kafka) -> Vec<String> {
    let value = |record: Record| record.value.map_or("deleted".to_owned(), text);
    kafka.read("out").into_iter().map(value).collect()
}

#[test]
fn records_with_one_key_and_one_time_all_survive_compaction_and_a_wipe() {
    let kafka = Kafka::embedded(1).with_rows(&[]);
    let at_once = |value: &&str| Record { timestamp: *ZERO, ..record("k", value) };
    // In two runs, so that the second must not number its records as the first did.
    for values in [&["a", "b", "c"][..], &["d", "e"]] {
        kafka.send(values.iter().map(at_once));
        kafka.run(pairing, &kafka.config());
    }
    kafka.broker().compact(&kafka.name("pairs-this-join-store-changelog"), Compaction::default());
    kafka.send_to(ROWS, [at_once(&"1")]);
    kafka.run(pairing, &kafka.config());
    assert_eq!(values(&kafka), ["a1", "b1", "c1", "d1", "e1"]);
}

fn results_of_changing_foreign_keys(is_left_join: bool) -> Vec<String> {
    let kafka = Kafka::any(3).with_rows(COMPACTED);
    kafka.send_rows(&[("x", "x"), ("y", "y")]);
    let instance = kafka.start(referring(is_left_join), &kafka.config());
    instance.drain();
    for update in
        ["", "x", "y", "", "x"].map(|to| record("k", to)).into_iter().chain([deletion("k")])
    {
        kafka.send([update]);
        instance.drain();
    }
    values(&kafka)
}

#[test]
fn an_inner_foreign_key_join_deletes_once_for_a_null_key_and_never_between_two_keys() {
    assert_eq!(results_of_changing_foreign_keys(false), ["x", "y", "deleted", "x", "deleted"]);
}

#[test]
fn a_left_foreign_key_join_deletes_only_with_its_row() {
    assert_eq!(results_of_changing_foreign_keys(true), [MISS, "x", "y", MISS, "x", "deleted"]);
}

#[test]
fn a_deletion_that_the_next_update_overtakes_is_out_when_the_app_has_drained() {
    let kafka = Kafka::any(1).with_rows(COMPACTED);
    kafka.send_rows(&[("x", "x")]);
    kafka.send([record("k", "x"), record("m", "x")]);
    kafka.run(referring(false), &kafka.config());
    kafka.send([deletion("k"), record("k", "missing")]);
    kafka.run(referring(false), &kafka.config());
    assert_eq!(kafka.answers(), rows([("m", "x")]));
}

/// One record of `rows` meets all of `in`, and gives six times the budget. `MATCHES` sets how many.
#[cfg(target_os = "linux")]
fn assert_fans_out_within_the_budget(
    program: &Program,
    build: fn(&Names) -> Topology,
    left: fn(usize) -> Record,
) {
    const BUDGET: usize = 16 << 20;
    let count = std::env::var("MATCHES").map_or(2_000, |count| count.parse().unwrap());
    let kafka = Kafka::any(1).with_rows(&[]);
    let mut variables = kafka.variables(build);
    variables.push(("MILLPOND_MEMORY_MAX_BYTES", BUDGET.to_string()));
    let child = program.spawn(&variables);
    kafka.send([left(0)]);
    kafka.wait_until_consumed();
    let at_rest = child.peak_bytes();

    kafka.send((1..count).map(left));
    kafka.wait_until_consumed();
    let requests = "by-subscription-registration-topic";
    wait_until("all have subscribed", || {
        !kafka.has_topic(requests) || kafka.committed(requests) >= kafka.ends(requests)
    });
    let row = "r".repeat(6 * BUDGET / count);
    kafka.send_rows(&[("k", &row)]);
    wait_until("the results are written", || kafka.ends("out")[0] >= count as i64);
    let whole = |it: &&Record| it.value.as_ref().is_some_and(|it| it.ends_with(row.as_bytes()));
    wait_until("all are committed", || kafka.read("out").iter().filter(whole).count() == count);
    let peak = child.peak_bytes();
    eprintln!("{count} matches: {} MiB at rest, {} MiB at the peak", at_rest >> 20, peak >> 20);
    assert!(peak - at_rest < 2 * BUDGET, "it grew from {at_rest} to {peak} bytes");
}

#[cfg(target_os = "linux")]
#[test]
fn one_key_with_very_many_matches_in_a_stream_stays_within_the_budget() {
    let program = Program::new(|| child_app(pairing)?.run());
    assert_fans_out_within_the_budget(&program, pairing, |at| record("k", at.to_string()));
}

#[cfg(target_os = "linux")]
#[test]
fn one_row_that_very_many_refer_to_stays_within_the_budget() {
    let build = |names: &Names| referring(false)(names);
    let program = Program::new(|| child_app(|names| referring(false)(names))?.run());
    assert_fans_out_within_the_budget(&program, build, |at| record(at.to_string(), "k"));
}
