//! How much a store holds.

/// How much a store holds, from [`Store::size`](crate::Store::size).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Size {
    /// An estimate of the live rows. It is exact while nothing has spilled, apart from expired rows
    /// that have not been dropped yet.
    pub entries: u64,
    /// The memory of its write buffers, frozen ones included.
    pub memory_bytes: u64,
    /// The size of its tables.
    pub disk_bytes: u64,
    /// The rows dropped for their time since the store was opened.
    pub expired: u64,
}

impl Size {
    /// Adds a write buffer, whose `balance` is its rows less its tombstones.
    pub(crate) fn with_buffer(self, balance: i64, bytes: usize) -> Self {
        Self {
            entries: self.entries.saturating_add_signed(balance),
            memory_bytes: self.memory_bytes + bytes as u64,
            ..self
        }
    }
}
