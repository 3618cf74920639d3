//! What a tree should do next to keep its reads fast and its files small.
//!
//! Only tiers that are neighbours in age are merged. Rows that were written together thus stay
//! together, and where they also expire together, their tables are dropped without being read.

use std::ops::Range;

use super::layout::{Layout, Tier};
use super::table::Table;
use crate::Backlog;

/// With this many runs to search, ingestion waits for compaction.
const CRITICAL_DEPTH: usize = 32;

/// The share of dead entries at which a tree is rewritten. A half costs one more write for each.
const MAX_DEAD_SHARE: f64 = 0.5;
/// The same where rows expire, which mostly frees their space for nothing: 1.4 times the live rows.
const MAX_DEAD_SHARE_MORTAL: f64 = 2.0 / 7.0;

/// What each run costs the reads that a tree gets.
#[derive(Clone, Copy)]
pub(super) enum RunCost {
    /// A point read probes the run's summary.
    CacheLine,
    /// A point read may have to load a part of the run's filter.
    FilterBlock,
    /// A short scan has to read a block.
    DataBlock,
}

impl RunCost {
    /// So many tiers are merged into fewer.
    fn tiers_due(self) -> usize {
        match self {
            Self::CacheLine => 12,
            Self::FilterBlock => 6,
            Self::DataBlock => 4,
        }
    }
}

pub(super) enum Plan {
    DropExpired,
    /// Begin to merge these tiers, or to rewrite just one.
    Begin(Range<usize>),
    /// Go on with the newest merge that has begun.
    Continue,
}

pub(super) fn backlog(layout: &Layout, horizon: i64, cost: RunCost) -> Backlog {
    match plan(layout, horizon, cost) {
        None => Backlog::None,
        Some(_) if layout.depth() >= CRITICAL_DEPTH => Backlog::Critical,
        Some(_) => Backlog::Due,
    }
}

pub(super) fn plan(layout: &Layout, horizon: i64, cost: RunCost) -> Option<Plan> {
    let Layout { tiers, census, .. } = layout;
    let idle = tiers.iter().take_while(|tier| tier.pending.is_none()).count();
    let dead_share = census.dead_share(horizon);
    let max_dead_share = if census.is_mortal { MAX_DEAD_SHARE_MORTAL } else { MAX_DEAD_SHARE };
    if census.first_expiry < horizon {
        Some(Plan::DropExpired)
    } else if idle == tiers.len() && dead_share > max_dead_share {
        Some(Plan::Begin(most_wasteful(layout, horizon, dead_share)))
    } else if idle >= cost.tiers_due() {
        // A small tier wastes little while it expires. Some two neighbours always fit this limit.
        let parts = if census.is_mortal { cost.tiers_due() / 2 - 1 } else { 1 };
        Some(Plan::Begin(most_even(&tiers[..idle], census.bytes / parts as u64)))
    } else {
        (idle < tiers.len()).then_some(Plan::Continue)
    }
}

/// The most expired tier if the waste is mostly from expiry, since that needs no other tier to
/// remove it. Otherwise all of them.
fn most_wasteful(
    Layout { tiers, census, .. }: &Layout,
    horizon: i64,
    dead_share: f64,
) -> Range<usize> {
    let sum = |tier: &Tier, weight: &dyn Fn(&Table) -> f64| -> f64 {
        tier.tables().map(|table| table.entries() as f64 * weight(table)).sum()
    };
    let expired = |tier| sum(tier, &|table| table.sample.expired_share(horizon));
    if tiers.iter().map(expired).sum::<f64>() < census.entries as f64 * dead_share / 2.0 {
        return 0..tiers.len();
    }
    best(tiers.iter().enumerate().map(|(n, tier)| (n..n + 1, expired(tier) / sum(tier, &|_| 1.0))))
}

/// The neighbours, of at most `max_bytes` together, whose sizes have the greatest entropy.
///
/// All the merges that a byte takes part in have entropies that add up to about the logarithm of
/// the number of ingestions. So the greater each is, the fewer times that byte is written.
fn most_even(tiers: &[Tier], max_bytes: u64) -> Range<usize> {
    let sizes: Vec<_> = tiers.iter().map(Tier::bytes).collect();
    let ranges = (2..=sizes.len()).flat_map(|end| (0..end - 1).map(move |start| start..end));
    best(ranges.map(|range| {
        let total: u64 = sizes[range.clone()].iter().sum();
        let shares = sizes[range.clone()].iter().map(|&size| size as f64 / total as f64);
        let entropy: f64 = shares.map(|share| -share * share.ln()).sum();
        (range, if total <= max_bytes { entropy } else { f64::NEG_INFINITY })
    }))
}

fn best(scored: impl Iterator<Item = (Range<usize>, f64)>) -> Range<usize> {
    scored.max_by(|(_, a), (_, b)| a.total_cmp(b)).expect("there are tiers to choose from").0
}
