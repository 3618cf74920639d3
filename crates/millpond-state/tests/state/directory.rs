//! The state directory.

use std::fs;

use millpond_state::*;

use crate::support::*;

#[test]
fn the_lock_is_held_as_long_as_any_store_is_open() {
    let dir = tempfile::tempdir().unwrap();
    let store = open(&on_disk(dir.path()));
    let error = StateDir::lock(&dir).unwrap_err();
    assert!(matches!(error, Error::Locked { .. }));
    assert!(error.to_string().contains(dir.path().to_str().unwrap()));
    wait(store.close()).unwrap();
    StateDir::lock(&dir).unwrap();
}

#[test]
#[cfg(unix)]
fn directories_are_private_to_their_owner() {
    use std::os::unix::fs::PermissionsExt;
    let parent = tempfile::tempdir().unwrap();
    let dir = parent.path().join("new/state");
    open(&on_disk(&dir));
    for path in ["", "stores", "stores/store/0"] {
        assert_eq!(dir.join(path).metadata().unwrap().permissions().mode() & 0o777, 0o700);
    }
}

#[test]
fn an_unusable_path_is_named_in_the_error() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let message = StateDir::lock(file.path().join("state")).unwrap_err().to_string();
    assert!(message.contains(file.path().to_str().unwrap()) && message.contains("permissions"));
}

#[test]
fn the_process_id_is_kept_unless_it_is_damaged() {
    let dir = tempfile::tempdir().unwrap();
    let process_id = |new: &str| StateDir::lock(&dir).unwrap().process_id(|| new.into()).unwrap();
    assert_eq!(process_id("first"), "first");
    assert_eq!(process_id("second"), "first");

    let path = dir.path().join("process-id");
    fs::write(&path, fs::read_to_string(&path).unwrap().replace("first", "firsu")).unwrap();
    assert_eq!(process_id("third"), "third");
    assert_eq!(process_id("fourth"), "third");
}

#[test]
fn names_that_are_unsafe_in_a_path_are_refused() {
    let dir = tempfile::tempdir().unwrap();
    let storage = on_disk(dir.path());
    for name in ["", ".", "..", "a/b", "a\\b", "a b", "é", "a\0", &"x".repeat(250)] {
        let id = StoreId::new(name, 0);
        assert!(matches!(storage.open(&id, Residence::Disk), Err(Error::InvalidName { .. })));
        assert!(matches!(storage.wipe(&id), Err(Error::InvalidName { .. })));
    }
    for name in ["...", "A-z_0.9", &"x".repeat(249)] {
        storage.open(&StoreId::new(name, i32::MAX), Residence::Disk).unwrap();
    }
}

#[test]
fn stores_are_listed_in_order_and_wiped_without_a_trace() {
    let dir = tempfile::tempdir().unwrap();
    let storage = on_disk(dir.path());
    let ids = [StoreId::new("a", 2), StoreId::new("a", 10), StoreId::new("a-1", 0)];
    for id in ids.iter().rev() {
        spill(&mut storage.open(id, Residence::Disk).unwrap(), 1).unwrap();
    }
    assert_eq!(storage.list().unwrap(), ids);

    ids.iter().chain(&ids).for_each(|id| storage.wipe(id).unwrap());
    assert_eq!(storage.list().unwrap(), []);
    assert_eq!(fs::read_dir(dir.path().join("stores")).unwrap().count(), 0);
}
