//! The ordered index of a write buffer, and what scans leave unread.

use std::fs;
use std::sync::Arc;

use millpond_state::*;

use crate::support::*;

fn setup() -> (Storage, Arc<Manual>) {
    let jobs = Arc::new(Manual::default());
    (Storage::new(Arc::new(MemoryEngine::new()), jobs.clone(), 64 * MIB), jobs)
}

#[test]
fn an_index_is_made_by_the_first_scan_and_counts_in_the_budget() {
    for is_frozen in [false, true] {
        let (storage, jobs) = setup();
        let mut store = open(&storage);
        (0..50_000_u32).for_each(|n| store.put(&n.to_be_bytes(), b"").unwrap());
        commit(&mut store, 0);
        if is_frozen {
            freeze(&mut store, 1);
        }
        let unscanned = storage.buffered_bytes();
        assert_eq!(store.scan_back(..).count(), 50_000);
        assert!((8..16).contains(&((storage.buffered_bytes() - unscanned) / 50_000)));
        assert_eq!(store.size().memory_bytes, storage.buffered_bytes() as u64);

        drop(store);
        jobs.run_all();
        assert_eq!(storage.buffered_bytes(), 0);
    }
}

#[test]
fn the_order_holds_while_a_buffer_swells_and_drains() {
    let shapes: [fn(u32) -> Vec<u8>; 3] = [
        |n| n.to_be_bytes().to_vec(),
        |n| format!("{}/a long way down/{n}", n % 7).into_bytes(),
        |n| [vec![0; n as usize % 40], (n / 40).to_le_bytes().to_vec()].concat(),
    ];
    let mut rng = fastrand::Rng::with_seed(1);
    for key in shapes {
        let (storage, _) = setup();
        let (mut store, mut expected) = (open(&storage), Contents::new());
        for puts_in_20 in [18, 0, 12, 1] {
            for _ in 0..20_000 {
                let key = key(rng.u32(..4000));
                let found = store.scan_back(..&key[..]).next().map(Result::unwrap);
                let before = expected.range(..key.clone()).next_back();
                assert_eq!(found.as_ref().map(|(key, value)| (key, value)), before);
                if rng.u32(..20) < puts_in_20 {
                    let value = vec![1; rng.usize(..100)];
                    store.put(&key, &value).unwrap();
                    expected.insert(key, value);
                } else {
                    store.delete(&key).unwrap();
                    expected.remove(&key);
                }
            }
            assert!(contents(&mut store) == expected);
            assert!(storage.buffered_bytes() < (100 << 10) + expected.len() * 200);
        }
    }
}

#[test]
fn rows_that_lived_only_in_the_buffer_leave_no_tombstones() {
    let (storage, jobs) = setup();
    let mut store = open(&storage);
    store.put(&0_u32.to_be_bytes(), b"spilled").unwrap();
    spill(&mut store, 1).unwrap();
    jobs.run_all();

    store.put(&0_u32.to_be_bytes(), b"buffered").unwrap();
    for n in 1..50_000_u32 {
        store.delete(&(n - 1).to_be_bytes()).unwrap();
        store.put(&n.to_be_bytes(), b"").unwrap();
    }
    assert!(storage.buffered_bytes() <= 64 << 10);
    assert_eq!((contents(&mut store).len(), store.size().entries), (1, 1));
}

#[test]
fn a_scan_that_stops_early_does_not_read_on() {
    let dir = tempfile::tempdir().unwrap();
    let mut store = open(&on_disk(dir.path()));
    (0..1000_u32).for_each(|n| store.put(&n.to_be_bytes(), &[0; 100]).unwrap());
    spill(&mut store, 1).unwrap();
    let table = &files(&dir.path().join("stores/store/0/tables"))[0];
    let mut bytes = fs::read(table).unwrap();
    bytes[5000..100_000].fill(0);
    fs::write(table, bytes).unwrap();

    assert!(store.scan(..).take(20).all(|entry| entry.is_ok()));
    assert!(store.scan_back(..).take(20).all(|entry| entry.is_ok()));
    assert!(store.scan(..).last().unwrap().unwrap_err().is_damage());
}
