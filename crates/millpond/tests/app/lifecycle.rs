//! The handle and listeners, from start to stop, and through hangs and outages.

use std::sync::mpsc;
use std::thread;

use millpond::{Emit, ErrorKind, Event, State};
use millpond_broker::{Action, ApiKey, Gate};
use parking_lot::Mutex;

use crate::harness::*;

#[test]
fn listeners_hear_each_state_each_task_and_the_restore() {
    let kafka = Kafka::any(1);
    kafka.send_keys(500);
    kafka.run(numbering, &kafka.config());
    let end = kafka.read(CHANGELOG).len() as u64;
    let instance = kafka.start(numbering, &kafka.config());
    instance.reach(State::CaughtUp);
    let running = instance.active_tasks();
    instance.close();

    use State::*;
    assert_eq!(instance.states(), [Restoring, Running, CaughtUp, Stopping, Stopped]);
    let progress = instance.progress();
    let (first, last) = (&progress[0], progress.last().unwrap());
    assert!(first.restored == 0 && first.remaining >= end && first.time_left.is_none());
    assert!(last.restored >= end && last.remaining == 0 && last.time_left == Some(millis(0)));
    let moves = instance.events().into_iter().filter_map(|event| match event {
        Event::TaskAssigned { task, .. } => Some(("assigned", task)),
        Event::TaskRevoked { task, .. } => Some(("revoked", task)),
        _ => None,
    });
    assert_eq!(Vec::from_iter(moves), ["assigned", "revoked"].map(|it| (it, running[0].clone())));
}

#[test]
fn a_listener_that_panics_stops_the_app() {
    let kafka = Kafka::embedded(1);
    let app = kafka.app(copying, &kafka.config()).on_event(|_| panic!("not listening"));
    let instance = Instance::start(app);
    assert_error(&instance.failure(), ErrorKind::Closure, &["listener", "not listening"]);
    wait_until("other listeners hear of it", || instance.states().contains(&State::Failed));
}

#[test]
fn a_paused_instance_keeps_its_tasks_and_takes_no_records() {
    let kafka = Kafka::any(2);
    let instance = kafka.start(numbering, &kafka.config());
    instance.pause();
    kafka.send_keys(10);
    instance.wait_for_tasks(2, 0);
    let error = instance.drained(millis(300)).wait().unwrap_err();
    assert_error(&error, ErrorKind::Timeout, &["did not process its input", "paused"]);
    assert!(instance.is_paused() && kafka.read("out").is_empty());
    instance.resume();
    instance.finish();
    kafka.assert_numbered();
}

#[test]
fn the_handle_works_inside_tokio_awaited_or_blocking() {
    let kafka = Kafka::any(1);
    kafka.send_keys(10);
    let app = kafka.app(numbering, &kafka.config());
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let task = runtime.spawn(async move {
        let handle = app.start()?;
        handle.reached(State::Running, DEADLINE).await?;
        handle.drained(DEADLINE).wait()?;
        handle.stop().await
    });
    runtime.block_on(task).unwrap().unwrap();
    kafka.assert_numbered();
}

#[test]
fn every_wait_ends_with_the_error_of_an_app_that_fails() {
    let kafka = Kafka::any(1);
    kafka.send([record("k", b"\xff")]);
    let instance = kafka.start(numbering, &kafka.config());
    let outcomes = [
        block_on(instance.drained(std::time::Duration::MAX)),
        block_on(instance.reached(State::CaughtUp, FOR_EVER)),
        block_on(instance.placements(FOR_EVER)).map(drop),
        block_on(instance.locate(COUNTS, &String::new(), FOR_EVER)).map(drop),
        block_on(instance.stop()),
    ];
    for outcome in outcomes {
        assert_error(&outcome.unwrap_err(), ErrorKind::Record, &["cannot be decoded"]);
    }
}

#[test]
fn a_stop_needs_no_cluster_while_starting() {
    let kafka = Kafka::embedded(1);
    kafka.broker().stop_node(1);
    let instance = kafka.start(numbering, &kafka.config().api_timeout(FOR_EVER));
    assert_eq!(instance.state(), State::Starting);
    block_on(instance.stop()).unwrap();
    assert_error(&instance.drained(DEADLINE).wait().unwrap_err(), ErrorKind::Stopped, &["stopped"]);
}

#[test]
fn dropping_the_handle_stops_the_app_and_frees_its_disk() {
    let kafka = Kafka::embedded(1);
    let config = kafka.config().session_timeout(FOR_EVER);
    let handle = kafka.app(numbering, &config).start().unwrap();
    handle.reached(State::CaughtUp, DEADLINE).wait().unwrap();
    drop(handle);
    wait_until("the disk is free", || kafka.app(numbering, &config).clean_up().is_ok());
    wait_until("it has left", || kafka.broker().group_members(&kafka.id).is_empty());
}

