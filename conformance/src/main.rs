//! `cargo xtask conformance`.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::fs;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Parser;
use millpond_conformance::{Case, Oracle, Stores, Transcript, Trial};

const AGREED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/answers/agreed.txt");
const DIFFERENT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/answers/different.txt");

/// Java keeps its rows on disk for one seed in this many.
const DISK_PERIOD: u64 = 20;
const RECORDED_INPUTS: usize = 16;

/// Runs generated input through Java Kafka Streams and through Millpond, and compares the bytes.
///
/// A mismatch is printed with the fewest records that still show it.
#[derive(Parser)]
#[command(bin_name = "cargo xtask conformance")]
struct Options {
    /// The first seed.
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// How many seeds to run.
    #[arg(long, value_name = "COUNT", default_value_t = 1)]
    seeds: u64,
    /// Run only the cases whose names contain this.
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    case: String,
    /// Rewrite the files under answers/, which `cargo test` checks with no Java.
    #[arg(long, conflicts_with_all = ["seeds", "case"])]
    record: bool,
}

fn main() -> Result<ExitCode> {
    let (options, mut oracle) = (Options::parse(), Oracle::start()?);
    if options.record {
        record(&mut oracle, options.seed)?;
    }
    let failed = compare(&mut oracle, &options)? + check_recorded(&mut oracle, &options.case)?;
    Ok(if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Gives the number of cases that failed. Each is shown once, and then left out.
fn compare(oracle: &mut Oracle, options: &Options) -> Result<usize> {
    let cases: Vec<_> = Case::agreed().filter(|case| case.name.contains(&options.case)).collect();
    let (mut failed, mut records) = (BTreeSet::new(), 0);
    for seed in options.seed..options.seed.saturating_add(options.seeds) {
        let stores = if seed % DISK_PERIOD == 0 { Stores::OnDisk } else { Stores::InMemory };
        for case in &cases {
            if failed.contains(case.name) {
                continue;
            }
            let replay = || format!("--seed {seed} --case {}", case.name);
            let transcript = oracle.compare(&Trial::generate(case, seed), stores);
            let transcript = transcript.with_context(replay)?;
            records += transcript.java.size();
            if !transcript.agrees() {
                failed.insert(case.name);
                let small = transcript.trial.shrink(|it| Ok(!oracle.compare(it, stores)?.agrees()));
                println!(
                    "# The answers differ: {}\n{}",
                    replay(),
                    oracle.compare(&small?, stores)?
                );
            }
        }
    }
    let (agreed, all, seeds) = (cases.len() - failed.len(), cases.len(), options.seeds);
    println!("{agreed} of {all} cases agree, over {seeds} seeds and {records} of Java's records");
    Ok(failed.len())
}

/// Gives the number of recorded differences that are no longer as they were written down.
fn check_recorded(oracle: &mut Oracle, filter: &str) -> Result<usize> {
    let mut failed = 0;
    let all = Transcript::parse_all(&fs::read_to_string(DIFFERENT)?).context(DIFFERENT)?;
    for recorded in all.iter().filter(|recorded| recorded.trial.name().contains(filter)) {
        let fresh = oracle.compare(&recorded.trial, Stores::OnDisk)?;
        if (&fresh.java, &fresh.millpond) != (&recorded.java, &recorded.millpond) {
            println!("# This is not what answers/different.txt has:\n{fresh}");
            failed += 1;
        }
    }
    Ok(failed)
}

fn record(oracle: &mut Oracle, seed: u64) -> Result<()> {
    let mut text = format!("# Written by `cargo xtask conformance --record --seed {seed}`.\n");
    for case in Case::agreed() {
        let trial = Trial::generate(case, seed).cut_to(RECORDED_INPUTS);
        write!(text, "\n{}", oracle.compare(&trial, Stores::OnDisk)?)?;
    }
    fs::write(AGREED, text).context(AGREED)?;

    let mut text = String::new();
    for paragraph in fs::read_to_string(DIFFERENT)?.split("\n\n") {
        for comment in paragraph.lines().filter(|line| line.starts_with('#')) {
            writeln!(text, "{comment}")?;
        }
        for old in Transcript::parse_all(paragraph).context(DIFFERENT)? {
            write!(text, "{}", oracle.compare(&old.trial, Stores::OnDisk)?)?;
        }
        text.push('\n');
    }
    fs::write(DIFFERENT, format!("{}\n", text.trim_end())).context(DIFFERENT)
}
