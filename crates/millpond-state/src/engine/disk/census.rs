//! How much of a tree is live, as its tables' samples have it.

use super::table::Table;
use crate::expiry::NEVER;

pub(super) struct Census {
    /// Values and tombstones, whether live or not.
    pub(super) entries: u64,
    pub(super) bytes: u64,
    /// A whole table can be dropped once the horizon passes this.
    pub(super) first_expiry: i64,
    /// Whether some entries have a time at all.
    pub(super) is_mortal: bool,
    picks: usize,
    /// In order, the times of the picks that are values, and the newest of their keys.
    row_times: Vec<i64>,
}

impl Census {
    /// `tables` come newest first.
    pub(super) fn new<'a>(tables: impl Iterator<Item = &'a Table> + Clone) -> Self {
        let samples = tables.clone().map(|table| &table.sample);
        let max_hash = samples.clone().map(|sample| sample.max_hash()).min().unwrap_or(0);
        let all_picks = samples.clone().flat_map(|sample| &sample.picks);
        let mut picks: Vec<_> = all_picks.filter(|pick| pick.hash <= max_hash).collect();
        picks.sort_by_key(|pick| pick.hash);

        let newest = picks.chunk_by(|a, b| a.hash == b.hash).map(|versions| versions[0]);
        let mut row_times: Vec<_> =
            newest.filter(|pick| !pick.is_tombstone).map(|pick| pick.time).collect();
        row_times.sort_unstable();
        Self {
            entries: tables.clone().map(Table::entries).sum(),
            bytes: tables.map(Table::bytes).sum(),
            first_expiry: samples.map(|sample| sample.latest).min().unwrap_or(NEVER),
            is_mortal: picks.iter().any(|pick| pick.time != NEVER),
            picks: picks.len(),
            row_times,
        }
    }

    /// The share of the entries that are tombstones, or have been overwritten, or have expired.
    pub(super) fn dead_share(&self, horizon: i64) -> f64 {
        let live = self.row_times.len() - self.row_times.partition_point(|&time| time < horizon);
        (self.picks - live) as f64 / self.picks.max(1) as f64
    }

    pub(super) fn live_rows(&self, horizon: i64) -> u64 {
        (self.entries as f64 * (1.0 - self.dead_share(horizon))).round() as u64
    }
}
