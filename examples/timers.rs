//! Reports each order that is not paid within half a second. The timers outlive a restart.
//!
//! ```sh
//! cargo run --example timers
//! ```

mod stage;

use std::sync::mpsc::{self, Sender};

use anyhow::Result;
use millpond::prelude::*;
use stage::Stage;

const DEADLINES: Timers<String> = Timers::new("deadlines", Clock::Wall);

fn topology(has_fired: Sender<()>) -> Topology {
    let topology = Topology::new();
    topology
        .stream(Topic::<String, String>::new("orders"))
        .processor("chase", DEADLINES)
        .on_timer(DEADLINES, |order, _, _, out| out.forward(order, "unpaid".to_owned()))
        .process(|order, status, deadlines, out| match status.as_str() {
            "placed" => deadlines.set(&order, out.wall_clock() + 500),
            _ => deadlines.cancel(&order),
        })
        .inspect(move |_, _| has_fired.send(()).unwrap_or_default())
        .to("reminders");
    topology
}

fn run() -> Result<Vec<String>> {
    let stage = Stage::with_topics(&["orders", "reminders"])?;
    stage.send("orders", &[(0, "o-1", "placed"), (0, "o-2", "placed"), (0, "o-1", "paid")]);
    let (has_fired, fired) = mpsc::channel();
    stage.app(topology(has_fired.clone())).until_input_ends().run()?;

    let restarted = stage.app(topology(has_fired)).start()?;
    fired.recv_timeout(minutes(1))?;
    restarted.stop().wait()?;
    Ok(stage.read("reminders"))
}

fn main() -> Result<()> {
    println!("{}", run()?.join("\n"));
    Ok(())
}

#[test]
fn only_the_unpaid_order_is_chased() {
    assert_eq!(run().unwrap(), ["o-2: unpaid"]);
}
