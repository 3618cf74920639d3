//! The settings of a cluster.

use std::io;

use crate::state::{Address, Settings};
use crate::{Broker, Cluster, NodeId};

/// What the wall clock of a cluster without sockets reads at first: 2026-01-01T00:00:00Z.
const SIMULATED_START_MS: i64 = 1_767_225_600_000;

/// Configures a [`Broker`], or a [`Cluster`] with no thread and no sockets.
///
/// ```
/// let broker = millpond_broker::Broker::builder().nodes(3).transaction_version(1).start()?;
/// assert_eq!(broker.bootstrap().split(',').count(), 3);
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    pub(crate) nodes: NodeId,
    pub(crate) settings: Settings,
}

impl Default for Builder {
    fn default() -> Self {
        let settings = Settings {
            transaction_version: 2,
            verify_transactions: true,
            identity: 1,
            start_ms: SIMULATED_START_MS,
        };
        Self { nodes: 1, settings }
    }
}

impl Builder {
    /// Sets the number of nodes. The default is 1.
    ///
    /// # Panics
    /// If `count` is less than 1.
    #[track_caller]
    pub fn nodes(mut self, count: i32) -> Self {
        assert!(count >= 1, "a cluster needs at least one node");
        self.nodes = count;
        self
    }

    /// Chooses between transaction version 2 (KIP-890, the default) with the API versions of
    /// Kafka 4, and version 1 with those of Kafka 3.3.
    ///
    /// # Panics
    /// If `version` is neither.
    #[track_caller]
    pub fn transaction_version(mut self, version: i16) -> Self {
        assert!(matches!(version, 1 | 2), "the transaction version is 1 or 2, not {version}");
        self.settings.transaction_version = version;
        self
    }

    /// Whether a version 1 write is refused unless its partition is in the producer's transaction,
    /// as it is by default since Kafka 3.6. Without this check, a late write opens a transaction
    /// that nothing ends.
    pub fn verify_transactions(mut self, verify: bool) -> Self {
        self.settings.verify_transactions = verify;
        self
    }

    /// Starts a broker on its own thread, with a free loopback port for each node.
    pub fn start(self) -> io::Result<Broker> {
        Broker::launch(self)
    }

    /// Builds a deterministic cluster that does nothing until it is given streams to
    /// [serve](Cluster::serve). Node `n` advertises the address `node-n.invalid:9092`.
    pub fn build(self) -> Cluster {
        let address = |node| Address { host: format!("node-{node}.invalid"), port: 9092 };
        Cluster::with_nodes(self.settings, (1..=self.nodes).map(address).collect())
    }
}
