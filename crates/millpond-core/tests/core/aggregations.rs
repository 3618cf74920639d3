use std::collections::BTreeMap;
use std::time::Duration;

use millpond_codec::{Json, default_codec};
use millpond_core::testing::{TestDriver, TestRecord};
use millpond_core::{Emit, Store, Topic, Topology};

use crate::{COUNTS, IN, OUT, s, sorted};

fn counting(store: Store<String, i64>) -> Topology {
    let topology = Topology::new();
    topology.stream(IN).group_by_key().count(store).to(COUNTS);
    topology
}

fn send_keys(driver: &mut TestDriver, keys: &str) {
    for key in keys.chars() {
        driver.send(&IN, key.into(), s("")).unwrap();
    }
}

#[test]
fn a_key_reaches_the_changelog_once_per_commit_in_javas_bytes() {
    const CHANGELOG: Topic<Vec<u8>, Vec<u8>> = Topic::new("test-counts-changelog");
    let topology = counting(Store::new("counts"));
    let mut driver = TestDriver::builder(&topology).partitions(1).build().unwrap();
    send_keys(&mut driver, "abaa");
    driver.advance_clock(Duration::from_millis(100)).unwrap();
    send_keys(&mut driver, "a");

    let row = |key: &str, count: i64| (key.into(), count.to_be_bytes().to_vec());
    assert_eq!(driver.read(&CHANGELOG).unwrap(), [row("b", 1), row("a", 3), row("a", 4)]);
    assert_eq!(driver.read(&COUNTS).unwrap(), [(s("b"), 1), (s("a"), 3), (s("a"), 4)]);
    assert_eq!(driver.counts().merged_updates, 2);
}

#[test]
fn with_no_cache_nothing_is_merged() {
    let topology = counting(Store::new("counts"));
    let mut driver = TestDriver::builder(&topology).cache_max_bytes(0).build().unwrap();
    send_keys(&mut driver, "aaa");
    assert_eq!(driver.read(&COUNTS).unwrap(), [1, 2, 3].map(|count| (s("a"), count)));
}

#[test]
fn a_result_has_the_largest_timestamp_and_the_last_headers() {
    const EVERY: Topic<String, Option<i64>> = Topic::new("every");
    const LATEST: Topic<String, Option<i64>> = Topic::new("latest");
    let topology = Topology::new();
    let stream = topology.stream(IN);
    let counts = stream.clone().group_by_key().count("counts");
    counts.to_stream(Emit::EveryUpdate).to(EVERY);
    counts.to_stream(Emit::Latest).to(LATEST);
    stream.to(OUT);

    let mut driver = TestDriver::new(&topology).unwrap();
    for time in [50, 70, 60] {
        let record = TestRecord::new(s("k"), s("")).at(time).header("at", time.to_string());
        driver.send_record(&IN, record).unwrap();
    }
    let mut read = |topic: &Topic<_, _>| -> Vec<_> {
        let describe = |r: TestRecord<String, Option<i64>>| {
            let header = r.headers.last("at").unwrap().value.unwrap().escape_ascii();
            format!("{} at {} from {header}", r.value.unwrap(), r.timestamp.unwrap())
        };
        driver.read_records(topic).unwrap().into_iter().map(describe).collect()
    };
    assert_eq!(read(&EVERY), ["1 at 50 from 50", "2 at 70 from 70", "3 at 70 from 60"]);
    assert_eq!(read(&LATEST), ["3 at 70 from 60"]);
    assert_eq!(driver.read_records(&OUT).unwrap()[2].timestamp, Some(60));

    driver.crash_and_wipe().unwrap();
    driver.send_record(&IN, TestRecord::new(s("k"), s("")).at(10)).unwrap();
    assert_eq!(driver.read_records(&LATEST).unwrap()[0].timestamp, Some(70));
}

