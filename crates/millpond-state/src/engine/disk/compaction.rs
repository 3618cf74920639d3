//! When and how a tree is compacted.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use lsm_tree::compaction::filter::Context;
use lsm_tree::compaction::{CompactionFilter, Factory, ItemAccessor, Leveled, Verdict};
use lsm_tree::{AbstractTree, AnyTree, SeqNo};

use crate::Backlog;

/// A summarized run costs a read only a cache line, so many may pile up before they are merged.
const RUNS_DUE: usize = 12;
/// Without summaries each run costs a read much more.
const RUNS_DUE_UNSUMMARIZED: u8 = 4;
/// Far below the 255 runs that `lsm-tree` can record for a level.
const RUNS_CRITICAL: usize = 24;

/// What is known of a tree's need for compaction.
#[derive(Default)]
pub(super) struct Debt {
    pub(super) fresh_runs: usize,
    pub(super) lacks_summaries: bool,
    /// The last step changed the tree, and so may have overfilled the next level.
    pub(super) is_unsettled: bool,
}

impl Debt {
    pub(super) fn backlog(&self) -> Backlog {
        let due = if self.lacks_summaries { RUNS_DUE_UNSUMMARIZED.into() } else { RUNS_DUE };
        if self.fresh_runs >= RUNS_CRITICAL {
            Backlog::Critical
        } else if self.fresh_runs >= due || self.is_unsettled {
            Backlog::Due
        } else {
            Backlog::None
        }
    }
}

/// Runs one step of leveled compaction, and says whether it changed anything.
pub(super) fn step(tree: &AnyTree, table_bytes: u64) -> lsm_tree::Result<bool> {
    let strategy = Leveled::default()
        .with_l0_threshold(RUNS_DUE_UNSUMMARIZED)
        .with_table_target_size(table_bytes);
    // Ingestion may be adding runs meanwhile, but only compaction touches the levels below them.
    let compacted_tables = || -> Vec<_> {
        let version = tree.current_version();
        let levels = version.iter_levels().skip(1);
        levels.map(|level| level.list_ids()).collect()
    };
    let before = compacted_tables();
    // Readers hold the tables that they use, so no older value or version need be kept for them.
    tree.compact(Arc::new(strategy), SeqNo::MAX)?;
    Ok(compacted_tables() != before)
}

/// Ends a compaction early. Failing from a filter is the only way that leaves the tree as it was.
#[derive(Clone, Default)]
pub(super) struct Cancellation(Arc<AtomicBool>);

impl Cancellation {
    pub(super) fn request(&self) {
        self.0.store(true, Relaxed);
    }

    pub(super) fn is_requested(&self) -> bool {
        self.0.load(Relaxed)
    }
}

impl Factory for Cancellation {
    fn name(&self) -> &str {
        "cancellation"
    }

    fn make_filter(&self, _: &Context) -> Box<dyn CompactionFilter> {
        Box::new(self.clone())
    }
}

impl CompactionFilter for Cancellation {
    fn filter_item(&mut self, _: ItemAccessor<'_>, _: &Context) -> lsm_tree::Result<Verdict> {
        if self.is_requested() {
            return Err(io::Error::new(io::ErrorKind::Interrupted, "the store is closing").into());
        }
        Ok(Verdict::Keep)
    }
}
