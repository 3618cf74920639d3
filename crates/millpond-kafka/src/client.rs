//! The handle on a cluster, through which everything else finds its brokers.

mod cluster;
mod configs;
mod group_offsets;
mod logs;
mod routing;
mod topics;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use cluster::Cluster;
pub(crate) use cluster::{Coordinator, Leader, Topic};
pub use group_offsets::{CommittedOffset, Stability};
pub use logs::OffsetQuery;
use parking_lot::Mutex;
pub use topics::{NewTopic, TopicInfo};

use crate::error::Attempt;
use crate::net::{Connections, millis};
use crate::retry::Retry;
use crate::{Platform, Result};

/// Where a cluster is, and how long to wait for it.
#[derive(Clone, Debug)]
pub struct ClientConfig {
    /// The `host:port` of one or more brokers, from which the rest are learned.
    pub bootstrap: Vec<String>,
    /// How brokers name this client in their logs and quotas.
    pub client_id: String,
    /// How long one request may go unanswered before it is retried.
    pub request_timeout: Duration,
    /// How long an operation is retried after its first failure, before it gives
    /// [`Error::Unavailable`](crate::Error::Unavailable).
    pub retry_timeout: Duration,
}

/// Looks up and manages a cluster's topics and offsets. Clones share connections and metadata.
#[derive(Clone)]
pub struct Client(Arc<Shared>);

struct Shared {
    config: ClientConfig,
    platform: Arc<dyn Platform>,
    connections: Connections,
    cluster: Mutex<Cluster>,
}

impl Client {
    /// A client that connects when it is first used.
    pub fn new(config: ClientConfig, platform: Arc<dyn Platform>) -> Self {
        let connections = Connections::new(&platform, &config.client_id, config.request_timeout);
        let cluster = Mutex::new(Cluster::new(&config.bootstrap));
        Self(Arc::new(Shared { config, platform, connections, cluster }))
    }

    /// What it was created with.
    pub fn config(&self) -> &ClientConfig {
        &self.0.config
    }

    /// What it runs on.
    pub fn platform(&self) -> &Arc<dyn Platform> {
        &self.0.platform
    }

    /// A pool for a user whose requests must not compete with others.
    pub(crate) fn new_connections(&self) -> Connections {
        Connections::new(self.platform(), &self.config().client_id, self.config().request_timeout)
    }

    /// How long a broker may work on a request, such that its verdict beats our own timeout.
    pub(crate) fn broker_timeout_ms(&self) -> i32 {
        millis(self.config().request_timeout / 4 * 3)
    }

    /// Repeats `attempt` until it succeeds, fails for good, or runs out of time.
    pub(crate) async fn retrying<T, F: Future<Output = Attempt<T>>>(
        &self,
        action: &'static str,
        attempt: impl Fn() -> F,
    ) -> Result<T> {
        let mut retry = Retry::new(self, action);
        loop {
            let fault = match attempt().await {
                Ok(value) => return Ok(value),
                Err(fault) => fault,
            };
            retry.after(fault).await?;
        }
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("config", self.config()).finish_non_exhaustive()
    }
}
