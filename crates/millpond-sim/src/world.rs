//! Everything that one run consists of.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use millpond_broker::{Cluster, Record};
use millpond_core::plan::Plan;
use parking_lot::Mutex;

use crate::faults::Fault;
use crate::machine::Machine;
use crate::random::Random;
use crate::scheduler::{Owner, Scheduler};
use crate::shape::{APPLICATION, Shape};
use crate::trace::Trace;
use crate::traps::Traps;
use crate::workloads::{Input, Workload};

/// What the cluster's wall clock reads at first.
const START_MS: i64 = 1_767_225_600_000;

pub(crate) struct World {
    pub(crate) shape: Shape,
    pub(crate) plan: Plan,
    /// How many tasks have stores.
    pub(crate) stateful_tasks: usize,
    pub(crate) random: Random,
    pub(crate) scheduler: Scheduler,
    pub(crate) trace: Trace,
    pub(crate) cluster: Cluster,
    pub(crate) machines: Vec<Machine>,
    pub(crate) traps: Traps,
    pub(crate) fired: Mutex<BTreeMap<Fault, u64>>,
    /// Whether every fault is over, and what they left behind has had time to pass.
    pub(crate) is_calm: AtomicBool,
    /// Whether something other than the application has deleted records.
    pub(crate) has_lost_records: AtomicBool,
    /// The first one, which ends the run.
    pub(crate) violation: OnceLock<String>,
    /// What topics held before they were compacted or trimmed.
    archive: Mutex<BTreeMap<String, Vec<Record>>>,
    /// Owns whatever is not part of an instance.
    outside: Owner,
}

impl World {
    pub(crate) fn new(shape: Shape, random: Random) -> Arc<Self> {
        let builder = Cluster::builder().nodes(shape.nodes);
        let cluster = builder.transaction_version(shape.transaction_version).build();
        for workload in &shape.workloads {
            for input in [workload.input()].into_iter().chain(workload.side().map(|it| it.topic)) {
                let policy = if workload.compacted() == Some(input) { "compact" } else { "delete" };
                cluster.create_topic_with(input, shape.partitions, &[("cleanup.policy", policy)]);
            }
            for output in workload.outputs() {
                cluster.create_topic(output, shape.partitions);
            }
        }
        let scheduler = Scheduler::new(random.bits());
        let plan = shape.topology().plan(APPLICATION).expect("the workloads are valid");
        let stateful = plan.sub_topologies.iter().filter(|sub| !sub.stores.is_empty());
        Arc::new(Self {
            stateful_tasks: stateful.count() * shape.partitions as usize,
            machines: (0..shape.workers.len()).map(Machine::new).collect(),
            outside: scheduler.new_owner(),
            trace: Trace::new(),
            traps: Traps::default(),
            fired: Mutex::default(),
            is_calm: AtomicBool::new(false),
            has_lost_records: AtomicBool::new(false),
            violation: OnceLock::new(),
            archive: Mutex::default(),
            plan,
            shape,
            random,
            scheduler,
            cluster,
        })
    }

    pub(crate) fn wall_clock_ms(&self) -> i64 {
        START_MS + self.trace.elapsed().as_millis() as i64
    }

    pub(crate) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.scheduler.spawn(self.outside, Box::pin(task));
    }

    pub(crate) fn judge(&self, verdict: Result<(), String>) {
        if let Err(violation) = verdict {
            self.trace.note(format_args!("VIOLATION: {violation}"));
            let _ = self.violation.set(violation);
        }
    }

    /// Whether a fault has let a write land after its sender had been replaced, or had moved on.
    /// Without transactions nothing fences such a write.
    pub(crate) fn may_have_unfenced_writes(&self) -> bool {
        !self.shape.is_exactly_once() && self.fired.lock().keys().any(|it| it.delays_writes())
    }

    /// The application's own topics of one kind, such as `changelog`.
    pub(crate) fn internal_topics(&self, kind: &str) -> Vec<String> {
        let topics = self.cluster.topics().into_keys();
        topics.filter(|it| it.starts_with(APPLICATION) && it.ends_with(kind)).collect()
    }

    /// Every partition that the application's tasks read.
    pub(crate) fn read_partitions(&self) -> Vec<(String, i32)> {
        let existing = self.cluster.topics();
        let topics = self.plan.inputs().map(|input| input.topic.to_string());
        let topics = topics.filter(|topic| existing.contains_key(topic));
        topics.flat_map(|it| (0..self.shape.partitions).map(move |at| (it.clone(), at))).collect()
    }

    /// All that a workload was given, in each partition's order.
    pub(crate) fn input_of(&self, workload: &dyn Workload) -> Vec<Input> {
        let side = workload.side().map(|side| self.history(side.topic)).unwrap_or_default();
        let side = side.iter().map(|record| Input::read(record, true));
        self.history(workload.input()).iter().map(|it| Input::read(it, false)).chain(side).collect()
    }

    /// Every record that was ever committed to a topic, even if it is gone.
    pub(crate) fn history(&self, topic: &str) -> Vec<Record> {
        let mut records = self.archive.lock().get(topic).cloned().unwrap_or_default();
        records.extend(self.cluster.committed_records(topic));
        records.sort_by_key(|record| (record.partition, record.offset));
        records.dedup();
        records
    }

    pub(crate) fn archive(&self, topic: &str) {
        let history = self.history(topic);
        self.archive.lock().insert(topic.to_owned(), history);
    }
}
