//! The lab's workloads, written as a user would write them. `lab/README.md` has the contract.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Parser, ValueEnum};
use millpond::prelude::*;
use serde::{Deserialize, Serialize};

/// Runs one workload until SIGTERM. `MILLPOND_*` variables change any other setting.
#[derive(Parser)]
struct Arguments {
    workload: Workload,
    #[arg(long)]
    bootstrap: String,
    #[arg(long)]
    app_id: String,
    #[arg(long)]
    input: String,
    /// The second input, of the workloads that have one.
    #[arg(long, default_value = "side")]
    side: String,
    #[arg(long)]
    output: String,
    /// `exactly-once` or `at-least-once`.
    #[arg(long)]
    guarantee: String,
    #[arg(long)]
    commit_ms: u64,
    #[arg(long)]
    threads: usize,
    #[arg(long)]
    standbys: usize,
    #[arg(long)]
    state_dir: PathBuf,
    #[arg(long)]
    instance_id: String,
}

#[derive(Clone, Copy, ValueEnum)]
enum Workload {
    /// Filters records, and gives them a new key.
    Route,
    /// Counts words, through a repartition.
    Wordcount,
    /// Counts the records of each key.
    Count,
    /// Sums the orders of each key by the minute.
    Window,
    /// Drops the records whose key was let through in the last half hour.
    Dedup,
    /// Joins orders with a table of customers.
    Enrich,
    /// Joins two streams within ten seconds.
    Join,
}

#[derive(Serialize, Deserialize)]
struct Customer {
    name: String,
    region: String,
}
default_codec!(Customer => Json);

#[derive(Serialize, Deserialize)]
struct Enriched {
    id: i64,
    name: String,
    region: String,
    amount: i64,
}
default_codec!(Enriched => Json);

#[derive(Clone, Serialize, Deserialize)]
struct Order {
    id: i64,
    customer: String,
    item: String,
    amount: i64,
    note: String,
}
default_codec!(Order => Json);

fn main() -> millpond::Result<()> {
    let arguments = Arguments::parse();
    let topology = topology(arguments.workload, arguments.input, arguments.side, arguments.output);
    let config = Config::from_env()?
        .bootstrap_servers(arguments.bootstrap)
        .set("processing.guarantee", &arguments.guarantee)?
        .commit_interval(Duration::from_millis(arguments.commit_ms))
        .workers(arguments.threads)
        .standbys(arguments.standbys)
        .state_dir(arguments.state_dir)
        .instance_id(arguments.instance_id);
    App::new(arguments.app_id, topology, config).run()
}

fn topology(workload: Workload, input: String, side: String, output: String) -> Topology {
    let topology = Topology::new();
    match workload {
        Workload::Route => topology
            .stream(Topic::<(), Vec<u8>>::named(input))
            .filter(|_, value| value.first() != Some(&b'0'))
            .select_key(|_, value| value[..value.len().min(8)].to_vec())
            .to(output),
        Workload::Wordcount => topology
            .stream(Topic::<(), String>::named(input))
            .flat_map(|(), line| {
                line.split(' ').map(|word| (word.to_owned(), ())).collect::<Vec<_>>()
            })
            .group_by_key()
            .count("counts")
            .to(output),
        Workload::Count => topology
            .stream(Topic::<String, Vec<u8>>::named(input))
            .group_by_key()
            .count("counts")
            .to(output),
        Workload::Window => topology
            .stream(Topic::<String, Order>::named(input))
            .group_by_key()
            .window(Tumbling::of(minutes(1)).grace(seconds(10)))
            .aggregate("sums", || 0, |sum: &mut i64, order| *sum += order.amount)
            .to(output),
        Workload::Dedup => topology
            .stream(Topic::<String, Vec<u8>>::named(input))
            .dedup("seen", minutes(30))
            .to(output),
        Workload::Enrich => {
            let customers = topology.table(Topic::<String, Customer>::named(side), "customers");
            topology
                .stream(Topic::<String, Order>::named(input))
                .join(
                    customers.loaded_first(),
                    |Order { id, amount, .. }, Customer { name, region }| Enriched {
                        id,
                        name,
                        region,
                        amount,
                    },
                )
                .to(output);
        }
        Workload::Join => {
            let [left, right] =
                [input, side].map(|it| topology.stream(Topic::<String, String>::named(it)));
            let window = JoinWindow::within(seconds(10)).grace(minutes(1));
            left.join_within(right, "pairs", window, |left, right| format!("{left}|{right}"))
                .to(output);
        }
    }
    topology
}
