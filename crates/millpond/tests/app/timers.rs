//! Processors' timers, punctuation and hooks.

use std::sync::Arc;

use millpond::processor::Timers;
use millpond::{Clock, Store, TaskId, Topology};
use parking_lot::Mutex;

use crate::harness::*;

/// Counts windows, and fires a timer five seconds after each key's last record.
fn windows_and_timers(names: &Names) -> Topology {
    const QUIET: Timers<String> = Timers::new("quiet", Clock::Event);
    reading_timed(names, |input| {
        count_to_out(names, input.clone(), COUNTS);
        let processor = input.processor("watch", QUIET);
        processor
            .on_timer(QUIET, |key, time, _, out| out.forward(key, time - *ZERO))
            .process(|key, _, quiet, out| quiet.set(&key, out.timestamp() + 5_000))
            .to(names.name("out"));
    })
}

#[test]
fn a_new_owner_closes_fires_and_expires_for_a_key_that_it_never_sees() {
    let program = Program::new(|| child_app(windows_and_timers)?.run());
    let kafka = Kafka::embedded(1);
    let mut variables = kafka.variables(windows_and_timers);
    variables.push(("MILLPOND_SESSION_TIMEOUT_MS", "1000".to_owned()));
    let owner = program.spawn(&variables);
    kafka.send_timed(&[("a", 1_000)]);
    kafka.wait_until_consumed();
    owner.kill();

    let heir = kafka.start(windows_and_timers, &kafka.config());
    kafka.send_timed(&[("b", 25_000)]);
    kafka.expect_results(&[("a@0", 1), ("a", 6_000)]);
    assert_eq!(Vec::from_iter(kafka.table("quiet-changelog", drop).into_keys()), ["b"]);
    wait_until("the window has left the changelog", || kafka.start_of(CHANGELOG) > 0);
    heir.close();
    assert!(kafka.read(CHANGELOG).iter().all(|it| it.key.as_ref().unwrap().starts_with(b"b")));
}

/// Each record's value is the wall-clock time at which its key comes out.
fn reminding(names: &Names) -> Topology {
    const DUE: Timers<String> = Timers::new("due", Clock::Wall);
    reading(names, |input| {
        let processor = input.processor("remind", DUE);
        processor
            .on_timer(DUE, |key, time, _, out| {
                out.forward(key, i64::from(out.wall_clock() >= time))
            })
            .process(|key, time, due, _| due.set(&key, time.parse().unwrap()))
            .to(names.name("out"));
    })
}

#[test]
fn wall_clock_timers_fire_once_with_no_input_and_outlive_a_disk() {
    let kafka = Kafka::any(2);
    let first = kafka.start(reminding, &kafka.config());
    first.drain();
    kafka.send_timed(&[("soon", now_ms() + 100), ("later", now_ms() + 700), ("never", i64::MAX)]);
    wait_until("one has fired", || !kafka.results().is_empty());
    first.finish();
    let _second = kafka.start(reminding, &kafka.config());
    kafka.expect_results(&[("soon", 1), ("later", 1)]);
}

#[test]
fn punctuation_by_the_wall_clock_commits_with_no_input() {
    let ticking = |names: &Names| {
        reading(names, |input| {
            let processor = input.processor("tick", Store::<String, i64>::new("ticks"));
            let processor = processor.every(Clock::Wall, millis(10), |_, ticks, out| {
                let key = "ticks".to_owned();
                let count = ticks.get(&key)?.unwrap_or(0) + 1;
                ticks.put(&key, &count)?;
                out.forward(key, count)
            });
            processor.process(|_, _, _, _| Ok(())).to(names.name("out"));
        })
    };
    let kafka = Kafka::any(1);
    for _ in 0..2 {
        let (before, instance) = (kafka.results().len(), kafka.start(ticking, &kafka.config()));
        wait_until("it has ticked", || kafka.results().len() >= before + 5);
        instance.close();
    }
    let ticks = &kafka.numbers()["ticks"];
    assert!(ticks.iter().copied().eq(1..=ticks.len() as i64), "{ticks:?}");
}

#[test]
fn hooks_run_around_each_stay_of_a_task() {
    let calls = Arc::<Mutex<Vec<_>>>::default();
    let hooked = |names: &Names| {
        let (starts, closes) = (Arc::clone(&calls), Arc::clone(&calls));
        reading(names, |input| {
            let processor = input.processor("hooks", Store::<String, i64>::new("starts"));
            let processor = processor.on_start(move |task: &TaskId, store| {
                let count = store.get(&String::new())?.unwrap_or(0) + 1;
                starts.lock().push((task.partition, format!("start {count}")));
                store.put(&String::new(), &count)
            });
            processor
                .on_close(move |task| closes.lock().push((task.partition, "close".to_owned())))
                .process(|key, value, _, out| out.forward(key, value))
                .to(names.name("out"));
        })
    };
    let kafka = Kafka::any(2);
    let first = kafka.start(hooked, &kafka.config());
    wait_until("both have started", || calls.lock().len() == 2);
    let second = kafka.start(hooked, &kafka.config());
    wait_until("one has moved", || calls.lock().len() == 4);
    first.close();
    wait_until("the other has moved", || calls.lock().len() == 6);
    second.close();
    for partition in 0..2 {
        let calls = calls.lock().clone().into_iter().filter(|it| it.0 == partition);
        assert_eq!(Vec::from_iter(calls.map(|it| it.1)), ["start 1", "close", "start 2", "close"]);
    }
}
