//! The keys that a scan covers in the tables, and which way it goes.

use std::ops::Bound::{self, Included, Unbounded};

use lsm_tree::Slice;

use crate::direction::Direction::{self, Backward, Forward};

#[derive(Clone)]
pub(super) struct Span {
    pub(super) range: (Bound<Slice>, Bound<Slice>),
    pub(super) direction: Direction,
}

impl Span {
    pub(super) fn starting_at(key: &Slice) -> Self {
        Self { range: (Included(key.clone()), Unbounded), direction: Forward }
    }

    pub(super) fn starts_after(&self, key: &[u8]) -> bool {
        Backward.is_past(key, self.bounds().0)
    }

    pub(super) fn ends_before(&self, key: &[u8]) -> bool {
        Forward.is_past(key, self.bounds().1)
    }

    /// The part from `key` up, if there is one.
    pub(super) fn not_below(&self, key: &Slice) -> Option<Self> {
        let mut part = self.clone();
        if !self.starts_after(key) {
            part.range.0 = Included(key.clone());
        }
        (!self.ends_before(key)).then_some(part)
    }

    pub(super) fn near_and_far(&self) -> (Bound<&[u8]>, Bound<&[u8]>) {
        self.direction.near_and_far(self.bounds())
    }

    fn bounds(&self) -> (Bound<&[u8]>, Bound<&[u8]>) {
        let (start, end) = &self.range;
        (start.as_ref().map(Slice::as_slice), end.as_ref().map(Slice::as_slice))
    }
}
