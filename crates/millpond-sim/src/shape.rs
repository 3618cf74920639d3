//! The cluster, the application and the settings that a seed picks.

use std::time::Duration;

use millpond::{Compression, Config, Guarantee, Topology};

use crate::faults::Fault;
use crate::random::Random;
use crate::workloads::{self, Workload};

pub(crate) const APPLICATION: &str = "pond";
pub(crate) const HANDOVER_TIMEOUT: Duration = Duration::from_secs(2);
pub(crate) const CLOSE_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Debug)]
pub(crate) struct Shape {
    pub(crate) nodes: i32,
    pub(crate) transaction_version: i16,
    pub(crate) max_latency_ms: u64,
    pub(crate) workloads: Vec<&'static dyn Workload>,
    pub(crate) partitions: i32,
    pub(crate) keys: usize,
    /// The workers of each machine.
    pub(crate) workers: Vec<usize>,
    pub(crate) guarantee: Guarantee,
    pub(crate) standbys: usize,
    pub(crate) has_fixed_ids: bool,
    pub(crate) compression: Compression,
    pub(crate) cache_bytes: usize,
    pub(crate) buffer_bytes: usize,
    pub(crate) acceptable_recovery_lag: usize,
    pub(crate) commit_interval: Duration,
    pub(crate) heartbeat_interval: Duration,
    pub(crate) session_timeout: Duration,
    pub(crate) transaction_timeout: Duration,
    pub(crate) request_timeout: Duration,
    pub(crate) cleanup_delay: Duration,
    /// Only stories set it, since results would depend on timing.
    pub(crate) idle_timeout: Option<Duration>,
    /// Only some kinds in each run, since a severe fault hides the mild ones.
    pub(crate) faults: Vec<Fault>,
}

impl Shape {
    pub(crate) fn pick(random: &Random) -> Self {
        let millis = |choices: &[u64]| Duration::from_millis(random.pick(choices));
        let mut workloads = workloads::ALL.to_vec();
        // The plain ones show a slip in a commit most sharply.
        let choice = if random.one_in(4) { &workloads[..workloads::PLAIN] } else { &workloads };
        let certain = random.pick(choice).input();
        workloads.retain(|workload| workload.input() == certain || random.one_in(48));
        let odds = random.pick(&[2, 4, 8]);
        let mut faults = Fault::ALL.to_vec();
        faults.retain(|fault| random.one_in(odds * fault.rarity()));
        faults.push(random.pick(&[Fault::Kill, Fault::KillAtRequest, Fault::Stop]));
        Self {
            nodes: random.pick(&[1, 2, 3]),
            transaction_version: random.pick(&[1, 2]),
            max_latency_ms: random.pick(&[1, 3, 15]),
            workloads,
            partitions: random.pick(&[1, 2, 3, 4]),
            keys: random.pick(&[3, 12, 40]),
            workers: (0..random.pick(&[1, 2, 2, 3, 3, 4]))
                .map(|_| random.pick(&[1, 1, 2, 3]))
                .collect(),
            guarantee: if random.one_in(5) {
                Guarantee::AtLeastOnce
            } else {
                Guarantee::ExactlyOnce
            },
            standbys: random.pick(&[0, 0, 1, 2]),
            has_fixed_ids: random.one_in(2),
            compression: random.pick(&[Compression::None, Compression::None, Compression::Snappy]),
            cache_bytes: random.pick(&[0, 512, 1 << 20]),
            buffer_bytes: random.pick(&[1 << 10, 1 << 10, 256 << 10, 16 << 20]),
            acceptable_recovery_lag: random.pick(&[0, 10, 10_000]),
            commit_interval: millis(&[0, 30, 100, 400]),
            heartbeat_interval: millis(&[100, 300]),
            session_timeout: millis(&[1500, 3000]),
            transaction_timeout: millis(&[2000, 5000, 20_000]),
            request_timeout: millis(&[500, 2000]),
            cleanup_delay: millis(&[500, 600_000]),
            idle_timeout: None,
            faults,
        }
    }

    pub(crate) fn is_exactly_once(&self) -> bool {
        self.guarantee == Guarantee::ExactlyOnce
    }

    pub(crate) fn topology(&self) -> Topology {
        let topology = Topology::new();
        self.workloads.iter().for_each(|workload| workload.build(&topology));
        topology
    }

    pub(crate) fn config(&self, bootstrap: String, machine: usize) -> Config {
        let config = Config::new(bootstrap)
            .state_dir("simulated")
            .memory_max_bytes(16 << 20)
            .workers(self.workers[machine])
            .guarantee(self.guarantee)
            .standbys(self.standbys)
            .compression(self.compression)
            .cache_max_bytes(self.cache_bytes)
            .acceptable_recovery_lag(self.acceptable_recovery_lag)
            .commit_interval(self.commit_interval)
            .heartbeat_interval(self.heartbeat_interval)
            .session_timeout(self.session_timeout)
            .transaction_timeout(self.transaction_timeout)
            .request_timeout(self.request_timeout)
            .api_timeout(self.request_timeout * 6)
            .state_cleanup_delay(self.cleanup_delay)
            .purge_interval(Duration::from_millis(700))
            .handover_timeout(HANDOVER_TIMEOUT)
            .close_timeout(CLOSE_TIMEOUT);
        let config = self.idle_timeout.into_iter().fold(config, Config::idle_timeout);
        if self.has_fixed_ids { config.instance_id(format!("m{machine}")) } else { config }
    }
}
