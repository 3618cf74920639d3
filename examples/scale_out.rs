//! Counts bird sightings on one instance, then two, then three, and then stops the first. The feed
//! never pauses, and each task takes its counts along wherever it goes.
//!
//! ```sh
//! cargo run --example scale_out
//! ```

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use millpond::prelude::*;
use millpond::{Handle, TaskId};
use millpond_broker::Broker;
use tempfile::TempDir;

const COUNTS: Store<String, i64> = Store::new("counts");
/// Two for each partition.
const BIRDS: [&str; 12] = [
    "coot", "egret", "goose", "teal", "lark", "robin", "grebe", "swan", "gull", "stork", "duck",
    "heron",
];
const TASKS: usize = 6;
const PATIENCE: Duration = Duration::from_secs(60);

type Counts = BTreeMap<String, i64>;

fn main() -> Result<()> {
    show(&mut io::stdout().lock())
}

fn topology() -> Topology {
    let topology = Topology::new();
    topology
        .stream(Topic::<String, String>::new("sightings"))
        .group_by_key()
        .count(COUNTS)
        .to("totals");
    topology
}

fn show(out: &mut impl Write) -> Result<()> {
    let broker = Broker::start()?;
    broker.create_topic("sightings", TASKS as i32);
    broker.create_topic("totals", TASKS as i32);
    let mut pond = Pond::new(&broker)?;

    let fed = while_feeding(&broker, || {
        for name in ["alder", "birch", "cedar"] {
            writeln!(out, "Starting {name}")?;
            pond.start(name)?;
            pond.report(out)?;
        }
        writeln!(out, "Stopping alder")?;
        pond.instances.remove(0).stop().wait()?;
        pond.report(out)
    })?;

    pond.instances[0].drained(PATIENCE).wait()?;
    pond.instances.drain(..).try_for_each(|instance| instance.stop().wait())?;
    let counted = committed_counts(&broker)?;
    ensure!(counted == fed, "the counts are {counted:?}, but the feed was {fed:?}");
    let total: i64 = fed.values().sum();
    writeln!(
        out,
        "All {total} sightings were counted exactly once, through {} moves.",
        pond.moves
    )?;
    Ok(())
}

/// Reports a bird every millisecond for as long as `work` takes, and gives how many of each.
fn while_feeding(broker: &Broker, work: impl FnOnce() -> Result<()>) -> Result<Counts> {
    thread::scope(|scope| {
        let (keep_feeding, stopped) = mpsc::channel::<()>();
        let feeder = scope.spawn(move || {
            let mut fed = Counts::new();
            while stopped.recv_timeout(Duration::from_millis(1)) == Err(RecvTimeoutError::Timeout) {
                let bird = BIRDS[fastrand::usize(..BIRDS.len())];
                broker.append("sightings", Some(bird.as_bytes()), Some(b"at the mill"));
                *fed.entry(bird.to_owned()).or_default() += 1;
            }
            fed
        });
        work()?;
        drop(keep_feeding);
        Ok(feeder.join().expect("the feeder does not panic"))
    })
}

/// The instances, and what was last reported of them.
struct Pond<'a> {
    broker: &'a Broker,
    instances: Vec<Handle>,
    state: TempDir,
    owners: BTreeMap<TaskId, String>,
    counts: Counts,
    moves: usize,
}

impl<'a> Pond<'a> {
    fn new(broker: &'a Broker) -> Result<Self> {
        let (instances, owners, counts) = Default::default();
        Ok(Self { broker, instances, state: tempfile::tempdir()?, owners, counts, moves: 0 })
    }

    /// In production, each instance would be a process on a machine of its own.
    fn start(&mut self, name: &str) -> Result<()> {
        let config = Config::new(self.broker.bootstrap())
            .instance_id(name)
            .state_dir(self.state.path().join(name));
        self.instances.push(App::new("birds", topology(), config).start()?);
        Ok(())
    }

    /// Waits until the tasks are shared out and at work, and prints a line for each.
    fn report(&mut self, out: &mut impl Write) -> Result<()> {
        let (share, deadline) = (TASKS / self.instances.len(), Instant::now() + PATIENCE);
        while self.instances.iter().any(|instance| instance.active_tasks().len() != share) {
            ensure!(Instant::now() < deadline, "the tasks were not shared out in {PATIENCE:?}");
            thread::sleep(Duration::from_millis(10));
        }
        let any = &self.instances[0];
        any.drained(PATIENCE).wait()?;

        let mut counts_by_task = BTreeMap::<TaskId, Vec<String>>::new();
        for (bird, count) in committed_counts(self.broker)? {
            let task = any.locate(COUNTS, &bird, PATIENCE).wait()?.task;
            let before = self.counts.insert(bird.clone(), count).unwrap_or(0);
            counts_by_task
                .entry(task)
                .or_default()
                .push(format!("{bird:<5} {before:>3} → {count:<3}"));
        }
        for (task, placement) in any.placements(PATIENCE).wait()? {
            let mut place = placement.active.id;
            if let Some(before) = self.owners.insert(task.clone(), place.clone())
                && before != place
            {
                place = format!("{before} → {place}");
                self.moves += 1;
            }
            let counts = counts_by_task.remove(&task).unwrap_or_default().join("   ");
            writeln!(out, "  {task}   {place:>13}   {}", counts.trim_end())?;
        }
        Ok(writeln!(out)?)
    }
}

/// The last count of each bird in the output topic.
fn committed_counts(broker: &Broker) -> Result<Counts> {
    let mut counts = Counts::new();
    for record in broker.committed_records("totals") {
        let (bird, count) = record.key.zip(record.value).context("a count is null")?;
        counts.insert(String::from_utf8(bird)?, i64::from_be_bytes(count[..].try_into()?));
    }
    Ok(counts)
}

#[test]
fn counts_follow_their_tasks_which_move_no_more_than_they_must() {
    let mut output = Vec::new();
    show(&mut output).unwrap();
    let output = String::from_utf8(output).unwrap();
    // Three go to the second instance, two to the third, and the first then gives up its last two.
    assert!(output.ends_with("exactly once, through 7 moves.\n"), "{output}");
}
