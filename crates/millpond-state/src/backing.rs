//! What lies beneath a store's open buffer: frozen buffers, and then the tree.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use crate::buffer::Buffer;
use crate::direction::Direction;
use crate::ledger::{Account, Frozen};
use crate::spill::{LeasedTree, Run, Spiller};
use crate::{Entries, Error, Executor, Expiry, KeyRange, Marker, Result, Size};

/// A buffer spills at this age, so that replay after a crash is short and the marker stays fresh.
const MAX_BUFFER_AGE_MS: u64 = 5 * 60 * 1000;

pub(crate) struct Backing {
    leased: Arc<LeasedTree>,
    spiller: Arc<Spiller>,
    /// Newest first. The references are weak so that ingestion frees a buffer by itself, even while
    /// this store's owner is asleep waiting for that very memory.
    frozen: VecDeque<Weak<Frozen>>,
    /// The buffer frozen by the last seal, until its commit.
    sealed: Option<Arc<Frozen>>,
    /// The marker that the tree has, or will have once the spiller catches up.
    spilled_marker: Option<Marker>,
    buffer_started_ms: Option<i64>,
    /// The last value read, since what it was read from may be freed at any moment.
    value: Vec<u8>,
}

impl Backing {
    pub(crate) fn new(leased: LeasedTree, executor: Arc<dyn Executor>) -> Self {
        let spilled_marker = leased.tree.marker();
        leased.lease.pass_to_owner();
        let leased = Arc::new(leased);
        Self {
            spiller: Spiller::start(Arc::clone(&leased), executor),
            leased,
            frozen: VecDeque::new(),
            sealed: None,
            spilled_marker,
            buffer_started_ms: None,
            value: Vec::new(),
        }
    }

    pub(crate) fn spilled_marker(&self) -> Option<Marker> {
        self.spilled_marker
    }

    /// Whether nothing was ever spilled, so that there is nothing for a tombstone to hide.
    pub(crate) fn is_empty(&self) -> bool {
        self.spilled_marker.is_none() && self.sealed.is_none()
    }

    #[inline]
    pub(crate) fn check(&self) -> Result<()> {
        self.spiller.check()
    }

    #[inline]
    pub(crate) fn get(&mut self, key: &[u8]) -> Result<Option<&[u8]>> {
        let mut value = std::mem::take(&mut self.value);
        value.clear();
        let found = self.read(key, &mut value);
        self.value = value;
        Ok(found?.then_some(self.value.as_slice()))
    }

    #[inline]
    pub(crate) fn read(&self, key: &[u8], value: &mut Vec<u8>) -> Result<bool> {
        if self.is_empty() {
            return Ok(false);
        }
        for frozen in self.frozen() {
            if let Some(change) = frozen.buffer.get(key) {
                return Ok(change.value.inspect(|found| value.extend_from_slice(found)).is_some());
            }
        }
        // A buffer that is gone is in the tree, unless it was discarded after a failure.
        self.check()?;
        self.leased.tree.get(key, value).inspect_err(|error| self.note(error))
    }

    /// The frozen buffers, newest first, and the tree's entries in `range`.
    pub(crate) fn layers(
        &self,
        range: KeyRange<'_>,
        direction: Direction,
    ) -> Result<(Vec<Arc<Frozen>>, Entries<'_>)> {
        let frozen: Vec<_> = self.frozen().inspect(|frozen| frozen.prepare_for_scans()).collect();
        self.check()?;
        let entries = match direction {
            Direction::Forward => self.leased.tree.scan(range),
            Direction::Backward => self.leased.tree.scan_back(range),
        };
        Ok((frozen, Box::new(entries.map(|entry| entry.inspect_err(|error| self.note(error))))))
    }

    /// Tells the tree what has expired, and starts any work that this makes worthwhile.
    pub(crate) fn expire(&self, expiry: Expiry) {
        self.leased.tree.expire(expiry);
        self.spiller.schedule();
    }

    pub(crate) fn size(&self) -> Size {
        self.frozen().fold(self.leased.tree.size(), |size, frozen| {
            size.with_buffer(frozen.buffer.balance(), frozen.buffer.bytes())
        })
    }

    /// Freezes `open` if it is large or old. `marker` is the latest that was committed.
    pub(crate) fn seal(
        &mut self,
        open: &mut Buffer,
        account: &mut Account,
        marker: Option<Marker>,
        now_ms: i64,
    ) {
        self.frozen.retain(|frozen| frozen.strong_count() > 0);
        // One huge value must not hold on to memory outside the budget.
        self.value.clear();
        self.value.shrink_to(1 << 10);

        // A clock that jumps back spills early, which is harmless, rather than late.
        let age_ms = now_ms.abs_diff(*self.buffer_started_ms.get_or_insert(now_ms));
        let is_stale = age_ms >= MAX_BUFFER_AGE_MS && self.lacks(open, marker);
        if is_stale || account.should_spill(open.sort_bytes()) {
            self.freeze(open, account);
            self.buffer_started_ms = Some(now_ms);
        }
    }

    /// Whether spilling `open` with `marker` would tell the tree anything new.
    pub(crate) fn lacks(&self, open: &Buffer, marker: Option<Marker>) -> bool {
        !open.is_empty() || marker != self.spilled_marker
    }

    pub(crate) fn freeze(&mut self, open: &mut Buffer, account: &mut Account) {
        let frozen = Arc::new(account.freeze(open));
        self.frozen.push_front(Arc::downgrade(&frozen));
        self.sealed = Some(frozen);
    }

    /// Sends the buffer that was last frozen, if it has not gone yet, to the tree.
    pub(crate) fn commit(&mut self, marker: Marker) {
        if let Some(frozen) = self.sealed.take() {
            self.spilled_marker = Some(marker);
            self.spiller.push(Run { frozen, marker });
        }
    }

    /// Drops what is not committed, and waits for the rest to reach the tree.
    pub(crate) async fn finish(mut self) -> Result<()> {
        self.sealed = None;
        self.spiller.finish().await;
        self.check()
    }

    fn frozen(&self) -> impl Iterator<Item = Arc<Frozen>> {
        self.frozen.iter().map_while(Weak::upgrade)
    }

    /// Other failures of a read may pass, but damage is final.
    fn note(&self, error: &Error) {
        if error.is_damage() {
            self.spiller.fail(&*self.leased.tree, error);
        }
    }
}

impl Drop for Backing {
    fn drop(&mut self) {
        self.spiller.stop();
        self.leased.lease.pass_to_work();
    }
}
