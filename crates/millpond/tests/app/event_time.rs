//! Event clocks across restarts, kills and bad timestamps.

use std::collections::BTreeSet;

use millpond::{Emit, ErrorKind, ErrorPolicy, Topology};
use millpond_broker::{Action, ApiKey, Gate};

use crate::harness::*;

#[test]
fn a_closed_window_stays_closed_after_a_restart() {
    for is_wiped in [false, true] {
        let kafka = Kafka::any(1);
        let config = kafka.config();
        kafka.send_timed(&[("a", 1_000), ("a", 25_000)]);
        kafka.catch_up(windowing, &config);
        kafka.send_timed(&[("a", 2_000), ("a", 45_000)]);
        let second = kafka.catch_up(windowing, &if is_wiped { kafka.config() } else { config });
        kafka.expect_results(&[("a@0", 1), ("a@20000", 1)]);
        assert_eq!(second.counts().late, 1);
    }
}

#[test]
fn a_time_far_ahead_is_bad_input_and_moves_no_clock() {
    let tomorrow = now_ms() - *ZERO + 86_400_000;
    for (outlier, build) in [(tomorrow, windowing as fn(&_) -> _), (i64::MAX, regrouping)] {
        let kafka = Kafka::any(1);
        let skipping = kafka.config().error_policy(ErrorPolicy::Skip);
        kafka.send_timed(&[("a", outlier)]);
        let error = kafka.start(build, &kafka.config()).failure();
        assert_error(&error, ErrorKind::Record, &["more than an hour ahead"]);

        kafka.send((0..5).map(|time| timed("a", time)));
        assert_eq!(kafka.run(build, &skipping).counts().skipped, 1);
        kafka.send((5..10).chain([10_000]).map(|time| timed("a", time)));
        let _restarted = kafka.start(build, &skipping);
        kafka.expect_results(&[("a@0", 10)]);
    }
}

fn deduplicating_changes(names: &Names) -> Topology {
    reading_timed(names, |input| {
        let latest = input.dedup("seen", DEDUP_WINDOW).group_by_key();
        let latest = latest.reduce("latest", |latest, value| *latest = value);
        latest.to_stream(Emit::OnChange).to(names.name("out"));
    })
}

#[test]
fn at_least_once_never_takes_a_record_for_its_own_duplicate() {
    let program = Program::new(|| child_app(deduplicating_changes)?.run());
    let kafka = Kafka::embedded(1);
    let mut variables = kafka.variables(deduplicating_changes);
    variables.push(("MILLPOND_PROCESSING_GUARANTEE", "at_least_once".to_owned()));
    let (mut child, mut sent) = (program.spawn(&variables), BTreeSet::new());
    for topic in ["out", "latest-changelog", SEEN] {
        for hold in [Action::HoldRequest, Action::HoldReply] {
            let (gate, name) = (Gate::new(), kafka.name(topic));
            let mut action = Some(hold(gate.clone()));
            kafka.broker().intercept(move |request| {
                let is_wanted = request.api == ApiKey::Produce && request.topics.contains(&name);
                action.take_if(|_| is_wanted).unwrap_or(Action::Pass)
            });
            let id = format!("id{}", sent.len());
            kafka.send_timed(&[(&id, 0), (&id, 1)]);
            sent.insert(id);
            assert!(gate.wait_until_reached(DEADLINE), "{topic}");
            child.kill();
            child = program.spawn(&variables);
            kafka.wait_until_consumed();
            assert_eq!(BTreeSet::from_iter(kafka.passed()), sent, "killed at {topic}");
        }
    }
}
