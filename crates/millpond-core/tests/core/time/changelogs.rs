//! What timed stores write to Kafka, and how much of it stays.

use millpond_core::testing::{TestDriver, TestRecord};
use millpond_core::{Dedup, Sessions, Sliding, Store, Topic, Topology, Tumbling, millis};

use super::{WINDOWS, one_partition, sums};
use crate::{COUNTS, NUMBERS, read_timed, s, send_at};

type Raw = Topic<Vec<u8>, Option<Vec<u8>>>;

fn changelog(store: &str) -> Raw {
    Topic::named(format!("test-{store}-changelog"))
}

fn long(number: i64) -> Vec<u8> {
    number.to_be_bytes().to_vec()
}

fn int(number: i32) -> Vec<u8> {
    number.to_be_bytes().to_vec()
}

fn key(parts: &[Vec<u8>]) -> Vec<u8> {
    [b"k".to_vec(), parts.concat()].concat()
}

#[test]
fn windows_and_sessions_are_logged_in_javas_bytes() {
    let topology = Topology::new();
    let groups = || topology.stream(NUMBERS).group_by_key();
    groups().window(Tumbling::of(millis(100))).count("tumbling");
    groups().window(Sliding::of(millis(3))).count("sliding");
    groups().sessions(Sessions::with_gap(millis(10))).count("sessions");
    let both = Store::<String, i64>::new("both").windows_with_duplicates(millis(100));
    let keep = topology.stream(NUMBERS).process_values("keep", both, |key, value, both, out| {
        both.put(key, 200, &value)?;
        out.forward(value)
    });
    keep.to(COUNTS);

    let mut driver = one_partition(&topology);
    for time in [205, 209] {
        send_at(&mut driver, &NUMBERS, s("k"), 7, time);
        driver.restart().unwrap();
    }
    let mut logged = |store| read_timed(&mut driver, &changelog(store));
    let window =
        |start, serial, value, time| (key(&[long(start), int(serial)]), Some(long(value)), time);
    assert_eq!(logged("tumbling"), [window(200, 0, 1, 205), window(200, 0, 2, 209)]);
    assert_eq!(logged("sliding"), [window(202, 0, 1, 205), window(206, 0, 1, 209)]);
    assert_eq!(logged("both"), [window(200, 1, 7, 205), window(200, 2, 7, 209)]);
    let session =
        |start, end, count: Option<i64>| (key(&[long(end), long(start)]), count.map(long), end);
    assert_eq!(
        logged("sessions"),
        [session(205, 205, Some(1)), session(205, 209, Some(2)), session(205, 205, None)]
    );
}

#[test]
fn a_suppressed_update_is_logged_in_javas_bytes_and_keeps_its_headers() {
    let topology = Topology::new();
    topology.stream(NUMBERS).group_by_key().count("counts").suppress("held", millis(10)).to(COUNTS);
    let mut driver = one_partition(&topology);
    send_at(&mut driver, &NUMBERS, s("k"), 0, 5);
    let second = TestRecord::new(s("k"), 0).at(8).header("h", "x");
    driver.send_record(&NUMBERS, second.clone()).unwrap();

    let sized = |bytes: &[u8]| [&int(bytes.len() as i32), bytes].concat();
    let context = [long(8), long(1), sized(b"numbers"), int(0), int(1), sized(b"h"), sized(b"x")];
    let entry = [context.concat(), int(-1), sized(&long(1)), sized(&long(2)), long(5)].concat();
    let logged = TestRecord::new(key(&[]), Some(entry)).at(8).partition(0).header("v", [3]);
    assert_eq!(driver.read_records(&changelog("held")).unwrap(), [logged]);

    driver.crash_and_wipe().unwrap();
    driver.finish().unwrap();
    let mut released = second.partition(0);
    released.value = 2;
    assert_eq!(driver.read_records(&COUNTS).unwrap(), [released]);
}

