//! Rows that die of age.

use crate::Change;

/// The time of a row, or of a tombstone, whose value is `None`. [`i64::MAX`] is never.
///
/// It must not panic on any bytes. A key's time must never fall from one write to the next, so that
/// dropping a version can only expose older ones that have expired too.
///
/// ```
/// let time_of: millpond_state::TimeOf = |change| {
///     change.key.first_chunk().copied().map_or(i64::MAX, i64::from_be_bytes)
/// };
/// ```
pub type TimeOf = fn(Change<'_>) -> i64;

/// The time of what does not expire.
pub(crate) const NEVER: i64 = i64::MAX;

/// Which rows of a store are dead for good.
///
/// ```
/// # use millpond_state::{Change, Expiry};
/// let expiry = Expiry { time_of: |change| change.key.len() as i64, horizon: 5 };
/// assert!(expiry.covers(Change { key: b"coot", value: None }));
/// assert!(!expiry.covers(Change { key: b"heron", value: None }));
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Expiry {
    /// Reads a row's time.
    pub time_of: TimeOf,
    /// Rows whose time is below this have expired.
    pub horizon: i64,
}

impl Expiry {
    /// For a store whose rows are kept until they are deleted.
    pub(crate) const NONE: Self = Self::new(|_| NEVER);

    pub(crate) const fn new(time_of: TimeOf) -> Self {
        Self { time_of, horizon: i64::MIN }
    }

    /// Whether `change` has expired.
    pub fn covers(&self, change: Change<'_>) -> bool {
        self.time(change) < self.horizon
    }

    #[inline]
    pub(crate) fn time(&self, change: Change<'_>) -> i64 {
        (self.time_of)(change)
    }
}
