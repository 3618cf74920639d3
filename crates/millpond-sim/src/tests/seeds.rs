//! A quick batch, and tests of the simulation itself.

use std::collections::BTreeSet;

use crate::{Fault, replay, simulate};

#[test]
fn a_batch_passes_and_meets_every_fault() {
    let mut unmet = BTreeSet::from_iter(Fault::ALL);
    // It goes on until the rarest fault has come up.
    for seed in 0..300 {
        let report = simulate(seed);
        assert_eq!(report.violation, None, "cargo xtask simulate --seed {seed}");
        unmet.retain(|fault| !report.fired.contains_key(fault));
        if seed >= 15 && unmet.is_empty() {
            return;
        }
    }
    panic!("these faults never fired: {unmet:?}");
}

#[test]
fn a_seed_replays_identically() {
    let mut digests = BTreeSet::new();
    for seed in 500..504 {
        let report = simulate(seed);
        assert_eq!(replay(seed), report);
        assert!(digests.insert(report.digest), "two seeds did the same");
    }
}