#[test]
fn windowed_results_go_to_the_partition_of_their_bare_key() {
    let (topology, raw_sessions) = (Topology::new(), Raw::new("sessions"));
    sums(topology.stream(NUMBERS), "sums", 10).to(WINDOWS);
    let sessions = topology.stream(NUMBERS).group_by_key().sessions(Sessions::with_gap(millis(1)));
    sessions.count("counts").final_results().to(raw_sessions.name());
    let mut driver = TestDriver::builder(&topology).partitions(7).build().unwrap();
    let starts = [0, 10, 20, 30];
    for time in starts.into_iter().flat_map(|start| [start, start + 1]) {
        driver.send_record(&NUMBERS, TestRecord::new(s("k"), 1).at(time).header("h", "x")).unwrap();
    }
    driver.finish().unwrap();

    let home = driver.read_records(&NUMBERS).unwrap()[0].partition.unwrap();
    let result =
        |key, start: i64| TestRecord::new(key, Some(long(2))).at(start + 1).partition(home);
    let windows = starts.map(|start| result(key(&[long(start)]), start));
    assert_eq!(driver.read_records(&Raw::new("windows")).unwrap(), windows);
    let sessions = starts.map(|start| result(key(&[long(start + 1), long(start)]), start));
    assert_eq!(driver.read_records(&raw_sessions).unwrap(), sessions);
}

#[test]
fn steady_input_keeps_stores_and_changelogs_flat() {
    const SPAN_MS: i64 = 50;
    let (topology, span) = (Topology::new(), millis(SPAN_MS as u64));
    let groups = || topology.stream(NUMBERS).group_by_key();
    groups().window(Tumbling::of(span)).count("tumbling").final_results().to(WINDOWS);
    groups().window(Sliding::of(span / 3)).count("sliding");
    groups().sessions(Sessions::with_gap(span)).count("sessions");
    let ids = Dedup::within(span).grace(millis(0));
    topology.stream(NUMBERS).dedup("seen", ids).to(COUNTS);
    topology.stream(NUMBERS).dedup(Store::new("capped").max_entries(1000), ids).to(COUNTS);

    let mut driver = one_partition(&topology);
    for time in 0..10 * SPAN_MS {
        send_at(&mut driver, &NUMBERS, time.to_string(), 1, time);
        if time % 70 == 0 {
            driver.restart().unwrap();
        }
        if time % 5 == 0 {
            for (store, size) in driver.store_sizes().unwrap() {
                // An id that expires from a store with a limit is logged again, as a deletion.
                let records = if store == "capped" { 4 } else { 2 } * SPAN_MS as u64;
                assert!(size.changelog_length <= records, "{store} at {time}: {size:?}");
                assert!(size.entries <= 3 * SPAN_MS as u64, "{store} at {time}: {size:?}");
            }
        }
    }
    assert!(
        driver.store_sizes().unwrap().values().all(|size| size.expired_rows > 5 * SPAN_MS as u64)
    );

    driver.crash_and_wipe().unwrap();
    let last = 10 * SPAN_MS - 1;
    (last - SPAN_MS..=last)
        .for_each(|time| send_at(&mut driver, &NUMBERS, time.to_string(), 1, last));
    assert_eq!(driver.read(&COUNTS).unwrap().len() as i64, 2 * 10 * SPAN_MS);
    assert_eq!(driver.counts().duplicates as i64, 2 * (SPAN_MS + 1));
}

#[test]
fn sizes_count_rows_and_merged_updates_across_partitions() {
    let topology = Topology::new();
    sums(topology.stream(NUMBERS), "sums", 10).to(WINDOWS);
    let mut driver = TestDriver::new(&topology).unwrap();
    (0..30).for_each(|number| send_at(&mut driver, &NUMBERS, (number % 10).to_string(), 1, 0));
    let size = driver.store_sizes().unwrap()["sums"];
    assert_eq!((size.entries, size.changelog_length, size.merged_updates), (10, 10, 20));
    assert!(size.memory_bytes > 0 && size.disk_bytes == 0, "{size:?}");

    driver.restart().unwrap();
    let size = driver.store_sizes().unwrap()["sums"];
    assert_eq!((size.entries, size.changelog_length, size.merged_updates), (10, 10, 20));
    assert!(size.disk_bytes > 0, "{size:?}");
}
