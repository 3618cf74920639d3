//! Internal topics, and topics that change.

use millpond::{ErrorKind, OffsetReset, State, Topic, Topology};
use millpond_broker::{Action, ApiKey, Broker, Cluster};
use millpond_kafka::OffsetQuery;

use crate::harness::*;

#[test]
fn internal_topics_are_as_wide_as_the_input_and_keep_what_they_must() {
    let kafka = Kafka::any(3);
    kafka.run(word_count, &kafka.config());
    assert_eq!((kafka.info(CHANGELOG).partitions, kafka.info(REPARTITION).partitions), (3, 3));
    assert_eq!(kafka.settings(CHANGELOG)["cleanup.policy"], "compact");
    let repartition = kafka.settings(REPARTITION);
    let kept = ["cleanup.policy", "retention.ms", "retention.bytes"].map(|it| &*repartition[it]);
    assert_eq!(kept, ["delete", "-1", "-1"]);
}

#[test]
fn internal_topics_get_the_replicas_of_the_best_input_unless_configured() {
    for (configured, expected) in [(None, 3), (Some(2), 2)] {
        let kafka = Kafka::embedded_with(Broker::builder().nodes(3), 1);
        kafka.broker().create_topic(&kafka.name("safe"), 1);
        let build = |names: &Names| {
            let topology = word_count(names);
            let safe = Topic::<String, String>::named(names.name("safe"));
            topology.stream(safe).for_each(|_, _| {});
            topology
        };
        kafka.run(
            build,
            &configured.into_iter().fold(kafka.config(), |it, n| it.replication_factor(n)),
        );
        assert_eq!(kafka.info("in").replicas, 1);
        assert_eq!([CHANGELOG, REPARTITION].map(|it| kafka.info(it).replicas), [expected; 2]);
    }
}

#[test]
fn more_replicas_than_brokers_are_refused() {
    let kafka = Kafka::any(1);
    let error = kafka.start(numbering, &kafka.config().replication_factor(99_i16)).failure();
    assert_error(&error, ErrorKind::Kafka, &[CHANGELOG, "no more replicas than"]);
}

#[test]
fn settings_that_would_lose_data_are_refused_with_the_command_that_mends_them() {
    let kafka = Kafka::any(1);
    kafka.run(word_count, &kafka.config());
    for (topic, setting, harmful, needed) in [
        (CHANGELOG, "cleanup.policy", "compact,delete", "compact"),
        (CHANGELOG, "message.timestamp.type", "LogAppendTime", "CreateTime"),
        (REPARTITION, "retention.ms", "60000", "-1"),
        (REPARTITION, "cleanup.policy", "compact", "delete"),
    ] {
        kafka.configure(topic, setting, harmful);
        let error = kafka.start(word_count, &kafka.config()).failure();
        let remedy = format!("--topic {} --add-config {setting}={needed}", kafka.name(topic));
        assert_error(&error, ErrorKind::Topology, &[harmful, &remedy]);
        kafka.configure(topic, setting, needed);
    }
}

#[test]
fn a_repartition_topic_is_purged_up_to_its_committed_offset() {
    let kafka = Kafka::any(2);
    kafka.send_lines(100);
    let instance = kafka.start(word_count, &kafka.config().purge_interval(millis(20)));
    instance.drain();
    wait_until("it is purged", || {
        let starts = kafka.offsets(REPARTITION, OffsetQuery::Earliest);
        starts == kafka.committed(REPARTITION) && starts.iter().sum::<i64>() >= 500
    });
    assert_eq!(kafka.offsets("in", OffsetQuery::Earliest), [0, 0], "the user's topics are kept");
    kafka.assert_words_counted();
}

#[test]
fn nothing_is_purged_before_its_commit_has_ended() {
    let kafka = Kafka::embedded(1);
    let instance = kafka.start(word_count, &kafka.config().purge_interval(millis(1)));
    kafka.send_lines(10);
    instance.drain();
    let gate = kafka.hold(ApiKey::Produce, CHANGELOG);
    kafka.send([record("one epoch", "word ".repeat(100))]);
    assert!(gate.wait_until_reached(DEADLINE));
    let start = || kafka.offsets(REPARTITION, OffsetQuery::Earliest);
    wait_until("the purge catches up", || start() == kafka.committed(REPARTITION));
    assert_eq!(kafka.read(REPARTITION).len(), 100);
    gate.release();
    instance.finish();
    kafka.assert_words_counted();
}

#[test]
fn a_gap_in_a_repartition_topic_is_never_reset_away() {
    let kafka = Kafka::any(1);
    kafka.send_lines(10);
    kafka.run(word_count, &kafka.config());
    assert_eq!(kafka.read(REPARTITION), [], "stopping purges too");
    let mut producer = kafka.producer(false, millpond::Compression::None);
    kafka.send_with(&mut producer, REPARTITION, [record("unread", "unread")]);
    kafka.delete_below(REPARTITION, kafka.ends(REPARTITION)[0]);
    let config = kafka.config().offset_reset(OffsetReset::Earliest);
    let phrases = [REPARTITION, "deleted before they were read", "new application id"];
    assert_error(&kafka.start(word_count, &config).failure(), ErrorKind::DataLoss, &phrases);
}

