//! A real process, killed while it ingests and compacts.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, mpsc};
use std::{env, thread};

use millpond_state::*;

use crate::support::*;

const DIR_VARIABLE: &str = "MILLPOND_STATE_TEST_VICTIM_DIR";

/// The same epoch always writes the same things, so a marker implies the whole contents.
fn epoch_writes(epoch: i64) -> impl Iterator<Item = (Vec<u8>, Option<Vec<u8>>)> {
    let mut rng = fastrand::Rng::with_seed(epoch as u64);
    (0..200).map(move |_| {
        let key = rng.u16(..3000).to_be_bytes().to_vec();
        (key, (rng.u8(..5) > 0).then(|| epoch.to_be_bytes().repeat(rng.usize(..20))))
    })
}

fn write_epoch(store: &mut Store, epoch: i64) {
    for (key, value) in epoch_writes(epoch) {
        match value {
            Some(value) => store.put(&key, &value).unwrap(),
            None => store.delete(&key).unwrap(),
        }
    }
}

/// Writes until it is killed, or its parent stops listening.
fn be_the_victim(dir: &Path) {
    let pool = Arc::new(ThreadPool::new(1).unwrap());
    let storage = Storage::new(disk_engine(dir, MIB), pool, MIB / 8);
    let mut store = open(&storage);
    let first = store.marker().map_or(0, |marker| marker.next_offset);
    write_epoch(&mut store, first);
    for next in first + 1.. {
        store.seal(0);
        write_epoch(&mut store, next);
        store.commit(marker(next)).unwrap();
        println!("committed");
        wait(storage.room());
    }
}

struct KillOnDrop(Child);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

#[test]
fn after_a_kill_the_contents_match_the_marker() {
    if let Some(dir) = env::var_os(DIR_VARIABLE) {
        return be_the_victim(dir.as_ref());
    }
    let dir = tempfile::tempdir().unwrap();
    let (mut expected, mut applied) = (Contents::new(), 0);
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..12 {
        let child = Command::new(env::current_exe().unwrap())
            .args(["kill::after_a_kill_the_contents_match_the_marker", "--exact", "--nocapture"])
            .env(DIR_VARIABLE, dir.path())
            .stdout(Stdio::piped())
            .spawn();
        let mut victim = KillOnDrop(child.unwrap());
        let lines = BufReader::new(victim.0.stdout.take().unwrap()).lines().map_while(Result::ok);
        let (sender, commits) = mpsc::channel();
        thread::spawn(move || {
            lines.filter(|line| line.ends_with("committed")).try_for_each(|_| sender.send(()))
        });
        (0..rng.usize(20..60)).for_each(|_| commits.recv_timeout(DEADLINE).unwrap());
        assert!(matches!(StateDir::lock(&dir), Err(Error::Locked { .. })));
        drop(victim);

        let mut store = open(&on_disk(dir.path()));
        let reached = store.marker().expect("a kill must not cost the store").next_offset;
        assert!(reached > applied);
        for (key, value) in (applied..reached).flat_map(epoch_writes) {
            match value {
                Some(value) => expected.insert(key, value),
                None => expected.remove(&key),
            };
        }
        applied = reached;
        assert!(contents(&mut store) == expected);
        for key in (0..3000_u16).map(u16::to_be_bytes) {
            assert_eq!(store.get(&key).unwrap(), expected.get(&key[..]).map(Vec::as_slice));
        }
    }
}
