//! What the tests share.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use millpond_state::*;
use parking_lot::Mutex;

pub(crate) type Contents = BTreeMap<Vec<u8>, Vec<u8>>;

pub(crate) const MIB: usize = 1 << 20;
pub(crate) const DEADLINE: Duration = Duration::from_secs(120);
/// Longer than any buffer is kept.
pub(crate) const HOUR_MS: i64 = 3_600_000;

pub(crate) fn id(partition: i32) -> StoreId {
    StoreId::new("store", partition)
}

pub(crate) fn marker(next_offset: i64) -> Marker {
    Marker { log_id: u128::MAX - 1, next_offset, leader_epoch: -1, current_at_ms: next_offset * 3 }
}

pub(crate) fn disk_engine(path: &Path, cache_bytes: usize) -> Arc<DiskEngine> {
    Arc::new(DiskEngine::new(StateDir::lock(path).unwrap(), cache_bytes))
}

pub(crate) fn on_disk(path: &Path) -> Storage {
    Storage::new(disk_engine(path, 4 * MIB), Arc::new(Inline), 16 * MIB)
}

pub(crate) fn open(storage: &Storage) -> Store {
    storage.open(&id(0), Residence::Disk).unwrap()
}

pub(crate) fn contents(store: &mut Store) -> Contents {
    store.scan(..).collect::<Result<_>>().unwrap()
}

pub(crate) fn commit(store: &mut Store, offset: i64) {
    store.seal(0);
    store.commit(marker(offset)).unwrap();
}

/// Seals so late that the buffer is frozen, however small. Give each call a new `offset`.
pub(crate) fn freeze(store: &mut Store, offset: i64) {
    if store.marker().is_none() {
        store.seal(0);
        store.commit(marker(0)).unwrap();
    }
    store.seal(offset * HOUR_MS);
}

pub(crate) fn spill(store: &mut Store, offset: i64) -> Result<()> {
    freeze(store, offset);
    store.commit(marker(offset))
}

pub(crate) fn files(dir: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    let mut all: Vec<_> =
        paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect();
    all.sort();
    all
}

pub(crate) fn bytes_in(dir: &Path) -> u64 {
    files(dir).iter().map(|file| file.metadata().unwrap().len()).sum()
}

/// Runs `future`, calling `help` whenever it is stuck, and fails if it is not woken in time.
pub(crate) fn wait_helped<T>(future: impl Future<Output = T>, help: impl Fn()) -> T {
    struct Signal(mpsc::Sender<()>);
    impl Wake for Signal {
        fn wake(self: Arc<Self>) {
            let _ = self.0.send(());
        }
    }
    let (sender, woken) = mpsc::channel();
    let waker = Waker::from(Arc::new(Signal(sender)));
    let mut future = pin!(future);
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return output;
        }
        help();
        woken.recv_timeout(DEADLINE).expect("the future was never woken");
    }
}

pub(crate) fn wait<T>(future: impl Future<Output = T>) -> T {
    wait_helped(future, || ())
}

/// Keeps jobs until the test runs them.
#[derive(Default)]
pub(crate) struct Manual {
    pub(crate) short: Jobs,
    pub(crate) long: Jobs,
}

#[derive(Default)]
pub(crate) struct Jobs(Mutex<Vec<Job>>);

impl Jobs {
    pub(crate) fn take(&self) -> Option<Job> {
        self.0.lock().pop()
    }

    pub(crate) fn run_one(&self) -> bool {
        self.take().map(|job| job()).is_some()
    }
}

impl Manual {
    pub(crate) fn run_all(&self) {
        while self.short.run_one() || self.long.run_one() {}
    }
}

impl Executor for Manual {
    fn execute(&self, job: Job) {
        self.short.0.lock().push(job);
    }

    fn execute_long(&self, job: Job) {
        self.long.0.lock().push(job);
    }
}
