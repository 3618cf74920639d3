//! Point reads from one table.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};

use lsm_tree::table::filter::standard_bloom;
use lsm_tree::table::{Block, BlockHandle, DataBlock};
use lsm_tree::{CompressionType, GlobalTableId, InternalValue, SeqNo, TreeId};
use parking_lot::Mutex;

use super::Shared;
use super::filter::Fingerprint;
use super::summary::{Reservation, Summary};

/// Only one block in so many that are read enters the cache. Hot ones soon do, and a workload with
/// none is spared an eviction for every read.
const CACHE_ONE_IN: u32 = 16;

/// With more candidates than this, `lsm-tree`'s index of whole keys is the faster way.
const MAX_CANDIDATE_BLOCKS: usize = 2;

pub(super) struct Table {
    inner: lsm_tree::Table,
    id: GlobalTableId,
    shared: Arc<Shared>,
    summary: OnceLock<(Summary, Reservation)>,
    summary_path: PathBuf,
    summarizing: Mutex<()>,
    blocks_read: AtomicU32,
}

impl Table {
    pub(super) fn new(
        inner: lsm_tree::Table,
        tree: TreeId,
        summaries: &Path,
        shared: Arc<Shared>,
    ) -> Self {
        Self {
            id: (tree, inner.id()).into(),
            summary_path: summaries.join(inner.id().to_string()),
            inner,
            shared,
            summary: OnceLock::new(),
            summarizing: Mutex::new(()),
            blocks_read: AtomicU32::new(0),
        }
    }

    pub(super) fn number(&self) -> u64 {
        self.inner.id()
    }

    pub(super) fn max_key(&self) -> &[u8] {
        self.inner.metadata.key_range.max()
    }

    #[inline]
    pub(super) fn may_contain(&self, key: &Fingerprint) -> bool {
        self.summary.get().is_none_or(|(summary, _)| summary.filter.may_contain(key))
    }

    /// The table's value or tombstone for `key`.
    pub(super) fn get(&self, key: &[u8]) -> lsm_tree::Result<Option<InternalValue>> {
        if let Some((Summary { fences, .. }, _)) = self.summary.get()
            && let candidates = fences.candidates(key)
            && candidates.len() <= MAX_CANDIDATE_BLOCKS
        {
            for block in candidates {
                let block = DataBlock::new(self.read_block(fences.handle(block))?);
                if let Some(found) = block.point_read(key, SeqNo::MAX) {
                    return Ok(Some(found));
                }
            }
            return Ok(None);
        }
        if !self.inner.metadata.key_range.contains_key(key) {
            return Ok(None);
        }
        self.inner.get(key, SeqNo::MAX, standard_bloom::Builder::get_hash(key))
    }

    /// Loads or builds the summary if it is missing. Returns false if there is no memory for it.
    pub(super) fn summarize(&self, seed: u64, is_fresh: bool) -> lsm_tree::Result<bool> {
        // Ingestion must not wait while compaction summarizes its output.
        let Some(_guard) = self.summarizing.try_lock() else { return Ok(true) };
        if self.summary.get().is_some() {
            return Ok(true);
        }
        let bytes = Summary::bytes_for(&self.inner);
        let Some(reservation) = self.shared.summaries.reserve(bytes, is_fresh) else {
            return Ok(false);
        };
        let summary = Summary::load(&self.summary_path, &self.inner, seed).or_else(|_| {
            Summary::build(&self.inner, seed).inspect(|summary| {
                if let Err(error) = summary.save(&self.summary_path, &self.inner, seed) {
                    tracing::debug!(path = %self.summary_path.display(), %error, "summary not saved");
                }
            })
        })?;
        self.summary.get_or_init(|| (summary, reservation));
        Ok(true)
    }

    fn read_block(&self, handle: BlockHandle) -> lsm_tree::Result<Block> {
        let Shared { blocks, descriptors, .. } = &*self.shared;
        if let Some(block) = blocks.get_block(self.id, handle.offset()) {
            return Ok(block);
        }
        let file = match descriptors.access_for_table(&self.id) {
            Some(file) => file,
            None => {
                let file = Arc::new(File::open(&*self.inner.path)?);
                descriptors.insert_for_table(self.id, Arc::clone(&file));
                file
            }
        };
        let block = Block::from_file(&file, handle, CompressionType::None)?;
        if self.blocks_read.fetch_add(1, Ordering::Relaxed).is_multiple_of(CACHE_ONE_IN) {
            blocks.insert_block(self.id, handle.offset(), block.clone());
        }
        Ok(block)
    }
}

impl Drop for Table {
    fn drop(&mut self) {
        // `lsm-tree` leaves a closed tree's files open, which would keep their space after a wipe.
        self.shared.descriptors.remove_for_table(&self.id);
        if self.inner.is_deleted.load(Ordering::Acquire) {
            // It may never have been saved, and the next open removes any that are left.
            let _ = fs::remove_file(&self.summary_path);
        }
    }
}
