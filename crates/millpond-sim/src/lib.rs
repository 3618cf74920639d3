//! Whole instances, with production code, on a simulated clock, network and disk.
//!
//! A seed picks the shape of a run, its input, its faults and the order in which every task is
//! polled, so the same seed on the same commit always does the same.
//!
//! ```sh
//! cargo xtask simulate --seeds 2000
//! cargo xtask simulate --seed 17    # with its trace and logs
//! ```
//!
//! | To add | See |
//! |---|---|
//! | An operator, and its model | `workloads` |
//! | A fault | `faults` |
//! | An invariant | `check` |
//! | A race too narrow for seeds to find | `tests::stage` |

mod check;
mod faults;
mod feeder;
mod layout;
mod machine;
mod network;
mod random;
mod run;
mod scheduler;
mod shape;
#[cfg(test)]
mod tests;
mod trace;
mod traps;
mod workloads;
mod world;

pub use faults::Fault;
pub use run::{Report, replay, simulate};
