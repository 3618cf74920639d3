//! Drops the payments that repeat an id within 30 minutes, and sets them aside.
//!
//! ```sh
//! cargo run --example dedup
//! ```

mod stage;

use anyhow::Result;
use millpond::prelude::*;
use stage::Stage;

fn topology() -> Topology {
    let topology = Topology::new();
    let payments = topology.stream(Topic::<String, String>::new("payments"));
    let sorted = payments.split_duplicates("seen", minutes(30));
    sorted.unique.to("accepted");
    sorted.duplicates.merge(sorted.late).to("set-aside");
    topology
}

fn run() -> Result<(Vec<String>, Vec<String>)> {
    let stage = Stage::with_topics(&["payments", "accepted", "set-aside"])?;
    stage.send(
        "payments",
        &[
            (0, "p-1", "12.50"),
            (1, "p-2", "80.00"),
            (2, "p-1", "12.50, sent again"),
            (30, "p-1", "12.50, at the edge of the window"),
            (45, "p-1", "7.00, a new use of the id"),
        ],
    );
    stage.app(topology()).until_input_ends().run()?;
    Ok((stage.read("accepted"), stage.read("set-aside")))
}

fn main() -> Result<()> {
    let (accepted, set_aside) = run()?;
    println!("Accepted\n{}\n\nSet aside\n{}", accepted.join("\n"), set_aside.join("\n"));
    Ok(())
}

#[test]
fn each_payment_is_accepted_once_in_its_window() {
    let (accepted, set_aside) = run().unwrap();
    assert_eq!(accepted, ["p-1: 12.50", "p-2: 80.00", "p-1: 7.00, a new use of the id"]);
    assert_eq!(set_aside, ["p-1: 12.50, sent again", "p-1: 12.50, at the edge of the window"]);
}
