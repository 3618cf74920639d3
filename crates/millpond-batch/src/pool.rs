//! Recycled buffers. Allocators hand large blocks back to the kernel, and faulting them in again
//! costs more than filling them.

use std::collections::VecDeque;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::{fmt, mem};

use parking_lot::Mutex;

const MIN_CAPACITY: usize = 1 << 10;

/// A bounded supply of buffers whose capacities are powers of two. Clones share it.
#[derive(Clone)]
pub struct BufferPool(Arc<Mutex<Idle>>);

struct Idle {
    /// Indexed by the logarithm of the capacity, with the latest returned at the back.
    classes: [VecDeque<(u64, Vec<u8>)>; usize::BITS as usize],
    returns: u64,
    bytes: usize,
    max_bytes: usize,
}

impl BufferPool {
    /// A pool that keeps at most `max_idle_bytes` of buffers that nobody is using.
    pub fn new(max_idle_bytes: usize) -> Self {
        let classes = std::array::from_fn(|_| VecDeque::new());
        let idle = Idle { classes, returns: 0, bytes: 0, max_bytes: max_idle_bytes };
        Self(Arc::new(Mutex::new(idle)))
    }

    /// An empty buffer with room for at least `capacity` bytes.
    pub fn take(&self, capacity: usize) -> PooledBuffer {
        let capacity = capacity.max(MIN_CAPACITY).next_power_of_two();
        let recycled = self.0.lock().take(capacity);
        let bytes = recycled.unwrap_or_else(|| Vec::with_capacity(capacity));
        PooledBuffer { bytes, pool: self.clone() }
    }
}

impl Idle {
    fn take(&mut self, capacity: usize) -> Option<Vec<u8>> {
        let (_, buffer) = self.classes[capacity.ilog2() as usize].pop_back()?;
        self.bytes -= buffer.capacity();
        Some(buffer)
    }

    fn give_back(&mut self, mut buffer: Vec<u8>) {
        if !(MIN_CAPACITY..=self.max_bytes).contains(&buffer.capacity()) {
            return;
        }
        buffer.clear();
        self.bytes += buffer.capacity();
        self.returns += 1;
        self.classes[buffer.capacity().ilog2() as usize].push_back((self.returns, buffer));
        while self.bytes > self.max_bytes {
            self.drop_longest_unused();
        }
    }

    /// Sizes that are no longer asked for make way for those that are.
    fn drop_longest_unused(&mut self) {
        let filled = self.classes.iter_mut().filter(|class| !class.is_empty());
        let oldest = filled.min_by_key(|class| class[0].0).and_then(VecDeque::pop_front);
        self.bytes -= oldest.expect("idle bytes belong to a buffer").1.capacity();
    }
}

impl fmt::Debug for BufferPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BufferPool").field("idle_bytes", &self.0.lock().bytes).finish()
    }
}

/// A `Vec<u8>` that goes back to its pool when dropped.
pub struct PooledBuffer {
    bytes: Vec<u8>,
    pool: BufferPool,
}

impl PooledBuffer {
    /// Like [`Vec::reserve`], but a larger buffer comes from the pool.
    #[inline]
    pub(crate) fn reserve_pooled(&mut self, additional: usize) {
        if self.bytes.capacity() - self.bytes.len() < additional {
            self.grow(additional);
        }
    }

    #[cold]
    fn grow(&mut self, additional: usize) {
        let mut larger = self.pool.take(self.bytes.len() + additional);
        larger.extend_from_slice(&self.bytes);
        *self = larger;
    }

    pub(crate) fn pool(&self) -> &BufferPool {
        &self.pool
    }
}

impl Deref for PooledBuffer {
    type Target = Vec<u8>;

    #[inline]
    fn deref(&self) -> &Vec<u8> {
        &self.bytes
    }
}

impl DerefMut for PooledBuffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut Vec<u8> {
        &mut self.bytes
    }
}

impl AsRef<[u8]> for PooledBuffer {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl AsMut<[u8]> for PooledBuffer {
    fn as_mut(&mut self) -> &mut [u8] {
        &mut self.bytes
    }
}

impl Drop for PooledBuffer {
    fn drop(&mut self) {
        self.pool.0.lock().give_back(mem::take(&mut self.bytes));
    }
}

impl fmt::Debug for PooledBuffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PooledBuffer").field("len", &self.bytes.len()).finish_non_exhaustive()
    }
}
