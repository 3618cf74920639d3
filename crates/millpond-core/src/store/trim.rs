//! Which part of a changelog holds only rows that have expired.

use std::collections::VecDeque;

use crate::time::Reading;

/// A changelog is trimmed in steps of about this part of its retention.
const STEPS: i64 = 64;

/// A clock that is held back lets more than a retention pile up. The steps then get longer.
const MAX_MARKS: usize = 256;

pub(super) struct Trim {
    /// Offsets, each with a time that no record before it is past. Both rise.
    marks: VecDeque<(i64, i64)>,
    step_ms: i64,
}

impl Trim {
    /// For a changelog that ends at `end`.
    pub(super) fn new(reading: &Reading, keeps_for: i64, end: i64) -> Self {
        let marks = reading.next_trim.into_iter().filter(|&(offset, _)| offset <= end).collect();
        let mut trim = Self { marks, step_ms: (keeps_for / STEPS).max(1) };
        trim.note(reading, end, reading.latest);
        trim
    }

    /// Notes that no record before `end` has a time past `latest`.
    pub(super) fn note(&mut self, reading: &Reading, end: i64, latest: i64) {
        if end <= self.marks.back().map_or(reading.trim, |&(offset, _)| offset) {
            return;
        }
        self.marks.pop_back_if(|&mut (_, time)| time / self.step_ms == latest / self.step_ms);
        if self.marks.len() == MAX_MARKS {
            self.marks = self.marks.drain(..).step_by(2).collect();
        }
        self.marks.push_back((end, latest));
    }

    pub(super) fn can_advance(&self, reading: &Reading) -> bool {
        self.marks.front().is_some_and(|&(_, time)| time < reading.horizon)
    }

    pub(super) fn advance(&mut self, reading: &mut Reading) {
        while let Some((offset, _)) = self.marks.pop_front_if(|mark| mark.1 < reading.horizon) {
            reading.trim = reading.trim.max(offset);
        }
        reading.next_trim = self.marks.front().copied();
    }
}
