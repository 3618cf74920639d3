//! Rows that die of age.

use crate::Change;

/// The time of a row, or of a tombstone, whose value is `None`. [`i64::MAX`] is never.
///
/// It must not panic on any bytes, and a key's time must never fall from one write to the next.
pub type TimeOf = fn(Change<'_>) -> i64;
