//! A table from a topic: restored from that topic, or from a changelog, and from one to the other.

use std::fs;

use millpond::{Clock, Emit, ErrorKind, ErrorPolicy, Store, Topology, hours, seconds};
use millpond_broker::{Action, ApiKey, Gate};

use crate::harness::*;

/// A copy that had run ahead of the committed offset would see no change, and write nothing.
fn showing_changes(names: &Names) -> Topology {
    let topology = Topology::new();
    let table = topology.table(text_topic(names, ROWS), NAMES);
    table.to_stream(Emit::OnChange).to(names.name("out"));
    topology
}

fn entries(instance: &Instance) -> u64 {
    instance.store_sizes().get(NAMES.name()).map_or(0, |size| size.entries)
}

/// Leaves the changelog as the only place that has the rows.
fn empty_the_topic(kafka: &Kafka) {
    kafka.configure(ROWS, "cleanup.policy", "delete");
    kafka.delete_below(ROWS, kafka.ends(ROWS)[0]);
}

#[test]
fn a_compacted_topic_is_restored_up_to_the_committed_offset_and_needs_no_changelog() {
    let kafka = Kafka::any(1).with_rows(COMPACTED);
    let config = kafka.config();
    kafka.send_rows(&[("a", "1"), ("b", "1")]);
    kafka.run(showing_changes, &config);
    kafka.send_rows(&[("a", "1"), ("b", "2"), ("c", "1")]);
    assert_eq!(kafka.run(showing_changes, &kafka.config()).restored(), 2);
    // The first disk is three records behind, and then none.
    for (restored, row) in [(3, "2"), (0, "3")] {
        kafka.send_rows(&[("c", row), ("a", "1")]);
        assert_eq!(kafka.run(showing_changes, &config).restored(), restored);
    }
    assert_eq!(kafka.passed(), ["a", "b", "b", "c", "c", "c"]);
    assert!(!kafka.has_topic(NAMES_CHANGELOG));
}

#[test]
fn a_restore_can_end_in_the_middle_of_a_batch() {
    let kafka = Kafka::any(1).with_rows(COMPACTED);
    kafka.send_rows(&[("a", "1"), ("b", "1"), ("c", "1"), ("a", "1")]);
    kafka.commit_offset(ROWS, 2, "");
    kafka.run(showing_changes, &kafka.config());
    assert_eq!(kafka.passed(), ["c"]);
}

#[test]
fn a_standby_follows_the_committed_offset_and_takes_over() {
    let kafka = Kafka::any(1).with_rows(COMPACTED);
    let config = || kafka.config().standbys(1);
    kafka.send_rows(&[("a", "1"), ("b", "1")]);
    let owner = kafka.start(showing_changes, &config());
    owner.drain();
    owner.pause();
    kafka.send_rows(&[("c", "1")]);
    let standby = kafka.start(showing_changes, &config());
    standby.wait_for_tasks(0, 1);
    wait_until("the standby has restored", || standby.restored() > 0);
    assert_eq!((standby.restored(), entries(&standby)), (2, 2));

    owner.resume();
    wait_until("the standby has followed", || entries(&standby) == 3);
    owner.pause();
    kafka.send_rows(&[("a", "1"), ("b", "2"), ("d", "1")]);
    owner.close();
    standby.wait_for_tasks(1, 0);
    standby.finish();
    assert_eq!(kafka.passed(), ["a", "b", "c", "b", "d"]);
    assert_eq!(standby.restored(), 2, "it kept its copy");
}

#[test]
fn an_undecodable_row_is_treated_alike_live_and_in_a_restore() {
    for settings in [COMPACTED, &[]] {
        let kafka = Kafka::any(1).with_rows(settings);
        let skipping = || kafka.config().error_policy(ErrorPolicy::Skip);
        kafka.send_to(ROWS, [record("a", "good"), record("a", b"\xff"), record("b", b"\xff")]);
        let phrases = ["offset 1", "cannot be decoded", "error.policy=skip"];
        let live = kafka.start(enriching, &kafka.config()).failure();
        assert_error(&live, ErrorKind::Record, &phrases);

        for skipped in [2, 0] {
            let instance = kafka.start(enriching, &skipping());
            assert_eq!(kafka.ask(&instance, ["a", "b"]), ["good", MISS]);
            instance.close();
            assert_eq!(instance.counts().skipped, skipped);
        }
        if settings == COMPACTED {
            let restoring = kafka.start(enriching, &kafka.config()).failure();
            assert_eq!(restoring.to_string(), live.to_string());
        }
    }
}

fn assert_gets_a_whole_changelog(change: impl FnOnce(&Kafka) -> Store<String, String>) {
    let kafka = Kafka::any(1).with_rows(COMPACTED);
    let config = kafka.config();
    kafka.send_to(ROWS, [record("a", "1"), record("b", "1"), record("c", "1"), deletion("b")]);
    kafka.run(enriching, &config);
    assert!(!kafka.has_topic(NAMES_CHANGELOG));

    let build = enriching_in(change(&kafka));
    kafka.send_rows(&[("c", "2")]);
    kafka.run(&build, &config);
    assert_eq!(kafka.table(NAMES_CHANGELOG, text), rows([("a", "1"), ("c", "2")]));

    kafka.send_rows(&[("d", "1")]);
    kafka.run(&build, &config);
    assert_eq!(kafka.read(NAMES_CHANGELOG).len(), 4, "it is filled once");
    empty_the_topic(&kafka);
    let wiped = kafka.start(&build, &kafka.config());
    kafka.send(["a", "b", "c", "d"].map(|key| record(key, "")));
    wiped.finish();
    assert_eq!(kafka.answers(), rows([("a", "1"), ("b", MISS), ("c", "2"), ("d", "1")]));
}

