//! Which way a scan goes.

use std::cmp::Ordering;
use std::ops::Bound::{self, Excluded, Included, Unbounded};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Direction {
    Forward,
    Backward,
}

impl Direction {
    /// Orders keys as the scan meets them.
    #[inline]
    pub(crate) fn compare(self, a: &[u8], b: &[u8]) -> Ordering {
        match self {
            Self::Forward => a.cmp(b),
            Self::Backward => b.cmp(a),
        }
    }

    /// The bound where a scan of a range begins, and the one where it ends.
    pub(crate) fn near_and_far<T>(self, (start, end): (T, T)) -> (T, T) {
        match self {
            Self::Forward => (start, end),
            Self::Backward => (end, start),
        }
    }

    /// Whether the scan has ended by the time it meets `key`.
    #[inline]
    pub(crate) fn is_past(self, key: &[u8], far: Bound<&[u8]>) -> bool {
        match far {
            Included(last) => self.compare(key, last).is_gt(),
            Excluded(limit) => self.compare(key, limit).is_ge(),
            Unbounded => false,
        }
    }
}
