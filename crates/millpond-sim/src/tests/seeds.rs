//! A quick batch, and tests of the simulation itself.

use std::collections::BTreeSet;

use crate::random::Random;
use crate::shape::Shape;
use crate::{Fault, replay, simulate, workloads};

#[test]
fn a_batch_passes_and_meets_every_fault_and_workload() {
    let mut faults = BTreeSet::from_iter(Fault::ALL);
    let mut inputs = BTreeSet::from_iter(workloads::ALL.iter().map(|it| it.input()));
    for seed in 0..1000 {
        // Only the seeds that may bring something new are run.
        let shape = Shape::pick(&Random::new(seed));
        let new_inputs = shape.workloads.iter().filter(|it| inputs.remove(it.input())).count();
        if new_inputs == 0 && !shape.faults.iter().any(|fault| faults.contains(fault)) {
            continue;
        }
        let report = simulate(seed);
        assert_eq!(report.violation, None, "cargo xtask simulate --seed {seed}");
        faults.retain(|fault| !report.fired.contains_key(fault));
    }
    assert!(faults.is_empty() && inputs.is_empty(), "{faults:?} and {inputs:?} never came up");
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
