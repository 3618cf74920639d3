//! One store partition on disk.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use lsm_tree::config::{
    BlockSizePolicy, BloomConstructionPolicy, CompressionPolicy, FilterPolicy, FilterPolicyEntry,
    PartitioningPolicy, PinningPolicy, RestartIntervalPolicy,
};
use lsm_tree::{AbstractTree, AnyTree, Config, Guard, SeqNo, SequenceNumberCounter};
use parking_lot::{Mutex, RwLock};

use super::compaction::{self, Cancellation, Debt};
use super::table::Table;
use super::view::View;
use super::{Shared, format, verify};
use crate::dir::create_private_dir;
use crate::error::Context;
use crate::{Backlog, Change, Entries, Error, Expiry, KeyRange, Marker, Result, Size, Tree};

const SUMMARIES_FOLDER: &str = "summaries";

/// A hit copies and checksums a whole block, so they are small; each costs a fence, so not tiny.
const BLOCK_BYTES: u32 = 1 << 10;
const RESTART_INTERVAL: u8 = 8;

pub(super) struct DiskTree {
    path: PathBuf,
    seed: u64,
    inner: AnyTree,
    /// Point reads use this, and so never meet the lock that `lsm-tree` holds while it syncs.
    view: RwLock<View>,
    /// Held while the view is replaced, so that an older one cannot overtake a newer one.
    publishing: Mutex<()>,
    marker: Mutex<Option<Marker>>,
    debt: Mutex<Debt>,
    cancellation: Cancellation,
    // Declared last, so that the directory stays locked until the tree has closed.
    shared: Arc<Shared>,
}

impl DiskTree {
    /// Makes a tree in the empty directory `path`.
    pub(super) fn create(path: PathBuf, shared: Arc<Shared>) -> Result<Self> {
        let tree = Self::open(path, format::new_seed(), shared)?;
        format::write(&tree.path, tree.seed)?;
        Ok(tree)
    }

    pub(super) fn recover(path: PathBuf, shared: Arc<Shared>) -> Result<Self> {
        let seed = format::read(&path)?;
        verify::check(&path).map_err(lsm_tree::Error::Io).context("open", &path)?;
        // The checks above rule out the panics that we know of. Any other means damage too.
        catch_unwind(AssertUnwindSafe(|| Self::open(path.clone(), seed, shared)))
            .unwrap_or_else(|_| Err(Error::damaged(&path, "opening it panicked")))
    }

    fn open(path: PathBuf, seed: u64, shared: Arc<Shared>) -> Result<Self> {
        let cancellation = Cancellation::default();
        let inner = open_lsm_tree(&path, &shared, &cancellation).context("open", &path)?;
        let marker = match inner.get(format::MARKER_KEY, SeqNo::MAX).context("read", &path)? {
            Some(bytes) => Some(Marker::decode(&bytes, &path)?),
            None if inner.table_count() == 0 => None,
            None => return Err(Error::damaged(&path, "it has data but no marker")),
        };
        prepare_summaries_folder(&path.join(SUMMARIES_FOLDER), &inner)?;
        let tree = Self {
            path,
            seed,
            inner,
            view: RwLock::default(),
            publishing: Mutex::new(()),
            marker: Mutex::new(marker),
            debt: Mutex::default(),
            cancellation,
            shared,
        };
        tree.publish().context("read", &tree.path)?;
        Ok(tree)
    }

    fn entries(
        &self,
        range: KeyRange<'_>,
    ) -> impl DoubleEndedIterator<Item = Result<(Vec<u8>, Vec<u8>)>> + use<'_> {
        self.inner.range(format::tree_range(range), SeqNo::MAX, None).map(|entry| {
            let (key, value) = entry.into_inner().context("read", &self.path)?;
            Ok((format::entry_key(&key).to_vec(), value.to_vec()))
        })
    }

    fn write_run(
        &self,
        changes: &mut dyn Iterator<Item = Change<'_>>,
        marker: Marker,
    ) -> lsm_tree::Result<()> {
        let mut run = self.inner.ingestion()?;
        run.write(format::MARKER_KEY, marker.encode())?;
        for Change { key, value } in changes {
            match value {
                Some(value) => run.write(format::tree_key(key), value)?,
                None => run.write_tombstone(format::tree_key(key))?,
            }
        }
        run.finish()?;
        *self.marker.lock() = Some(marker);
        // Ingestion never deletes the lists of tables that it has superseded.
        self.inner.get_version_history_lock().maintenance(&self.path, SeqNo::MAX)
    }

    /// Shows readers the current tables, and lets go of obsolete ones, which deletes them.
    fn publish(&self) -> lsm_tree::Result<()> {
        let summaries = self.path.join(SUMMARIES_FOLDER);
        let adopt =
            |table| Table::new(table, self.inner.id(), &summaries, Arc::clone(&self.shared));

        let publishing = self.publishing.lock();
        let view = self.view.read().updated(&self.inner, adopt);
        let obsolete = std::mem::replace(&mut *self.view.write(), view.clone());
        self.debt.lock().fresh_runs = view.fresh_runs();
        drop(publishing);

        // First, so that the new summaries can have the memory of the old.
        drop(obsolete);
        let is_covered = view.summarize(self.seed)?;
        self.debt.lock().lacks_summaries = !is_covered;
        Ok(())
    }
}

