//! Development tasks, run as `cargo xtask`.

mod conformance;
mod kafka;
mod program;
mod simulate;

use std::process::ExitCode;

use clap::Parser;

/// Development tasks for Millpond.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Run Apache Kafka on loopback, from its Maven artifacts. Needs Maven and Java 17 or later.
    #[command(subcommand)]
    Kafka(kafka::Command),
    /// Kill instances and real brokers under load, and check the output with Java's clients.
    Chaos(kafka::chaos::Command),
    /// Run whole instances under faults, from seeds. See `cargo xtask simulate --help`.
    #[command(disable_help_flag = true)]
    Simulate(simulate::Command),
    /// Compare results with those of Java Kafka Streams. See `cargo xtask conformance --help`.
    #[command(disable_help_flag = true)]
    Conformance(conformance::Command),
}

fn main() -> ExitCode {
    let result = match Task::parse() {
        Task::Kafka(command) => command.run(),
        Task::Chaos(command) => command.run(),
        Task::Simulate(command) => command.run().map(|()| ExitCode::SUCCESS),
        Task::Conformance(command) => command.run().map(|()| ExitCode::SUCCESS),
    };
    result.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}
