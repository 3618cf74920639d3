//! Corners of windows that the models do not reach.

use std::collections::BTreeMap;

use millpond_core::testing::TestDriver;
use millpond_core::{
    Emit, ErrorPolicy, Session, Sessions, Sliding, Topic, Topology, Tumbling, Windowed, millis,
};

use super::{WINDOWS, assert_windows, one_partition};
use crate::{IN, NUMBERS, OUT, s, send_at, sorted};

#[test]
fn null_keys_are_set_aside_and_empty_keys_are_ordinary() {
    const MAYBE: Topic<Option<String>, Option<i64>> = Topic::new("maybe");
    let topology = Topology::new();
    let groups = || topology.stream(MAYBE).group_by_key();
    groups().window(Tumbling::of(millis(10))).count("tumbling");
    groups().window(Sliding::of(millis(10))).count("sliding");
    groups().sessions(Sessions::with_gap(millis(10))).count("sessions");
    let mut driver = one_partition(&topology);
    // The null key would close the others' windows, if it moved the clock.
    for (key, value, time) in [
        (None, Some(1), 999),
        (Some(""), Some(1), 0),
        (Some(""), None, 0),
        (Some("\0"), Some(1), 0),
    ] {
        send_at(&mut driver, &MAYBE, key.map(s), value, time);
    }
    driver.commit().unwrap();
    driver.crash_and_wipe().unwrap();

    let counts = |empty: i64| [(Some(s("")), empty), (Some(s("\0")), 1)];
    for (store, empty) in [("tumbling", 2), ("sliding", 1)] {
        let expected = counts(empty).map(|(key, count)| (Windowed::new(key, 0), count));
        assert_eq!(sorted(driver.store(store).unwrap()), expected);
    }
    let expected = counts(2).map(|(key, count)| (Session::new(key, 0, 0), count));
    assert_eq!(sorted(driver.store("sessions").unwrap()), expected);
    assert_eq!((driver.counts().dropped_nulls, driver.counts().late), (4, 0));
}

#[test]
fn a_late_record_stays_out_of_sliding_windows_that_start_after_it() {
    let topology = Topology::new();
    let windows = topology.stream(NUMBERS).group_by_key().window(Sliding::of(millis(10)));
    windows.reduce("sums", |sum, it| *sum += it).to(WINDOWS);
    let mut driver = one_partition(&topology);
    for (key, value, time) in
        [("a", 1, 100), ("b", 0, 105), ("a", 20, 103), ("a", 300, 108), ("a", 4000, 115)]
    {
        send_at(&mut driver, &NUMBERS, s(key), value, time);
    }
    let sums = BTreeMap::from_iter(driver.read(&WINDOWS).unwrap());
    assert_eq!(sums[&Windowed::new(s("a"), 105)], 4300);
}

#[test]
fn a_sliding_window_between_two_records_comes_out_once() {
    let topology = Topology::new();
    let counts =
        topology.stream(NUMBERS).group_by_key().window(Sliding::of(millis(10))).count("counts");
    counts.to_stream(Emit::OnChange).filter_map(|_, count| count).to(WINDOWS);
    let mut driver = one_partition(&topology);
    [100, 111].into_iter().for_each(|time| send_at(&mut driver, &NUMBERS, s("a"), 1, time));
    assert_windows(&mut driver, &[("a", 90, 1), ("a", 101, 1)]);
}

fn joining_sessions(policy: ErrorPolicy) -> TestDriver {
    let topology = Topology::new();
    let sessions = Sessions::with_gap(millis(10)).grace(millis(1000));
    let texts = topology.stream(IN).group_by_key().sessions(sessions);
    let texts = texts.reduce("texts", |text, more| text.push_str(&more));
    texts.final_results().map(|it, text| (format!("{}-{}", it.start, it.end), text)).to(OUT);
    TestDriver::builder(&topology).partitions(1).error_policy(policy).build().unwrap()
}

