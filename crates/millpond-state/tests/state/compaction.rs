//! Merging runs on a real disk.

use std::sync::Arc;

use millpond_state::*;

use crate::support::*;

fn write_round(store: &mut Store, round: i64) {
    (0..100_u8).for_each(|n| store.put(&[n], &[round as u8; 100]).unwrap());
    spill(store, round).unwrap();
}

#[test]
fn obsolete_files_are_deleted_along_the_way() {
    let dir = tempfile::tempdir().unwrap();
    let mut store = open(&on_disk(dir.path()));
    for round in 1..=60 {
        write_round(&mut store, round);
        assert!(files(dir.path()).len() <= 30 && bytes_in(dir.path()) < 200_000);
    }
    (0..100_u8).for_each(|n| store.delete(&[n]).unwrap());
    (61..=72).for_each(|round| spill_marker(&mut store, round));
    assert!(bytes_in(dir.path()) < 10_000, "deleted entries must give their space back");
    assert!(contents(&mut store).is_empty());
}

fn spill_marker(store: &mut Store, round: i64) {
    store.delete(b"absent").unwrap();
    spill(store, round).unwrap();
}

#[test]
fn values_written_after_a_reopen_win_the_merge() {
    let dir = tempfile::tempdir().unwrap();
    for round in 1..=26 {
        let mut store = open(&on_disk(dir.path()));
        let expected = (round > 1).then_some([round as u8 - 1; 100]);
        assert_eq!(store.get(&[7]).unwrap(), expected.as_ref().map(|value| &value[..]));
        write_round(&mut store, round);
        wait(store.close()).unwrap();
    }
}

#[test]
fn ingestion_waits_for_compaction_that_is_far_behind() {
    let dir = tempfile::tempdir().unwrap();
    let jobs = Arc::new(Manual::default());
    let storage = Storage::new(disk_engine(dir.path(), MIB), jobs.clone(), MIB / 4);
    let mut store = open(&storage);
    let stalled = (1..100).find(|&round| {
        write_round(&mut store, round);
        jobs.short.run_one();
        !storage.has_room()
    });
    let round = stalled.expect("runs must not pile up without bound");
    assert!(!jobs.short.run_one());

    wait_helped(storage.room(), || jobs.run_all());
    assert_eq!(store.get(&[7]).unwrap(), Some(&[round as u8; 100][..]));
}

#[test]
fn a_cancelled_compaction_leaves_the_tree_as_it_was() {
    let dir = tempfile::tempdir().unwrap();
    let engine = disk_engine(dir.path(), MIB);
    let tree = engine.open(&id(0)).unwrap();
    let mut runs = 0;
    while tree.backlog() == Backlog::None {
        let key = [runs];
        let change = Change { key: &key, value: Some(b"value") };
        tree.ingest(&mut [change].into_iter(), marker(runs.into())).unwrap();
        runs += 1;
    }
    tree.cancel_compaction();
    tree.compact().unwrap();
    drop(tree);

    assert_eq!(engine.open(&id(0)).unwrap().backlog(), Backlog::Due);
    let mut store = open(&Storage::new(engine, Arc::new(Inline), MIB));
    assert_eq!(contents(&mut store).len(), runs.into());
}

#[test]
fn a_merge_goes_on_after_each_reopen_and_reads_are_right_meanwhile() {
    let dir = tempfile::tempdir().unwrap();
    let jobs = Arc::new(Manual::default());
    let storage = Storage::new(disk_engine(dir.path(), 64 << 10), jobs.clone(), 16 * MIB);
    let (mut store, mut expected) = (open(&storage), Contents::new());
    let mut rng = fastrand::Rng::with_seed(1);
    for round in 1..=6 {
        for key in (0..4000_u16).map(u16::to_be_bytes) {
            if rng.u32(..4) == 0 {
                store.delete(&key).unwrap();
                expected.remove(&key[..]);
            } else if rng.u32(..4) > 0 {
                store.put(&key, &[round as u8; 100]).unwrap();
                expected.insert(key.to_vec(), vec![round as u8; 100]);
            }
        }
        spill(&mut store, round).unwrap();
        jobs.short.run_one();
    }
    let before = store.size().disk_bytes;

    let mut steps = 0;
    loop {
        drop(store);
        jobs.run_all();
        store = open(&storage);
        assert!(contents(&mut store) == expected);
        assert!(store.scan_back(..).map(Result::unwrap).eq(expected.clone().into_iter().rev()));
        for key in (0..4000_u16).map(u16::to_be_bytes) {
            assert_eq!(store.get(&key).unwrap(), expected.get(&key[..]).map(Vec::as_slice));
        }
        assert!(store.size().disk_bytes < before / 10 * 11, "a merge needs little spare disk");
        if !jobs.long.run_one() {
            break;
        }
        steps += 1;
    }
    assert!((3..10).contains(&steps), "{steps} steps");
    assert!(store.size().disk_bytes < before / 3);
    assert_eq!(store.size().entries, expected.len() as u64);
}

#[test]
fn overwritten_rows_are_not_counted_twice() {
    let dir = tempfile::tempdir().unwrap();
    let mut store = open(&on_disk(dir.path()));
    for round in 1..=4_u32 {
        (0..1000).for_each(|n| store.put(&(round * 600 + n).to_be_bytes(), b"").unwrap());
        spill(&mut store, round.into()).unwrap();
    }
    // 2,800 rows in 4,000 entries. The sample is random, and this is over six standard deviations.
    assert!((2300..3300).contains(&store.size().entries), "{:?}", store.size());
}
