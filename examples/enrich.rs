//! Joins orders with customers. The customers are stamped later, and every order still finds its own.
//!
//! ```sh
//! cargo run --example enrich
//! ```

mod stage;

use anyhow::Result;
use millpond::prelude::*;
use stage::Stage;

fn topology() -> Topology {
    let topology = Topology::new();
    let customers = topology.table(Topic::<String, String>::new("customers"), "customers");
    topology
        .stream(Topic::<String, String>::new("orders"))
        .map(|order, customer| (customer, order))
        .repartition("by-customer")
        .left_join(customers.loaded_first(), |order, name| (order, name))
        .map(|_, (order, name)| (order, name.unwrap_or_else(|| "an unknown customer".to_owned())))
        .to("labels");
    topology
}

fn run() -> Result<Vec<String>> {
    let stage = Stage::with_topics(&["customers", "orders", "labels"])?;
    stage.send("orders", &[(1, "o-1", "c-1"), (2, "o-2", "c-2"), (3, "o-3", "c-9")]);
    stage.send("customers", &[(60, "c-1", "the bakery"), (61, "c-2", "the brewery")]);
    stage.app(topology()).until_input_ends().run()?;
    Ok(stage.read("labels"))
}

fn main() -> Result<()> {
    println!("{}", run()?.join("\n"));
    Ok(())
}

#[test]
fn orders_wait_for_the_table() {
    assert_eq!(run().unwrap(), ["o-1: the bakery", "o-2: the brewery", "o-3: an unknown customer"]);
}
