//! The split of the memory that state may use.

/// Divides the memory for state between the engine and the write buffers.
///
/// Each share includes the working memory of its background jobs, so nothing comes on top.
///
/// ```
/// let budget = millpond_state::Budget::new(176 << 20);
/// assert_eq!(budget.cache_bytes() + budget.buffer_bytes(), 176 << 20);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Budget {
    total_bytes: usize,
}

impl Budget {
    /// Splits `total_bytes`.
    pub fn new(total_bytes: usize) -> Self {
        Self { total_bytes }
    }

    /// The share for [`DiskEngine::new`](crate::DiskEngine::new): filters, indexes, cached blocks
    /// and the writing of tables.
    pub fn cache_bytes(self) -> usize {
        self.total_bytes / 8 * 3
    }

    /// The share for [`Storage::new`](crate::Storage::new): write buffers, their sorting, and the
    /// stores that never spill. It is the larger one, since large buffers mean few runs on disk.
    pub fn buffer_bytes(self) -> usize {
        self.total_bytes - self.cache_bytes()
    }
}
