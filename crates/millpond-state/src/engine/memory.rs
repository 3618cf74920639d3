//! An engine with no files, for tests and simulations.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::Excluded;
use std::path::PathBuf;
use std::sync::Arc;
use std::{io, iter};

use parking_lot::Mutex;

use super::{Change, Engine, Entries, KeyRange, Tree};
use crate::direction::Direction;
use crate::expiry::NEVER;
use crate::{Error, Expiry, Marker, Result, Size, StoreId};

/// A pretend disk that can be made to fail. What it holds is outside any budget, and it drops
/// rows as soon as they expire.
///
/// Clones share their contents, so one that a test keeps survives a simulated crash.
///
/// ```
/// # use std::sync::Arc;
/// # use millpond_state::*;
/// let disk = MemoryEngine::new();
/// let storage = Storage::new(Arc::new(disk.clone()), Arc::new(Inline), 1 << 20);
/// let mut store = storage.open(&StoreId::new("counts", 0), Residence::Disk)?;
/// store.seal(0);
/// store.commit(Marker { log_id: 1, next_offset: 0, leader_epoch: 0, current_at_ms: 0 })?;
///
/// disk.set_full(true);
/// assert!(pollster::block_on(store.close()).unwrap_err().is_disk_full());
/// assert_eq!(disk.failed_writes(), 1);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct MemoryEngine {
    disk: Arc<Mutex<Disk>>,
}

#[derive(Debug, Default)]
struct Disk {
    trees: BTreeMap<StoreId, Arc<Mutex<Contents>>>,
    is_full: bool,
    failed_writes: u64,
}

#[derive(Debug, Default)]
struct Contents {
    entries: BTreeMap<Vec<u8>, Vec<u8>>,
    bytes: usize,
    marker: Option<Marker>,
    is_damaged: bool,
}

impl Contents {
    /// Returns the value that the key had.
    fn apply(&mut self, Change { key, value }: Change<'_>) -> Option<Vec<u8>> {
        let old = match value {
            Some(value) => self.entries.insert(key.to_vec(), value.to_vec()),
            None => self.entries.remove(key),
        };
        let bytes = |value: Option<&[u8]>| value.map_or(0, |value| key.len() + value.len());
        self.bytes = self.bytes + bytes(value) - bytes(old.as_deref());
        old
    }
}

/// When the rows of an open tree expire.
struct Schedule {
    expiry: Expiry,
    keys_by_time: BTreeSet<(i64, Vec<u8>)>,
    expired: u64,
}

impl Schedule {
    fn new(expiry: Expiry, contents: &Contents) -> Self {
        let mut schedule = Self { expiry, keys_by_time: BTreeSet::new(), expired: 0 };
        contents.entries.iter().for_each(|(key, value)| schedule.replace(key, None, Some(value)));
        schedule
    }

    fn replace(&mut self, key: &[u8], old: Option<&[u8]>, new: Option<&[u8]>) {
        let time = |value| self.expiry.time(Change { key, value: Some(value) });
        if let Some(time) = old.map(time) {
            self.keys_by_time.remove(&(time, key.to_vec()));
        }
        if let Some(time) = new.map(time).filter(|&time| time != NEVER) {
            self.keys_by_time.insert((time, key.to_vec()));
        }
    }

    fn drop_expired(&mut self, contents: &mut Contents) {
        let expired = self.keys_by_time.extract_if(..(self.expiry.horizon, Vec::new()), |_| true);
        for (_, key) in expired {
            contents.apply(Change { key: &key, value: None });
            self.expired += 1;
        }
    }
}

impl MemoryEngine {
    /// An empty engine.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets whether ingestion fails as it would on a full disk.
    pub fn set_full(&self, is_full: bool) {
        self.disk.lock().is_full = is_full;
    }

    /// How many ingestions have failed, so that a test can show that its fault fired.
    pub fn failed_writes(&self) -> u64 {
        self.disk.lock().failed_writes
    }

    /// Makes every use of a store's tree report damage until it is wiped. Says whether it exists.
    pub fn damage(&self, id: &StoreId) -> bool {
        self.disk.lock().trees.get(id).inspect(|tree| tree.lock().is_damaged = true).is_some()
    }
}

