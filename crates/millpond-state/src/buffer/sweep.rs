//! Dropping a buffer's expired entries, a bounded amount at a time.
//!
//! Each chunk of the arena is due at some horizon. Rows that were written together mostly expire
//! together, so as a rule a chunk is visited once or twice, and then freed whole with no copying.

use super::Buffer;
use crate::expiry::NEVER;

/// So many entries may be dropped in one sweep, beyond those that writes have paid for.
const FREE_DROPS: usize = 32 << 10;
/// More than one, so that sweeps catch up.
const DROPS_PER_WRITE: usize = 2;
/// A chunk is visited again when one in so many of its entries has expired, which pays for that.
const REVISIT_ONE_IN: usize = 8;

impl Buffer {
    /// Drops entries whose time is below `horizon`, and returns how many of them were rows.
    /// What would take too long is left for the next call.
    pub(crate) fn sweep(&mut self, horizon: i64) -> usize {
        let writes = std::mem::take(&mut self.unswept_writes);
        self.sweep_up_to(horizon, FREE_DROPS + DROPS_PER_WRITE * writes.min(self.len()))
    }

    /// Like [`sweep`](Self::sweep), however long it takes.
    pub(crate) fn sweep_fully(&mut self, horizon: i64) -> usize {
        self.sweep_up_to(horizon, usize::MAX)
    }

    fn sweep_up_to(&mut self, horizon: i64, allowance: usize) -> usize {
        if self.latest < horizon {
            return self.take().rows();
        }
        let (len, rows) = (self.len(), self.rows());
        let mut next = 0;
        while len - self.len() < allowance
            && let Some(chunk) = self.arena.first_due(next, horizon)
        {
            self.sweep_chunk(chunk, horizon);
            next = chunk + 1;
        }
        if self.len() < len {
            self.reclaim();
        }
        rows - self.rows()
    }

    fn sweep_chunk(&mut self, chunk: usize, horizon: i64) {
        let (mut expired, mut times) = (Vec::new(), Vec::new());
        for (address, change) in self.arena.entries_in(chunk) {
            match (self.time_of)(change) {
                NEVER => {}
                time if time < horizon => expired.push((self.hash(change.key), address)),
                time => times.push(time),
            }
        }
        let due = match times.len() {
            0 => NEVER,
            len => *times.select_nth_unstable(len / REVISIT_ONE_IN).1,
        };
        self.arena.set_due(chunk, due);

        expired.iter().for_each(|&(hash, _)| self.index.touch(hash));
        for (hash, address) in expired {
            self.forget(self.index.probe(hash, |found| found == address));
        }
    }
}
