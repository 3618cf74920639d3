//! One application passes from Java to Millpond and back, by the steps in `docs/from-java.md`.
//!
//! This needs Java and real Kafka, so it runs only when asked: `.ci/run test_real_kafka`.

mod model;
mod shop;
mod stage;

use std::env;
use std::time::{SystemTime, UNIX_EPOCH};

use millpond::hours;
use millpond_conformance::Java;

use crate::model::Model;
use crate::shop::{FIRST_HOPS, TRIMMED};
use crate::stage::Stage;

const KAFKA: &str = "MILLPOND_TEST_KAFKA";

#[test]
fn nothing_is_lost_or_repeated_between_java_and_millpond() {
    let (Ok(bootstrap), Some(_)) = (env::var(KAFKA), env::var_os(Java::CLASSPATH)) else {
        return eprintln!("skipped, because {KAFKA} and {} are not both set", Java::CLASSPATH);
    };
    // Recent, since brokers delete from Java's window changelogs by the wall clock.
    let start = SystemTime::now().duration_since(UNIX_EPOCH).unwrap() - hours(1);
    let model = &mut Model::starting_at(start.as_millis() as i64);
    let stage = &mut Stage::new(bootstrap);

    send_rounds(stage, model);
    stage.start_java("Suppress");
    catch_up(stage, model);
    stop_midway(stage, model);
    let java_retentions = TRIMMED.map(|changelog| stage.retention(changelog));

    model.late_visits();
    send_rounds(stage, model);
    stage.start_millpond();
    catch_up(stage, model);
    for changelog in TRIMMED {
        stage.wait_until(&format!("{changelog} is trimmed"), |stage| stage.is_trimmed(changelog));
        assert_eq!(stage.retention(changelog), i64::MAX.to_string());
    }
    stop_midway(stage, model);

    for (changelog, retention) in TRIMMED.iter().zip(&java_retentions) {
        stage.set_retention(changelog, retention);
    }
    send_rounds(stage, model);
    stage.start_java("OnClose");
    catch_up(stage, model);
    stop_midway(stage, model);

    // This time Millpond finds its own old stores on the disk.
    model.late_visits();
    send_rounds(stage, model);
    model.close_windows();
    stage.send(model.take_input());
    stage.start_millpond();
    catch_up(stage, model);
    stage.stop();

    assert_eq!(stage.records("settled"), model.settled());
    assert_eq!(stage.records("visits-on-close"), model.closed_visits());
    assert_eq!(stage.records("visits-suppressed"), model.closed_visits());
}

/// Enough for some rows of each window store to expire.
fn send_rounds(stage: &mut Stage, model: &mut Model) {
    (0..4).for_each(|_| model.round());
    stage.send(model.take_input());
}

fn catch_up(stage: &mut Stage, model: &Model) {
    stage.drain();
    assert_eq!(stage.rows("order-counts"), model.counts());
    assert_eq!(stage.rows("labels"), model.labels());
}

/// Stops with an order halfway through, so that the next side must read what this one wrote.
fn stop_midway(stage: &mut Stage, model: &mut Model) {
    model.last_order();
    stage.send(model.take_input());
    stage.wait_until("the application has paused", Stage::is_paused);
    stage.stop();
    for topic in FIRST_HOPS {
        assert!(stage.has_unread(topic), "{topic} has nothing to hand over");
    }
}
