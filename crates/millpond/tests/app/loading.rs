//! A stream that waits until its table has loaded. Every row is stamped later than the orders.

use std::time::Duration;

use millpond::{Clock, ErrorKind, Event, State, Topology};
use millpond_broker::Record;

use crate::harness::*;

const KEYS: usize = 300;

fn derived(names: &Names) -> Topology {
    enriching_from(names, |topology, rows| {
        let padded = topology.table(rows, NAMES).map_values(|_, row| format!(" {row}"));
        padded
            .materialize("padded")
            .filter(|_, row| row.len() > 1)
            .map_values(|_, it| it[1..].into())
    })
}

fn repartitioned(names: &Names) -> Topology {
    enriching_from(names, |topology, rows| {
        topology.stream(rows).select_key(|key, _| key.clone()).to_table(NAMES)
    })
}

/// Each row refers to itself, and so passes through two topics and back into its own task.
fn joined_by_foreign_key(names: &Names) -> Topology {
    enriching_from(names, |topology, rows| {
        let keys = topology.table(rows.clone(), "keys");
        let rows = topology.table(rows, NAMES);
        keys.join_on(&rows, "self", |key, _| Some(key.clone()), |_, row| row.clone())
            .materialize("joined")
    })
}

/// Sends an order for each key, and only then the row that it must meet.
fn send_round(kafka: &Kafka, row: &str) {
    kafka.send((0..KEYS).map(|key| order(key.to_string())));
    kafka.send_to(ROWS, (0..KEYS).map(|key| record(key.to_string(), row)));
}

#[track_caller]
fn assert_all_met(kafka: &Kafka, row: &str) {
    let answers = kafka.answers();
    assert_eq!(answers.values().filter(|it| *it == row).count(), KEYS, "{answers:?}");
}

fn assert_loads_first(build: fn(&Names) -> Topology, settings: &[(&str, &str)]) {
    let kafka = Kafka::any(2).with_rows(settings);
    let config = kafka.config();
    send_round(&kafka, "first start");
    assert_eq!(kafka.run(build, &config).counts().misses, 0);
    assert_all_met(&kafka, "first start");

    send_round(&kafka, "restart");
    let owner = kafka.start(build, &config);
    owner.tables_loaded(DEADLINE).wait().unwrap();
    owner.drain();
    assert_all_met(&kafka, "restart");

    owner.pause();
    send_round(&kafka, "move");
    let heir = kafka.start(build, &kafka.config());
    wait_until("some tasks have moved", || !heir.active_tasks().is_empty());
    owner.close();
    heir.finish();
    assert_all_met(&kafka, "move");
    assert_eq!(kafka.read("out").len(), 3 * KEYS);
}

#[test]
fn a_table_with_a_changelog_loads_first_after_a_start_a_restart_and_a_move() {
    assert_loads_first(enriching, &[]);
}

#[test]
fn so_does_one_that_restores_from_its_own_topic() {
    assert_loads_first(enriching, COMPACTED);
}

#[test]
fn so_does_a_derived_table() {
    assert_loads_first(derived, COMPACTED);
}

#[test]
fn so_does_a_repartitioned_table() {
    assert_loads_first(repartitioned, &[]);
}

#[test]
fn so_does_the_result_of_a_foreign_key_join() {
    assert_loads_first(joined_by_foreign_key, COMPACTED);
}

#[test]
fn by_event_time_the_same_orders_all_miss() {
    let kafka = Kafka::any(2).with_rows(&[]);
    send_round(&kafka, "later");
    let build = |names: &Names| {
        let topology = Topology::new();
        let table = topology.table(text_topic(names, ROWS), NAMES).by_event_time();
        topology.stream(text_topic(names, "in")).left_join(table, or_miss).to(names.name("out"));
        topology
    };
    let instance = kafka.run(build, &kafka.config());
    assert_all_met(&kafka, MISS);
    assert_eq!(instance.counts().misses, KEYS as u64);
    assert!(!instance.states().contains(&State::Loading));
}

#[test]
fn an_empty_table_holds_nothing_back() {
    for build in [enriching, repartitioned] {
        let kafka = Kafka::any(2).with_rows(&[]);
        kafka.send([order("a")]);
        kafka.run(build, &kafka.config());
        assert_eq!(kafka.answers(), rows([("a", MISS)]));
    }
}

