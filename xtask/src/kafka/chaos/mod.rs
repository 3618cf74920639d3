//! `cargo xtask chaos`: three instances count words on three brokers, while both are killed.
//!
//! Each fault must be seen to take effect, and the output must then catch up with the feed. Java's
//! own clients are the judge.

mod instance;
mod witness;

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::{Args, value_parser};

use self::instance::{Instance, WORKERS};
use self::witness::Witness;
use super::cluster::Cluster;
use super::release::{NO_JAVA, Release};
use super::wait::wait_until;
use super::{LATEST_RELEASE, Version, cache_dir};

const APPLICATION: &str = "chaos";
const INPUT: &str = "lines";
const OUTPUT: &str = "word-counts";
const REPARTITION: &str = "chaos-counts-repartition";
const CHANGELOG: &str = "chaos-counts-changelog";
const PARTITIONS: usize = 6;
/// One for each partition of the input, and of the repartition topic.
const TASKS: usize = 2 * PARTITIONS;
const BROKERS: u16 = 3;

#[derive(Args)]
pub(crate) struct Command {
    #[command(flatten)]
    version: Version,
    /// The first of the six ports that the brokers take.
    #[arg(long, default_value_t = 29292, value_parser = value_parser!(u16).range(1024..=65000))]
    port: u16,
}

impl Command {
    pub(crate) fn run(self) -> Result<ExitCode> {
        let Self { version: Version { version }, port } = self;
        if let Some(cluster) = Cluster::find(port)? {
            let remedy =
                format!("run `cargo xtask kafka stop --port {port}`, or choose another --port");
            ensure!(!cluster.is_running()?, "Kafka is running on port {port}; {remedy}");
        }
        let program = crate::program::build("workloads")?;
        let dir = cache_dir()?.join(format!("chaos-{port}"));
        if dir.exists() {
            fs::remove_dir_all(&dir)?;
        }
        fs::create_dir_all(&dir)?;

        let outcome = Cluster::start(port, &version, BROKERS)
            .and_then(|cluster| Trial::start(cluster, &program, &dir)?.run());
        if let Some(cluster) = Cluster::find(port)? {
            // After a failure, the brokers' logs and data are the evidence.
            if outcome.is_ok() { cluster.destroy()? } else { cluster.kill()? }
        }
        outcome
            .with_context(|| format!("the test failed, and its logs are in {}", dir.display()))?;
        fs::remove_dir_all(dir)?;
        Ok(ExitCode::SUCCESS)
    }
}

struct Trial {
    cluster: Cluster,
    /// The latest clients, whatever the brokers are.
    release: Release,
    witness: Witness,
    instances: Vec<Instance>,
    began: Instant,
}

impl Trial {
    fn start(cluster: Cluster, program: &Path, dir: &Path) -> Result<Self> {
        let (release, bootstrap) = (Release::fetch(LATEST_RELEASE)?, cluster.bootstrap());
        let witness = Witness::start(&release, &bootstrap, dir)?;
        for topic in [INPUT, OUTPUT] {
            witness.ask(&format!("create {topic} {PARTITIONS}"))?;
            witness.ask(&format!("leader {topic}"))?;
        }
        witness.wait_for("fewest-in-sync", &BROKERS.to_string())?;
        witness.ask(&format!("feed {INPUT}"))?;
        witness.ask(&format!("follow {OUTPUT} {PARTITIONS}"))?;
        let start = |name| Instance::start(name, program, &bootstrap, dir);
        let instances =
            ["alder", "birch", "cedar"].map(start).into_iter().collect::<Result<_>>()?;
        Ok(Self { cluster, release, witness, instances, began: Instant::now() })
    }

    fn run(mut self) -> Result<()> {
        self.settle(None)?;
        for topic in [REPARTITION, CHANGELOG] {
            let replicas = self.witness.ask(&format!("replicas {topic}"))?;
            ensure!(replicas == BROKERS.to_string(), "{topic} has {replicas} replica(s)");
        }
        self.check_consumer_groups_tool()?;

        self.kill_and_restart(0)?;
        self.kill_and_replace(1)?;
        self.freeze(2)?;
        self.kill_broker(&format!("leader {CHANGELOG}"))?;
        self.kill_broker(&format!("group-coordinator {APPLICATION}"))?;
        let producer = self.instances[0].transactional_id(0);
        self.kill_broker(&format!("transaction-coordinator {producer}"))?;

        self.witness.wait_for("end-feed", "true")?;
        self.settle(None)?;
        self.instances.iter_mut().try_for_each(Instance::stop)?;
        for topic in [OUTPUT, CHANGELOG] {
            let records = self.witness.ask(&format!("audit {topic} {PARTITIONS}"))?;
            self.say(&format!("{topic} is exact, in {records} committed records"));
        }
        Ok(())
    }

