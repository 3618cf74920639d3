//! Random input, settings, commits and crashes give the results of a plain loop.

use std::collections::BTreeMap;
use std::time::Duration;

use millpond_core::testing::TestDriver;
use millpond_core::{Emit, Store, Topic, Topology};

use crate::{COUNTS, IN};

const EVERY: Topic<String, Option<i64>> = Topic::new("every");
const LONGEST: Topic<String, String> = Topic::new("longest");

fn topology() -> Topology {
    let topology = Topology::new();
    let lines = topology.stream(IN);
    let keep_longest = |best: &mut String, line: String| {
        if line.len() > best.len() {
            *best = line;
        }
    };
    lines
        .clone()
        .group_by_key()
        .reduce(Store::new("longest").in_memory(), keep_longest)
        .to(LONGEST);
    let words = lines.flat_map_values(|line| line.chars().map(String::from).collect::<Vec<_>>());
    let counts = words.group_by(|_, word| word.clone()).count("counts");
    counts.to(COUNTS);
    counts.to_stream(Emit::EveryUpdate).to(EVERY);
    // Two stores in one task: the first one's flush feeds the second.
    let latest = counts.to_stream(Emit::Latest).group_by_key();
    latest.aggregate(
        "highest",
        || 0,
        |highest: &mut i64, count| *highest = count.unwrap().max(*highest),
    );
    topology
}

#[test]
fn results_match_the_model() {
    let topology = topology();
    for seed in 0..60 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut driver = TestDriver::builder(&topology)
            .partitions(rng.i32(1..6))
            .cache_max_bytes([0, 400, 1 << 20][rng.usize(..3)])
            .commit_interval(Duration::from_millis(rng.u64(..200)))
            .build()
            .unwrap();
        let (mut counts, mut longest) = (BTreeMap::<String, i64>::new(), BTreeMap::new());
        for _ in 0..150 {
            match rng.u8(..30) {
                0 => driver.crash().unwrap(),
                1 => driver.crash_and_wipe().unwrap(),
                2 => driver.restart().unwrap(),
                3..8 => driver.advance_clock(Duration::from_millis(rng.u64(..100))).unwrap(),
                _ => {
                    let key = rng.u8(..9).to_string();
                    let line: String = (0..rng.u8(..8)).map(|_| rng.lowercase()).collect();
                    line.chars().for_each(|word| *counts.entry(word.into()).or_default() += 1);
                    let best: &mut String = longest.entry(key.clone()).or_default();
                    if line.len() > best.len() {
                        best.clone_from(&line);
                    }
                    driver.send(&IN, key, line).unwrap();
                }
            }
        }

        assert_eq!(BTreeMap::from_iter(driver.read(&COUNTS).unwrap()), counts, "seed {seed}");
        assert_eq!(BTreeMap::from_iter(driver.read(&LONGEST).unwrap()), longest, "seed {seed}");
        let mut every = BTreeMap::<String, i64>::new();
        for (word, count) in driver.read(&EVERY).unwrap() {
            let last = every.insert(word, count.unwrap()).unwrap_or(0);
            assert_eq!(count, Some(last + 1), "seed {seed}");
        }
        assert_eq!(every, counts, "seed {seed}");
        for store in ["counts", "highest"] {
            let rows: BTreeMap<String, i64> = driver.store(store).unwrap();
            assert_eq!(rows, counts, "seed {seed}, store {store}");
        }
    }
}
