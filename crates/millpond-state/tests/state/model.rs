//! Random operations, crashes and schedules, checked against a `BTreeMap`.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use fastrand::Rng;
use millpond_state::*;

use crate::support::*;

#[test]
fn stores_match_a_map_on_the_memory_engine() {
    for seed in 0..24 {
        simulate(seed, Arc::new(MemoryEngine::new()), None, Residence::Disk);
    }
}

#[test]
fn stores_match_a_map_on_disk_with_and_without_memory_for_summaries() {
    for (seed, cache_bytes) in [(1, 0), (2, 4 << 10), (3, MIB), (4, MIB)] {
        let dir = tempfile::tempdir().unwrap();
        simulate(seed, disk_engine(dir.path(), cache_bytes), None, Residence::Disk);
    }
}

#[test]
fn stores_match_a_map_on_disk_with_real_threads() {
    for seed in 5..7 {
        let dir = tempfile::tempdir().unwrap();
        let pool = Arc::new(ThreadPool::new(2).unwrap());
        simulate(seed, disk_engine(dir.path(), MIB), Some(pool), Residence::Disk);
    }
}

#[test]
fn in_memory_stores_match_a_map() {
    for seed in 0..8 {
        simulate(seed, Arc::new(MemoryEngine::new()), None, Residence::Memory);
    }
}

#[test]
fn a_seed_replays_exactly_although_hashes_differ() {
    let trace = || simulate(9, Arc::new(MemoryEngine::new()), None, Residence::Disk);
    assert_eq!(trace(), trace());
}

/// Returns the memory in use after each step.
fn simulate(
    seed: u64,
    engine: Arc<dyn Engine>,
    threads: Option<Arc<dyn Executor>>,
    residence: Residence,
) -> Vec<usize> {
    println!("seed {seed}");
    let mut rng = Rng::with_seed(seed);
    let jobs = Arc::new(Manual::default());
    let budget = if residence == Residence::Memory { 64 * MIB } else { rng.usize(..MIB / 2) };
    let storage = Storage::new(engine, threads.unwrap_or(jobs.clone()), budget);
    let mut subjects: Vec<_> = (0..2).map(|n| Subject::open(&storage, id(n), residence)).collect();
    let (mut now_ms, mut trace) = (0, Vec::new());
    for _ in 0..800 {
        let chosen = rng.usize(..subjects.len());
        let subject = &mut subjects[chosen];
        match rng.u32(..100) {
            0..30 => (0..rng.usize(..60)).for_each(|_| subject.write(&mut rng)),
            30..48 => (0..20).for_each(|_| subject.check_get(&random_key(&mut rng))),
            48..52 => subject.check_scan(&mut rng),
            52..85 => {
                now_ms += rng.i64(0..100_000);
                subject.seal_or_commit(now_ms);
            }
            85..96 => _ = jobs.short.run_one(),
            96..98 => _ = jobs.long.run_one(),
            _ => {
                let subject = subjects.swap_remove(chosen);
                subjects.push(subject.restart(&storage, &jobs, &mut rng));
            }
        }
        trace.push(storage.buffered_bytes());
    }
    drop(subjects);
    wait(storage.room());
    trace
}

/// Few keys, so that they collide, in shapes that share long prefixes or are each other's prefixes.
fn random_key(rng: &mut Rng) -> Vec<u8> {
    match rng.u32(..4) {
        0 => (0..rng.usize(..5)).map(|_| [0, 1, 255][rng.usize(..3)]).collect(),
        1 => format!("a long prefix that many keys share/{}", rng.u32(..400)).into_bytes(),
        2 => vec![0; rng.usize(..150)],
        _ => rng.u64(..600).wrapping_mul(0x9e37_79b9_7f4a_7c15).to_be_bytes().to_vec(),
    }
}

fn random_value(rng: &mut Rng) -> Vec<u8> {
    let len = match rng.u32(..200) {
        0 => rng.usize(4000..20_000),
        1..20 => 0,
        20..100 => 8,
        _ => rng.usize(..300),
    };
    vec![rng.u8(..); len]
}

/// A store, and what it should hold.
struct Subject {
    store: Store,
    residence: Residence,
    current: Contents,
    /// The log of changes, whose length is the offset.
    log: Vec<(Vec<u8>, Option<Vec<u8>>)>,
    sealed: Option<usize>,
    committed: Vec<usize>,
}

impl Subject {
    fn open(storage: &Storage, id: StoreId, residence: Residence) -> Self {
        let store = storage.open(&id, residence).unwrap();
        let current = BTreeMap::new();
        Self { store, residence, current, log: Vec::new(), sealed: None, committed: vec![0] }
    }

    fn write(&mut self, rng: &mut Rng) {
        let (key, value) = (random_key(rng), (rng.u32(..4) > 0).then(|| random_value(rng)));
        match &value {
            Some(value) => self.store.put(&key, value).unwrap(),
            None => self.store.delete(&key).unwrap(),
        }
        self.apply(key, value);
    }

    fn apply(&mut self, key: Vec<u8>, value: Option<Vec<u8>>) {
        self.log.push((key.clone(), value.clone()));
        match value {
            Some(value) => self.current.insert(key, value),
            None => self.current.remove(&key),
        };
    }

    fn check_get(&mut self, key: &[u8]) {
        assert_eq!(self.store.get(key).unwrap(), self.current.get(key).map(Vec::as_slice));
    }

    fn check_scan(&mut self, rng: &mut Rng) {
        let keys = [random_key(rng), random_key(rng)];
        let [start, end] = keys.each_ref().map(|key| {
            [Bound::Unbounded, Bound::Included(&key[..]), Bound::Excluded(&key[..])][rng.usize(..3)]
        });
        let in_range = |key: &[u8]| std::ops::RangeBounds::<[u8]>::contains(&(start, end), key);
        let expected = self.current.clone().into_iter().filter(|(key, _)| in_range(key));
        assert!(self.store.scan((start, end)).map(Result::unwrap).eq(expected));
    }

    fn seal_or_commit(&mut self, now_ms: i64) {
        if let Some(offset) = self.sealed.take() {
            self.store.commit(marker(offset as i64)).unwrap();
            self.committed.push(offset);
        } else {
            self.store.seal(now_ms);
            self.sealed = Some(self.log.len());
        }
    }

    /// Ends the store somehow. It must come back as the log was at a commit, and say which.
    fn restart(mut self, storage: &Storage, jobs: &Manual, rng: &mut Rng) -> Self {
        let is_clean = rng.u32(..3) == 0;
        while is_clean && (self.sealed.is_some() || self.committed.last() != Some(&self.log.len()))
        {
            self.seal_or_commit(0);
        }
        let id = self.store.id().clone();
        match rng.u32(..3) {
            0 if !is_clean => drop(self.store),
            1 if !is_clean => wait_helped(self.store.abandon(), || jobs.run_all()),
            _ => wait_helped(self.store.close(), || jobs.run_all()).unwrap(),
        }

        let mut next = Self::open(storage, id, self.residence);
        let offset = next.store.marker().map_or(0, |marker| marker.next_offset as usize);
        assert!(self.committed.contains(&offset));
        match self.residence {
            Residence::Memory => assert_eq!(next.store.marker(), None),
            Residence::Disk => assert!(!is_clean || offset == self.log.len()),
        }
        self.log.into_iter().take(offset).for_each(|(key, value)| next.apply(key, value));
        next.committed = vec![offset];
        assert!(contents(&mut next.store) == next.current);
        next
    }
}