    /// A crash under a supervisor: the process is back at once, with its state.
    fn kill_and_restart(&mut self, victim: usize) -> Result<()> {
        self.freeze_in_transaction(victim)?;
        self.instances[victim].kill()?;
        self.say(&format!("killed {} in a transaction, to restart it at once", self.name(victim)));
        self.instances[victim].start_again()?;
        self.settle(None)
    }

    /// A lost machine: the others take over, and its replacement has an empty disk.
    fn kill_and_replace(&mut self, victim: usize) -> Result<()> {
        self.freeze_in_transaction(victim)?;
        self.instances[victim].kill()?;
        self.say(&format!("killed {} in a transaction", self.name(victim)));
        self.settle(Some(victim))?;
        fs::remove_dir_all(&self.instances[victim].state_dir)?;
        self.instances[victim].start_again()?;
        self.say(&format!("started {} with no state", self.name(victim)));
        self.settle(None)
    }

    /// It wakes in the middle of a transaction, for tasks that others have run since.
    fn freeze(&mut self, victim: usize) -> Result<()> {
        self.freeze_in_transaction(victim)?;
        self.say(&format!("froze {} in a transaction", self.name(victim)));
        self.settle(Some(victim))?;
        self.instances[victim].signal("CONT")?;
        self.say(&format!("woke {}", self.name(victim)));
        self.settle(None)
    }

    fn freeze_in_transaction(&mut self, victim: usize) -> Result<()> {
        let instance = &mut self.instances[victim];
        let caught = wait_until(|| {
            instance.signal("STOP")?;
            for worker in 0..WORKERS {
                let question = format!("transaction-state {}", instance.transactional_id(worker));
                if self.witness.ask(&question)? == "Ongoing" {
                    return Ok(true);
                }
            }
            instance.signal("CONT").map(|()| false)
        });
        caught.context("the instance was never caught in a transaction")
    }

    /// `role` is the question that the witness answers with a broker.
    fn kill_broker(&mut self, role: &str) -> Result<()> {
        let victim = self.witness.ask(role)?;
        self.cluster.node(victim.parse()?)?.kill()?;
        self.say(&format!("killed broker {victim}, the {role}"));
        let heir = self.witness.ask_until(role, |broker| broker != victim)?;
        self.say(&format!("broker {heir} took over"));
        self.settle(None)?;
        self.cluster.start_node(victim.parse()?)?;
        self.witness.wait_for("fewest-in-sync", &BROKERS.to_string())?;
        self.say(&format!("broker {victim} is back in sync"));
        Ok(())
    }

    /// Waits until all but `absent` share the tasks evenly, and have counted all that was fed by then.
    fn settle(&mut self, absent: Option<usize>) -> Result<()> {
        let present = self.instances.iter_mut().enumerate().filter(|&(at, _)| Some(at) != absent);
        let mut present: Vec<_> = present.map(|(_, instance)| instance).collect();
        let count = present.len();
        let shares: Vec<_> =
            present.iter().map(|it| format!("{}={}", it.client_id(), TASKS / count)).collect();
        let mut wait_for = |question: &str, wanted: &str| {
            let answered = wait_until(|| {
                present.iter_mut().try_for_each(|instance| instance.check_is_running())?;
                Ok(self.witness.ask_once(question)? == wanted)
            });
            answered.with_context(|| format!("the answer to `{question}` never was `{wanted}`"))
        };
        wait_for(&format!("members {APPLICATION}"), &shares.join(" "))?;
        let words = self.witness.ask_until("mark", |words| words != "0")?;
        wait_for("has-reached-mark", "true")?;
        self.say(&format!("{count} instances share the tasks, and have counted {words} words"));
        Ok(())
    }

    /// Every partition must be listed with an owner and a lag.
    fn check_consumer_groups_tool(&self) -> Result<()> {
        let mut tool = self.release.short_lived_java();
        tool.arg("org.apache.kafka.tools.consumer.group.ConsumerGroupCommand")
            .args(["--bootstrap-server", &self.cluster.bootstrap()])
            .args(["--describe", "--group", APPLICATION, "--timeout", "60000"]);
        let table = String::from_utf8(tool.output().context(NO_JAVA)?.stdout)?;
        let (mut partitions, mut owners) = (BTreeSet::new(), BTreeSet::new());
        for row in table.lines() {
            if let [APPLICATION, topic @ (INPUT | REPARTITION), partition, _, _, lag, _, _, owner] =
                Vec::from_iter(row.split_whitespace())[..]
                && lag.parse::<i64>().is_ok()
            {
                partitions.insert((topic, partition));
                owners.insert(owner.to_owned());
            }
        }
        let is_whole = partitions.len() == TASKS
            && owners == self.instances.iter().map(Instance::client_id).collect();
        ensure!(is_whole, "kafka-consumer-groups leaves something out:\n{table}");
        self.say("kafka-consumer-groups shows every member, partition and lag");
        Ok(())
    }

    fn name(&self, instance: usize) -> &str {
        self.instances[instance].name
    }

    fn say(&self, what: &str) {
        println!("{:6.1} s  {what}", self.began.elapsed().as_secs_f64());
    }
}
