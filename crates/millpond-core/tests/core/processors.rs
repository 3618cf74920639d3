//! What a processor sees and sends, besides its stores.

use std::sync::Arc;

use millpond_codec::Headers;
use millpond_core::processor::{Failure, Timers};
use millpond_core::testing::{TestDriver, TestRecord};
use millpond_core::{Clock, ErrorPolicy, Store, Topic, Topology, days, millis};
use parking_lot::Mutex;

use crate::{COUNTS, IN, NUMBERS, OUT, assert_says, read_timed, s, send_at};

const ROWS: Store<String, i64> = Store::new("rows");

#[test]
fn a_processor_knows_its_record_and_its_task() {
    let topology = Topology::new();
    let describe = topology.stream(IN).process_values("describe", (), |_, _, (), out| {
        let (record, times) =
            (out.record().unwrap(), (out.timestamp(), out.stream_time(), out.wall_clock()));
        out.forward(format!("{record}; {}; {times:?}; {}", out.partition(), out.headers().len()))
    });
    describe.to(OUT);
    let mut driver = TestDriver::builder(&topology).clock_ms(900).build().unwrap();
    for time in [50, 20] {
        driver.crash_and_wipe().unwrap();
        driver
            .send_record(&IN, TestRecord::new(s("k"), s("")).at(time).partition(2).header("h", ""))
            .unwrap();
        driver.commit().unwrap();
    }
    let expected = "the record at topic `in`, partition 2, offset 1; 2; (20, Some(50), 900); 1";
    assert_eq!(driver.read(&OUT).unwrap()[1].1, expected);
}

#[test]
fn headers_and_times_of_results_do_not_leak_to_others() {
    const SIDE: Topic<String, i64> = Topic::new("side");
    let topology = Topology::new();
    let numbers = topology.stream(NUMBERS);
    let mut stamp = numbers.clone().processor("stamp", ());
    let (side, further) = stamp.output::<String, i64>();
    further.to(SIDE);
    let stamped = stamp.process_values(move |key, _, (), out| {
        out.forward_at(1, 77)?;
        let mut headers = Headers::new();
        headers.push("new", Some(b"n"));
        out.set_headers(headers);
        out.send(side, key.clone(), 9)?;
        out.forward(2)
    });
    stamped.to(COUNTS);
    numbers.to(COUNTS);

    let mut driver = TestDriver::builder(&topology).partitions(1).build().unwrap();
    let record = |value, time, name, text| {
        TestRecord::new(s("k"), value).at(time).partition(0).header(name, text)
    };
    driver.send_record(&NUMBERS, record(3, 5, "old", "o")).unwrap();
    let expected = [record(1, 77, "old", "o"), record(2, 5, "new", "n"), record(3, 5, "old", "o")];
    assert_eq!(driver.read_records(&COUNTS).unwrap(), expected);
    assert_eq!(driver.read_records(&SIDE).unwrap(), [record(9, 5, "new", "n")]);
}

#[test]
fn hooks_run_once_for_each_life_of_a_task() {
    let (topology, events) = (Topology::new(), Arc::new(Mutex::new(Vec::new())));
    let (starts, closes) = (Arc::clone(&events), Arc::clone(&events));
    topology
        .stream(NUMBERS)
        .processor("keep", ROWS)
        .on_start(move |task, rows| {
            starts.lock().push(format!("start {task} with {}", rows.all().count()));
            rows.put(&s("started"), &1)
        })
        .on_close(move |task| closes.lock().push(format!("close {task}")))
        .process_values(|key, value, rows, out| rows.put(key, &value).and(out.forward(value)))
        .to(COUNTS);
    let mut driver = TestDriver::builder(&topology).partitions(1).build().unwrap();
    driver.send(&NUMBERS, s("k"), 1).unwrap();
    driver.restart().unwrap();
    driver.crash_and_wipe().unwrap();
    let restored = "start numbers/0 with 2";
    assert_eq!(*events.lock(), ["start numbers/0 with 0", "close numbers/0", restored, restored]);
}

