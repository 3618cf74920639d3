//! Turns page views into visits, each of which ends after 20 quiet minutes.
//!
//! ```sh
//! cargo run --example sessions
//! ```

mod stage;

use anyhow::Result;
use millpond::prelude::*;
use stage::Stage;

fn topology() -> Topology {
    let topology = Topology::new();
    topology
        .stream(Topic::<String, String>::new("views"))
        .group_by_key()
        .sessions(Sessions::with_gap(minutes(20)).grace(minutes(30)))
        .count("visits")
        .final_results()
        .map(|Session { key, start, end }, pages| {
            (key, format!("{pages} pages, from minute {} to {}", start / 60_000, end / 60_000))
        })
        .to("visits");
    topology
}

fn run() -> Result<Vec<String>> {
    let stage = Stage::with_topics(&["views", "visits"])?;
    stage.send(
        "views",
        &[
            (0, "browser-1", "/"),
            (3, "browser-2", "/"),
            (10, "browser-2", "/prices"),
            (35, "browser-1", "/checkout"),
            // Out of order, and it joins two visits into one.
            (18, "browser-1", "/cart"),
            (120, "browser-2", "/"),
            (121, "browser-2", "/help"),
        ],
    );
    stage.app(topology()).until_input_ends().run()?;
    Ok(stage.read("visits"))
}

fn main() -> Result<()> {
    println!("{}", run()?.join("\n"));
    Ok(())
}

#[test]
fn each_visit_comes_out_once() {
    let expected = [
        "browser-2: 2 pages, from minute 3 to 10",
        "browser-1: 3 pages, from minute 0 to 35",
        "browser-2: 2 pages, from minute 120 to 121",
    ];
    assert_eq!(run().unwrap(), expected);
}
