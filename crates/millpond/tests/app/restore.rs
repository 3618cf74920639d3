//! Rebuilding stores from changelogs, whatever those hold.

use std::collections::BTreeMap;

use millpond::{Compression, ErrorKind, OffsetReset, State};
use millpond_broker::{Action, ApiKey, Compaction, NewRecord, Record, ResponseError};

use crate::harness::*;

/// Counts five records of `k0`, and gives the changelog's last row.
fn count_five(kafka: &Kafka) -> Record {
    (0..5).for_each(|_| kafka.send_keys(1));
    kafka.run(numbering, &kafka.config());
    kafka.read(CHANGELOG).pop().unwrap()
}

#[track_caller]
fn assert_an_empty_disk_counts_on(kafka: &Kafka) {
    kafka.send_keys(1);
    assert!(kafka.run(numbering, &kafka.config()).restored() > 0);
    kafka.assert_numbered();
}

#[test]
fn it_ends_at_a_transaction_marker() {
    let kafka = Kafka::any(1);
    let last = count_five(&kafka);
    assert!(kafka.ends(CHANGELOG)[0] > last.offset + 1);
    assert_an_empty_disk_counts_on(&kafka);
}

#[test]
fn it_waits_out_an_open_transaction_and_leaves_out_its_aborted_writes() {
    let kafka = Kafka::any(1);
    let last = count_five(&kafka);
    let mut producer = kafka.producer(true, Compression::None);
    kafka.send_with(&mut producer, CHANGELOG, [Record { value: None, ..last }]);
    kafka.send_keys(1);
    let instance = kafka.start(numbering, &kafka.config());
    wait_until("the rest is restored", || !instance.progress().is_empty());
    assert_eq!(instance.state(), State::Restoring);
    block_on(producer.reset()).unwrap();
    instance.finish();
    kafka.assert_numbered();
}

#[test]
fn it_ends_at_an_aborted_transaction() {
    let kafka = Kafka::any(1);
    let last = count_five(&kafka);
    let mut producer = kafka.producer(true, Compression::None);
    kafka.send_with(&mut producer, CHANGELOG, [Record { value: None, ..last }]);
    block_on(producer.reset()).unwrap();
    assert_an_empty_disk_counts_on(&kafka);
}

#[test]
fn it_ends_where_the_broker_has_removed_the_last_marker() {
    for version in TRANSACTION_VERSIONS {
        let kafka = Kafka::with_transaction_version(version, 1);
        let last = count_five(&kafka);
        let mut producer = kafka.producer(true, Compression::None);
        kafka.send_with(&mut producer, CHANGELOG, [Record { value: None, ..last }]);
        block_on(producer.reset()).unwrap();
        kafka.broker().compact(&kafka.name(CHANGELOG), Compaction::default().remove_markers());
        assert_an_empty_disk_counts_on(&kafka);
    }
}

#[test]
fn a_fetch_that_passes_the_noted_end_is_applied_in_order() {
    let kafka = Kafka::embedded(1);
    kafka.send((0..2_000).map(|key| record(key.to_string(), "old")));
    kafka.send_pairs(&[("a", "1"), ("b", "2")]);
    kafka.run(editing(false), &kafka.config());
    let newer = kafka.read("rows-changelog").into_iter().filter(|it| it.key == Some(b"b".into()));
    let newer = newer.map(|it| it.value).next().unwrap();

    let gate = kafka.hold(ApiKey::Fetch, "rows-changelog");
    let instance = kafka.start(editing(false), &kafka.config());
    assert!(gate.wait_until_reached(DEADLINE));
    let appended = [(b"a", None), (b"a", newer.as_deref()), (b"b", None)];
    let appended = appended.map(|(key, value)| NewRecord::new(Some(key), value));
    kafka.broker().append_all(&kafka.name("rows-changelog"), appended);
    gate.release();
    kafka.send_pairs(&[("a", "show"), ("b", "show"), ("1999", "show")]);
    instance.finish();
    let shown = kafka.read("out").into_iter().skip(2_002);
    let shown = shown.filter_map(|it| Some((text(it.key?), text(it.value?))));
    assert_eq!(BTreeMap::from_iter(shown), rows([("a", "2"), ("1999", "old")]));
}

#[test]
fn retention_that_overtakes_it_stops_the_app_and_names_the_gap() {
    let kafka = Kafka::embedded(1);
    kafka.send_keys(100);
    kafka.run(numbering, &kafka.config());
    kafka.send_keys(100);
    let gate = kafka.hold(ApiKey::Fetch, CHANGELOG);
    let instance = kafka.start(numbering, &kafka.config().offset_reset(OffsetReset::Latest));
    assert!(gate.wait_until_reached(DEADLINE));
    kafka.broker().advance_log_start(&kafka.name(CHANGELOG), 0, 40);
    gate.release();
    let phrases = ["40 records", CHANGELOG, "from offset 0 to 40", "new application id"];
    assert_error(&instance.failure(), ErrorKind::DataLoss, &phrases);
    assert_eq!(kafka.committed("in"), [100]);
}

