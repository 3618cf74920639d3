//! Who holds how much of the write buffers' budget, and so who spills and who waits.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use event_listener::Event;
use parking_lot::Mutex;

use crate::buffer::{Buffer, Pool};
use crate::{Residence, TimeOf};

/// However large the budget, a buffer of this size spills: a crash would cost its replay.
const MAX_BUFFER_BYTES: usize = 256 << 20;
/// Half of what a buffer can address.
const MAX_RESIDENT_STORE_BYTES: u64 = 8 << 30;

pub(crate) struct Ledger {
    pool: Arc<Pool>,
    /// What all buffers may hold before writers wait.
    limit_bytes: usize,
    /// What open buffers may hold before the largest spill. The rest is for writes meanwhile.
    spill_bytes: usize,
    /// Set aside for sorting.
    scratch_bytes: usize,
    /// Held by stores that never spill. It is outside the lock because each of their puts reads it.
    resident_bytes: AtomicUsize,
    books: Mutex<Books>,
    freed: Event,
}

#[derive(Default)]
struct Books {
    next_account: u64,
    /// The size of each open buffer that can spill, by account.
    open: BTreeMap<u64, usize>,
    open_bytes: usize,
    frozen_bytes: usize,
}

impl Ledger {
    pub(crate) fn new(budget_bytes: usize) -> Self {
        let scratch_bytes = budget_bytes / 10;
        let limit_bytes = budget_bytes - scratch_bytes;
        Self {
            pool: Arc::new(Pool::new(limit_bytes)),
            limit_bytes,
            spill_bytes: limit_bytes / 5 * 4,
            scratch_bytes,
            resident_bytes: AtomicUsize::new(0),
            books: Mutex::default(),
            freed: Event::new(),
        }
    }

    pub(crate) fn new_buffer(&self, time_of: TimeOf) -> Buffer {
        Buffer::new(Arc::clone(&self.pool), time_of)
    }

    pub(crate) fn open_account(self: &Arc<Self>, residence: Residence) -> Account {
        let mut books = self.books.lock();
        books.next_account += 1;
        Account { ledger: Arc::clone(self), number: books.next_account, residence, bytes: 0 }
    }

    pub(crate) fn used_bytes(&self) -> usize {
        self.used(&self.books.lock())
    }

    /// Only frozen buffers are sure to be freed, so with none of them there is nothing to wait for.
    pub(crate) fn has_room(&self) -> bool {
        let books = self.books.lock();
        books.frozen_bytes == 0 || self.used(&books) < self.limit_bytes
    }

    pub(crate) async fn room(&self) {
        while !self.has_room() {
            let freed = self.freed.listen();
            if !self.has_room() {
                freed.await;
            }
        }
    }

    pub(crate) fn wants_seal(&self) -> bool {
        self.books.lock().open_bytes > self.open_allowance()
    }

    fn used(&self, books: &Books) -> usize {
        books.open_bytes + books.frozen_bytes + self.resident_bytes.load(Relaxed)
    }

    /// What stores that never spill leave for the others, with a floor that keeps runs worthwhile.
    fn open_allowance(&self) -> usize {
        let left = self.spill_bytes.saturating_sub(self.resident_bytes.load(Relaxed));
        left.max(self.limit_bytes / 10)
    }
}

/// One store's line in the ledger, for its open buffer.
pub(crate) struct Account {
    ledger: Arc<Ledger>,
    number: u64,
    residence: Residence,
    bytes: usize,
}

impl Account {
    /// Notes the open buffer's size. That changes a chunk at a time, so this seldom locks.
    #[inline]
    pub(crate) fn record(&mut self, bytes: usize) {
        if bytes != self.bytes {
            self.transfer(bytes, 0);
        }
    }

    /// For a store that never spills: the limit that `more_bytes` would break, if any.
    #[inline]
    pub(crate) fn limit_broken_by(&self, more_bytes: usize) -> Option<usize> {
        let Ledger { resident_bytes, spill_bytes, .. } = &*self.ledger;
        if resident_bytes.load(Relaxed) + more_bytes > *spill_bytes {
            Some(*spill_bytes)
        } else {
            ((self.bytes + more_bytes) as u64 > MAX_RESIDENT_STORE_BYTES).then_some(self.bytes)
        }
    }

    /// Whether the open buffer, which takes `sort_bytes` to sort, should spill for its size.
    pub(crate) fn should_spill(&self, sort_bytes: usize) -> bool {
        let ledger = &*self.ledger;
        if self.bytes >= MAX_BUFFER_BYTES || sort_bytes > ledger.scratch_bytes {
            return true;
        }
        let books = ledger.books.lock();
        let excess = books.open_bytes.saturating_sub(ledger.open_allowance());
        if excess == 0 || self.bytes == 0 {
            return false;
        }
        // Leave it to larger buffers if they suffice, unless they have let the budget run out.
        let larger: usize = books.open.values().filter(|&&bytes| bytes > self.bytes).sum();
        let is_overdue = excess > ledger.limit_bytes - ledger.spill_bytes;
        larger < excess || (is_overdue && self.bytes >= books.open_bytes / books.open.len() / 2)
    }

    /// Takes the contents of the open buffer, which count as frozen until they are dropped.
    pub(crate) fn freeze(&mut self, open: &mut Buffer) -> Frozen {
        let bytes = open.bytes();
        self.transfer(0, bytes);
        let charge = Charge { ledger: Arc::clone(&self.ledger), bytes: bytes.into() };
        Frozen { buffer: open.take(), charge }
    }

    fn transfer(&mut self, open_bytes: usize, newly_frozen_bytes: usize) {
        let mut books = self.ledger.books.lock();
        books.frozen_bytes += newly_frozen_bytes;
        if self.residence == Residence::Memory {
            let resident = &self.ledger.resident_bytes;
            resident.store(resident.load(Relaxed) - self.bytes + open_bytes, Relaxed);
        } else {
            books.open_bytes = books.open_bytes - self.bytes + open_bytes;
            match open_bytes {
                0 => books.open.remove(&self.number),
                _ => books.open.insert(self.number, open_bytes),
            };
        }
        drop(books);
        if open_bytes < self.bytes {
            self.ledger.freed.notify(usize::MAX);
        }
        self.bytes = open_bytes;
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        self.record(0);
    }
}

/// A buffer on its way to disk.
pub(crate) struct Frozen {
    pub(crate) buffer: Buffer,
    // Declared last, so that the memory is back in the pool before anyone is told that it is.
    charge: Charge,
}

impl Frozen {
    /// Prepares the buffer for scans, and charges for the memory that this takes.
    pub(crate) fn prepare_for_scans(&self) {
        self.buffer.prepare_for_scans();
        let bytes = self.buffer.bytes();
        let added_bytes = bytes - self.charge.bytes.swap(bytes, Relaxed);
        if added_bytes > 0 {
            self.charge.ledger.books.lock().frozen_bytes += added_bytes;
        }
    }
}

struct Charge {
    ledger: Arc<Ledger>,
    bytes: AtomicUsize,
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.ledger.books.lock().frozen_bytes -= *self.bytes.get_mut();
        self.ledger.freed.notify(usize::MAX);
    }
}
