//! Random operations, crashes and schedules, checked against a `BTreeMap`.
//!
//! Of each pair of stores, one has rows that expire.

use std::collections::BTreeMap;
use std::ops::{Bound, RangeBounds};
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

/// Returns the memory in use and each store's size after each step.
fn simulate(
    seed: u64,
    engine: Arc<dyn Engine>,
    threads: Option<Arc<dyn Executor>>,
    residence: Residence,
) -> Vec<(usize, Size)> {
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
            48..52 => (0..8).for_each(|_| subject.check_scan(&mut rng)),
            52..85 => {
                now_ms += rng.i64(0..100_000);
                subject.seal_or_commit(now_ms);
                subject.expire(&mut rng);
            }
            85..96 => _ = jobs.short.run_one(),
            96..98 => _ = jobs.long.run_one(),
            _ => {
                let subject = subjects.swap_remove(chosen);
                subjects.push(subject.restart(&storage, &jobs, &mut rng));
            }
        }
        trace.extend(subjects.iter().map(|one| (storage.buffered_bytes(), one.store.size())));
    }
    assert!(trace.iter().any(|(_, size)| size.expired > 0), "nothing expired");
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

/// Short keys have their time in them, and so do their tombstones. Others have it in their values.
fn time_of(Change { key, value }: Change<'_>) -> i64 {
    match key.try_into() {
        Ok(bytes) => (u64::from_be_bytes(bytes) % 8000) as i64,
        Err(_) => value.and_then(<[u8]>::first_chunk).copied().map_or(i64::MAX, i64::from_be_bytes),
    }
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
    /// Counts writes, across restarts too.
    clock: i64,
    /// `None` if rows do not expire.
    horizon: Option<i64>,
}

impl Subject {
    fn open(storage: &Storage, id: StoreId, residence: Residence) -> Self {
        let horizon = (id.partition == 0).then_some(0);
        let store = match horizon {
            Some(_) => storage.open_expiring(&id, residence, time_of),
            None => storage.open(&id, residence),
        };
        Self {
            store: store.unwrap(),
            residence,
            current: BTreeMap::new(),
            log: Vec::new(),
            sealed: None,
            committed: vec![0],
            clock: 0,
            horizon,
        }
    }

    fn write(&mut self, rng: &mut Rng) {
        let (key, mut value) = (random_key(rng), (rng.u32(..4) > 0).then(|| random_value(rng)));
        self.clock += 1;
        if let (Some(value), Some(_)) = (&mut value, self.horizon) {
            // A key that once never expired must stay so, since its time may not fall.
            let time = if key.len() % 50 == 3 { i64::MAX } else { self.clock };
            value.splice(..value.len().min(8), time.to_be_bytes());
        }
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

    fn expire(&mut self, rng: &mut Rng) {
        let Some(horizon) = &mut self.horizon else { return };
        let time = self.clock - if rng.u32(..40) == 0 { -1 } else { rng.i64(500..2000) };
        *horizon = time.max(*horizon);
        self.store.expire_before(time);
    }

    /// Reads may or may not return other rows.
    fn is_live(&self) -> impl Fn(&[u8], &[u8]) -> bool + use<> {
        let horizon = self.horizon.unwrap_or(i64::MIN);
        move |key, value| time_of(Change { key, value: Some(value) }) >= horizon
    }

    fn check_get(&mut self, key: &[u8]) {
        let is_live = self.is_live();
        let expected = self.current.get(key).map(Vec::as_slice).filter(|value| is_live(key, value));
        assert_eq!(self.store.get(key).unwrap().filter(|value| is_live(key, value)), expected);
    }

    fn check_scan(&mut self, rng: &mut Rng) {
        let keys = [random_key(rng), random_key(rng)];
        let [start, end] = keys.each_ref().map(|key| {
            [Bound::Unbounded, Bound::Included(&key[..]), Bound::Excluded(&key[..])][rng.usize(..3)]
        });
        let limit = if rng.u32(..4) == 0 { usize::MAX } else { rng.usize(..10) };
        self.check_range((start, end), rng.bool(), limit);
    }

    fn check_range(&mut self, range: KeyRange<'_>, is_backward: bool, limit: usize) {
        let is_live = self.is_live();
        let is_wanted = |(key, value): &(&Vec<u8>, &Vec<u8>)| {
            RangeBounds::<[u8]>::contains(&range, key.as_slice()) && is_live(key, value)
        };
        let mut expected: Vec<_> = self.current.iter().filter(is_wanted).collect();
        let scan = if is_backward {
            expected.reverse();
            self.store.scan_back(range)
        } else {
            self.store.scan(range)
        };
        let live = scan.map(Result::unwrap).filter(|(key, value)| is_live(key, value));
        let found: Vec<_> = live.take(limit).collect();
        assert!(found.iter().map(|(key, value)| (key, value)).eq(expected.into_iter().take(limit)));
        if self.residence == Residence::Memory && self.horizon.is_none() {
            assert_eq!(self.store.size().entries, self.current.len() as u64);
        }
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
        (next.clock, next.horizon) = (self.clock, self.horizon);
        next.check_range((Bound::Unbounded, Bound::Unbounded), rng.bool(), usize::MAX);
        next
    }
}