#[test]
fn rebalances_in_the_middle_of_it_lose_nothing() {
    let kafka = Kafka::embedded(8);
    kafka.send_keys(3_000);
    kafka.run(numbering, &kafka.config());
    kafka.send_keys(3_000);
    let before = kafka.committed("in");

    let gate = kafka.hold(ApiKey::Fetch, CHANGELOG);
    let instances = [(); 4].map(|()| {
        let instance = kafka.start(numbering, &kafka.config().handover_timeout(millis(0)));
        wait_until("it has work", || !instance.progress().is_empty());
        instance
    });
    assert!(gate.wait_until_reached(DEADLINE));
    instances[0].close();
    assert_eq!(kafka.committed("in"), before, "no input is processed before its state is ready");
    gate.release();
    wait_until("all have a share", || {
        instances[1..].iter().all(|it| (2..=3).contains(&it.active_tasks().len()))
    });
    instances[1].drain();
    kafka.assert_numbered();
}

#[test]
fn deletions_are_restored_on_disk_and_in_memory() {
    for is_in_memory in [false, true] {
        let kafka = Kafka::any(1);
        let instance = kafka.start(editing(is_in_memory), &kafka.config());
        let edits: [&[_]; 4] = [
            &[("a", "1"), ("b", "2")],
            &[("b", "delete")],
            &[("b", "3"), ("c", "4")],
            &[("c", "delete")],
        ];
        for commit in edits {
            kafka.send_pairs(commit);
            instance.drain();
        }
        instance.close();
        assert_eq!(kafka.read("rows-changelog").iter().filter(|it| it.value.is_none()).count(), 2);

        kafka.send_pairs(&[("a", "show"), ("b", "show"), ("c", "show")]);
        kafka.run(editing(is_in_memory), &kafka.config());
        assert_eq!(kafka.table("out", text), rows([("a", "1"), ("b", "3")]));
    }
}

#[test]
fn a_copy_older_than_tombstone_retention_is_rebuilt() {
    let kafka = Kafka::embedded(1);
    let settings = [("cleanup.policy", "compact"), ("delete.retention.ms", "1")];
    kafka.create("rows-changelog", 1, &settings);
    let (a, b) = (kafka.config(), kafka.config());
    kafka.send_pairs(&[("k", "1"), ("other", "1")]);
    kafka.run(editing(false), &a);
    kafka.send_pairs(&[("k", "delete"), ("later", "2")]);
    kafka.run(editing(false), &b);
    kafka.broker().compact(&kafka.name("rows-changelog"), Compaction::default().drop_tombstones());
    assert_eq!(kafka.read("rows-changelog").len(), 2, "nothing is left of k");

    kafka.send_pairs(&[("k", "show"), ("other", "show"), ("later", "show")]);
    assert_says(&kafka.run(editing(false), &a).log(), &["delete.retention.ms"]);
    assert_eq!(kafka.table("out", text), rows([("other", "1"), ("later", "2")]));
}

#[test]
fn a_copy_of_a_truncated_changelog_is_rebuilt_even_if_the_log_has_grown_back() {
    let kafka = Kafka::embedded(1);
    let config = kafka.config();
    kafka.send_pairs(&[("k", "kept")]);
    kafka.run(editing(false), &config);
    let end = kafka.ends("rows-changelog")[0];
    kafka.send_pairs(&[("k", "lost")]);
    kafka.run(editing(false), &config);
    kafka.broker().truncate(&kafka.name("rows-changelog"), 0, end);
    kafka.send_keys(10);
    kafka.run(editing(false), &kafka.config());

    kafka.send_pairs(&[("k", "show")]);
    assert_says(&kafka.run(editing(false), &config).log(), &["changelog was truncated"]);
    assert_eq!(kafka.table("out", text)["k"], "kept");
}

#[test]
fn a_copy_of_another_changelog_is_not_used() {
    let kafka = Kafka::embedded(1);
    let config = kafka.config();
    kafka.send_keys(1);
    kafka.run(numbering, &config);
    kafka.broker().delete_topic(&kafka.name(CHANGELOG));
    kafka.send_keys(1);
    assert_says(&kafka.run(numbering, &config).log(), &["not the topic that it came from"]);
    assert_eq!(kafka.numbers(), rows([("k0", [1, 1])]));
}

#[test]
fn state_behind_a_repartition_is_refused_without_its_offsets_even_before_any_purge() {
    let kafka = Kafka::embedded(1);
    let no_purge = kafka.broker().intercept(|request| match request.api {
        ApiKey::DeleteRecords => Action::Fail(ResponseError::TopicAuthorizationFailed),
        _ => Action::Pass,
    });
    kafka.send_lines(10);
    assert_says(&kafka.run(word_count, &kafka.config()).log(), &["keep growing"]);
    assert!(no_purge.fired() > 0);
    kafka.broker().expire_offsets(&kafka.id);
    let error = kafka.start(word_count, &kafka.config()).failure();
    assert_error(&error, ErrorKind::DataLoss, &[REPARTITION, "has no offset"]);
    kafka.assert_words_counted();
}

#[test]
fn state_whose_offsets_have_expired_is_refused() {
    let kafka = Kafka::any(2);
    let config = kafka.config();
    kafka.send_keys(10);
    kafka.run(numbering, &config);
    block_on(kafka.client.delete_group(&kafka.id)).unwrap();
    for config in [config, kafka.config().offset_reset(OffsetReset::Earliest)] {
        let error = kafka.start(numbering, &config).failure();
        let phrases = [CHANGELOG, "has no offset", "twice", "--reset-offsets"];
        assert_error(&error, ErrorKind::DataLoss, &phrases);
    }
    kafka.assert_numbered();
}
