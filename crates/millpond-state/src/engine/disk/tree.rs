//! One store partition on disk.

use std::iter;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use lsm_tree::InternalValue;
use parking_lot::{Mutex, RwLock};

use super::compaction::{self, Plan, RunCost};
use super::folder::Folder;
use super::layout::{self, Layout, Pending, Tier};
use super::merge::Merge;
use super::run::Run;
use super::span::Span;
use super::table::Table;
use super::writer::{Origin, write_table};
use super::{Shared, format, manifest};
use crate::direction::Direction;
use crate::error::Context;
use crate::{Backlog, Change, Entries, Error, Expiry, KeyRange, Marker, Result, Size, Tree};

/// Tables grow with their tree, up to a limit, so that there are about this many.
const FEW_TABLES: u64 = 32;
const MAX_TABLE_BYTES: u64 = 32 << 20;

/// A tree counts as scanned if it gets a scan for every so many entries that it ingests.
const ENTRIES_PER_SCAN: u64 = 16;

pub(super) struct DiskTree {
    /// Locked for writing only to swap it, so reads never wait for the disk.
    layout: RwLock<Arc<Layout>>,
    /// Held from reading the layout until its successor is in place.
    editing: Mutex<()>,
    expiry: Mutex<Expiry>,
    expired: AtomicU64,
    /// Since the last ingestion.
    scans: AtomicU64,
    is_scanned: AtomicBool,
    lacks_summaries: AtomicBool,
    is_closing: AtomicBool,
    folder: Arc<Folder>,
}

impl DiskTree {
    /// Makes a tree in the empty directory `path`.
    pub(super) fn create(path: PathBuf, shared: Arc<Shared>) -> Result<Self> {
        let tree = Self::new(
            Folder::new(path, format::new_seed(), shared),
            Layout::new(None, Vec::new()),
        )?;
        manifest::write(&tree.folder.path, &tree.layout())?;
        format::write(&tree.folder.path, tree.folder.seed)?;
        Ok(tree)
    }

    pub(super) fn recover(path: PathBuf, shared: Arc<Shared>) -> Result<Self> {
        let seed = format::read(&path)?;
        let folder = Folder::new(path, seed, shared);
        let open = || Self::new(Arc::clone(&folder), manifest::read(&folder)?);
        // Tables are checked for the panics that we know of. Any other means damage too.
        catch_unwind(AssertUnwindSafe(open))
            .unwrap_or_else(|_| Err(Error::damaged(&folder.path, "opening it panicked")))
    }

    fn new(folder: Arc<Folder>, layout: Layout) -> Result<Self> {
        folder.prepare(layout.tables().map(|table| table.number()))?;
        let tree = Self {
            layout: RwLock::new(Arc::new(layout)),
            editing: Mutex::new(()),
            expiry: Mutex::new(Expiry::NONE),
            expired: AtomicU64::new(0),
            scans: AtomicU64::new(0),
            is_scanned: AtomicBool::new(false),
            lacks_summaries: AtomicBool::new(false),
            is_closing: AtomicBool::new(false),
            folder,
        };
        tree.summarize()?;
        Ok(tree)
    }

    fn layout(&self) -> Arc<Layout> {
        Arc::clone(&self.layout.read())
    }

    fn horizon(&self) -> i64 {
        self.expiry.lock().horizon
    }

    /// Each step of a merge rewrites the manifest, so a large tree needs large tables.
    fn table_bytes(&self) -> usize {
        let wanted =
            (self.layout.read().census.bytes / FEW_TABLES).max(self.folder.shared.table_bytes);
        wanted.min(MAX_TABLE_BYTES) as usize
    }

    fn run_cost(&self) -> RunCost {
        if self.is_scanned.load(Relaxed) {
            RunCost::DataBlock
        } else if self.lacks_summaries.load(Relaxed) {
            RunCost::FilterBlock
        } else {
            RunCost::CacheLine
        }
    }

