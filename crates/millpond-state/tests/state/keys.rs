//! Keys and values of awkward sizes and shapes, on a real disk.

use std::ops::Bound::{Excluded, Included, Unbounded};

use millpond_state::*;

use crate::support::*;

/// Checks `entries` in the buffer, on disk and after a reopen, and their neighbours' absence.
fn round_trip(entries: &Contents) {
    let check = |store: &mut Store| {
        for (key, value) in entries {
            assert_eq!(store.get(key).unwrap(), Some(&value[..]));
            let neighbour = [&key[..key.len().saturating_sub(1)], b"?"].concat();
            assert_eq!(store.get(&neighbour).unwrap(), entries.get(&neighbour).map(Vec::as_slice));
        }
        assert!(contents(store) == *entries);
    };
    let dir = tempfile::tempdir().unwrap();
    let storage = on_disk(dir.path());
    let mut store = open(&storage);
    entries.iter().rev().for_each(|(key, value)| store.put(key, value).unwrap());
    check(&mut store);
    spill(&mut store, 1).unwrap();
    check(&mut store);
    drop(store);
    check(&mut open(&storage));
}

#[test]
fn empty_and_huge_keys_and_values_are_ordinary() {
    round_trip(&Contents::from([
        (vec![], vec![]),
        (vec![0], vec![1; 100_000]),
        (vec![1], vec![2; 3 * MIB]),
        (vec![255; MAX_KEY_BYTES - 1], vec![3]),
        (vec![255; MAX_KEY_BYTES], vec![]),
    ]));
}

#[test]
fn every_key_of_a_large_table_is_found() {
    round_trip(&(0..16_000_u32).map(|n| (n.to_be_bytes().into(), vec![n as u8; 100])).collect());
}

#[test]
fn keys_are_found_whatever_prefixes_they_share() {
    let shapes: [fn(u64) -> Vec<u8>; 5] = [
        |n| n.to_be_bytes().into(),
        |n| format!("{:016x}", n.wrapping_mul(0x9e37_79b9_7f4a_7c15)).into(),
        |n| format!("one long prefix/{n}").into(),
        |n| format!("{}/and then a long middle/{n}", n % 7).into(),
        |n| [vec![(n / 50) as u8], vec![0; n as usize % 50]].concat(),
    ];
    for key in shapes {
        round_trip(&(0..4000).map(|n| (key(n), n.to_le_bytes().repeat(3))).collect());
    }
}

#[test]
fn a_key_that_is_too_long_is_an_error_but_can_bound_a_scan() {
    let dir = tempfile::tempdir().unwrap();
    let mut store = open(&on_disk(dir.path()));
    let long = &vec![1; MAX_KEY_BYTES + 1][..];
    assert!(matches!(store.put(long, b""), Err(Error::KeyTooLong { .. })));
    assert!(matches!(store.delete(long), Err(Error::KeyTooLong { .. })));
    assert!(matches!(store.get(long), Err(Error::KeyTooLong { .. })));

    store.put(&long[..MAX_KEY_BYTES], b"below").unwrap();
    store.put(&[2], b"above").unwrap();
    spill(&mut store, 1).unwrap();
    let mut values = |range: KeyRange<'_>| -> Vec<_> {
        store.scan(range).map(|entry| entry.unwrap().1).collect()
    };
    assert_eq!(values((Unbounded, Excluded(long))), [b"below"]);
    assert_eq!(values((Included(long), Unbounded)), [b"above"]);
    assert!(values((Included(long), Included(long))).is_empty());
}
