use std::collections::BTreeMap;

use millpond_core::{Emit, Store, Topic, Topology, millis};

use super::trial::{Trial, each_seed, on_disk_or_not};
use crate::{NUMBERS, read_timed};

const SLOWED: Topic<String, Option<i64>> = Topic::new("slowed");

type Update = (String, Option<i64>, i64);

#[derive(Default)]
struct Model {
    /// Each key's sum, and its latest time.
    table: BTreeMap<String, (i64, i64)>,
    held_since: BTreeMap<String, i64>,
    released: Vec<Update>,
}

impl Model {
    fn add(&mut self, key: &str, value: i64, time: i64) {
        let (sum, latest) = self.table.entry(key.to_owned()).or_default();
        (*sum, *latest) = (*sum + value, time.max(*latest));
        self.held_since.entry(key.to_owned()).or_insert(*latest);
    }

    fn release(&mut self, held_by: i64, limit: usize) {
        while let Some((since, key)) = self.held_since.iter().map(|(k, &at)| (at, k.clone())).min()
            && (since <= held_by || self.held_since.len() > limit)
        {
            self.held_since.remove(&key);
            let (sum, latest) = self.table[&key];
            self.released.push((key, Some(sum), latest));
        }
    }
}

#[test]
fn suppression_matches_the_model() {
    each_seed(50, |rng| {
        let (interval, limit) = (rng.i64(0..25), rng.bool().then(|| rng.usize(1..5)));
        let mut store = on_disk_or_not(Store::<String, i64>::new("waiting"), rng);
        if let Some(limit) = limit {
            store = store.max_entries(limit as u64);
        }
        let topology = Topology::new();
        let sums = topology.stream(NUMBERS).group_by_key().reduce("sums", |sum, it| *sum += it);
        let emit = if rng.bool() { Emit::EveryUpdate } else { Emit::Latest };
        sums.suppress(store, millis(interval as u64)).to_stream(emit).to(SLOWED);

        let (mut trial, mut model, mut clock) = (Trial::start(&topology, rng), Model::default(), 0);
        for _ in 0..100 {
            let (key, value) = (rng.char('a'..='h').to_string(), rng.i64(0..9));
            let time = trial.next_time(15);
            clock = time.max(clock);
            model.add(&key, value, time);
            model.release(clock - interval, limit.unwrap_or(usize::MAX));
            trial.send(&NUMBERS, key, value, time);
        }
        assert_eq!(read_timed(&mut trial.driver, &SLOWED), std::mem::take(&mut model.released));
        trial.driver.finish().unwrap();
        model.release(i64::MAX, 0);
        assert_eq!(read_timed(&mut trial.driver, &SLOWED), model.released);
    });
}
