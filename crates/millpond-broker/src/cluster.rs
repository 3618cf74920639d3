//! The handle to a cluster's state, and the one way to wait for it to change.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use crate::connection::Connection;
use crate::intercept::Hooks;
use crate::state::{Address, Settings, State};
use crate::{Builder, NodeId};

/// The topics, groups and transactions of some nodes, with no thread and no sockets. Clones share them.
///
/// A cluster spawns nothing and reads no clock but [`tokio::time`]. On a paused current-thread
/// runtime, the same requests always get the same answers.
///
/// Its methods are for tests, so they **panic** if given a topic, partition or node that does not exist.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let cluster = millpond_broker::Cluster::builder().nodes(3).build();
/// let node = cluster.node_at("node-2.invalid:9092").unwrap();
///
/// let (client, server) = tokio::io::duplex(64 * 1024);
/// let serving = tokio::spawn(cluster.serve(node, server));
/// drop(client);
/// serving.await.unwrap();
/// # }
/// ```
#[derive(Clone)]
pub struct Cluster(Arc<Shared>);

struct Shared {
    state: Mutex<State>,
    changed: Notify,
    hooks: Hooks,
}

impl Cluster {
    /// Begins to configure a cluster; finish with [`Builder::build`].
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// The value for a client's `bootstrap.servers`: every node's `host:port`, between commas.
    pub fn bootstrap(&self) -> String {
        let state = self.read();
        state.nodes.iter().map(|node| node.address.to_string()).collect::<Vec<_>>().join(",")
    }

    /// The `host:port` of one node.
    #[track_caller]
    pub fn address(&self, node: NodeId) -> String {
        self.read().nodes.get(node).address.to_string()
    }

    /// The node that advertises this `host:port`.
    pub fn node_at(&self, address: &str) -> Option<NodeId> {
        let state = self.read();
        state.nodes.iter().find(|node| node.address.to_string() == address).map(|node| node.id)
    }

    /// Answers the requests on one connection to `node`, in order, until the client closes it or
    /// breaks the protocol, or the node is stopped.
    pub fn serve<S>(&self, node: NodeId, stream: S) -> impl Future<Output = ()> + use<S>
    where
        S: AsyncRead + AsyncWrite,
    {
        Connection::accept(self.clone(), node).serve(stream)
    }

    pub(crate) fn with_nodes(settings: Settings, addresses: Vec<Address>) -> Self {
        let state = Mutex::new(State::new(settings, addresses, Instant::now()));
        Self(Arc::new(Shared { state, changed: Notify::new(), hooks: Hooks::default() }))
    }

    pub(crate) fn hooks(&self) -> &Hooks {
        &self.0.hooks
    }

    /// The state as of now. Timers fire here, when someone looks, so no task has to drive them.
    pub(crate) fn read(&self) -> impl Deref<Target = State> {
        self.caught_up()
    }

    /// Like [`read`](Self::read), but wakes the waiting requests afterwards.
    pub(crate) fn write(&self) -> impl DerefMut<Target = State> {
        Writing { state: self.caught_up(), changed: &self.0.changed }
    }

    /// Calls `check` after each change, each timer and the `deadline`, until it gives a value.
    pub(crate) async fn wait_for<T>(
        &self,
        deadline: Option<Instant>,
        mut check: impl FnMut(&State) -> Option<T>,
    ) -> T {
        loop {
            let changed = self.0.changed.notified();
            let next_timer = {
                let state = self.read();
                if let Some(value) = check(&state) {
                    return value;
                }
                state.next_timer()
            };
            match next_timer.into_iter().chain(deadline).min() {
                Some(wake_at) => _ = timeout_at(wake_at, changed).await,
                None => changed.await,
            }
        }
    }

    fn caught_up(&self) -> MutexGuard<'_, State> {
        let mut state = self.0.state.lock();
        state.advance_to(Instant::now());
        state
    }
}

impl fmt::Debug for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Cluster").field(&self.bootstrap()).finish()
    }
}

struct Writing<'a> {
    state: MutexGuard<'a, State>,
    changed: &'a Notify,
}

impl Deref for Writing<'_> {
    type Target = State;

    fn deref(&self) -> &State {
        &self.state
    }
}

impl DerefMut for Writing<'_> {
    fn deref_mut(&mut self) -> &mut State {
        &mut self.state
    }
}

impl Drop for Writing<'_> {
    fn drop(&mut self) {
        self.changed.notify_waiters();
    }
}
