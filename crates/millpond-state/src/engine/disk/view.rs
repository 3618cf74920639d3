//! A tree's tables at one moment, as point reads search them.

use std::sync::Arc;

use lsm_tree::{AbstractTree, AnyTree, Slice};

use super::filter::Fingerprint;
use super::table::Table;

#[derive(Clone, Default)]
pub(super) struct View {
    /// Newest first. The tables of a run are in key order, and do not overlap.
    runs: Vec<Vec<Arc<Table>>>,
    /// How many of the runs have not been compacted yet.
    fresh_runs: usize,
}

impl View {
    /// The tables that `tree` has now. Those not in this view are made by `adopt`.
    pub(super) fn updated(&self, tree: &AnyTree, adopt: impl Fn(lsm_tree::Table) -> Table) -> Self {
        let mut known: Vec<_> = self.tables().collect();
        known.sort_unstable_by_key(|table| table.number());
        let find_or_adopt = |table: &lsm_tree::Table| match known
            .binary_search_by_key(&table.id(), |known| known.number())
        {
            Ok(position) => Arc::clone(known[position]),
            Err(_) => Arc::new(adopt(table.clone())),
        };
        let version = tree.current_version();
        let runs = version.iter_levels().flat_map(|level| level.iter());
        Self {
            runs: runs.map(|run| run.iter().map(find_or_adopt).collect()).collect(),
            fresh_runs: version.l0().run_count(),
        }
    }

    pub(super) fn fresh_runs(&self) -> usize {
        self.fresh_runs
    }

    pub(super) fn tables(&self) -> impl Iterator<Item = &Arc<Table>> {
        self.runs.iter().flatten()
    }

    #[inline]
    pub(super) fn get(&self, key: &[u8], seed: u64) -> lsm_tree::Result<Option<Slice>> {
        let fingerprint = Fingerprint::new(key, seed);
        for run in &self.runs {
            // The last table takes whatever is left, so a run of one costs no comparison.
            let table = &run[run[..run.len() - 1].partition_point(|table| table.max_key() < key)];
            if table.may_contain(&fingerprint)
                && let Some(found) = table.get(key)?
            {
                return Ok((!found.is_tombstone()).then_some(found.value));
            }
        }
        Ok(None)
    }

    /// Summarizes what tables it can, newest first. Returns whether every fresh run is covered.
    pub(super) fn summarize(&self, seed: u64) -> lsm_tree::Result<bool> {
        let mut covers_fresh_runs = true;
        for (age, run) in self.runs.iter().enumerate() {
            let is_fresh = age < self.fresh_runs;
            for table in run {
                covers_fresh_runs &= table.summarize(seed, is_fresh)? || !is_fresh;
            }
        }
        Ok(covers_fresh_runs)
    }
}
