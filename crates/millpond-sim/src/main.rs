//! The command behind `cargo xtask simulate`.

use std::collections::BTreeMap;
use std::num::NonZero;
use std::process::ExitCode;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::Instant;

use clap::Parser;
use millpond_sim::{Fault, Report, replay, simulate};
use parking_lot::Mutex;

/// Runs whole instances under faults, and checks the invariants.
#[derive(Parser)]
#[command(bin_name = "cargo xtask simulate")]
struct Arguments {
    /// How many seeds to run.
    #[arg(long, default_value_t = 100)]
    seeds: u64,
    /// The seed to begin with.
    #[arg(long, default_value_t = 0)]
    first_seed: u64,
    /// Start no more seeds after this many have failed.
    #[arg(long, default_value_t = 10)]
    max_failures: usize,
    /// Replay one seed, and print its trace and logs.
    #[arg(long, conflicts_with_all = ["seeds", "first_seed", "max_failures"])]
    seed: Option<u64>,
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let started = Instant::now();
    let reports = match arguments.seed {
        Some(seed) => vec![replay(seed)],
        None => run_batch(&arguments),
    };
    let mut fired = BTreeMap::<Fault, u64>::new();
    for (&fault, count) in reports.iter().flat_map(|report| &report.fired) {
        *fired.entry(fault).or_default() += count;
    }
    println!("faults that fired: {fired:?}");
    let mut failed = 0;
    for Report { seed, violation, .. } in &reports {
        if let Some(violation) = violation {
            println!("FAILED: cargo xtask simulate --seed {seed}\n  {violation}");
            failed += 1;
        }
    }
    println!(
        "{} seeds passed and {failed} failed in {:.1?}",
        reports.len() - failed,
        started.elapsed()
    );
    if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn run_batch(arguments: &Arguments) -> Vec<Report> {
    let (taken, failures) = (AtomicU64::new(0), AtomicUsize::new(0));
    let reports = Mutex::new(Vec::new());
    let work = || {
        while failures.load(Relaxed) < arguments.max_failures {
            let index = taken.fetch_add(1, Relaxed);
            if index >= arguments.seeds {
                return;
            }
            let report = simulate(arguments.first_seed.wrapping_add(index));
            failures.fetch_add(usize::from(report.violation.is_some()), Relaxed);
            reports.lock().push(report);
        }
    };
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, NonZero::get) {
            scope.spawn(work);
        }
    });
    let mut reports = reports.into_inner();
    reports.sort_by_key(|report| report.seed);
    reports
}
