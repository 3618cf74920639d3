//! A store's `format` file, and how its keys are written in the tree.

use std::hash::{BuildHasher, RandomState};
use std::ops::Bound::{self, Excluded, Included};
use std::path::Path;

use lsm_tree::{InternalValue, Slice, ValueType};

use crate::{Change, Error, KeyRange, MAX_KEY_BYTES, Result, checked_file};

const FILE_NAME: &str = "format";
const VERSION: u32 = 1;

/// Leads every entry's key. It spares `lsm-tree` the empty key, on which it panics.
const ENTRY_TAG: u8 = 1;

/// A secret for a new store's filters, so that nobody can choose keys that defeat them.
pub(super) fn new_seed() -> u64 {
    RandomState::new().hash_one(())
}

/// Declares the store in `dir` complete.
pub(super) fn write(dir: &Path, seed: u64) -> Result<()> {
    checked_file::write(&dir.join(FILE_NAME), &format!("{VERSION}\n{seed:016x}"))
}

/// Checks that this release can use the store in `dir`, and returns its seed.
pub(super) fn read(dir: &Path) -> Result<u64> {
    let path = dir.join(FILE_NAME);
    let damaged = || Error::damaged(dir, "it is incomplete, or was found faulty earlier");
    let text = checked_file::read(&path)?.ok_or_else(damaged)?;
    let mut lines = text.lines();
    let version = lines.next().and_then(|line| line.parse().ok()).ok_or_else(damaged)?;
    checked_file::check_version(&path, version, VERSION)?;
    lines.next().and_then(|line| u64::from_str_radix(line, 16).ok()).ok_or_else(damaged)
}

/// Makes the store in `dir` count as damaged. It removes a file, so it works on a full disk too.
pub(super) fn condemn(dir: &Path) -> Result<()> {
    checked_file::remove(&dir.join(FILE_NAME))
}

/// Calls `action` with the tree's key for an entry, which is on the stack unless it is long.
#[inline]
pub(super) fn with_tree_key<T>(key: &[u8], action: impl FnOnce(&[u8]) -> T) -> T {
    let mut short = [ENTRY_TAG; 128];
    match short.get_mut(..=key.len()) {
        Some(tagged) => {
            tagged[1..].copy_from_slice(key);
            action(tagged)
        }
        None => action(&[&[ENTRY_TAG], key].concat()),
    }
}

fn tree_key(key: &[u8]) -> Slice {
    with_tree_key(key, Slice::new)
}

/// The order of the runs says which entry is newer, so all have the same sequence number.
pub(super) fn entry_of(Change { key, value }: Change<'_>) -> InternalValue {
    match value {
        Some(value) => InternalValue::from_components(tree_key(key), value, 0, ValueType::Value),
        None => InternalValue::new_tombstone(tree_key(key), 0),
    }
}

pub(super) fn change_of(entry: &InternalValue) -> Change<'_> {
    Change { key: &entry.key.user_key[1..], value: (!entry.is_tombstone()).then_some(&entry.value) }
}

/// The tree's keys for the entries in a range. A bound too long to be a key is cut to an equivalent.
pub(super) fn tree_range((start, end): KeyRange<'_>) -> (Bound<Slice>, Bound<Slice>) {
    let start = match start {
        Included(key) | Excluded(key) if key.len() > MAX_KEY_BYTES => {
            Excluded(&key[..MAX_KEY_BYTES])
        }
        start => start,
    };
    let end = match end {
        Included(key) | Excluded(key) if key.len() > MAX_KEY_BYTES => {
            Included(&key[..MAX_KEY_BYTES])
        }
        end => end,
    };
    (start.map(tree_key), end.map(tree_key))
}
