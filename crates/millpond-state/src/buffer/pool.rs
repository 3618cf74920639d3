//! Memory for write buffers, in chunks of one size that are used again and again.
//!
//! Vectors that double would leave holes that the allocator cannot return, in the arena of every
//! thread that ever grew one. Shared chunks keep resident memory at what the buffers really hold.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use parking_lot::Mutex;

/// Small enough that hundreds of stores can each hold a few under a small budget.
pub(super) const CHUNK_BYTES: usize = 16 << 10;

/// The chunks that no buffer is using.
pub(crate) struct Pool {
    limit_bytes: usize,
    stock: Mutex<Stock>,
}

#[derive(Default)]
struct Stock {
    spare: Vec<Vec<u8>>,
    lent_bytes: usize,
}

impl Pool {
    /// A pool that keeps spare chunks only while they and the lent ones fit in `limit_bytes`.
    pub(crate) fn new(limit_bytes: usize) -> Self {
        Self { limit_bytes, stock: Mutex::default() }
    }

    fn lend(&self, capacity: usize) -> Vec<u8> {
        let mut stock = self.stock.lock();
        let spare = if capacity == CHUNK_BYTES { stock.spare.pop() } else { None };
        stock.lent_bytes += capacity;
        let room = self.limit_bytes.saturating_sub(stock.lent_bytes);
        stock.spare.truncate(room / CHUNK_BYTES);
        drop(stock);
        spare.unwrap_or_else(|| Vec::with_capacity(capacity))
    }

    fn take_back(&self, mut chunk: Vec<u8>) {
        let mut stock = self.stock.lock();
        stock.lent_bytes -= chunk.capacity();
        let room = self.limit_bytes.saturating_sub(stock.lent_bytes);
        if chunk.capacity() == CHUNK_BYTES && stock.spare.len() < room / CHUNK_BYTES {
            chunk.clear();
            stock.spare.push(chunk);
        }
    }
}

/// A list of chunks on loan from a pool. None may grow past its capacity.
pub(super) struct Chunks {
    pool: Arc<Pool>,
    list: Vec<Vec<u8>>,
    /// The numbers of removed chunks, which stay in the list as empty vectors.
    vacant: Vec<usize>,
    bytes: usize,
}

impl Chunks {
    pub(super) fn new(pool: Arc<Pool>) -> Self {
        Self { pool, list: Vec::new(), vacant: Vec::new(), bytes: 0 }
    }

    pub(super) fn pool(&self) -> Arc<Pool> {
        Arc::clone(&self.pool)
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    /// Adds an empty chunk, and returns its number.
    pub(super) fn add(&mut self, capacity: usize) -> usize {
        let number = self.vacant.pop().unwrap_or_else(|| {
            self.list.push(Vec::new());
            self.list.len() - 1
        });
        self.list[number] = self.pool.lend(capacity);
        self.bytes += capacity;
        number
    }

    /// Gives a chunk back. The others keep their numbers.
    pub(super) fn remove(&mut self, number: usize) {
        let chunk = std::mem::take(&mut self.list[number]);
        self.bytes -= chunk.capacity();
        self.vacant.push(number);
        self.pool.take_back(chunk);
    }

    /// Shows each chunk to `visit` and gives it back at once, so that a copy can reuse it.
    pub(super) fn consume(mut self, mut visit: impl FnMut(&[u8])) {
        for chunk in self.list.drain(..) {
            visit(&chunk);
            self.pool.take_back(chunk);
        }
    }
}

impl Deref for Chunks {
    type Target = [Vec<u8>];

    fn deref(&self) -> &Self::Target {
        &self.list
    }
}

impl DerefMut for Chunks {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.list
    }
}

impl Drop for Chunks {
    fn drop(&mut self) {
        self.list.drain(..).for_each(|chunk| self.pool.take_back(chunk));
    }
}
