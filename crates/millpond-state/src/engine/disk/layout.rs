//! A tree's tables at one moment.

use std::iter;
use std::ops::Range;
use std::sync::Arc;

use lsm_tree::Slice;

use super::census::Census;
use super::filter::Fingerprint;
use super::merge::Merge;
use super::run::Run;
use super::span::Span;
use super::table::Table;
use crate::Marker;

pub(super) struct Layout {
    pub(super) marker: Option<Marker>,
    /// Newest first.
    pub(super) tiers: Vec<Tier>,
    pub(super) census: Census,
}

impl Layout {
    pub(super) fn new(marker: Option<Marker>, tiers: Vec<Tier>) -> Self {
        let census = Census::new(tiers.iter().flat_map(Tier::tables).map(|table| &**table));
        Self { marker, tiers, census }
    }

    /// Newest first.
    pub(super) fn tables(&self) -> impl Iterator<Item = &Arc<Table>> {
        self.tiers.iter().flat_map(Tier::tables)
    }

    /// The most runs that a read may have to search.
    pub(super) fn depth(&self) -> usize {
        let depth = |tier: &Tier| tier.pending.as_ref().map_or(1, |pending| pending.runs.len());
        self.tiers.iter().map(depth).sum()
    }

    #[inline]
    pub(super) fn get(&self, key: &[u8], seed: u64) -> lsm_tree::Result<Option<Slice>> {
        let fingerprint = Fingerprint::new(key, seed);
        for tier in &self.tiers {
            for table in tier.runs_for(key).iter().filter_map(|run| run.table_for(key)) {
                if table.may_contain(&fingerprint)
                    && let Some(found) = table.get(key)?
                {
                    return Ok((!found.is_tombstone()).then_some(found.value));
                }
            }
        }
        Ok(None)
    }

    pub(super) fn scan(&self, span: &Span) -> Merge {
        let mut cursors = Vec::new();
        for tier in &self.tiers {
            cursors.extend(tier.run.cursor(span));
            if let Some(Pending { runs, from }) = &tier.pending
                && let Some(rest) = span.not_below(from)
            {
                cursors.extend(runs.iter().filter_map(|run| run.cursor(&rest)));
            }
        }
        Merge::new(cursors, span.direction)
    }
}

/// What some consecutive ingestions wrote: one run, or several on their way to becoming one.
///
/// A merge goes a table at a time, and each step is durable. So it needs little spare disk, can
/// give way to a more urgent merge, and goes on after a restart.
#[derive(Clone, Default)]
pub(super) struct Tier {
    pub(super) run: Run,
    pub(super) pending: Option<Pending>,
}

/// The part of a tier that is still to be merged.
#[derive(Clone, Default)]
pub(super) struct Pending {
    /// Newest first. What they have below `from` is obsolete.
    pub(super) runs: Vec<Run>,
    /// Above every key of the tier's own run.
    pub(super) from: Slice,
}

impl Tier {
    pub(super) fn tables(&self) -> impl Iterator<Item = &Arc<Table>> + Clone {
        let pending = self.pending.iter().flat_map(|pending| &pending.runs);
        iter::once(&self.run).chain(pending).flat_map(Run::tables)
    }

    pub(super) fn bytes(&self) -> u64 {
        self.tables().map(|table| table.bytes()).sum()
    }

    /// Notes that the keys below `rest`, or all, are merged. Returns the tables that this uses up.
    pub(super) fn advance(
        &mut self,
        merged: Option<Arc<Table>>,
        rest: Option<Slice>,
    ) -> Vec<Arc<Table>> {
        self.run = self.run.tables().iter().cloned().chain(merged).collect();
        let mut runs = self.pending.take().unwrap_or_default().runs;
        let is_used_up = |table: &Table| rest.as_ref().is_none_or(|rest| table.max_key() < &**rest);
        let used_up = remove_tables(&mut runs, is_used_up);
        self.pending = rest.map(|from| Pending { runs, from });
        used_up
    }

    #[inline]
    fn runs_for(&self, key: &[u8]) -> &[Run] {
        match &self.pending {
            Some(Pending { runs, from }) if key >= &**from => runs,
            _ => std::slice::from_ref(&self.run),
        }
    }
}

/// Turns neighbours that are not being merged into one tier that is.
pub(super) fn begin_merge(tiers: &mut Vec<Tier>, neighbours: Range<usize>) {
    let place = neighbours.start;
    let runs = tiers.drain(neighbours).map(|tier| tier.run).collect();
    let pending = Some(Pending { runs, from: Slice::empty() });
    tiers.insert(place, Tier { run: Run::default(), pending });
}

/// Takes out the tables in which everything has expired, and then the tiers that are empty.
pub(super) fn remove_expired(tiers: &mut Vec<Tier>, horizon: i64) -> Vec<Arc<Table>> {
    let has_expired = |table: &Table| table.sample.latest < horizon;
    let mut expired = Vec::new();
    for tier in tiers.iter_mut() {
        expired.extend(tier.run.remove(has_expired));
        if let Some(pending) = &mut tier.pending {
            expired.extend(remove_tables(&mut pending.runs, has_expired));
        }
    }
    tiers.retain(|tier| !tier.run.tables().is_empty() || tier.pending.is_some());
    expired
}

fn remove_tables(runs: &mut Vec<Run>, is_unwanted: impl Fn(&Table) -> bool) -> Vec<Arc<Table>> {
    let removed = runs.iter_mut().flat_map(|run| run.remove(&is_unwanted)).collect();
    runs.retain(|run| !run.tables().is_empty());
    removed
}