#[test]
fn added_partitions_are_picked_up_where_no_state_depends_on_them() {
    let kafka = Kafka::any(1);
    let instance = kafka.start(word_count, &kafka.config().metadata_max_age(millis(50)));
    kafka.send_lines(20);
    instance.drain();
    kafka.grow("in", 3);
    kafka.send_lines(30);
    instance.drain();
    assert_eq!(instance.active_tasks().len(), 3 + 1);
    kafka.assert_words_counted();
}

#[test]
fn latest_does_not_skip_the_first_records_of_an_added_partition() {
    let kafka = Kafka::any(1);
    let config = kafka.config().offset_reset(OffsetReset::Latest).metadata_max_age(millis(500));
    let instance = kafka.start(copying, &config);
    instance.reach(State::CaughtUp);
    kafka.grow("in", 3);
    kafka.send_keys(30);
    instance.drain();
    assert_eq!(kafka.read("out").len(), 30);
}

#[test]
fn partitions_added_under_state_stop_the_app_and_every_restart() {
    let kafka = Kafka::any(2);
    let config = kafka.config().metadata_max_age(millis(50));
    let instance = kafka.start(numbering, &config);
    kafka.send_keys(10);
    instance.drain();
    kafka.grow("in", 3);
    let phrases = ["built over 2 partitions", "now has 3", "To keep the state", "partitions(2)"];
    assert_error(&instance.failure(), ErrorKind::Topology, &phrases);
    assert_error(&kafka.start(numbering, &config).failure(), ErrorKind::Topology, &phrases);

    let remedy = |names: &Names| {
        let as_before = millpond::Repartition::new("as-before").partitions(2);
        reading(names, |input| number_to_out(names, input.repartition(as_before), COUNTS))
    };
    kafka.send_keys(10);
    kafka.run(remedy, &config);
    kafka.assert_numbered();
}

#[test]
fn a_changelog_recreated_under_a_running_app_stops_it() {
    let kafka = Kafka::embedded(1);
    let instance = kafka.start(numbering, &kafka.config().metadata_max_age(millis(50)));
    kafka.send_keys(1);
    instance.drain();
    kafka.broker().delete_topic(&kafka.name(CHANGELOG));
    kafka.create(CHANGELOG, 1, &[("cleanup.policy", "compact")]);
    assert_error(&instance.failure(), ErrorKind::DataLoss, &[CHANGELOG, "was deleted"]);
}

#[test]
fn a_narrower_input_that_grows_joins_the_tasks_that_already_run() {
    let kafka = Kafka::any(1);
    kafka.create("wide", 3, &[]);
    let both = |names: &Names| {
        let topology = Topology::new();
        let inputs = ["in", "wide"].map(|it| Topic::<String, String>::named(names.name(it)));
        topology.stream_all(inputs).to(names.name("out"));
        topology
    };
    let instance = kafka.start(both, &kafka.config().metadata_max_age(millis(50)));
    instance.reach(State::CaughtUp);
    kafka.grow("in", 3);
    kafka.send_keys(30);
    instance.drain();
    assert_eq!(kafka.read("out").len(), 30);
}

#[test]
fn an_input_recreated_under_a_running_app_stops_it() {
    for version in TRANSACTION_VERSIONS {
        let kafka = Kafka::with_transaction_version(version, 1);
        let instance = kafka.start(copying, &kafka.config().metadata_max_age(millis(50)));
        kafka.send_keys(5);
        instance.drain();
        kafka.broker().delete_topic(&kafka.name("in"));
        kafka.create("in", 1, &[]);
        assert_error(&instance.failure(), ErrorKind::DataLoss, &[&kafka.name("in"), "was deleted"]);
    }
}

#[test]
fn a_changelog_that_has_to_be_created_for_an_app_with_a_past_is_warned_of() {
    let kafka = Kafka::any(1);
    kafka.send_keys(1);
    kafka.run(copying, &kafka.config());
    let log = kafka.run(numbering, &kafka.config()).log();
    assert_says(&log, &["WARN", &kafka.name(CHANGELOG), "its store starts empty"]);
}

#[test]
fn a_topic_that_the_broker_lists_a_moment_late_is_found() {
    let kafka = Kafka::embedded(1);
    let (cluster, late) = (Cluster::clone(kafka.broker()), kafka.name("in"));
    cluster.delete_topic(&late);
    let mut lookups = 0;
    kafka.broker().intercept(move |request| {
        if request.api == ApiKey::Metadata && request.topics.contains(&late) {
            lookups += 1;
            if lookups == 3 {
                cluster.create_topic(&late, 1);
            }
        }
        Action::Pass
    });
    kafka.run(word_count, &kafka.config());
    assert_eq!(kafka.info(REPARTITION).partitions, 1);
}