#[test]
fn sessions_merge_earliest_first_however_many_lie_ahead() {
    let mut driver = joining_sessions(ErrorPolicy::Stop);
    let ahead = (1..20).map(|number| ("", 50 * number));
    for (text, time) in ahead.chain([("b", 20), ("a", 0), ("c", 10)]) {
        send_at(&mut driver, &IN, s("k"), s(text), time);
    }
    driver.finish().unwrap();
    let sessions = driver.read(&OUT).unwrap();
    assert_eq!((&sessions[0], sessions.len()), (&(s("0-20"), s("abc")), 20));
}

#[test]
fn skipping_a_merge_that_is_too_large_keeps_both_sessions() {
    let mut driver = joining_sessions(ErrorPolicy::Skip);
    for (bytes, time) in [(600_000, 0), (600_000, 20), (1, 10)] {
        send_at(&mut driver, &IN, s("k"), "x".repeat(bytes), time);
    }
    driver.finish().unwrap();
    let sessions = driver.read(&OUT).unwrap().into_iter().map(|(session, _)| session);
    assert_eq!(
        (Vec::from_iter(sessions), driver.counts().skipped),
        (vec![s("0-0"), s("20-20")], 1)
    );
}

#[test]
fn a_longer_retention_keeps_a_closed_window_without_reopening_it() {
    let topology = Topology::new();
    let windows = Tumbling::of(millis(10)).retention(millis(100));
    topology.stream(NUMBERS).group_by_key().window(windows).count("counts");
    let mut driver = one_partition(&topology);
    for (time, kept) in [(0, &[0][..]), (99, &[0, 90]), (1, &[0, 90]), (100, &[90, 100])] {
        send_at(&mut driver, &NUMBERS, s("a"), 1, time);
        driver.commit().unwrap();
        driver.crash_and_wipe().unwrap();
        let rows: Vec<(Windowed<String>, i64)> = driver.store("counts").unwrap();
        assert_eq!(
            rows,
            Vec::from_iter(kept.iter().map(|&start| (Windowed::new(s("a"), start), 1)))
        );
    }
}

#[test]
fn a_cogroup_of_two_topics_has_one_clock() {
    let topology = Topology::new();
    let (numbers, texts) =
        (topology.stream(NUMBERS).group_by_key(), topology.stream(IN).group_by_key());
    texts.late().to(OUT);
    let both =
        numbers.cogroup(|| 0, |sum, it| *sum += it).and(texts, |sum, it| *sum -= it.len() as i64);
    both.window(Tumbling::of(millis(10))).aggregate("sums").final_results().to(WINDOWS);
    let mut driver = TestDriver::new(&topology).unwrap();
    send_at(&mut driver, &IN, s("a"), s("xx"), 1);
    [2, 10].into_iter().for_each(|time| send_at(&mut driver, &NUMBERS, s("a"), 9, time));
    assert_windows(&mut driver, &[("a", 0, 7)]);
    driver.crash_and_wipe().unwrap();
    send_at(&mut driver, &IN, s("a"), s("late"), 9);
    assert_eq!(driver.read(&OUT).unwrap(), [(s("a"), s("late"))]);
}

#[test]
fn suppressed_sessions_pass_on_their_deletions() {
    const SLOWED: Topic<Session<String>, Option<i64>> = Topic::new("slowed");
    let topology = Topology::new();
    let sessions = topology.stream(NUMBERS).group_by_key().sessions(Sessions::with_gap(millis(50)));
    sessions.count("counts").suppress("held", millis(10)).to(SLOWED.name());
    let mut driver = one_partition(&topology);
    for (key, time) in [("a", 0), ("b", 10), ("a", 11)] {
        send_at(&mut driver, &NUMBERS, s(key), 1, time);
        driver.restart().unwrap();
    }
    driver.finish().unwrap();
    let expected =
        [("a", 0, 0, Some(1)), ("a", 0, 0, None), ("b", 10, 10, Some(1)), ("a", 0, 11, Some(2))];
    let expected =
        expected.map(|(key, start, end, count)| (Session::new(s(key), start, end), count));
    assert_eq!(driver.read(&SLOWED).unwrap(), expected);
}