#[test]
fn punctuation_by_the_wall_clock_counts_from_the_start_and_skips_what_it_missed() {
    let topology = Topology::new();
    let ticks = topology.stream(NUMBERS).processor("ticks", ());
    let ticks = ticks.every(Clock::Wall, millis(100), |now, (), out| {
        out.forward(format!("{:?}", out.record()), now)
    });
    ticks.process(|_, _, (), _| Ok(())).to(COUNTS);
    let mut driver = TestDriver::builder(&topology).partitions(1).clock_ms(1030).build().unwrap();
    [99, 1, 350, 49, 1, 50].into_iter().for_each(|ms| driver.advance_clock(millis(ms)).unwrap());
    driver.restart().unwrap();
    [99, 1].into_iter().for_each(|ms| driver.advance_clock(millis(ms)).unwrap());
    assert_eq!(
        read_timed(&mut driver, &COUNTS),
        [1130, 1480, 1530, 1680].map(|it| (s("None"), it, it))
    );
}

#[test]
fn a_refusal_follows_the_error_policy_and_earlier_writes_stand() {
    let topology = Topology::new();
    let checked = topology.stream(NUMBERS).process_values("check", ROWS, |key, time, rows, out| {
        rows.put(key, &time)?;
        if time == 0 { Err(Failure::invalid("zero")) } else { out.forward_at(time, time) }
    });
    checked.to(COUNTS);
    for (time, says) in [(0, "refused the record"), (-5, "-5 is missing or negative")] {
        let error = TestDriver::new(&topology).unwrap().send(&NUMBERS, s("k"), time).unwrap_err();
        assert_says(error, &[says, "processors.rs"]);

        let mut driver =
            TestDriver::builder(&topology).error_policy(ErrorPolicy::Skip).build().unwrap();
        driver.send(&NUMBERS, s("k"), time).unwrap();
        assert_eq!(driver.store::<_, _, Vec<_>>("rows").unwrap(), [(s("k"), time)]);
        assert_eq!((driver.read(&COUNTS).unwrap(), driver.counts().skipped), (vec![], 1));
    }
}

#[test]
fn a_failure_downstream_cannot_be_overlooked() {
    let topology = Topology::new();
    let careless = topology.stream(IN).process_values("careless", (), |_, _, (), out| {
        out.forward("x".repeat(2 << 20)).or(Ok(()))
    });
    careless.to(OUT);
    let error = TestDriver::new(&topology).unwrap().send(&IN, s("k"), s("")).unwrap_err();
    assert_says(error, &["max.message.bytes"]);
}

#[test]
fn only_rows_that_ask_for_it_expire_from_a_store_with_no_time_to_live() {
    let (topology, store) = (Topology::new(), ROWS.expiring_by(Clock::Wall));
    let kept =
        topology.stream(NUMBERS).process::<_, (), (), _>("keep", store, |key, ttl, rows, _| {
            if ttl == 0 {
                rows.put(&key, &ttl)
            } else {
                rows.put_for(&key, &ttl, millis(ttl as u64))
            }
        });
    kept.to("nothing");
    let mut driver = TestDriver::new(&topology).unwrap();
    for (key, ttl) in [("stays", 5), ("stays", 0), ("goes", 0), ("goes", 5)] {
        send_at(&mut driver, &NUMBERS, s(key), ttl, 0);
    }
    driver.commit().unwrap();
    driver.crash_and_wipe().unwrap();
    driver.advance_clock(days(100_000)).unwrap();
    assert_eq!(driver.store::<_, _, Vec<_>>("rows").unwrap(), [(s("stays"), 0_i64)]);
    assert_eq!(driver.store_sizes().unwrap()["rows"].expired_rows, 1);
}

#[test]
fn a_timer_that_is_refused_and_skipped_does_not_fire_again() {
    const TIMERS: Timers<String> = Timers::new("timers", Clock::Wall);
    let topology = Topology::new();
    topology
        .stream(NUMBERS)
        .processor("alarm", TIMERS)
        .on_timer(TIMERS, |_, _, _, _| Err(Failure::invalid("no")))
        .process(|key, time, timers, _| timers.set(&key, time))
        .to(COUNTS);
    let error = TestDriver::new(&topology).unwrap().send(&NUMBERS, s("k"), 0).unwrap_err();
    assert_says(error, &["refused a timer"]);

    let mut driver =
        TestDriver::builder(&topology).error_policy(ErrorPolicy::Skip).build().unwrap();
    driver.send(&NUMBERS, s("k"), 0).unwrap();
    driver.restart().unwrap();
    driver.commit().unwrap();
    assert_eq!(driver.counts().skipped, 1);
}
