//! Timers and punctuation.

use std::collections::BTreeMap;

use fastrand::Rng;
use millpond_core::processor::Timers;
use millpond_core::{Clock, Topology, millis};

use super::trial::{Trial, each_seed};
use crate::{COUNTS, NUMBERS, read_timed, s};

const CANCEL: i64 = -1;
const SNOOZE_MS: i64 = 7;

/// A timer for a multiple of five sets itself again when it fires.
#[derive(Default)]
struct Model {
    timers: BTreeMap<String, i64>,
    out: Vec<(String, i64, i64)>,
}

impl Model {
    fn fire(&mut self, now: i64) {
        while let Some((time, key)) = self.timers.iter().map(|(key, &it)| (it, key.clone())).min()
            && time <= now
        {
            self.timers.remove(&key);
            self.timers.extend((time % 5 == 0).then(|| (key.clone(), time + SNOOZE_MS)));
            self.out.push((format!("fired {key}"), time, time));
        }
    }
}

fn check(clock: Clock, keys: u32, reach: i64, records: u32, rng: &mut Rng) {
    let (topology, timers) = (Topology::new(), Timers::<String>::new("timers", clock));
    topology
        .stream(NUMBERS)
        .processor("alarm", timers.clone())
        .on_timer(timers, |key, time, timers, out| {
            if time % 5 == 0 {
                timers.set(&key, time + SNOOZE_MS)?;
            }
            out.forward(format!("fired {key}"), time)
        })
        .process(|key, time, timers, out| {
            out.forward(key.clone(), timers.get(&key)?.unwrap_or(CANCEL))?;
            if time == CANCEL { timers.cancel(&key) } else { timers.set(&key, time) }
        })
        .to(COUNTS);

    let (mut trial, mut model, mut now) = (Trial::start(&topology, rng), Model::default(), 0);
    for number in 0..records {
        let (key, timestamp) = (rng.u32(..keys).to_string(), trial.next_time(20));
        if clock == Clock::Event {
            now = timestamp.max(now);
        } else if number % 4 == 0 {
            now = trial.wait(rng.u64(..12));
            model.fire(now);
        }
        let time = if rng.u8(..8) == 0 { CANCEL } else { (now + rng.i64(-5..reach)).max(0) };
        model.out.push((key.clone(), model.timers.remove(&key).unwrap_or(CANCEL), timestamp));
        model.timers.extend((time != CANCEL).then(|| (key.clone(), time)));
        model.fire(now);
        trial.send(&NUMBERS, key, time, timestamp);
    }
    assert_eq!(read_timed(&mut trial.driver, &COUNTS), model.out);
    assert_eq!(trial.driver.store::<_, _, BTreeMap<String, i64>>("timers").unwrap(), model.timers);
}

#[test]
fn timers_by_event_time_match_the_model() {
    each_seed(30, |rng| check(Clock::Event, 8, 30, 100, rng));
}

#[test]
fn timers_by_the_wall_clock_match_the_model() {
    each_seed(30, |rng| check(Clock::Wall, 8, 30, 100, rng));
}

#[test]
fn more_timers_than_are_queued_in_memory_match_the_model() {
    each_seed(2, |rng| check(Clock::Event, 1200, 2500, 1200, rng));
}

#[test]
fn punctuation_by_event_time_runs_once_for_each_multiple_that_is_reached() {
    each_seed(30, |rng| {
        let (topology, intervals) = (Topology::new(), [rng.i64(1..10), rng.i64(10..40)]);
        let mut processor = topology.stream(NUMBERS).processor("ticks", ());
        for interval in intervals {
            processor =
                processor.every(Clock::Event, millis(interval as u64), move |_, (), out| {
                    out.forward(s("tick"), interval)
                });
        }
        processor.process(|key, value, (), out| out.forward(key, value)).to(COUNTS);

        let (mut trial, mut expected, mut clock) = (Trial::start(&topology, rng), vec![], -1_i64);
        for _ in 0..60 {
            let time = trial.next_time(20);
            expected.push((s("record"), 0, time));
            let due = intervals.into_iter().filter(|&it| time / it > clock.div_euclid(it));
            expected.extend(due.map(|interval| (s("tick"), interval, time)));
            clock = clock.max(time);
            trial.send(&NUMBERS, s("record"), 0, time);
        }
        assert_eq!(read_timed(&mut trial.driver, &COUNTS), expected);
    });
}
