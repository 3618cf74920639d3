//! A few of a table's entries, which stand for all of them.
//!
//! They are those whose keys hash lowest. So the samples of different tables meet in the same keys,
//! and show what has been overwritten or deleted as well as what has expired.

use std::collections::BinaryHeap;

use xxhash_rust::xxh3::xxh3_64_with_seed;

/// A share of so many is off by about four points in a hundred, and less over several tables.
const PICKS: usize = 128;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Pick {
    pub(super) hash: u64,
    pub(super) time: i64,
    pub(super) is_tombstone: bool,
}

pub(super) struct Sample {
    /// The latest time in the whole table, which is no estimate.
    pub(super) latest: i64,
    /// In the order of their hashes.
    pub(super) picks: Vec<Pick>,
}

impl Sample {
    /// Every entry of the table whose hash is at most this has been picked.
    pub(super) fn max_hash(&self) -> u64 {
        self.picks.get(PICKS - 1).map_or(u64::MAX, |last| last.hash)
    }

    pub(super) fn expired_share(&self, horizon: i64) -> f64 {
        let expired = self.picks.iter().filter(|pick| pick.time < horizon).count();
        expired as f64 / self.picks.len().max(1) as f64
    }
}

pub(super) struct Sampler {
    seed: u64,
    latest: i64,
    picks: BinaryHeap<Pick>,
}

impl Sampler {
    pub(super) fn new(seed: u64) -> Self {
        Self { seed, latest: i64::MIN, picks: BinaryHeap::new() }
    }

    #[inline]
    pub(super) fn offer(&mut self, key: &[u8], time: i64, is_tombstone: bool) {
        self.latest = self.latest.max(time);
        let pick = Pick { hash: xxh3_64_with_seed(key, self.seed), time, is_tombstone };
        if self.picks.len() < PICKS {
            self.picks.push(pick);
        } else if let Some(mut highest) = self.picks.peek_mut().filter(|highest| pick < **highest) {
            *highest = pick;
        }
    }

    pub(super) fn finish(self) -> Sample {
        Sample { latest: self.latest, picks: self.picks.into_sorted_vec() }
    }
}
