//! Seeded properties of the assignor. Each failure names its seed.

mod group;
mod messages;
mod standbys;
mod tasks;

use std::panic::{self, AssertUnwindSafe};

use fastrand::Rng;

const SEEDS: u64 = 200;

fn for_each_seed(check: impl Fn(Rng)) {
    for seed in 0..SEEDS {
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| check(Rng::with_seed(seed))));
        assert!(outcome.is_ok(), "seed {seed} failed");
    }
}