#[test]
fn a_closure_that_hangs_is_named_and_its_task_goes_to_another_instance() {
    let kafka = Kafka::any(1);
    let (_keep_hanging, released) = mpsc::channel::<()>();
    let released = Mutex::new(released);
    let line = line!() + 3;
    let hanging = |names: &Names| {
        let hang = move |_: &String, _: &String| _ = released.lock().recv();
        reading(names, |input| number_to_out(names, input.inspect(hang), COUNTS))
    };
    kafka.send_keys(5);
    let config = kafka.config().session_timeout(FOR_EVER).close_timeout(FOR_EVER);
    let stuck = kafka.start(hanging, &config.hang_timeout(millis(500)));
    let phrases = ["`inspect`", &format!("lifecycle.rs:{line}:"), "max.poll.interval.ms"];
    assert_error(&stuck.failure(), ErrorKind::Closure, &phrases);
    kafka.run(numbering, &kafka.config());
    kafka.assert_numbered();
}

#[test]
fn many_slow_records_are_not_a_hang_even_during_a_seal() {
    let kafka = Kafka::embedded(1);
    kafka.send_keys(150);
    let slow = |names: &Names| {
        reading(names, |input| {
            let counts = input.group_by_key().count(COUNTS).to_stream(Emit::Latest);
            counts.inspect(|_, _| thread::sleep(millis(10))).to(names.name("out"));
        })
    };
    kafka.run(slow, &kafka.config().hang_timeout(millis(800)));
    kafka.assert_numbered();
}

#[test]
fn an_outage_longer_than_every_timeout_is_waited_out() {
    for version in TRANSACTION_VERSIONS {
        let kafka = Kafka::with_transaction_version(version, 2);
        let short = millis(2_000);
        let config = kafka.config().session_timeout(short).transaction_timeout(short);
        let config = config.request_timeout(short).api_timeout(short).metadata_max_age(millis(100));
        let instance = kafka.start(numbering, &config);
        kafka.send_keys(50);
        instance.drain();

        // The cluster goes in the middle of a commit.
        let gate = Gate::new();
        kafka.broker().intercept_next(ApiKey::TxnOffsetCommit, Action::HoldRequest(gate.clone()));
        kafka.send_keys(50);
        assert!(gate.wait_until_reached(DEADLINE));
        let outage = kafka.broker().intercept(|_| Action::Disconnect);
        kafka.broker().restart_node(1);
        gate.release();
        wait_until("the timeouts have passed", || {
            let broker = kafka.broker();
            instance.log().contains("trying again")
                && broker.group_members(&kafka.id).is_empty()
                && broker.open_transactions().is_empty()
        });
        assert!(outage.fired() > 0);
        outage.remove();
        kafka.send_keys(50);
        instance.finish();
        kafka.assert_numbered();
    }
}

#[test]
fn a_stop_keeps_its_deadline_when_the_last_commit_cannot_end_and_frees_its_disk() {
    let kafka = Kafka::embedded(1);
    let config = kafka.config().request_timeout(FOR_EVER).api_timeout(FOR_EVER);
    let instance = kafka.start(numbering, &config.clone().close_timeout(millis(100)));
    instance.reach(State::CaughtUp);
    let gate = Gate::new();
    kafka.broker().intercept_next(ApiKey::EndTxn, Action::HoldRequest(gate.clone()));
    kafka.send_keys(10);
    assert!(gate.wait_until_reached(DEADLINE));
    let error = block_on(instance.stop()).unwrap_err();
    assert_error(&error, ErrorKind::Timeout, &["close.timeout.ms", "nothing is lost"]);
    kafka.run(numbering, &config);
    kafka.assert_numbered();
}

#[test]
fn a_record_that_waits_for_kafka_is_not_a_hang() {
    let kafka = Kafka::embedded(1);
    let fan_out = |names: &Names| {
        let copies = |value| std::iter::repeat_n(value, 300);
        reading(names, |input| input.flat_map_values(copies).to(names.name("out")))
    };
    let gate = kafka.hold(ApiKey::Produce, "out");
    kafka.send([record("k", "x".repeat(10_000))]);
    let config = kafka.config().memory_max_bytes(16 << 20).hang_timeout(millis(1_000));
    let instance = kafka.start(fan_out, &config);
    assert!(gate.wait_until_reached(DEADLINE));
    let error = instance.reached(State::Failed, millis(2_000)).wait().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Timeout);
    gate.release();
    instance.finish();
    assert_eq!(kafka.read("out").len(), 300);
}
