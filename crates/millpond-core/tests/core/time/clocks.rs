//! What moves a clock, and what must not.

use std::time::Duration;

use millpond_core::processor::Timers;
use millpond_core::testing::{TestDriver, TestError, TestRecord};
use millpond_core::{
    Clock, Dedup, ErrorPolicy, Hopping, Sessions, Sliding, Store, Topic, Topology, Tumbling,
    Windowed, millis, minutes, seconds,
};

use super::{WINDOWS, assert_windows, one_partition, sums};
use crate::{COUNTS, NUMBERS, assert_says, read_timed, s, send_at, sorted};

const NOW: i64 = 1_800_000_000_000;
const HOUR: i64 = 3_600_000;

type Fault = fn(&mut TestDriver) -> Result<(), TestError>;
const FAULTS: [Fault; 3] = [TestDriver::restart, TestDriver::crash, TestDriver::crash_and_wipe];

fn summing(input: Topic<String, i64>, size_ms: u64) -> Topology {
    let topology = Topology::new();
    sums(topology.stream(input), "sums", size_ms).to(WINDOWS);
    topology
}

#[test]
fn a_closed_window_stays_closed_after_a_restart() {
    for fault in FAULTS {
        let mut driver = one_partition(&summing(NUMBERS, 10_000));
        [1_000, 25_000]
            .into_iter()
            .for_each(|time| send_at(&mut driver, &NUMBERS, s("a"), 1, time));
        driver.commit().unwrap();
        fault(&mut driver).unwrap();
        [2_000, 45_000]
            .into_iter()
            .for_each(|time| send_at(&mut driver, &NUMBERS, s("a"), 1, time));
        assert_windows(&mut driver, &[("a", 0, 1), ("a", 20_000, 1)]);
        assert_eq!(driver.counts().late, 1);
    }
}

#[test]
fn a_new_owner_closes_windows_and_fires_timers_of_keys_that_it_never_sees() {
    const TIMERS: Timers<String> = Timers::new("timers", Clock::Event);
    let topology = summing(NUMBERS, 10);
    let alarm = topology.stream(NUMBERS).processor("alarm", TIMERS);
    let alarm = alarm.on_timer(TIMERS, |key, time, _, out| out.forward(key, time));
    alarm.process(|key, _, timers, out| timers.set(&key, out.timestamp() + 20)).to(COUNTS);

    let mut driver = one_partition(&topology);
    send_at(&mut driver, &NUMBERS, s("a"), 7, 1);
    driver.commit().unwrap();
    driver.crash_and_wipe().unwrap();
    send_at(&mut driver, &NUMBERS, s("b"), 1, 100);
    assert_windows(&mut driver, &[("a", 0, 7)]);
    assert_eq!(driver.read(&COUNTS).unwrap(), [(s("a"), 21)]);
    assert_eq!(
        driver.store::<_, _, Vec<_>>("sums").unwrap(),
        [(Windowed::new(s("b"), 100), 1_i64)]
    );
    assert_eq!(driver.store::<_, _, Vec<_>>("timers").unwrap(), [(s("b"), 120_i64)]);
}

#[test]
fn an_invalid_time_in_a_value_moves_no_clock() {
    let timed = NUMBERS.event_time(|_, &time| (time != 0).then_some(time));
    let topology = Topology::new();
    sums(topology.stream(timed).map_values(|_| 1), "sums", 60_000).to(WINDOWS);
    for outlier in [NOW + 24 * HOUR, NOW + HOUR + 1, i64::MAX, i64::MIN, -1, 0] {
        let builder = || TestDriver::builder(&topology).clock_ms(NOW);
        let error = builder().build().unwrap().send(&NUMBERS, s("a"), outlier).unwrap_err();
        assert_says(
            error,
            &["offset 0", if outlier > 0 { "hour ahead" } else { "missing or negative" }],
        );

        let mut driver = builder().error_policy(ErrorPolicy::Skip).build().unwrap();
        driver.send(&NUMBERS, s("a"), outlier).unwrap();
        for second in 1..=10 {
            driver.send(&NUMBERS, s("a"), NOW - HOUR + 1000 * second).unwrap();
            FAULTS[second as usize % 3](&mut driver).unwrap();
        }
        driver.finish().unwrap();
        assert_windows(&mut driver, &[("a", NOW - HOUR, 10)]);
        assert_eq!((driver.counts().skipped, driver.counts().late), (1, 0));
    }
}

