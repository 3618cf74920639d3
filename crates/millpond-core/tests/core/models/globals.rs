use std::collections::BTreeMap;

use millpond_core::testing::TestDriver;
use millpond_core::{ErrorPolicy, Store, Topic, Topology};

use super::source::KEYS;
use super::trial::{Trial, each_seed, on_disk_or_not};
use crate::sides::{Kind, LEFT, RIGHT, Rows, pair, stream, without_nulls};
use crate::sorted;

const UNDECODABLE: Topic<i64, bool> = Topic::new("right");

#[test]
fn every_partition_meets_every_global_row() {
    each_seed(25, |rng| {
        let topology = Topology::new();
        let store = on_disk_or_not(Store::<i64, i64>::new("rows"), rng);
        let rows = topology.global_table(without_nulls(&RIGHT), store);
        let store = on_disk_or_not(Store::<i64, i64>::new("twice"), rng);
        let twice = topology.global_store(without_nulls(&RIGHT), store, |key, row| {
            [(key + KEYS, row), (key + 2 * KEYS, row.map(|row| -row))]
        });
        let (records, key_of) = (stream(&topology, &LEFT), |_: &i64, value: &i64| value % KEYS);
        records.clone().join_global(&rows, key_of, |l, r| pair(Some(l), Some(r))).to("inner");
        records.clone().left_join_global(&rows, key_of, |l, r| pair(Some(l), r)).to("outer");
        let looked_up = records.process_values("look", twice, |_, value, twice, out| {
            let row = twice.get(&(value % KEYS + KEYS))?;
            assert_eq!(twice.get(&(value % KEYS + 2 * KEYS))?, row.map(|row| -row));
            out.forward(pair(Some(value), row))
        });
        looked_up.to("processed");

        let builder = TestDriver::builder(&topology).topic("right", rng.i32(1..6));
        let mut trial = Trial::of(builder.error_policy(ErrorPolicy::Skip), rng);
        let (mut rows, mut met) = (BTreeMap::new(), Vec::new());
        for value in 1..80 {
            let (key, time, choice) = (rng.i64(0..KEYS), trial.next_time(30), rng.u8(..10));
            trial.take_turn(&if choice < 5 { RIGHT } else { LEFT });
            if choice == 0 {
                trial.send(&UNDECODABLE, key, true, time);
            } else if choice < 5 {
                rows.insert(key, Some(value).filter(|_| choice > 1));
                trial.send(&RIGHT, key, rows[&key], time);
            } else {
                met.push((key, value, rows.get(&(value % KEYS)).copied().flatten()));
                trial.send(&LEFT, key, Some(value), time);
            }
        }
        for (topic, kind) in
            [("inner", Kind::Inner), ("outer", Kind::Left), ("processed", Kind::Left)]
        {
            let all = met.iter().map(|&(key, value, row)| (key, kind.expected(Some(value), row)));
            let found = trial.driver.read(&Rows::named(topic)).unwrap();
            assert_eq!(sorted(found), sorted(all.filter(|it| it.1.is_some()).collect()), "{topic}");
        }
        let misses = met.iter().filter(|(.., row)| row.is_none()).count() as u64;
        assert_eq!(trial.driver.counts().misses, 2 * misses);
    });
}
