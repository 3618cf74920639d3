//! Tables of which each instance has every row.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use millpond::{ErrorKind, ErrorPolicy, GlobalTable, State, Topic, Topology};
use millpond_broker::{ApiKey, Record};

use crate::harness::*;

fn joining_with(
    names: &Names,
    build: impl FnOnce(&Topology, Topic<String, String>) -> GlobalTable<String, String>,
) -> Topology {
    let topology = Topology::new();
    let table = build(&topology, text_topic(names, ROWS));
    let orders = topology.stream(text_topic(names, "in"));
    orders.left_join_global(&table, |key, _| key.clone(), or_miss).to(names.name("out"));
    topology
}

fn joining(names: &Names) -> Topology {
    joining_with(names, |topology, rows| topology.global_table(rows, NAMES))
}

/// The same, and it counts the records that its copy takes.
fn counting(taken: &Arc<AtomicUsize>) -> impl Fn(&Names) -> Topology {
    move |names| {
        let taken = Arc::clone(taken);
        joining_with(names, |topology, rows| {
            topology.global_store(rows, NAMES, move |key, row| {
                taken.fetch_add(1, SeqCst);
                [(key, row)]
            })
        })
    }
}

/// Nothing says when a running copy has seen an update, but for the results.
#[track_caller]
fn wait_for_rows<const N: usize>(kafka: &Kafka, instance: &Instance, rows: [(&str, &str); N]) {
    let (keys, expected) = (rows.map(|it| it.0), rows.map(|it| it.1));
    wait_until("the copy has the rows", || kafka.ask(instance, keys) == expected);
}

#[test]
fn it_loads_before_any_record_and_then_follows_its_topic_for_all_workers() {
    let (kafka, taken) = (Kafka::any(4), Arc::default());
    kafka.create(ROWS, 3, COMPACTED);
    kafka.send((0..100).map(|key| order(key.to_string())));
    kafka.send_to(ROWS, (0..100).map(|key| record(key.to_string(), "old")));
    let mut producer = kafka.begin_rows((0..100).map(|key| record(key.to_string(), "new")));
    let instance = kafka.start(counting(&taken), &kafka.config().workers(2));
    instance.reach(State::Restoring);
    wait_until("only the transaction is left", || taken.load(SeqCst) == 100);
    assert_eq!(instance.tables_loaded(millis(1)).wait().unwrap_err().kind(), ErrorKind::Timeout);

    block_on(producer.commit()).unwrap();
    instance.tables_loaded(DEADLINE).wait().unwrap();
    instance.drain();
    assert_eq!(kafka.answers().values().filter(|it| *it == "new").count(), 100);
    assert_eq!(taken.load(SeqCst), 200, "the workers share one copy");

    kafka.send_to(ROWS, [record("1", "newer"), deletion("2"), record("added", "1")]);
    wait_for_rows(&kafka, &instance, [("1", "newer"), ("2", MISS), ("3", "new"), ("added", "1")]);
}

#[test]
fn an_empty_topic_and_an_aborted_end_hold_nothing_back() {
    let kafka = Kafka::any(2).with_rows(COMPACTED);
    block_on(kafka.begin_rows([record("a", "aborted")]).reset()).unwrap();
    let instance = kafka.start(joining, &kafka.config());
    assert_eq!(kafka.ask(&instance, ["a"]), [MISS]);
}

#[test]
fn a_restart_reads_only_what_is_new_and_the_cleanup_spares_the_copy() {
    let (kafka, taken) = (Kafka::any(2).with_rows(COMPACTED), Arc::default());
    let disk = kafka.new_disk();
    let config = kafka.config().state_dir(&disk);
    kafka.send_keys(100);
    kafka.run(numbering, &config);
    let config = config.state_cleanup_delay(millis(0));
    let unused = || std::fs::read_dir(disk.join(&kafka.id).join("stores/counts"));
    assert_eq!(unused().unwrap().count(), 2);

    kafka.send_to(ROWS, (0..1_000).map(|key| record(key.to_string(), "old")));
    let first = kafka.start(counting(&taken), &config);
    wait_until("the cleanup has run", || unused().map_or(0, Iterator::count) == 0);
    first.finish();
    assert_eq!(taken.swap(0, SeqCst), 1_000);
    assert!(!first.log().contains("WARN"), "{}", first.log());

    kafka.send_to(ROWS, [record("1", "new"), deletion("2")]);
    kafka.send(["1", "2", "3"].map(order));
    kafka.run(counting(&taken), &config);
    let mut answers = kafka.table("out", |row| row);
    answers.retain(|key, _| !key.starts_with('k'));
    assert_eq!(answers, rows([("1", "new"), ("2", MISS), ("3", "old")]));
    assert_eq!(taken.load(SeqCst), 2);
}

