//! Several instances, and tasks that move between them.

use std::collections::BTreeSet;
use std::thread;

use millpond::{ErrorKind, Event, State, Store};
use millpond_broker::{Action, ApiKey, Gate};

use crate::harness::*;

#[test]
fn instances_share_the_work_as_they_come_and_go() {
    let kafka = Kafka::any(6);
    let last = kafka.under_load(|| {
        let first = kafka.start(numbering, &kafka.config());
        first.wait_for_tasks(6, 0);
        let second = kafka.start(numbering, &kafka.config().workers(2));
        second.wait_for_tasks(4, 0);
        let third = kafka.start(numbering, &kafka.config().workers(3));
        third.wait_for_tasks(3, 0);
        third.drain();
        for leaver in [first, second] {
            wait_until("it has done some work", || leaver.counts().processed > 0);
            leaver.close();
            assert!(!leaver.log().contains("WARN"));
        }
        third
    });
    last.finish();
    kafka.assert_numbered();
}

#[test]
fn a_task_that_goes_to_its_standby_and_back_never_uses_stale_rows() {
    let kafka = Kafka::any(2);
    let config = || kafka.config().standbys(1).commit_interval(millis(50));
    let (a, b) = (kafka.start(numbering, &config()), config());
    kafka.under_load(|| {
        for _ in 0..2 {
            a.wait_for_tasks(2, 0);
            a.drain();
            let b = kafka.start(numbering, &b);
            b.wait_for_tasks(1, 1);
            wait_until("it has done some work", || b.counts().processed > 0);
            b.close();
        }
    });
    a.finish();
    kafka.assert_numbered();
}

#[test]
fn a_standby_takes_over_from_a_vanished_owner_with_no_restore() {
    let kafka = Kafka::embedded(1);
    let config = |id| kafka.config().standbys(1).instance_id(id);
    let owner = config("owner").session_timeout(millis(3_000)).transaction_timeout(FOR_EVER);
    let owner = kafka.start(numbering, &owner);
    kafka.send_keys(1_000);
    owner.drain();
    let standby = kafka.start(numbering, &config("standby"));
    standby.wait_for_tasks(0, 1);
    wait_until("the standby has caught up", || standby.restored() >= 1_000);
    let before = standby.restored();

    // The owner freezes with a transaction open.
    let (frozen, mut is_frozen) = (Gate::new(), false);
    let gate = frozen.clone();
    kafka.broker().intercept(move |request| {
        let is_owner = request.client_id.ends_with("-owner");
        is_frozen |= is_owner && request.api == ApiKey::EndTxn;
        if is_owner && is_frozen { Action::HoldRequest(gate.clone()) } else { Action::Pass }
    });
    kafka.send_keys(10);
    assert!(frozen.wait_until_reached(DEADLINE));
    standby.wait_for_tasks(1, 0);
    standby.drain();
    assert!(standby.restored() - before < 20, "it passes only the aborted transaction");

    frozen.release();
    owner.wait_for_tasks(0, 1);
    kafka.send_keys(10);
    standby.drain();
    kafka.assert_numbered();
}

#[test]
fn a_task_stays_and_works_until_a_joining_instance_has_caught_up() {
    let kafka = Kafka::embedded(2);
    let config = || kafka.config().acceptable_recovery_lag(0);
    let owner = kafka.start(numbering, &config());
    kafka.send_keys(100);
    owner.drain();
    let gate = kafka.hold(ApiKey::Fetch, CHANGELOG);
    let joiner = kafka.start(numbering, &config());
    assert!(gate.wait_until_reached(DEADLINE));
    kafka.send_keys(100);
    wait_until("the owner has done all the work", || owner.counts().processed == 200);
    assert_eq!(owner.active_tasks().len(), 2);

    gate.release();
    joiner.wait_for_tasks(1, 0);
    kafka.send_keys(100);
    owner.drain();
    kafka.assert_numbered();
    let (moved, heir) = (&joiner.active_tasks()[0], joiner.instance_id());
    assert_says(&owner.log(), &[&format!("giving up task {moved}: it is handed to {heir}")]);
    let is_revoked = |event: &&Event| matches!(event, Event::TaskRevoked { .. });
    wait_until("one task is revoked", || owner.events().iter().filter(is_revoked).count() == 1);
}

#[test]
fn a_stopping_instance_works_until_its_heir_has_caught_up() {
    let kafka = Kafka::embedded(1);
    let config = || kafka.config().acceptable_recovery_lag(0).handover_timeout(FOR_EVER);
    let leaver = kafka.start(numbering, &config());
    kafka.send_keys(100);
    leaver.drain();
    let heir = kafka.start(numbering, &config());
    heir.wait_for_tasks(0, 0);
    let gate = kafka.hold(ApiKey::Fetch, CHANGELOG);
    thread::scope(|scope| {
        scope.spawn(|| leaver.close());
        assert!(gate.wait_until_reached(DEADLINE));
        kafka.send_keys(100);
        heir.drain();
        assert_eq!((leaver.state(), heir.counts().processed), (State::Stopping, 0));
        gate.release();
    });
    kafka.send_keys(100);
    heir.drain();
    kafka.assert_numbered();
}

#[test]
fn instances_that_stop_together_wait_for_no_heir() {
    let kafka = Kafka::any(4);
    let config = || kafka.config().handover_timeout(FOR_EVER);
    let instances = [(); 2].map(|()| kafka.start(numbering, &config()));
    instances.iter().for_each(|instance| instance.wait_for_tasks(2, 0));
    kafka.send_keys(100);
    instances[0].drain();
    for stopped in instances.each_ref().map(|instance| instance.stop()) {
        block_on(stopped).unwrap();
    }
    kafka.assert_numbered();
}

#[test]
fn any_instance_can_say_where_each_task_and_key_lives() {
    let kafka = Kafka::any(4);
    let instances = ["east", "west"].map(|zone| {
        let config = kafka.config().standbys(1).zone(zone).instance_id(zone);
        kafka.start(numbering, &config.advertised_address(format!("{zone}.invalid:80")))
    });
    instances.iter().for_each(|instance| instance.wait_for_tasks(2, 2));
    let placements = instances[0].placements(DEADLINE).wait().unwrap();
    assert_eq!(instances[1].placements(DEADLINE).wait().unwrap(), placements);
    for instance in &instances {
        for task in instance.active_tasks() {
            let (active, id) = (&placements[&task].active, instance.instance_id());
            assert_eq!((&*active.id, active.zone.as_deref()), (id, Some(id)));
            assert_eq!(active.address, Some(format!("{id}.invalid:80")));
            assert!(matches!(&placements[&task].standbys[..], [standby] if standby.id != id));
        }
    }

    kafka.send_keys(12);
    let mut found = BTreeSet::new();
    for record in kafka.read("in") {
        let key = text(record.key.unwrap());
        let placement = instances[0].locate(COUNTS, &key, DEADLINE).wait().unwrap();
        assert_eq!(placement.task.partition, record.partition);
        found.insert(placement.active.id);
    }
    assert_eq!(found.len(), 2);

    let unknown = Store::<String, i64>::new("unknown");
    let error = instances[0].locate(unknown, &String::new(), DEADLINE).wait().unwrap_err();
    assert_error(&error, ErrorKind::Topology, &["no store \"unknown\""]);
}
