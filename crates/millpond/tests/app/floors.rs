//! Windows behind a repartition, while the tasks that write it go at different speeds.

use millpond::{Compression, State, Store, TaskId, Topology};
use millpond_broker::Record;

use crate::harness::*;

const KEYS: i64 = 8;
const WINDOWS: i64 = 20;

/// One record of each key in each window, and in one more that stays open.
fn backlog(partition: i32) -> impl Iterator<Item = Record> {
    let of_window = move |window| (0..KEYS).map(move |key| timed(key.to_string(), window * 10_000));
    (0..=WINDOWS).flat_map(of_window).map(move |record| Record { partition, ..record })
}

#[track_caller]
fn expect_backlogs(kafka: &Kafka, count: i64) {
    let of_key = |key| (0..WINDOWS).map(move |at| (format!("{key}@{}", at * 10_000), count));
    kafka.expect_results(&Vec::from_iter((0..KEYS).flat_map(of_key)));
}

/// Waits until `instance` has been through a backlog on both sides of the repartition.
#[track_caller]
fn wait_for_race(kafka: &Kafka, instance: &Instance, held_by: i32) {
    let holder = TaskId::new(&kafka.name("in").into(), held_by);
    instance.reach(State::Running);
    wait_until("the other partition has raced ahead", || {
        let ends = kafka.ends(REPARTITION);
        let is_read = |it: &TaskId| {
            let at = it.partition as usize;
            it.sub_topology == holder.sub_topology || kafka.committed(REPARTITION)[at] >= ends[at]
        };
        kafka.committed("in")[1 - held_by as usize] > 0
            && ends.iter().all(|&end| end > 0)
            && instance.active_tasks().iter().all(is_read)
    });
    wait_until("the slow task is named", || {
        let holds = instance.time_holds();
        holds.iter().any(|it| it.task == holder && *it.topic == kafka.name(REPARTITION))
    });
    assert_eq!(kafka.results(), []);
}

/// The partition of `in` that the other one of two instances has.
fn partition_of_other(kafka: &Kafka, instance: &Instance) -> i32 {
    let mut own = Vec::new();
    wait_until("each has a task of each kind", || {
        own = instance.active_tasks();
        own.len() == 2
            && own[0].sub_topology != own[1].sub_topology
            && instance.state() == State::CaughtUp
            && instance.placements(DEADLINE).wait().unwrap().len() == 4
    });
    1 - own.iter().find(|it| *it.sub_topology == kafka.name("in")).unwrap().partition
}

#[test]
fn a_partition_that_races_makes_no_record_of_another_late() {
    let kafka = Kafka::any(2);
    let mut slow = kafka.producer(true, Compression::None);
    kafka.send_with(&mut slow, "in", backlog(1));
    kafka.send(backlog(0));
    let instance = kafka.start(regrouping, &kafka.config());
    wait_for_race(&kafka, &instance, 1);
    block_on(slow.commit()).unwrap();
    expect_backlogs(&kafka, 2);
    wait_until("nothing holds time", || instance.time_holds().is_empty());
    assert_eq!(instance.counts().late, 0);
}

#[test]
fn time_waits_for_a_paused_instance() {
    let kafka = Kafka::any(2);
    let [fast, slow] = [(); 2].map(|()| kafka.start(regrouping, &kafka.config()));
    let partition = partition_of_other(&kafka, &fast);
    slow.pause();
    kafka.send(backlog(partition));
    kafka.send(backlog(1 - partition));
    wait_for_race(&kafka, &fast, partition);
    slow.resume();
    expect_backlogs(&kafka, 2);
}

#[test]
fn time_waits_for_an_instance_that_is_down() {
    let program = Program::new(|| child_app(regrouping)?.run());
    let kafka = Kafka::embedded(2);
    let variables = kafka.variables(regrouping);
    let fast = kafka.start(regrouping, &kafka.config().handover_timeout(millis(0)));
    let slow = program.spawn(&variables);
    let partition = partition_of_other(&kafka, &fast);
    slow.kill();
    kafka.send(backlog(partition));
    kafka.send(backlog(1 - partition));
    wait_for_race(&kafka, &fast, partition);
    let _slow = program.spawn(&variables);
    expect_backlogs(&kafka, 2);
}

#[test]
fn windows_close_though_a_partition_has_never_had_a_record() {
    let kafka = Kafka::any(3);
    kafka.send(backlog(1));
    let _instance = kafka.start(regrouping, &kafka.config());
    expect_backlogs(&kafka, 1);
}

/// Beside [`regrouping`], and sharing nothing with it, a flow from `live` to `live-out`.
fn with_a_live_flow(names: &Names) -> Topology {
    let topology = regrouping(names);
    let live = topology.stream(timed_topic(names.name("live"))).group_by(|key, _| key.clone());
    let counts = live.window(TEN_SECONDS).count(Store::<String, i64>::new("live")).final_results();
    counts.map(|window, count| (window.key, count)).to(names.name("live-out"));
    topology
}

#[test]
fn the_times_of_an_unrelated_flow_lift_no_floor() {
    let kafka = Kafka::any(2);
    kafka.create("live", 1, &[]);
    kafka.create("live-out", 1, &[]);
    let instance = kafka.start(with_a_live_flow, &kafka.config());
    let later = [timed("a", 3_600_000), timed("a", 3_610_000)];
    let mut plain = kafka.producer(false, Compression::None);
    kafka.send_with(&mut plain, "live", later);
    wait_until("the live flow has closed a window", || !kafka.read("live-out").is_empty());
    // By the second, a survey has seen those times while `in` was caught up.
    kafka.send_with(&mut plain, "live", [timed("a", 3_620_000)]);
    wait_until("it has closed another", || kafka.read("live-out").len() == 2);

    let mut slow = kafka.producer(true, Compression::None);
    kafka.send_with(&mut slow, "in", backlog(1));
    kafka.send(backlog(0));
    wait_for_race(&kafka, &instance, 1);
    block_on(slow.commit()).unwrap();
    expect_backlogs(&kafka, 2);
}