/// Each step that goes by event time, with every span set to `span`.
fn every_timed_step(span: Duration) -> Topology {
    const TIMERS: Timers<String> = Timers::new("timers", Clock::Event);
    let topology = Topology::new();
    let groups = || topology.stream(NUMBERS).group_by_key();
    let windows = [Tumbling::of(span), Hopping::of(span, span / 2), Sliding::of(span)];
    for (name, windows) in ["tumbling", "hopping", "sliding"].into_iter().zip(windows) {
        let counts = groups().window(windows.grace(span)).count(name).final_results();
        counts.map(move |_, count| (s(name), count)).to(COUNTS);
    }
    let sessions = groups().sessions(Sessions::with_gap(span).grace(span)).count("sessions");
    sessions.final_results().map(|_, count| (s("sessions"), count)).to(COUNTS);
    let counts = groups().count(Store::new("expiring").time_to_live(Clock::Event, span));
    counts.suppress("waiting", span).to(COUNTS);
    topology.stream(NUMBERS).dedup("seen", Dedup::within(span).grace(span)).to(COUNTS);
    topology
        .stream(NUMBERS)
        .processor("own", (TIMERS, Store::<String, i64>::new("recent").windows(span)))
        .on_timer(TIMERS, |key, time, _, out| out.forward(key, time))
        .every(Clock::Event, span, |_, _, _| Ok(()))
        .every(Clock::Wall, span, |_, _, _| Ok(()))
        .process(|key, value, (timers, recent), out| {
            timers.set(&key, i64::MAX)?;
            recent.put(&key, out.timestamp(), &value)
        })
        .to(COUNTS);
    topology
}

#[test]
fn every_timed_step_refuses_an_invalid_timestamp() {
    let topology = every_timed_step(minutes(1));
    let mut driver =
        TestDriver::builder(&topology).error_policy(ErrorPolicy::Skip).build().unwrap();
    for time in [-1, i64::MIN, i64::MAX, driver.clock_ms() + HOUR + 1] {
        send_at(&mut driver, &NUMBERS, s("a"), 1, time);
    }
    driver.finish().unwrap();
    assert_eq!(driver.read(&COUNTS).unwrap(), []);
    assert_eq!(driver.counts().skipped, 4 * 7);
    assert!(driver.store_sizes().unwrap().values().all(|size| size.changelog_length == 0));
}

#[test]
fn the_longest_spans_do_not_overflow() {
    let topology = every_timed_step(Duration::MAX);
    let mut driver = TestDriver::builder(&topology).idle_timeout(Duration::MAX).build().unwrap();
    for time in [driver.clock_ms(), 0] {
        send_at(&mut driver, &NUMBERS, s("a"), 7, time);
        driver.restart().unwrap();
    }
    driver.finish().unwrap();
    driver.crash_and_wipe().unwrap();
    let expected = [
        ("a", 2),
        ("a", 7),
        ("hopping", 2),
        ("sessions", 2),
        ("sliding", 1),
        ("sliding", 2),
        ("tumbling", 2),
    ];
    assert_eq!(sorted(driver.read(&COUNTS).unwrap()), expected.map(|(key, count)| (s(key), count)));
}

