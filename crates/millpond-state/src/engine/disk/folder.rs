//! Where a tree's tables and summaries are, and what they have in common.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::Shared;
use crate::Result;
use crate::dir::create_private_dir;
use crate::error::Context;

const TABLES: &str = "tables";
const SUMMARIES: &str = "summaries";

pub(super) struct Folder {
    pub(super) path: PathBuf,
    /// For the hashes in filters and samples.
    pub(super) seed: u64,
    /// Tells these tables from others in the shared caches. Each open gets a new one.
    pub(super) cache_id: u64,
    next_number: AtomicU64,
    pub(super) shared: Arc<Shared>,
}

impl Folder {
    pub(super) fn new(path: PathBuf, seed: u64, shared: Arc<Shared>) -> Arc<Self> {
        let cache_id = shared.trees_opened.fetch_add(1, Relaxed);
        Arc::new(Self { path, seed, cache_id, next_number: AtomicU64::new(0), shared })
    }

    /// Makes ready for new tables, and removes what a crash left of any that are not `live`.
    pub(super) fn prepare(&self, live: impl Iterator<Item = u64>) -> Result<()> {
        let live = live.inspect(|&number| _ = self.next_number.fetch_max(number + 1, Relaxed));
        let names: HashSet<OsString> = live.map(|number| number.to_string().into()).collect();
        for dir in [TABLES, SUMMARIES].map(|name| self.path.join(name)) {
            create_private_dir(&dir)?;
            for entry in fs::read_dir(&dir).context("list", &dir)? {
                let entry = entry.context("list", &dir)?;
                if !names.contains(&entry.file_name()) {
                    let path = entry.path();
                    fs::remove_file(&path).map_err(lsm_tree::Error::Io).context("remove", &path)?;
                }
            }
        }
        Ok(())
    }

    pub(super) fn new_number(&self) -> u64 {
        self.next_number.fetch_add(1, Relaxed)
    }

    pub(super) fn table_path(&self, number: u64) -> PathBuf {
        self.path.join(TABLES).join(number.to_string())
    }

    pub(super) fn summary_path(&self, number: u64) -> PathBuf {
        self.path.join(SUMMARIES).join(number.to_string())
    }
}
