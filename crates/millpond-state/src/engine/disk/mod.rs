//! The engine on disk: log-structured merge trees, made of `lsm-tree`'s tables.
//!
//! `lsm-tree` encodes and checksums each table. Which tables there are ([`manifest`]) and which are
//! merged ([`compaction`]) is decided here, since its own trees cannot drop a table for the times of
//! its rows. Reads go around its index where they can: a [`summary`] of each table turns a miss into
//! one cache line, and a hit into the read of one block. All that takes its hidden API, which is why
//! its version is pinned.

mod census;
mod compaction;
mod cursor;
mod fences;
mod filter;
mod folder;
mod format;
mod layout;
mod manifest;
mod merge;
mod region;
mod run;
mod sample;
mod span;
mod summary;
mod table;
mod tree;
mod verify;
mod writer;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::{fmt, fs, io};

use lsm_tree::{Cache, DescriptorTable};
use parking_lot::Mutex;

use self::summary::Allowance;
use self::tree::DiskTree;
use super::{Engine, Tree};
use crate::dir::create_private_dir;
use crate::error::Context;
use crate::{Error, Result, StateDir, StoreId};

/// What background jobs hold whatever the budget: file buffers, stacks, and the allocator's slack.
const JOB_BYTES: usize = 4 << 20;

/// Keeps each store partition as an LSM tree in `stores/<name>/<partition>/`.
///
/// | Path | Holds |
/// |---|---|
/// | `format` | The format version and the filters' seed. Without it the store counts as damaged |
/// | `manifest` | The marker, and the list of live tables with a sample of each |
/// | `tables/<n>` | Sorted entries in checksummed blocks |
/// | `summaries/<n>` | A table's filter and block positions, rebuilt if missing or damaged |
///
/// The state directory stays locked as long as the engine or any of its trees lives.
pub struct DiskEngine {
    shared: Arc<Shared>,
    /// Keeps the removal of a store's empty directory from racing with a new partition in it.
    directories: Mutex<()>,
}

/// What all trees use.
struct Shared {
    dir: StateDir,
    blocks: Arc<Cache>,
    descriptors: Arc<DescriptorTable>,
    summaries: Arc<Allowance>,
    /// Where a small tree cuts tables, whose index and filter are in memory while they are written.
    table_bytes: u64,
    trees_opened: AtomicU64,
}

impl DiskEngine {
    /// An engine in `dir` that uses about `cache_bytes` of memory, however many trees are open.
    pub fn new(dir: StateDir, cache_bytes: usize) -> Self {
        // The page cache stands behind the block cache, so summaries are the better use of memory.
        // The remainder is for tables being written, and for the block cache's own bookkeeping.
        let cache_bytes = cache_bytes - JOB_BYTES.min(cache_bytes / 2);
        let shared = Shared {
            dir,
            blocks: Arc::new(Cache::with_capacity_bytes(cache_bytes as u64 / 8)),
            descriptors: Arc::new(DescriptorTable::new(max_open_tables())),
            summaries: Arc::new(Allowance::new(cache_bytes / 8 * 5)),
            table_bytes: (cache_bytes as u64 / 2).max(64 << 10),
            trees_opened: AtomicU64::new(0),
        };
        Self { shared: Arc::new(shared), directories: Mutex::new(()) }
    }

    fn path_of(&self, id: &StoreId) -> Result<PathBuf> {
        id.validate()?;
        Ok(self.shared.dir.stores().join(&id.name).join(id.partition.to_string()))
    }
}

impl Engine for DiskEngine {
    fn open(&self, id: &StoreId) -> Result<Box<dyn Tree>> {
        let path = self.path_of(id)?;
        let shared = Arc::clone(&self.shared);
        if path.try_exists().context("open", &path)? {
            return Ok(Box::new(DiskTree::recover(path, shared)?));
        }
        let guard = self.directories.lock();
        create_private_dir(&path)?;
        drop(guard);
        Ok(Box::new(DiskTree::create(path, shared)?))
    }

    fn wipe(&self, id: &StoreId) -> Result<()> {
        let path = self.path_of(id)?;
        if !path.try_exists().context("remove", &path)? {
            return Ok(());
        }
        // First, so that what an interrupted wipe leaves is never taken for a store.
        format::condemn(&path)?;
        fs::remove_dir_all(&path).context("remove", &path)?;
        let _guard = self.directories.lock();
        // This fails, as it should, while the store has other partitions.
        let _ = fs::remove_dir(self.shared.dir.stores().join(&id.name));
        Ok(())
    }

    fn list(&self) -> Result<Vec<StoreId>> {
        let stores = self.shared.dir.stores();
        let _guard = self.directories.lock();
        let mut ids = Vec::new();
        for name in subdirectories(&stores)? {
            let partitions = subdirectories(&stores.join(&name))?;
            let numbers = partitions.iter().filter_map(|partition| partition.parse().ok());
            ids.extend(numbers.map(|partition| StoreId::new(&name, partition)));
        }
        ids.retain(|id| id.validate().is_ok());
        Ok(ids)
    }
}

impl fmt::Debug for DiskEngine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DiskEngine").field("dir", &self.shared.dir).finish_non_exhaustive()
    }
}

/// Tells damage from other failures, for files that a tree says it has.
impl<T> Context<T> for lsm_tree::Result<T> {
    fn context(self, action: &'static str, path: &Path) -> Result<T> {
        use io::ErrorKind::{InvalidData, InvalidInput, IsADirectory, NotFound, UnexpectedEof};
        self.map_err(|error| match error {
            lsm_tree::Error::Io(cause) => match cause.kind() {
                // Seeking to the trailer of a file that is too short gives `InvalidInput`.
                NotFound | UnexpectedEof | InvalidData | InvalidInput | IsADirectory => {
                    Error::damaged(path, cause)
                }
                _ => Error::io(action, path, cause),
            },
            lsm_tree::Error::ChecksumMismatch { .. } => Error::damaged(path, "a checksum is wrong"),
            lsm_tree::Error::Unrecoverable => {
                Error::damaged(path, "a file is missing or malformed")
            }
            other => Error::damaged(path, other),
        })
    }
}

fn read_array<const N: usize>(input: &mut impl io::Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    input.read_exact(&mut bytes)?;
    Ok(bytes)
}

fn subdirectories(path: &Path) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(path).context("list", path)? {
        let entry = entry.context("list", path)?;
        if entry.path().is_dir() {
            names.extend(entry.file_name().into_string());
        }
    }
    Ok(names)
}

/// Half of the process's descriptors, which leaves the rest for sockets and for the user.
fn max_open_tables() -> usize {
    const MOST: u64 = 8192;
    #[cfg(unix)]
    let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
    #[cfg(not(unix))]
    let limit: Option<u64> = None;
    limit.map_or(MOST, |limit| (limit / 2).min(MOST)) as usize
}
