//! What reaches the disk, and when.

use std::sync::Arc;

use millpond_state::*;

use crate::support::*;

fn setup() -> (Storage, Arc<Manual>) {
    let jobs = Arc::new(Manual::default());
    (Storage::new(Arc::new(MemoryEngine::new()), jobs.clone(), MIB), jobs)
}

#[test]
fn writes_between_seal_and_commit_stay_off_the_disk() {
    let (storage, jobs) = setup();
    let mut store = open(&storage);
    store.put(b"key", b"sealed").unwrap();
    freeze(&mut store, 1);
    store.put(b"key", b"future").unwrap();
    store.put(b"other", b"future").unwrap();
    store.commit(marker(1)).unwrap();
    wait_helped(store.close(), || jobs.run_all()).unwrap();

    let mut store = open(&storage);
    assert_eq!(store.marker(), Some(marker(1)));
    assert_eq!(contents(&mut store), Contents::from([(b"key".into(), b"sealed".into())]));
}

#[test]
fn a_sealed_epoch_that_never_commits_stays_off_the_disk() {
    let (storage, jobs) = setup();
    let mut store = open(&storage);
    store.put(b"key", b"sealed").unwrap();
    freeze(&mut store, 1);
    jobs.run_all();
    wait(store.abandon());

    assert_eq!(storage.buffered_bytes(), 0);
    assert_eq!(open(&storage).marker(), None);
}

#[test]
fn a_delete_hides_a_value_that_is_still_frozen() {
    let (storage, jobs) = setup();
    let mut store = open(&storage);
    store.put(b"key", b"value").unwrap();
    freeze(&mut store, 1);
    store.delete(b"key").unwrap();
    assert_eq!(store.get(b"key").unwrap(), None);
    store.commit(marker(1)).unwrap();
    jobs.run_all();
    assert_eq!(store.get(b"key").unwrap(), None);
}

#[test]
fn an_idle_store_refreshes_its_marker_only_now_and_then() {
    let (storage, jobs) = setup();
    let mut store = open(&storage);
    let mut spills = 0;
    for second in 0..=3600 {
        store.seal(second * 1000);
        store.commit(marker(second)).unwrap();
        spills += usize::from(jobs.short.run_one());
    }
    drop(store);
    assert_eq!(spills, 12);
    assert_eq!(open(&storage).marker(), Some(marker(3600)));
}

#[test]
fn jobs_queued_for_a_dropped_store_neither_block_nor_touch_its_successor() {
    let (storage, jobs) = setup();
    let mut store = open(&storage);
    store.put(b"key", b"value").unwrap();
    spill(&mut store, 1).unwrap();
    drop(store);

    let mut store = open(&storage);
    assert!(jobs.short.run_one());
    spill(&mut store, 2).unwrap();
    jobs.run_all();
    assert_eq!(store.get(b"key").unwrap(), None);
}

#[test]
fn an_open_store_cannot_be_opened_or_wiped() {
    let (storage, _) = setup();
    for residence in [Residence::Disk, Residence::Memory] {
        let _store = storage.open(&id(0), residence).unwrap();
        assert!(matches!(storage.open(&id(0), Residence::Disk), Err(Error::InUse { .. })));
        assert!(matches!(storage.wipe(&id(0)), Err(Error::InUse { .. })));
    }
}

#[test]
#[should_panic = "sealed twice"]
fn seals_and_commits_must_alternate() {
    let mut store = open(&setup().0);
    store.seal(0);
    store.seal(0);
}

#[test]
fn stores_and_their_futures_can_move_between_threads() {
    fn sendable(_: impl Send) {}
    fn shareable(_: impl Send + Sync + Clone) {}
    let (storage, _) = setup();
    sendable(open(&storage));
    sendable(open(&storage).close());
    sendable(open(&storage).abandon());
    sendable(storage.room());
    shareable(storage);
}