#[test]
fn a_topic_that_is_created_again_stops_the_app_and_is_then_loaded_afresh() {
    let kafka = Kafka::embedded(1).with_rows(COMPACTED);
    let config = kafka.config().metadata_max_age(millis(50));
    kafka.send_rows(&[("a", "old")]);
    kafka.run(joining, &config);
    let recreate = |rows: &[(&str, &str)]| {
        kafka.broker().delete_topic(&kafka.name(ROWS));
        kafka.create(ROWS, 1, COMPACTED);
        for (key, row) in rows {
            kafka.broker().append(&kafka.name(ROWS), Some(key.as_bytes()), Some(row.as_bytes()));
        }
    };
    recreate(&[("b", "new"), ("c", "new")]);
    let instance = kafka.start(joining, &config);
    assert_eq!(kafka.ask(&instance, ["a", "b", "c"]), [MISS, "new", "new"]);

    recreate(&[("a", "newer"), ("d", "newer")]);
    assert_error(&instance.failure(), ErrorKind::DataLoss, &[&kafka.name(ROWS), "deleted"]);
    let instance = kafka.start(joining, &config);
    assert_eq!(kafka.ask(&instance, ["a", "b", "d"]), ["newer", MISS, "newer"]);
}

#[test]
fn a_copy_that_has_missed_records_is_loaded_afresh_while_the_app_runs() {
    let kafka = Kafka::embedded(1).with_rows(&[]);
    kafka.send_rows(&[("a", "old"), ("b", "old")]);
    let instance = kafka.start(joining, &kafka.config());
    assert_eq!(kafka.ask(&instance, ["a", "b"]), ["old", "old"]);

    let gate = kafka.hold(ApiKey::Fetch, ROWS);
    assert!(gate.wait_until_reached(DEADLINE));
    kafka.send_to(ROWS, [deletion("a")]);
    kafka.send_rows(&[("b", "new")]);
    kafka.delete_below(ROWS, 3);
    gate.release();
    wait_until("it notices", || instance.log().contains("has missed records"));
    // Records that come meanwhile wait for the new copy.
    assert_eq!(kafka.ask(&instance, ["a", "b"]), [MISS, "new"]);
}

#[test]
fn new_partitions_are_followed_at_once_and_after_a_restart() {
    let kafka = Kafka::any(1).with_rows(COMPACTED);
    let config = kafka.config().metadata_max_age(millis(50));
    let grow = |partition: i32, key: &str| {
        kafka.grow(ROWS, partition + 1);
        kafka.send_to(ROWS, [Record { partition, ..record(key, "1") }]);
    };
    kafka.send_rows(&[("a", "1")]);
    let instance = kafka.start(joining, &config);
    instance.tables_loaded(DEADLINE).wait().unwrap();
    grow(1, "b");
    wait_for_rows(&kafka, &instance, [("a", "1"), ("b", "1")]);
    instance.close();

    grow(2, "c");
    let instance = kafka.start(joining, &config);
    assert_eq!(kafka.ask(&instance, ["a", "b", "c"]), ["1"; 3]);
}

#[test]
fn a_bad_row_stops_the_app_or_is_skipped_both_live_and_in_a_load() {
    let kafka = Kafka::any(1).with_rows(COMPACTED);
    let config = kafka.config();
    kafka.send_rows(&[("a", "good")]);
    let live = kafka.start(joining, &config);
    live.tables_loaded(DEADLINE).wait().unwrap();
    kafka.send_to(ROWS, [record("a", b"\xff"), record("b", "good")]);
    let phrases = [&*kafka.name(ROWS), "offset 1", "error.policy=skip"];
    assert_error(&live.failure(), ErrorKind::Record, &phrases);
    for config in [&config, &kafka.config()] {
        assert_error(&kafka.start(joining, config).failure(), ErrorKind::Record, &phrases);
    }

    let skipping = kafka.start(joining, &config.error_policy(ErrorPolicy::Skip));
    assert_eq!(kafka.ask(&skipping, ["a", "b"]), ["good", "good"]);
    kafka.send_to(ROWS, [record("b", b"\xff"), record("c", "good")]);
    wait_for_rows(&kafka, &skipping, [("b", "good"), ("c", "good")]);
    skipping.close();
    assert_eq!(skipping.counts().skipped, 2);
}

#[test]
fn a_panic_in_the_closure_of_a_global_store_names_the_record() {
    let kafka = Kafka::any(1).with_rows(COMPACTED);
    kafka.send_rows(&[("a", "good"), ("b", "bad")]);
    let build = |names: &Names| {
        joining_with(names, |topology, rows| {
            topology.global_store(rows, NAMES, |key, row| {
                assert_ne!(key, "b", "no such bird");
                [(key, row)]
            })
        })
    };
    let error = kafka.start(build, &kafka.config()).failure();
    assert_error(&error, ErrorKind::Closure, &["table `names`", "offset 1", "no such bird"]);
}
