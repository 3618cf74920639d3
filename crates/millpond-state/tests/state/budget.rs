//! The memory budget, and the back-pressure that keeps to it.

use std::sync::Arc;

use millpond_state::*;

use crate::support::*;

fn setup(budget: usize) -> (Storage, Arc<Manual>) {
    let jobs = Arc::new(Manual::default());
    (Storage::new(Arc::new(MemoryEngine::new()), jobs.clone(), budget), jobs)
}

fn fill(store: &mut Store, bytes: usize) {
    (0..bytes / 1000).for_each(|n| store.put(&n.to_be_bytes(), &[0; 980]).unwrap());
}

#[test]
fn buffers_stay_within_the_budget_when_ingestion_is_the_bottleneck() {
    for (stores, value_bytes) in [(1, 16), (8, 200), (256, 200), (8, 100_000)] {
        let budget = 10 * MIB;
        let (storage, jobs) = setup(budget);
        let mut stores: Vec<_> =
            (0..stores).map(|n| storage.open(&id(n), Residence::Disk).unwrap()).collect();
        let (value, mut rng, mut stalls) = (vec![0; value_bytes], fastrand::Rng::with_seed(1), 0);
        for epoch in 0..80 {
            for _ in 0..budget / 40 / (value_bytes + 50) {
                let store = rng.usize(..stores.len());
                stores[store].put(&rng.u64(..).to_be_bytes(), &value).unwrap();
            }
            assert!(storage.buffered_bytes() <= budget + stores.len() * (8 << 10));
            stores.iter_mut().for_each(|store| commit(store, epoch));
            stalls += usize::from(!storage.has_room());
            wait_helped(storage.room(), || _ = jobs.short.run_one());
        }
        assert!(stalls > 0);
    }
}

#[test]
fn the_largest_buffer_spills_first() {
    let (storage, jobs) = setup(4 * MIB);
    let [mut small, mut large] = [0, 1].map(|n| storage.open(&id(n), Residence::Disk).unwrap());
    fill(&mut small, MIB);
    assert!(!storage.wants_seal());
    fill(&mut large, 2 * MIB);
    assert!(storage.wants_seal());

    commit(&mut small, 1);
    assert!(!jobs.short.run_one());
    commit(&mut large, 1);
    assert!(!storage.wants_seal());
    assert!(jobs.short.run_one());
}

#[test]
fn there_is_room_unless_something_will_free_memory() {
    let (storage, jobs) = setup(MIB);
    let mut store = open(&storage);
    fill(&mut store, 2 * MIB);
    assert!(storage.has_room(), "only the owner can seal, so it must not be made to wait");
    store.seal(0);
    assert!(!storage.has_room());
    store.commit(marker(1)).unwrap();

    // The owner does not touch its store while it waits.
    wait_helped(storage.room(), || jobs.run_all());
    assert_eq!(storage.buffered_bytes(), 0);
}

#[test]
fn overwritten_and_deleted_entries_do_not_leak() {
    for residence in [Residence::Memory, Residence::Disk] {
        let (storage, _) = setup(MIB);
        let mut store = storage.open(&id(0), residence).unwrap();
        for n in 0..30_000_usize {
            store.put(&[n as u8 % 10], &vec![0; n % 997 * 7]).unwrap();
            store.put(&n.to_be_bytes(), b"brief").unwrap();
            store.delete(&n.saturating_sub(100).to_be_bytes()).unwrap();
            assert!(storage.buffered_bytes() < MIB / 4);
        }
    }
}

#[test]
fn in_memory_stores_never_spill_and_are_refused_when_they_outgrow_the_budget() {
    let (storage, jobs) = setup(MIB);
    let mut store = storage.open(&id(0), Residence::Memory).unwrap();
    let mut puts = (0..10_000_u32).map(|n| (n, store.put(&n.to_be_bytes(), &[0; 1000])));
    let (count, refusal) = puts.find_map(|(n, put)| Some((n, put.err()?))).unwrap();
    assert!(refusal.to_string().contains("raise the memory budget"));
    assert!((MIB / 2..MIB).contains(&storage.buffered_bytes()));

    spill(&mut store, 1).unwrap();
    assert!(storage.has_room() && !storage.wants_seal() && !jobs.short.run_one());
    (0..count).for_each(|n| store.delete(&n.to_be_bytes()).unwrap());
    store.put(b"fits again", &[0; 1000]).unwrap();
    wait(store.close()).unwrap();
    assert_eq!((storage.buffered_bytes(), storage.list().unwrap()), (0, vec![]));
}
