//! Counting fetched bytes until the last batch that pins them is dropped.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use bytes::Bytes;
use millpond_batch::BufferPool;
use tokio::sync::Notify;

/// The smallest buffer that the pool hands out.
const MIN_BUFFER_BYTES: usize = 1 << 10;

pub(super) struct Memory {
    pub(super) budget: usize,
    pub(super) buffers: BufferPool,
    held: AtomicUsize,
    /// Whether the driver wants to hear of a release. Waking it for each would cost a system call.
    is_short: AtomicBool,
    replan: Arc<Notify>,
}

/// One reader's part of the memory.
pub(super) struct Account {
    memory: Arc<Memory>,
    held: AtomicUsize,
}

/// Records whose buffer is charged to an account until they are dropped.
struct Charged {
    records: Bytes,
    cost: usize,
    account: Arc<Account>,
}

impl Memory {
    pub(super) fn new(budget: usize, replan: Arc<Notify>) -> Self {
        let buffers = BufferPool::new(budget / 2);
        Self { budget, buffers, held: 0.into(), is_short: false.into(), replan }
    }

    pub(super) fn account(self: &Arc<Self>) -> Arc<Account> {
        Arc::new(Account { memory: self.clone(), held: 0.into() })
    }

    pub(super) fn held(&self) -> usize {
        self.held.load(SeqCst)
    }

    /// Turn this on before reading the counts, or a release in between would go unnoticed.
    pub(super) fn replan_on_release(&self, wanted: bool) {
        self.is_short.store(wanted, SeqCst);
    }
}

impl Account {
    pub(super) fn held(&self) -> usize {
        self.held.load(SeqCst)
    }

    /// Charges for `records`, which are a slice of a response of about `response_bytes`.
    ///
    /// A slice pins its whole response. So only one that fills most of it stays in place, and
    /// smaller ones are copied out: a stalled reader then holds nothing but its own records.
    pub(super) fn charge(self: &Arc<Self>, records: Bytes, response_bytes: usize) -> Bytes {
        let (records, used) = if records.len() > response_bytes / 2 {
            (records, response_bytes)
        } else {
            let mut copy = self.memory.buffers.take(records.len());
            copy.extend_from_slice(&records);
            (Bytes::from_owner(copy), records.len())
        };
        let cost = used.next_power_of_two().max(MIN_BUFFER_BYTES);
        self.held.fetch_add(cost, SeqCst);
        self.memory.held.fetch_add(cost, SeqCst);
        Bytes::from_owner(Charged { records, cost, account: self.clone() })
    }
}

impl AsRef<[u8]> for Charged {
    fn as_ref(&self) -> &[u8] {
        &self.records
    }
}

impl Drop for Charged {
    fn drop(&mut self) {
        // The buffer goes back first, so that the fetch which this allows can reuse it.
        self.records = Bytes::new();
        let memory = &self.account.memory;
        self.account.held.fetch_sub(self.cost, SeqCst);
        memory.held.fetch_sub(self.cost, SeqCst);
        if memory.is_short.swap(false, SeqCst) {
            memory.replan.notify_one();
        }
    }
}