#[test]
fn null_keys_pass_stateless_steps_and_are_counted_by_keyed_ones() {
    const KEYS: Topic<Option<Vec<u8>>, Option<String>> = Topic::new("keys");
    const COPY: Topic<Option<Vec<u8>>, Option<String>> = Topic::new("copy");
    const CHANGELOG: Topic<Option<Vec<u8>>, i64> = Topic::new("test-direct-changelog");
    let topology = Topology::new();
    let stream = topology.stream(KEYS);
    stream.clone().group_by_key().count("direct");
    let mapped = stream.map(|key, value| (key, value));
    mapped.clone().group_by_key().count("moved");
    mapped.repartition("spread").to(COPY);

    let mut driver = TestDriver::new(&topology).unwrap();
    let sent = [
        (None, Some("v")),
        (Some(vec![]), Some("v")),
        (Some(vec![0; 4]), Some("v")),
        (Some(vec![1]), None),
    ];
    let sent = sent.map(|(key, value)| (key, value.map(s)));
    for (key, value) in sent.clone() {
        driver.send(&KEYS, key, value).unwrap();
    }
    assert_eq!(sorted(driver.read(&COPY).unwrap()), sent);
    driver.crash_and_wipe().unwrap();
    let expected = [(Some(vec![]), 1_i64), (Some(vec![0_u8; 4]), 1)];
    assert_eq!(sorted(driver.store("direct").unwrap()), expected);
    assert_eq!(sorted(driver.store("moved").unwrap()), expected);
    assert_eq!(sorted(driver.read(&CHANGELOG).unwrap()), expected);
    assert_eq!(driver.counts().dropped_nulls, 4);
}

#[test]
fn a_deleted_row_starts_afresh_even_within_one_commit() {
    const BASKETS: Topic<String, Option<String>> = Topic::new("baskets");
    let topology = Topology::new();
    let add = |basket: &mut Option<String>, item: String| match (basket.as_mut(), &*item) {
        (Some(items), "" | "x") => items.push_str(&item),
        _ => *basket = None,
    };
    topology.stream(IN).group_by_key().aggregate("open", || Some(s(">")), add).to(BASKETS);

    let mut driver = TestDriver::builder(&topology).partitions(1).build().unwrap();
    for (key, item) in [("a", "x"), ("a", "pay"), ("a", "x"), ("b", "x"), ("b", "pay")] {
        driver.send(&IN, s(key), s(item)).unwrap();
    }
    assert_eq!(driver.read(&BASKETS).unwrap(), [(s("a"), Some(s(">x")))]);
    driver.send(&IN, s("a"), s("pay")).unwrap();
    assert_eq!(driver.read(&BASKETS).unwrap(), [(s("a"), None)]);
}

#[test]
fn the_driver_shows_a_lossy_codec_at_once() {
    #[derive(Default, serde::Serialize, serde::Deserialize)]
    struct Lossy {
        #[serde(skip)]
        seen: u8,
        kept: u8,
    }
    default_codec!(Lossy => Json);
    let topology = Topology::new();
    topology.stream(IN).group_by_key().aggregate("lossy", Lossy::default, |total, _| {
        total.seen += 1;
        total.kept = total.seen;
    });

    let mut driver = TestDriver::new(&topology).unwrap();
    send_keys(&mut driver, "aaa");
    let rows: BTreeMap<String, Lossy> = driver.store("lossy").unwrap();
    assert_eq!(rows["a"].kept, 1);
}

#[test]
fn a_store_with_no_changelog_is_whole_or_empty() {
    let topology = counting(Store::new("counts").lose_rows_on_crash_or_move());
    let mut driver = TestDriver::new(&topology).unwrap();
    send_keys(&mut driver, "aa");
    driver.restart().unwrap();
    send_keys(&mut driver, "a");
    assert_eq!(driver.read(&COUNTS).unwrap(), [(s("a"), 2), (s("a"), 3)]);
    driver.crash().unwrap();
    send_keys(&mut driver, "a");
    assert_eq!(driver.read(&COUNTS).unwrap(), [(s("a"), 1)]);
    assert!(driver.read(&Topic::<(), ()>::new("test-counts-changelog")).is_err());
}

#[test]
fn a_wider_input_may_bypass_a_store() {
    const WIDE: Topic<String, String> = Topic::new("wide");
    let topology = Topology::new();
    let counts = topology.stream(IN).group_by_key().count("counts");
    let as_text = counts.to_stream(Emit::Latest).filter_map(|_, count| Some(count?.to_string()));
    as_text.merge(topology.stream(WIDE)).to(OUT);

    let mut driver = TestDriver::builder(&topology).topic("wide", 9).build().unwrap();
    driver.send_record(&WIDE, TestRecord::new(s("w"), s("v")).partition(8)).unwrap();
    send_keys(&mut driver, "aa");
    assert_eq!(sorted(driver.read(&OUT).unwrap()), [(s("a"), s("2")), (s("w"), s("v"))]);
}
