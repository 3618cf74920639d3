//! The source of every choice.

use std::ops::RangeInclusive;
use std::time::Duration;

use parking_lot::Mutex;

pub(crate) struct Random(Mutex<fastrand::Rng>);

impl Random {
    pub(crate) fn new(seed: u64) -> Self {
        Self(Mutex::new(fastrand::Rng::with_seed(seed)))
    }

    pub(crate) fn bits(&self) -> u64 {
        self.0.lock().u64(..)
    }

    pub(crate) fn within(&self, range: RangeInclusive<usize>) -> usize {
        self.0.lock().usize(range)
    }

    pub(crate) fn one_in(&self, odds: usize) -> bool {
        self.within(1..=odds) == 1
    }

    pub(crate) fn pick<T: Clone>(&self, choices: &[T]) -> T {
        self.try_pick(choices).expect("there is a choice")
    }

    pub(crate) fn try_pick<T: Clone>(&self, choices: &[T]) -> Option<T> {
        self.0.lock().choice(choices).cloned()
    }

    pub(crate) fn millis(&self, range: RangeInclusive<u64>) -> Duration {
        Duration::from_millis(self.0.lock().u64(range))
    }

    pub(crate) fn between(&self, least: Duration, most: Duration) -> Duration {
        self.millis(least.as_millis() as u64..=most.as_millis() as u64)
    }
}