impl Tree for DiskTree {
    fn marker(&self) -> Option<Marker> {
        *self.marker.lock()
    }

    fn get(&self, key: &[u8], value: &mut Vec<u8>) -> Result<bool> {
        let found = format::with_tree_key(key, |key| self.view.read().get(key, self.seed));
        let Some(found) = found.context("read", &self.path)? else { return Ok(false) };
        value.extend_from_slice(&found);
        Ok(true)
    }

    fn scan(&self, range: KeyRange<'_>) -> Entries<'_> {
        Box::new(self.entries(range))
    }

    fn scan_back(&self, range: KeyRange<'_>) -> Entries<'_> {
        Box::new(self.entries(range).rev())
    }

    fn expire(&self, _: Expiry) {}

    fn size(&self) -> Size {
        Size::default()
    }

    fn ingest(&self, changes: &mut dyn Iterator<Item = Change<'_>>, marker: Marker) -> Result<()> {
        self.write_run(changes, marker).context("write to", &self.path)?;
        self.publish().context("read", &self.path)
    }

    fn condemn(&self) {
        if let Err(error) = format::condemn(&self.path) {
            tracing::warn!(%error, "cannot mark a store as damaged; delete its directory");
        }
    }

    fn backlog(&self) -> Backlog {
        self.debt.lock().backlog()
    }

    fn compact(&self) -> Result<()> {
        let changed = match compaction::step(&self.inner, self.shared.table_bytes) {
            // The next open removes the tables that it had begun.
            Err(_) if self.cancellation.is_requested() => return Ok(()),
            outcome => outcome.context("compact", &self.path)?,
        };
        self.debt.lock().is_unsettled = changed;
        self.publish().context("read", &self.path)
    }

    fn cancel_compaction(&self) {
        self.cancellation.request();
    }
}

fn open_lsm_tree(
    path: &Path,
    shared: &Shared,
    cancellation: &Cancellation,
) -> lsm_tree::Result<AnyTree> {
    // Ingestion follows the policy of level 1. Its runs need no second filter: they either have a
    // summary, or are soon compacted for the lack of one.
    let bloom = FilterPolicyEntry::Bloom(BloomConstructionPolicy::BitsPerKey(10.0));
    let filters = FilterPolicy::new([bloom, FilterPolicyEntry::None, bloom]);
    let sequence = SequenceNumberCounter::default();
    let tree = Config::new(path, sequence.clone(), SequenceNumberCounter::default())
        .use_cache(Arc::clone(&shared.blocks))
        .use_descriptor_table(Some(Arc::clone(&shared.descriptors)))
        .data_block_size_policy(BlockSizePolicy::all(BLOCK_BYTES))
        .data_block_restart_interval_policy(RestartIntervalPolicy::all(RESTART_INTERVAL))
        .data_block_compression_policy(CompressionPolicy::disabled())
        .filter_policy(filters)
        // Paged through the block cache, so that memory does not grow with the tree.
        .index_block_partitioning_policy(PartitioningPolicy::all(true))
        .filter_block_partitioning_policy(PartitioningPolicy::all(true))
        .index_block_pinning_policy(PinningPolicy::all(false))
        .filter_block_pinning_policy(PinningPolicy::all(false))
        .with_compaction_filter_factory(Some(Arc::new(cancellation.clone())))
        .open()?;
    // Compaction tells newer values from older ones by these numbers.
    sequence.set(tree.get_highest_seqno().map_or(1, |highest| highest + 1));
    Ok(tree)
}

/// Creates the folder, and removes summaries whose tables are gone.
fn prepare_summaries_folder(folder: &Path, tree: &AnyTree) -> Result<()> {
    create_private_dir(folder)?;
    let live: HashSet<OsString> =
        tree.current_version().iter_tables().map(|table| table.id().to_string().into()).collect();
    for entry in fs::read_dir(folder).context("list", folder)? {
        let entry = entry.context("list", folder)?;
        if !live.contains(&entry.file_name()) {
            // What stays is never read: a summary's checksum ties it to its table.
            let _ = fs::remove_file(entry.path());
        }
    }
    Ok(())
}
