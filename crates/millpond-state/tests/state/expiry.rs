//! Memory and disk come back when rows expire, and stay flat while they do.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use millpond_state::*;

use crate::support::*;

/// What a row takes on disk, with its share of blocks, indexes and summaries.
const DISK_ROW_BYTES: u64 = 120;

fn time_of(change: Change<'_>) -> i64 {
    change.key.last_chunk().copied().map_or(i64::MAX, i64::from_be_bytes)
}

/// Scattered, so that the order of keys says nothing about their times.
fn key(time: i64) -> Vec<u8> {
    [time.wrapping_mul(0x1e37_79b9_7f4a_7c15), time].map(i64::to_be_bytes).concat()
}

fn write(store: &mut Store, times: Range<i64>) {
    times.for_each(|time| store.put(&key(time), &[0; 84]).unwrap());
}

fn open_expiring(storage: &Storage, residence: Residence) -> Store {
    storage.open_expiring(&id(0), residence, time_of).unwrap()
}

fn in_memory(budget: usize) -> Storage {
    Storage::new(Arc::new(MemoryEngine::new()), Arc::new(Inline), budget)
}

fn tables(dir: &Path) -> BTreeMap<PathBuf, u64> {
    let paths = files(&dir.join("stores/store/0/tables")).into_iter();
    paths.map(|path| (path.clone(), path.metadata().unwrap().len())).collect()
}

#[test]
fn a_buffer_stays_flat_and_its_expired_rows_never_reach_the_disk() {
    const LIVE: i64 = 20_000;
    for (residence, is_scanned) in [(Residence::Disk, false), (Residence::Memory, true)] {
        // With times scattered over the buffer, no chunk ever expires as a whole.
        for scatter in [1, LIVE] {
            let storage = in_memory(8 * MIB);
            let mut store = open_expiring(&storage, residence);
            let mut rng = fastrand::Rng::with_seed(1);
            for now in (0..10 * LIVE).step_by(500) {
                for n in now..now + 500 {
                    let time = n + rng.i64(1 - scatter..scatter);
                    store.put(&[n, time].map(i64::to_be_bytes).concat(), &[0; 84]).unwrap();
                }
                if is_scanned {
                    store.scan(..).next();
                }
                commit(&mut store, now);
                store.expire_before(now + 500 - LIVE);

                let row_bytes = 102 + 16 + if is_scanned { 12 } else { 0 };
                assert!(storage.buffered_bytes() < LIVE as usize * row_bytes / 10 * 14);
                assert_eq!(store.size().memory_bytes, storage.buffered_bytes() as u64);
            }
            let size = store.size();
            assert_eq!((size.entries + size.expired, size.disk_bytes), (10 * LIVE as u64, 0));
        }
    }
}

#[test]
fn a_jump_frees_a_buffer_in_bounded_steps_around_rows_that_never_expire() {
    let storage = in_memory(64 * MIB);
    let mut store = open_expiring(&storage, Residence::Memory);
    store.put(b"clock", b"never").unwrap();
    write(&mut store, 0..100_000);
    commit(&mut store, 1);

    store.expire_before(i64::MAX);
    assert!((1..50_000).contains(&store.size().expired));
    (2..6).for_each(|offset| commit(&mut store, offset));
    assert_eq!(store.size().expired, 100_000);
    assert!(storage.buffered_bytes() <= 64 << 10);
    assert_eq!(store.get(b"clock").unwrap(), Some(&b"never"[..]));
}

#[test]
fn expired_rows_do_not_count_against_an_in_memory_store() {
    let storage = in_memory(MIB);
    let mut store = open_expiring(&storage, Residence::Memory);
    store.expire_before(50_000);
    write(&mut store, 0..51_000);
}

#[test]
fn a_jump_past_everything_frees_everything_but_the_marker() {
    let dir = tempfile::tempdir().unwrap();
    for storage in [on_disk(dir.path()), in_memory(16 * MIB)] {
        let mut store = open_expiring(&storage, Residence::Disk);
        for round in 1..=3 {
            write(&mut store, round * 1000..(round + 1) * 1000);
            spill(&mut store, round).unwrap();
        }
        write(&mut store, 4000..5000);
        assert_eq!(store.size().entries, 4000);

        store.expire_before(5000);
        store.expire_before(0);
        assert_eq!(store.size(), Size { expired: 4000, ..Size::default() });
        drop(store);
        assert_eq!(open(&storage).marker(), Some(marker(3)));
    }
    assert!(bytes_in(dir.path()) < 1000);
}