impl Engine for MemoryEngine {
    fn open(&self, id: &StoreId) -> Result<Box<dyn Tree>> {
        let contents = Arc::clone(self.disk.lock().trees.entry(id.clone()).or_default());
        let (path, engine) = (id.to_string().into(), self.clone());
        let tree = MemoryTree { path, engine, contents, schedule: Mutex::default() };
        tree.with_contents(|_| ())?;
        Ok(Box::new(tree))
    }

    fn wipe(&self, id: &StoreId) -> Result<()> {
        self.disk.lock().trees.remove(id);
        Ok(())
    }

    fn list(&self) -> Result<Vec<StoreId>> {
        Ok(self.disk.lock().trees.keys().cloned().collect())
    }
}

struct MemoryTree {
    path: PathBuf,
    engine: MemoryEngine,
    contents: Arc<Mutex<Contents>>,
    /// Locked after `contents`.
    schedule: Mutex<Option<Schedule>>,
}

impl MemoryTree {
    fn with_contents<T>(&self, action: impl FnOnce(&mut Contents) -> T) -> Result<T> {
        let mut contents = self.contents.lock();
        if contents.is_damaged {
            return Err(Error::damaged(&self.path, "simulated damage"));
        }
        Ok(action(&mut contents))
    }

    /// Looks up one entry at a time, so that it holds no lock in between.
    fn entries(&self, (start, end): KeyRange<'_>, direction: Direction) -> Entries<'_> {
        let mut rest = Some((start.map(<[u8]>::to_vec), end.map(<[u8]>::to_vec)));
        Box::new(iter::from_fn(move || {
            let (start, end) = rest.take()?;
            let next = self.with_contents(|contents| {
                let mut entries =
                    contents.entries.range::<Vec<u8>, _>((start.as_ref(), end.as_ref()));
                let next = match direction {
                    Direction::Forward => entries.next(),
                    Direction::Backward => entries.next_back(),
                };
                next.map(|(key, value)| (key.clone(), value.clone()))
            });
            if let Ok(Some((key, _))) = &next {
                rest = Some(match direction {
                    Direction::Forward => (Excluded(key.clone()), end),
                    Direction::Backward => (start, Excluded(key.clone())),
                });
            }
            next.transpose()
        }))
    }
}

impl Tree for MemoryTree {
    fn marker(&self) -> Option<Marker> {
        self.contents.lock().marker
    }

    fn get(&self, key: &[u8], value: &mut Vec<u8>) -> Result<bool> {
        self.with_contents(|contents| {
            contents.entries.get(key).inspect(|found| value.extend_from_slice(found)).is_some()
        })
    }

    fn scan(&self, range: KeyRange<'_>) -> Entries<'_> {
        self.entries(range, Direction::Forward)
    }

    fn scan_back(&self, range: KeyRange<'_>) -> Entries<'_> {
        self.entries(range, Direction::Backward)
    }

    fn expire(&self, expiry: Expiry) {
        let mut contents = self.contents.lock();
        let mut schedule = self.schedule.lock();
        let schedule = schedule.get_or_insert_with(|| Schedule::new(expiry, &contents));
        schedule.expiry = expiry;
        schedule.drop_expired(&mut contents);
    }

    fn size(&self) -> Size {
        let contents = self.contents.lock();
        Size {
            entries: contents.entries.len() as u64,
            memory_bytes: 0,
            disk_bytes: contents.bytes as u64,
            expired: self.schedule.lock().as_ref().map_or(0, |schedule| schedule.expired),
        }
    }

    fn ingest(&self, changes: &mut dyn Iterator<Item = Change<'_>>, marker: Marker) -> Result<()> {
        let mut disk = self.engine.disk.lock();
        if disk.is_full {
            disk.failed_writes += 1;
            return Err(Error::io("write", &self.path, io::ErrorKind::StorageFull.into()));
        }
        drop(disk);
        self.with_contents(|contents| {
            let mut schedule = self.schedule.lock();
            for change in changes {
                let old = contents.apply(change);
                if let Some(schedule) = &mut *schedule {
                    schedule.replace(change.key, old.as_deref(), change.value);
                }
            }
            if let Some(schedule) = &mut *schedule {
                schedule.drop_expired(contents);
            }
            contents.marker = Some(marker);
        })
    }

    fn condemn(&self) {
        self.contents.lock().is_damaged = true;
    }
}
