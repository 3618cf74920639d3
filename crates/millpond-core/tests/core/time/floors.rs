//! Clocks behind topics that the application writes itself.

use std::collections::BTreeMap;

use millpond_core::processor::Timers;
use millpond_core::testing::{TestDriver, TestRecord};
use millpond_core::{Clock, Dedup, Emit, Stream, Topic, Topology, millis, seconds};

use super::{WINDOWS, assert_windows, sums};
use crate::{NUMBERS, s, send_at};

const MIDDLE: Topic<String, i64> = Topic::new("middle");

fn send_to(driver: &mut TestDriver, partition: i32, time: i64) {
    let record = TestRecord::new(partition.to_string(), 1).at(time).partition(partition);
    driver.send_record(&NUMBERS, record).unwrap();
}

fn total<K: 'static>(numbers: Stream<K, i64>, size_ms: u64) {
    sums(numbers.select_key(|_, _| s("all")), "totals", size_ms).to(WINDOWS);
}

#[test]
fn a_partition_that_races_ahead_makes_no_other_late() {
    for hops in 0..3 {
        let topology = Topology::new();
        let spread = |numbers: Stream<_, _>, hop| numbers.repartition(format!("hop-{hop}"));
        total((0..hops).fold(topology.stream(NUMBERS), spread), 10);
        let mut driver = TestDriver::new(&topology).unwrap();
        // Partition 2 never has a record.
        for partition in [0, 1] {
            (0..40).for_each(|time| send_to(&mut driver, partition, time));
        }
        assert_windows(&mut driver, &[("all", 0, 20), ("all", 10, 20), ("all", 20, 20)]);
        assert_eq!(driver.counts().late, 0);

        driver.crash_and_wipe().unwrap();
        send_to(&mut driver, 2, 29);
        assert_windows(&mut driver, &[]);
        assert_eq!(driver.counts().late, 1);
    }
}

#[test]
fn an_open_window_upstream_holds_back_the_windows_that_its_result_belongs_in() {
    for is_through_topic in [false, true] {
        let topology = Topology::new();
        let finals = sums(topology.stream(NUMBERS), "sums", 10);
        if is_through_topic {
            finals.map(|_, sum| (s("all"), sum)).to(MIDDLE);
            sums(topology.stream(MIDDLE), "totals", 20).to(WINDOWS);
        } else {
            total(finals, 20);
        }
        let mut driver = TestDriver::new(&topology).unwrap();
        send_to(&mut driver, 1, 5);
        for time in [5, 15, 25, 35, 45, 55] {
            send_to(&mut driver, 0, time);
            assert_windows(&mut driver, &[]);
        }
        driver.crash_and_wipe().unwrap();
        send_to(&mut driver, 1, 30);
        assert_windows(&mut driver, &[("all", 0, 3)]);
        driver.finish().unwrap();
        assert_windows(&mut driver, &[("all", 20, 3), ("all", 40, 2)]);
        assert_eq!(driver.counts().late, 0);
    }
}

#[test]
fn a_timer_upstream_holds_back_the_window_that_its_result_belongs_in() {
    const TIMERS: Timers<String> = Timers::new("timers", Clock::Event);
    let topology = Topology::new();
    let delay = topology.stream(NUMBERS).processor("delay", TIMERS);
    let delay = delay.on_timer(TIMERS, |key, _, _, out| out.forward(key, 1));
    total(
        delay.process(|key, _, timers, out| {
            timers.set(&format!("{key}-{}", out.timestamp()), out.timestamp() + 2)
        }),
        10,
    );
    let mut driver = TestDriver::new(&topology).unwrap();
    for (partition, time) in [(1, 1), (0, 1), (0, 20), (0, 40)] {
        send_to(&mut driver, partition, time);
        assert_windows(&mut driver, &[]);
    }
    send_to(&mut driver, 1, 40);
    assert_windows(&mut driver, &[("all", 0, 2)]);
}

#[test]
fn an_idle_timeout_works_its_way_through_a_chain() {
    let topology = Topology::new();
    total(sums(topology.stream(NUMBERS), "sums", 10_000), 1000);
    let mut driver = TestDriver::builder(&topology).idle_timeout(seconds(2)).build().unwrap();
    for (partition, time) in [(0, 100), (1, 200), (1, 10_500)] {
        send_to(&mut driver, partition, time);
    }
    (0..30).for_each(|_| driver.advance_clock(seconds(1)).unwrap());
    assert_windows(&mut driver, &[("all", 0, 2), ("all", 10_000, 1)]);
}

#[test]
fn the_end_of_the_input_closes_windows_in_one_task_from_upstream_down() {
    let topology = Topology::new();
    let waiting =
        topology.stream(NUMBERS).group_by_key().count("counts").suppress("held", seconds(9));
    let counts = waiting.to_stream(Emit::Latest).filter_map(|_, count| count);
    let inner = sums(counts, "sums", 10).map(|window, sum| (window.key, sum));
    sums(inner.assume_partitioned(), "totals", 100).to(WINDOWS);
    let mut driver = TestDriver::new(&topology).unwrap();
    [1, 15, 30].into_iter().for_each(|time| send_at(&mut driver, &NUMBERS, s("a"), 1, time));
    driver.finish().unwrap();
    assert_windows(&mut driver, &[("a", 0, 3)]);
}

#[test]
fn a_long_chain_loses_nothing_under_faults() {
    let topology = Topology::new();
    let first =
        sums(topology.stream(NUMBERS), "first", 4).map(|it, sum| ((it.start % 3).to_string(), sum));
    sums(first, "second", 12).map(|it, sum| (it.key, sum)).to(MIDDLE);
    total(topology.stream(MIDDLE), 24);
    for seed in 0..10 {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let (mut driver, mut times, mut totals) =
            (TestDriver::new(&topology).unwrap(), [0; 3], BTreeMap::new());
        // Each has an open window from the start, since a task that has none holds nothing back.
        for turn in 0..60 {
            let partition = if turn < 3 { turn } else { rng.usize(..3) };
            times[partition] += rng.i64(0..=4 * partition as i64 + 1);
            *totals.entry(times[partition] / 24 * 24).or_default() += 1;
            send_to(&mut driver, partition as i32, times[partition]);
            match rng.u8(..16) {
                0 => driver.crash_and_wipe().unwrap(),
                1..5 if turn >= 3 => driver.commit().unwrap(),
                _ => {}
            }
        }
        driver.finish().unwrap();
        assert_windows(
            &mut driver,
            &Vec::from_iter(totals.into_iter().map(|(at, sum)| ("all", at, sum))),
        );
    }
}

#[test]
fn a_cycle_does_not_wait_for_itself() {
    let topology = Topology::new();
    let both = topology.stream_all([NUMBERS, MIDDLE]).select_key(|_, number| number.to_string());
    let fresh = both.dedup("seen", Dedup::within(millis(5)));
    fresh.clone().filter_map(|_, number| (number > 1).then(|| number - 1)).to(MIDDLE);
    total(fresh, 10);
    let mut driver = TestDriver::new(&topology).unwrap();
    send_at(&mut driver, &NUMBERS, s("a"), 3, 1);
    assert_windows(&mut driver, &[]);
    send_at(&mut driver, &NUMBERS, s("a"), 2, 20);
    assert_windows(&mut driver, &[("all", 0, 6)]);
    driver.finish().unwrap();
    assert_windows(&mut driver, &[("all", 20, 3)]);
}
