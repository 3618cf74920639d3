//! Keeps shopping carts, and forgets each one an hour after it was last touched.
//!
//! ```sh
//! cargo run --example expiring_table
//! ```

mod stage;

use anyhow::Result;
use millpond::prelude::*;
use stage::Stage;

const CARTS: Store<String, String> = Store::new("carts").time_to_live(Clock::Event, hours(1));

fn topology() -> Topology {
    let topology = Topology::new();
    topology
        .stream(Topic::<String, String>::new("added"))
        .group_by_key()
        .reduce(CARTS, |cart, item| cart.extend([", ", &item]))
        .to_stream(Emit::EveryUpdate)
        .to("carts");
    topology
}

fn run() -> Result<Vec<String>> {
    let stage = Stage::with_topics(&["added", "carts"])?;
    stage
        .send("added", &[(0, "cart-1", "flour"), (40, "cart-1", "yeast"), (150, "cart-1", "salt")]);
    stage.app(topology()).until_input_ends().run()?;
    Ok(stage.read("carts"))
}

fn main() -> Result<()> {
    println!("{}", run()?.join("\n"));
    Ok(())
}

#[test]
fn an_abandoned_cart_is_deleted_and_starts_afresh() {
    let expected = ["cart-1: flour", "cart-1: flour, yeast", "cart-1: (deleted)", "cart-1: salt"];
    assert_eq!(run().unwrap(), expected);
}