#[test]
fn a_table_whose_topic_starts_to_delete_gets_a_whole_changelog() {
    assert_gets_a_whole_changelog(|kafka| {
        kafka.configure(ROWS, "cleanup.policy", "compact,delete");
        NAMES
    });
}

#[test]
fn so_does_one_that_gets_a_time_to_live() {
    assert_gets_a_whole_changelog(|_| NAMES.time_to_live(Clock::Wall, hours(1)));
}

#[test]
fn so_does_one_that_gets_versions() {
    assert_gets_a_whole_changelog(|_| NAMES.versioned(hours(1)));
}

#[test]
fn a_changelog_stays_in_use_when_the_topic_becomes_compacted() {
    let kafka = Kafka::any(1).with_rows(&[]);
    kafka.send_rows(&[("a", "1")]);
    kafka.run(enriching, &kafka.config());
    kafka.delete_below(ROWS, 1);
    kafka.configure(ROWS, "cleanup.policy", "compact");
    kafka.send_rows(&[("b", "1")]);
    let wiped = kafka.start(enriching, &kafka.config());
    assert_eq!(kafka.ask(&wiped, ["a", "b"]), ["1", "1"]);
    assert_eq!(kafka.table(NAMES_CHANGELOG, text), rows([("a", "1"), ("b", "1")]));
}

#[test]
fn an_instance_that_runs_on_takes_up_a_changelog_that_another_has_created() {
    let kafka = Kafka::any(2).with_rows(COMPACTED);
    let keys = || (0..20).map(|key| key.to_string());
    kafka.send_to(ROWS, keys().map(|key| record(key, "1")));
    let old = kafka.start(enriching, &kafka.config());
    old.drain();

    kafka.configure(ROWS, "cleanup.policy", "compact,delete");
    let new = kafka.start(enriching, &kafka.config());
    new.wait_for_tasks(1, 0);
    wait_until("it has filled its partition", || !kafka.read(NAMES_CHANGELOG).is_empty());
    new.close();
    old.wait_for_tasks(2, 0);
    kafka.send_to(ROWS, keys().map(|key| deletion(&key)));
    old.finish();

    kafka.catch_up(enriching, &kafka.config());
    assert_eq!(kafka.table(NAMES_CHANGELOG, text), [].into());
}

/// Holds the first write to the changelog that follows a commit of earlier ones.
fn hold_second_commit(kafka: &Kafka) -> Gate {
    let (gate, changelog) = (Gate::new(), kafka.name(NAMES_CHANGELOG));
    let (held, mut step) = (gate.clone(), 0);
    kafka.broker().intercept(move |request| {
        let is_write = request.api == ApiKey::Produce && request.topics.contains(&changelog);
        let is_next = if step == 1 { request.api == ApiKey::EndTxn } else { is_write };
        step += usize::from(is_next);
        if is_next && step == 3 { Action::HoldRequest(held.clone()) } else { Action::Pass }
    });
    gate
}

#[test]
fn a_changelog_that_was_half_filled_at_a_kill_is_filled_again() {
    const COUNT: usize = 400;
    let program = Program::new(|| child_app(enriching)?.run());
    let kafka = Kafka::embedded(1).with_rows(COMPACTED);
    kafka.send_to(ROWS, (0..COUNT).map(|key| record(key.to_string(), format!("{key:>10000}"))));
    kafka.run(enriching, &kafka.config());

    kafka.configure(ROWS, "cleanup.policy", "delete");
    let (disk, mut variables) = (kafka.new_disk(), kafka.variables(enriching));
    variables.push(("MILLPOND_STATE_DIR", disk.display().to_string()));
    variables.push(("MILLPOND_MEMORY_MAX_BYTES", (16 << 20).to_string()));
    let (gate, child) = (hold_second_commit(&kafka), program.spawn(&variables));
    assert!(gate.wait_until_reached(DEADLINE));
    child.kill();
    let logged = kafka.broker().committed_records(&kafka.name(NAMES_CHANGELOG)).len();
    assert!((1..COUNT).contains(&logged), "{logged} rows were logged");

    // The process id stays, so that no timeout must pass.
    fs::remove_dir_all(disk.join(&kafka.id).join("stores")).unwrap();
    kafka.send_to(ROWS, [deletion("0")]);
    kafka.run(enriching, &kafka.config().state_dir(disk));
    empty_the_topic(&kafka);
    kafka.send((0..COUNT).map(|key| order(key.to_string())));
    kafka.run(enriching, &kafka.config());
    let mut answers = kafka.answers();
    assert_eq!(answers.remove("0").unwrap(), MISS);
    assert_eq!(answers.iter().filter(|(key, row)| *key == row.trim()).count(), COUNT - 1);
}

#[test]
fn a_time_to_live_holds_after_a_wipe() {
    let build = |names: &Names| {
        let store = NAMES.time_to_live(Clock::Event, seconds(10));
        enriching_from(names, |topology, _| topology.table(timed_topic(names.name(ROWS)), store))
    };
    let kafka = Kafka::any(1).with_rows(COMPACTED);
    let rounds = [
        (vec![("a", "0"), ("b", "5000")], ["0", "5000"]),
        (vec![("c", "10000")], [MISS, "5000"]),
        (vec![], [MISS, "5000"]),
        (vec![("c", "15000")], [MISS, MISS]),
    ];
    for (rows, expected) in rounds {
        kafka.send_rows(&rows);
        let wiped = kafka.start(build, &kafka.config());
        assert_eq!(kafka.ask(&wiped, ["a", "b"]), expected);
    }
    assert_eq!(kafka.table(NAMES_CHANGELOG, text), rows([("c", "15000")]));
}
