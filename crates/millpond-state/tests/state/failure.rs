//! Background work that fails, panics, or outlives its store.

use std::sync::{Arc, mpsc};
use std::{fs, thread};

use millpond_state::*;
use parking_lot::Mutex;

use crate::support::*;

#[test]
fn a_failed_ingestion_stops_those_after_it_and_frees_their_memory() {
    let (disk, jobs) = (MemoryEngine::new(), Arc::new(Manual::default()));
    let storage = Storage::new(Arc::new(disk.clone()), jobs.clone(), MIB);
    let mut store = open(&storage);
    for offset in 1..=3 {
        store.put(b"key", &[offset as u8]).unwrap();
        spill(&mut store, offset).unwrap();
    }
    jobs.short.run_one();
    disk.set_full(true);
    jobs.short.run_one();
    disk.set_full(false);
    jobs.run_all();

    assert_eq!((disk.failed_writes(), storage.buffered_bytes()), (1, 0));
    let error = store.get(b"key").unwrap_err();
    assert!(error.is_disk_full() && !error.is_damage());
    assert!(error.to_string().contains("free some space"));
    assert!(store.put(b"key", b"").is_err() && store.scan(..).next().unwrap().is_err());
    assert!(spill(&mut store, 4).is_err() && wait(store.close()).is_err());

    let mut store = open(&storage);
    assert_eq!(store.marker(), Some(marker(1)));
    assert_eq!(store.get(b"key").unwrap(), Some(&[1][..]));
}

#[test]
fn a_store_that_is_damaged_while_open_is_wiped_at_its_next_open() {
    let disk = MemoryEngine::new();
    let storage = Storage::new(Arc::new(disk.clone()), Arc::new(Inline), MIB);
    let mut store = open(&storage);
    store.put(b"key", b"value").unwrap();
    spill(&mut store, 1).unwrap();
    assert!(disk.damage(&id(0)));
    assert!(store.get(b"key").unwrap_err().is_damage());
    wait(store.abandon());
    assert_eq!(open(&storage).marker(), None);
}

#[test]
fn a_write_that_the_file_system_refuses_keeps_the_earlier_state() {
    let dir = tempfile::tempdir().unwrap();
    let storage = on_disk(dir.path());
    let mut store = open(&storage);
    store.put(b"key", b"old").unwrap();
    spill(&mut store, 1).unwrap();

    // The next table cannot be created, since its name is taken.
    (0..4).map(|n| dir.path().join(format!("stores/store/0/tables/{n}"))).for_each(|path| {
        let _ = fs::File::create_new(path);
    });
    store.put(b"key", b"new").unwrap();
    let error = spill(&mut store, 2).unwrap_err();
    assert!(matches!(error, Error::Io { .. }) && error.to_string().contains("store"), "{error}");
    drop(store);

    let mut store = open(&storage);
    assert_eq!(store.marker(), Some(marker(1)));
    assert_eq!(store.get(b"key").unwrap(), Some(&b"old"[..]));
}

#[test]
fn a_panic_in_the_engine_is_reported_as_damage() {
    let engine = Hooked(MemoryEngine::new(), Arc::new(|| panic!("planted")));
    let storage = Storage::new(Arc::new(engine), Arc::new(ThreadPool::new(1).unwrap()), MIB);
    let mut store = open(&storage);
    commit(&mut store, 1);
    assert!(wait(store.close()).unwrap_err().is_damage());
}

#[test]
fn opening_waits_for_the_running_job_of_a_dropped_store() {
    let (started, has_started) = mpsc::channel();
    let (resume, may_resume) = mpsc::channel();
    let may_resume = Mutex::new(may_resume);
    let pause = move || {
        started.send(()).unwrap();
        may_resume.lock().recv_timeout(DEADLINE).unwrap()
    };
    let engine = Hooked(MemoryEngine::new(), Arc::new(pause));
    let storage = Storage::new(Arc::new(engine), Arc::new(ThreadPool::new(1).unwrap()), MIB);
    let mut store = open(&storage);
    spill(&mut store, 1).unwrap();
    has_started.recv_timeout(DEADLINE).unwrap();
    drop(store);

    thread::spawn(move || resume.send(()));
    assert_eq!(open(&storage).marker(), Some(marker(1)));
}

#[test]
fn a_long_job_does_not_hold_up_a_short_one() {
    let pool = ThreadPool::new(1).unwrap();
    let (unblock, blocked) = mpsc::channel();
    let (finish, finished) = mpsc::channel();
    pool.execute_long(Box::new(move || finish.send(blocked.recv_timeout(DEADLINE)).unwrap()));
    pool.execute(Box::new(move || unblock.send(()).unwrap()));
    assert_eq!(finished.recv_timeout(DEADLINE), Ok(Ok(())));
}

/// An engine or tree that calls a hook before each ingestion.
struct Hooked<T>(T, Arc<dyn Fn() + Send + Sync>);

impl Engine for Hooked<MemoryEngine> {
    fn open(&self, id: &StoreId) -> Result<Box<dyn Tree>> {
        Ok(Box::new(Hooked(self.0.open(id)?, Arc::clone(&self.1))))
    }

    fn wipe(&self, id: &StoreId) -> Result<()> {
        self.0.wipe(id)
    }

    fn list(&self) -> Result<Vec<StoreId>> {
        self.0.list()
    }
}

impl Tree for Hooked<Box<dyn Tree>> {
    fn marker(&self) -> Option<Marker> {
        self.0.marker()
    }

    fn get(&self, key: &[u8], value: &mut Vec<u8>) -> Result<bool> {
        self.0.get(key, value)
    }

    fn scan(&self, range: KeyRange<'_>) -> Entries<'_> {
        self.0.scan(range)
    }

    fn scan_back(&self, range: KeyRange<'_>) -> Entries<'_> {
        self.0.scan_back(range)
    }

    fn expire(&self, expiry: Expiry) {
        self.0.expire(expiry);
    }

    fn size(&self) -> Size {
        self.0.size()
    }

    fn ingest(&self, changes: &mut dyn Iterator<Item = Change<'_>>, marker: Marker) -> Result<()> {
        self.1();
        self.0.ingest(changes, marker)
    }

    fn condemn(&self) {
        self.0.condemn();
    }
}
