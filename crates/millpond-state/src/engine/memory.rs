//! An engine with no files, for tests and simulations.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::{io, iter};

use parking_lot::Mutex;

use super::{Change, Engine, Entries, KeyRange, Tree};
use crate::{Error, Marker, Result, StoreId};

/// A pretend disk that can be made to fail. What it holds is outside any budget.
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
    marker: Option<Marker>,
    is_damaged: bool,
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
        let tree = MemoryTree { path: id.to_string().into(), engine: self.clone(), contents };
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
}

impl MemoryTree {
    fn with_contents<T>(&self, action: impl FnOnce(&mut Contents) -> T) -> Result<T> {
        let mut contents = self.contents.lock();
        if contents.is_damaged {
            return Err(Error::damaged(&self.path, "simulated damage"));
        }
        Ok(action(&mut contents))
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
        let copy = self.with_contents(|contents| {
            let entries = contents.entries.range::<[u8], _>(range);
            entries.map(|(key, value)| Ok((key.clone(), value.clone()))).collect::<Vec<_>>()
        });
        match copy {
            Ok(entries) => Box::new(entries.into_iter()),
            Err(error) => Box::new(iter::once(Err(error))),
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
            for Change { key, value } in changes {
                match value {
                    Some(value) => contents.entries.insert(key.to_vec(), value.to_vec()),
                    None => contents.entries.remove(key),
                };
            }
            contents.marker = Some(marker);
        })
    }

    fn condemn(&self) {
        self.contents.lock().is_damaged = true;
    }
}
