//! How much a store holds.

/// How much a store holds, from [`Store::size`](crate::Store::size).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Size {
    /// An estimate of the live rows. It is exact while nothing has spilled, apart from expired rows
    /// that have not been dropped yet.
    pub entries: u64,
    /// What its write buffers hold, frozen ones included.
    pub memory_bytes: u64,
    /// What its tables hold.
    pub disk_bytes: u64,
    /// The rows dropped for their time since the store was opened.
    pub expired: u64,
}