#[test]
fn rows_that_expire_in_a_frozen_buffer_are_not_written() {
    let dir = tempfile::tempdir().unwrap();
    let mut store = open_expiring(&on_disk(dir.path()), Residence::Disk);
    write(&mut store, 0..1000);
    freeze(&mut store, 1);
    store.expire_before(900);
    store.commit(marker(1)).unwrap();
    assert_eq!((contents(&mut store).len(), store.size().expired), (100, 900));
}

#[test]
fn the_disk_stays_flat_and_little_is_rewritten() {
    const RUN: i64 = 400;
    for (live_runs, most_writes, reopens) in [(3, 1.3, false), (8, 1.1, true), (40, 3.0, true)] {
        let dir = tempfile::tempdir().unwrap();
        let storage = on_disk(dir.path());
        let mut store = open_expiring(&storage, Residence::Disk);
        let (live, rounds) = (live_runs * RUN + RUN / 3, live_runs * 3);
        let mut ever_written = BTreeMap::new();
        for round in 1..=rounds {
            write(&mut store, (round - 1) * RUN..round * RUN);
            commit(&mut store, round);
            if reopens {
                wait(store.close()).unwrap();
                store = open_expiring(&storage, Residence::Disk);
            } else {
                spill(&mut store, round).unwrap();
            }
            ever_written.extend(tables(dir.path()));
            store.expire_before(round * RUN - live);
            ever_written.extend(tables(dir.path()));

            assert_eq!(store.size().disk_bytes, tables(dir.path()).values().sum());
            assert!(bytes_in(dir.path()) < live as u64 * DISK_ROW_BYTES / 10 * 15);
        }
        let written: u64 = ever_written.values().sum();
        let writes = written as f64 / (rounds * RUN) as f64 / DISK_ROW_BYTES as f64;
        assert!(writes < most_writes, "{writes} writes of each row, with {live_runs} runs live");
        let oldest = rounds * RUN - live;
        assert!((oldest..rounds * RUN).all(|time| store.get(&key(time)).unwrap().is_some()));
    }
}

#[test]
fn the_disk_shrinks_while_only_the_horizon_moves() {
    let dir = tempfile::tempdir().unwrap();
    let pool = Arc::new(ThreadPool::new(1).unwrap());
    let storage = Storage::new(disk_engine(dir.path(), MIB), pool, 16 * MIB);
    let mut store = open_expiring(&storage, Residence::Disk);
    store.put(b"clock", b"never").unwrap();
    write(&mut store, 0..20_000);
    commit(&mut store, 1);
    wait(store.close()).unwrap();

    let mut store = open_expiring(&storage, Residence::Disk);
    for live in [10_000, 3000, 0] {
        store.expire_before(20_000 - live);
        let started = Instant::now();
        while store.size().disk_bytes > live as u64 * DISK_ROW_BYTES / 10 * 15 + 20_000 {
            assert!(started.elapsed() < DEADLINE, "{:?}", store.size());
            std::thread::yield_now();
        }
    }
    assert_eq!(store.get(b"clock").unwrap(), Some(&b"never"[..]));
    wait(store.close()).unwrap();
    assert!(bytes_in(dir.path()) < 40_000);
}

#[test]
fn rows_replaced_long_before_they_expire_do_not_pile_up() {
    let dir = tempfile::tempdir().unwrap();
    let mut store = open_expiring(&on_disk(dir.path()), Residence::Disk);
    write(&mut store, 0..4000);
    for round in 1..=40 {
        let first = (round - 1) * 200;
        (first..first + 200).for_each(|time| store.delete(&key(time)).unwrap());
        write(&mut store, first + 4000..first + 4200);
        spill(&mut store, round).unwrap();
        assert!(bytes_in(dir.path()) < 4000 * DISK_ROW_BYTES / 10 * 16);
    }
    assert_eq!(contents(&mut store).len(), 4000);
}