    fn entries(&self, range: KeyRange<'_>, direction: Direction) -> Entries<'_> {
        self.scans.fetch_add(1, Relaxed);
        let layout = self.layout.read();
        if layout.tiers.is_empty() {
            return Box::new(iter::empty());
        }
        let entries = layout.scan(&Span { range: format::tree_range(range), direction });
        Box::new(entries.filter_map(|entry| match entry.context("read", &self.folder.path) {
            Ok(entry) => {
                let Change { key, value } = format::change_of(&entry);
                Some(Ok((key.to_vec(), value?.to_vec())))
            }
            Err(error) => Some(Err(error)),
        }))
    }

    /// Gives each entry's time, or `None` if it has expired, and then counts it.
    fn time_if_live(&self) -> impl Fn(Change<'_>) -> Option<i64> {
        let expiry = *self.expiry.lock();
        move |change| {
            let time = Some(expiry.time(change)).filter(|&time| time >= expiry.horizon);
            if time.is_none() && change.value.is_some() {
                self.expired.fetch_add(1, Relaxed);
            }
            time
        }
    }

    /// Decides what to do. A merge that begins changes no table, and so need not be durable yet.
    fn plan(&self) -> Option<Plan> {
        let _editing = self.editing.lock();
        let layout = self.layout();
        let plan = compaction::plan(&layout, self.horizon(), self.run_cost());
        if let Some(Plan::Begin(neighbours)) = &plan {
            let mut tiers = layout.tiers.clone();
            layout::begin_merge(&mut tiers, neighbours.clone());
            let begun = Arc::new(Layout::new(layout.marker, tiers));
            *self.layout.write() = begun;
        }
        plan
    }

    /// Writes the next table of the newest merge, or as much of it as comes before the tree closes.
    fn continue_merge(&self) -> Result<()> {
        let (mut merge, is_oldest) = self.rest_of_merge();
        let time_if_live = self.time_if_live();
        let until_closing =
            iter::from_fn(|| if self.is_closing.load(Relaxed) { None } else { merge.next() });
        let keep = |entry: InternalValue| {
            let time = time_if_live(format::change_of(&entry))?;
            // In the oldest tier a tombstone has nothing left to hide.
            (!is_oldest || !entry.is_tombstone()).then_some((entry, time))
        };
        let mut kept = until_closing.filter_map(|entry| entry.map(keep).transpose());
        let path = &self.folder.path;
        let merged = write_table(&self.folder, Origin::Merge, self.table_bytes(), &mut kept)
            .context("compact", path)?;
        let rest = merge.next().transpose().context("compact", path)?.map(|next| next.key.user_key);
        drop(merge);

        self.install(None, |tiers| {
            let tier = tiers.iter_mut().find(|tier| tier.pending.is_some());
            tier.expect("only compaction ends a merge").advance(merged, rest)
        })
    }

    /// What the newest merge has yet to read, and whether there is no older tier.
    fn rest_of_merge(&self) -> (Merge, bool) {
        let layout = self.layout();
        let mut tiers = layout.tiers.iter();
        let Pending { runs, from } =
            tiers.find_map(|tier| tier.pending.as_ref()).expect("a merge has begun");
        let span = Span::starting_at(from);
        let cursors = runs.iter().filter_map(|run| run.cursor(&span)).collect();
        (Merge::new(cursors, span.direction), tiers.next().is_none())
    }

    /// Durably changes the layout, and drops expired tables while at it. `edit` returns the tables
    /// that it has made obsolete.
    fn install(
        &self,
        marker: Option<Marker>,
        edit: impl FnOnce(&mut Vec<Tier>) -> Vec<Arc<Table>>,
    ) -> Result<()> {
        let editing = self.editing.lock();
        let old = self.layout();
        let mut tiers = old.tiers.clone();
        let obsolete = edit(&mut tiers);
        let expired = layout::remove_expired(&mut tiers, self.horizon());
        let new = Layout::new(marker.or(old.marker), tiers);
        manifest::write(&self.folder.path, &new)?;
        self.expired.fetch_add(expired.iter().map(|table| table.rows()).sum(), Relaxed);
        obsolete.iter().chain(&expired).for_each(|table| table.delete_when_unused());
        *self.layout.write() = Arc::new(new);
        drop(editing);

        // First, so that new summaries can have the memory of the old.
        drop((old, obsolete, expired));
        if self.is_closing.load(Relaxed) { Ok(()) } else { self.summarize() }
    }

    /// Summarizes what tables it can, newest first.
    fn summarize(&self) -> Result<()> {
        let mut is_covered = true;
        for table in self.layout().tables() {
            is_covered &= table.summarize().context("read", &self.folder.path)?;
        }
        self.lacks_summaries.store(!is_covered, Relaxed);
        Ok(())
    }
}

impl Tree for DiskTree {
    fn marker(&self) -> Option<Marker> {
        self.layout.read().marker
    }

    fn get(&self, key: &[u8], value: &mut Vec<u8>) -> Result<bool> {
        let found = format::with_tree_key(key, |key| self.layout.read().get(key, self.folder.seed));
        let Some(found) = found.context("read", &self.folder.path)? else { return Ok(false) };
        value.extend_from_slice(&found);
        Ok(true)
    }

    fn scan(&self, range: KeyRange<'_>) -> Entries<'_> {
        self.entries(range, Direction::Forward)
    }

    fn scan_back(&self, range: KeyRange<'_>) -> Entries<'_> {
        self.entries(range, Direction::Backward)
    }

    fn expire(&self, expiry: Expiry) {
        *self.expiry.lock() = expiry;
    }

    fn size(&self) -> Size {
        let (horizon, layout) = (self.horizon(), self.layout.read());
        Size {
            entries: layout.census.live_rows(horizon),
            memory_bytes: 0,
            disk_bytes: layout.census.bytes,
            expired: self.expired.load(Relaxed),
        }
    }

    fn ingest(&self, changes: &mut dyn Iterator<Item = Change<'_>>, marker: Marker) -> Result<()> {
        let time_if_live = self.time_if_live();
        let mut live = changes
            .filter_map(|change| {
                time_if_live(change).map(|time| Ok((format::entry_of(change), time)))
            })
            .fuse();
        let tables = iter::from_fn(|| {
            write_table(&self.folder, Origin::Ingestion, self.table_bytes(), &mut live).transpose()
        });
        let run =
            tables.collect::<lsm_tree::Result<Run>>().context("write to", &self.folder.path)?;

        let entries: u64 = run.tables().iter().map(|table| table.entries()).sum();
        self.is_scanned.store(self.scans.swap(0, Relaxed) > entries / ENTRIES_PER_SCAN, Relaxed);
        self.install(Some(marker), |tiers| {
            tiers.insert(0, Tier { run, pending: None });
            Vec::new()
        })
    }

    fn condemn(&self) {
        if let Err(error) = format::condemn(&self.folder.path) {
            tracing::warn!(%error, "cannot mark a store as damaged; delete its directory");
        }
    }

    fn backlog(&self) -> Backlog {
        compaction::backlog(&self.layout(), self.horizon(), self.run_cost())
    }

    fn compact(&self) -> Result<()> {
        if self.is_closing.load(Relaxed) {
            return Ok(());
        }
        match self.plan() {
            None => Ok(()),
            Some(Plan::DropExpired) => self.install(None, |_| Vec::new()),
            Some(Plan::Begin(_) | Plan::Continue) => self.continue_merge(),
        }
    }

    fn cancel_compaction(&self) {
        self.is_closing.store(true, Relaxed);
    }
}