#[test]
fn a_record_a_little_ahead_counts_but_moves_the_clock_only_to_the_present() {
    let mut driver = TestDriver::builder(&summing(NUMBERS, 1000)).clock_ms(NOW).build().unwrap();
    [NOW + HOUR, NOW].into_iter().for_each(|time| send_at(&mut driver, &NUMBERS, s("a"), 1, time));
    assert_windows(&mut driver, &[]);
    driver.finish().unwrap();
    assert_windows(&mut driver, &[("a", NOW, 1), ("a", NOW + HOUR, 1)]);
}

#[test]
fn waiting_inputs_are_merged_by_the_times_in_their_values() {
    let inputs =
        ["left", "right"].map(|name| Topic::<String, i64>::new(name).event_time(|_, &it| it));
    let topology = Topology::new();
    topology.stream_all(inputs.clone()).to(COUNTS);
    let mut driver = one_partition(&topology);
    for (input, time) in [(0, 10), (0, 40), (1, 20), (1, 30), (1, 50)] {
        send_at(&mut driver, &inputs[input], s("a"), time, 100 - time);
    }
    // All five are then waiting at once.
    driver.crash().unwrap();
    assert_eq!(read_timed(&mut driver, &COUNTS), [10, 20, 30, 40, 50].map(|it| (s("a"), it, it)));
}

#[test]
fn an_idle_timeout_closes_windows_on_a_quiet_topic() {
    let topology = summing(NUMBERS, 10_000);
    let mut patient = one_partition(&topology);
    let mut driver = TestDriver::builder(&topology).idle_timeout(seconds(5)).build().unwrap();
    for driver in [&mut patient, &mut driver] {
        send_at(driver, &NUMBERS, s("a"), 1, 1_000);
        for _ in 0..8 {
            driver.advance_clock(seconds(1)).unwrap();
        }
        assert_windows(driver, &[]);
        driver.advance_clock(seconds(1)).unwrap();
    }
    assert_windows(&mut patient, &[]);
    assert_windows(&mut driver, &[("a", 0, 1)]);

    // With nothing left to close, the clock stops again.
    (0..60).for_each(|_| driver.advance_clock(seconds(1)).unwrap());
    send_at(&mut driver, &NUMBERS, s("a"), 2, 15_000);
    driver.finish().unwrap();
    assert_windows(&mut driver, &[("a", 10_000, 2)]);
}

#[test]
fn records_that_keep_coming_put_off_the_idle_timeout() {
    let topology = summing(NUMBERS, 10);
    let mut driver = TestDriver::builder(&topology).idle_timeout(seconds(5)).build().unwrap();
    for _ in 0..5 {
        send_at(&mut driver, &NUMBERS, s("a"), 1, 1);
        driver.advance_clock(millis(4_999)).unwrap();
    }
    assert_windows(&mut driver, &[]);
    driver.advance_clock(seconds(1)).unwrap();
    assert_windows(&mut driver, &[("a", 0, 5)]);
}

#[test]
fn the_end_of_the_input_moves_each_clock_no_further_than_its_last_window() {
    let mut driver = TestDriver::new(&summing(NUMBERS, 10)).unwrap();
    let send = |driver: &mut TestDriver, key, time, partition| {
        driver
            .send_record(&NUMBERS, TestRecord::new(s(key), 1).at(time).partition(partition))
            .unwrap();
    };
    send(&mut driver, "a", 15, 0);
    send(&mut driver, "b", 500, 1);
    driver.finish().unwrap();
    driver.finish().unwrap();
    assert_windows(&mut driver, &[("a", 10, 1), ("b", 500, 1)]);

    for (key, time, partition) in [("a", 19, 0), ("a", 20, 0), ("a", 21, 0), ("c", 0, 2)] {
        send(&mut driver, key, time, partition);
        assert_windows(&mut driver, &[]);
    }
    driver.finish().unwrap();
    assert_windows(&mut driver, &[("a", 20, 2), ("c", 0, 1)]);
    assert_eq!(driver.counts().late, 1);
}
