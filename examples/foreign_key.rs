//! Keeps each product beside its supplier's name, whichever of the two changes.
//!
//! ```sh
//! cargo run --example foreign_key
//! ```

mod stage;

use anyhow::Result;
use millpond::prelude::*;
use stage::Stage;

fn topology() -> Topology {
    let topology = Topology::new();
    let suppliers = topology.table(Topic::<String, String>::new("suppliers"), "suppliers");
    topology
        .table(Topic::<String, String>::new("products"), "products")
        .join_on(
            &suppliers,
            "by-supplier",
            |_, id| Some(id.clone()),
            |_, name| format!("from {name}"),
        )
        .to("catalogue");
    topology
}

fn run() -> Result<Vec<String>> {
    let stage = Stage::with_topics(&["suppliers", "products", "catalogue"])?;
    let steps: [(_, &[_]); 4] = [
        ("suppliers", &[(0, "s-1", "the mill"), (0, "s-2", "the dairy")]),
        ("products", &[(1, "bran", "s-1"), (1, "butter", "s-2"), (1, "flour", "s-1")]),
        ("suppliers", &[(2, "s-1", "the new mill")]),
        ("products", &[(3, "butter", "s-9")]),
    ];
    let app = stage.app(topology()).start()?;
    for (topic, records) in steps {
        stage.send(topic, records);
        app.drained(minutes(1)).wait()?;
    }
    app.stop().wait()?;
    Ok(stage.read("catalogue"))
}

fn main() -> Result<()> {
    println!("{}", run()?.join("\n"));
    Ok(())
}

#[test]
fn either_side_updates_the_result() {
    let expected = [
        "bran: from the mill",
        "butter: from the dairy",
        "flour: from the mill",
        "bran: from the new mill",
        "flour: from the new mill",
        "butter: (deleted)",
    ];
    assert_eq!(run().unwrap(), expected);
}
