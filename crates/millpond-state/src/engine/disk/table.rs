//! Reading one table.

use std::fs::{self, File};
use std::ops::Bound::{self, Excluded, Included};
use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};

use lsm_tree::table::data_block::DataBlockParsedItem;
use lsm_tree::table::filter::standard_bloom;
use lsm_tree::table::util::SliceIndexes;
use lsm_tree::table::{Block, BlockHandle, DataBlock};
use lsm_tree::{Checksum, CompressionType, GlobalTableId, InternalValue, SeqNo, Slice};
use parking_lot::Mutex;

use super::fences::Fences;
use super::filter::Fingerprint;
use super::folder::Folder;
use super::sample::Sample;
use super::summary::{Reservation, Summary};
use super::{Shared, verify};
use crate::direction::Direction;

/// Only one block in so many that are read enters the cache. Hot ones soon do, and a workload with
/// none is spared an eviction for every read.
const CACHE_ONE_IN: u32 = 16;

/// With more candidates than this, `lsm-tree`'s index of whole keys is the faster way.
const MAX_CANDIDATE_BLOCKS: usize = 2;

pub(super) struct Table {
    inner: lsm_tree::Table,
    id: GlobalTableId,
    bytes: u64,
    pub(super) sample: Sample,
    summary: OnceLock<(Summary, Reservation)>,
    summarizing: Mutex<()>,
    blocks_read: AtomicU32,
    // Declared last, so that the state directory stays locked until the file is closed or deleted.
    folder: Arc<Folder>,
}

impl Table {
    pub(super) fn open(
        folder: &Arc<Folder>,
        number: u64,
        checksum: Checksum,
        sample: Sample,
    ) -> lsm_tree::Result<Self> {
        let path = folder.table_path(number);
        let file = File::open(&path)?;
        let bytes = file.metadata()?.len();
        verify::check_section_count(file, bytes)?;

        let Shared { blocks, descriptors, .. } = &*folder.shared;
        let (blocks, descriptors) = (Arc::clone(blocks), Some(Arc::clone(descriptors)));
        let (tree, seqno, pins) = (folder.cache_id, 0, false);
        let inner =
            lsm_tree::Table::recover(path, checksum, seqno, tree, blocks, descriptors, pins, pins)?;
        if inner.id() != number {
            return Err(lsm_tree::Error::Unrecoverable);
        }
        Ok(Self {
            inner,
            id: (tree, number).into(),
            bytes,
            sample,
            summary: OnceLock::new(),
            summarizing: Mutex::new(()),
            blocks_read: AtomicU32::new(0),
            folder: Arc::clone(folder),
        })
    }

    pub(super) fn number(&self) -> u64 {
        self.inner.id()
    }

    pub(super) fn checksum(&self) -> Checksum {
        self.inner.checksum()
    }

    pub(super) fn bytes(&self) -> u64 {
        self.bytes
    }

    /// The rows and the tombstones.
    pub(super) fn entries(&self) -> u64 {
        self.inner.metadata.item_count
    }

    pub(super) fn rows(&self) -> u64 {
        self.entries() - self.inner.metadata.tombstone_count
    }

    pub(super) fn min_key(&self) -> &[u8] {
        self.inner.metadata.key_range.min()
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
        if let Some(fences) = self.fences()
            && let candidates = fences.candidates(key)
            && candidates.len() <= MAX_CANDIDATE_BLOCKS
        {
            for block in candidates {
                if let Some(found) = self.block(block)?.point_read(key, SeqNo::MAX) {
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

    /// The blocks that a scan from `near` goes through, if the fences can tell where it begins.
    pub(super) fn blocks_from(
        &self,
        near: Bound<&[u8]>,
        direction: Direction,
    ) -> Option<Range<usize>> {
        let (fences, count) = (self.fences()?, self.inner.metadata.data_block_count as usize);
        let first = match near {
            Included(key) | Excluded(key) if self.inner.metadata.key_range.contains_key(key) => {
                fences.candidates(key)
            }
            _ => return Some(0..count),
        };
        (first.len() <= MAX_CANDIDATE_BLOCKS).then_some(match direction {
            Direction::Forward => first.start..count,
            Direction::Backward => 0..first.end,
        })
    }

    /// Reads a block whose number came from the fences.
    pub(super) fn block(&self, number: usize) -> lsm_tree::Result<DataBlock> {
        let fences = self.fences().expect("a summary is never taken away");
        self.read_block(fences.handle(number)).map(DataBlock::new)
    }

    /// The entries in `range`, found through `lsm-tree`'s own index.
    pub(super) fn range(
        &self,
        range: (Bound<Slice>, Bound<Slice>),
    ) -> impl DoubleEndedIterator<Item = lsm_tree::Result<InternalValue>> + Send + use<> {
        self.inner.range(range)
    }

    pub(super) fn delete_when_unused(&self) {
        self.inner.is_deleted.store(true, Ordering::Release);
    }

    /// Loads or builds the summary if it is missing. Returns false if there is no memory for it.
    pub(super) fn summarize(&self) -> lsm_tree::Result<bool> {
        // Ingestion must not wait while compaction summarizes its output.
        let Some(_guard) = self.summarizing.try_lock() else { return Ok(true) };
        if self.summary.get().is_some() {
            return Ok(true);
        }
        let bytes = Summary::bytes_for(&self.inner);
        let Some(reservation) =
            self.folder.shared.summaries.reserve(bytes, self.inner.filter_size() > 0)
        else {
            return Ok(false);
        };
        let (path, seed) = (self.folder.summary_path(self.number()), self.folder.seed);
        let summary = Summary::load(&path, &self.inner, seed).or_else(|_| {
            Summary::build(&self.inner, seed).inspect(|summary| {
                if let Err(error) = summary.save(&path, &self.inner, seed) {
                    tracing::debug!(path = %path.display(), %error, "summary not saved");
                }
            })
        })?;
        self.summary.get_or_init(|| (summary, reservation));
        Ok(true)
    }

    fn fences(&self) -> Option<&Fences> {
        self.summary.get().map(|(summary, _)| &summary.fences)
    }

    fn read_block(&self, handle: BlockHandle) -> lsm_tree::Result<Block> {
        let Shared { blocks, descriptors, .. } = &*self.folder.shared;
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
        self.folder.shared.descriptors.remove_for_table(&self.id);
        if self.inner.is_deleted.load(Ordering::Acquire) {
            // It may never have been saved, and the next open removes any that are left.
            let _ = fs::remove_file(self.folder.summary_path(self.number()));
        }
    }
}

/// Puts an item's key in `key`. That is far cheaper than `lsm-tree`'s owned keys.
#[inline]
pub(super) fn join_key(key: &mut Vec<u8>, block: &DataBlock, item: &DataBlockParsedItem) {
    key.clear();
    for &SliceIndexes(from, to) in item.prefix.iter().chain([&item.key]) {
        key.extend_from_slice(&block.as_slice()[from..to]);
    }
}