#[test]
fn an_open_transaction_at_the_end_is_waited_for_and_reported() {
    for (commits, expected) in [(true, "new"), (false, "old")] {
        let kafka = Kafka::any(1).with_rows(COMPACTED);
        kafka.send([order("a")]);
        kafka.send_rows(&[("a", "old")]);
        let mut producer = kafka.begin_rows([record("a", "new"), record("b", "new")]);
        let instance = kafka.start(enriching, &kafka.config());
        instance.reach(State::Loading);
        let is_stuck = |event: &Event| matches!(event, Event::Loading { remaining: 2, .. });
        wait_until("only the transaction is left", || instance.events().iter().any(is_stuck));
        let error = instance.tables_loaded(millis(1)).wait().unwrap_err();
        assert_error(&error, ErrorKind::Timeout, &["load its tables", "Loading"]);
        assert_eq!(kafka.committed("in"), [0]);

        if commits { block_on(producer.commit()) } else { block_on(producer.reset()) }.unwrap();
        instance.tables_loaded(DEADLINE).wait().unwrap();
        instance.finish();
        assert_eq!(kafka.answers(), rows([("a", expected)]));
        let news = instance.events().into_iter().filter_map(|event| match event {
            Event::Loading { .. } => Some("loading"),
            Event::Loaded { .. } => Some("loaded"),
            Event::StateChanged { from: State::Loading, .. } => Some("free"),
            _ => None,
        });
        let mut news = Vec::from_iter(news);
        news.dedup();
        assert_eq!(news, ["loading", "loaded", "free"]);
    }
}

#[test]
fn an_aborted_transaction_at_the_end_is_passed() {
    for build in [enriching, repartitioned] {
        let kafka = Kafka::any(1).with_rows(&[]);
        kafka.send([order("a")]);
        kafka.send_rows(&[("a", "kept")]);
        block_on(kafka.begin_rows([record("a", "aborted")]).reset()).unwrap();
        kafka.run(build, &kafka.config());
        assert_eq!(kafka.answers(), rows([("a", "kept")]));
    }
}

#[test]
fn a_wait_for_a_row_does_not_end_while_the_table_loads() {
    let waiting = |wait: Duration| {
        move |names: &Names| {
            let topology = Topology::new();
            let table = topology.table(text_topic(names, ROWS), NAMES).loaded_first();
            let table = table.wait_for_rows("waiting", Clock::Wall, wait);
            topology
                .stream(text_topic(names, "in"))
                .left_join(table, or_miss)
                .to(names.name("out"));
            topology
        }
    };
    let kafka = Kafka::any(1).with_rows(&[]);
    let config = kafka.config();
    kafka.send([order("a"), order("b")]);
    kafka.run(waiting(FOR_EVER), &config);
    assert_eq!(kafka.read("out"), []);

    kafka.send_rows(&[("a", "row")]);
    // As if it had been down for longer than the wait.
    kafka.catch_up(waiting(millis(1)), &config);
    assert_eq!(kafka.answers(), rows([("a", "row"), ("b", MISS)]));
}

/// `TABLE_ROWS` sets how many.
fn assert_many_rows_match_after_a_kill(program: &Program, settings: &[(&str, &str)]) {
    let usual = if std::env::var_os("MILLPOND_TEST_KAFKA").is_some() { 200_000 } else { 10_000 };
    let count: i64 = std::env::var("TABLE_ROWS").map_or(usual, |count| count.parse().unwrap());
    let kafka = Kafka::any(4).with_rows(settings);
    let row = |key: i64| record(key.to_string(), key.to_string());
    kafka.send((0..count).rev().map(|key| order(key.to_string())));
    kafka.send_to(ROWS, (0..count / 2).map(row));
    // No load can end before this transaction does.
    let mut producer = kafka.begin_rows((count / 2..count / 2 + 100).map(row));
    kafka.send_to(ROWS, (count / 2 + 100..count).map(row));

    let (variables, read) =
        (kafka.variables(enriching), |it| kafka.committed(it).iter().sum::<i64>());
    let child = program.spawn(&variables);
    wait_until("it is loading", || read(ROWS) >= count / 10);
    child.kill();
    assert_eq!(read("in"), 0);
    block_on(producer.commit()).unwrap();

    let _child = program.spawn(&variables);
    for tenths in 1..=20 {
        wait_until("it gets on", || read(ROWS) + read("in") >= count * tenths / 10);
    }
    kafka.wait_until_consumed();
    let results = kafka.read("out");
    let matched = results.iter().filter(|Record { key, value, .. }| key == value).count();
    assert_eq!((results.len() as i64, matched as i64), (count, count));
}

fn main() -> millpond::Result<()> {
    child_app(enriching)?.run()
}

#[test]
fn many_rows_all_match_after_a_kill_during_the_load() {
    assert_many_rows_match_after_a_kill(&Program::new(main), &[]);
}

#[test]
fn so_they_do_with_no_changelog() {
    assert_many_rows_match_after_a_kill(&Program::new(main), COMPACTED);
}
