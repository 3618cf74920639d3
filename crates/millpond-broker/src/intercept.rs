//! Hooks that see each request and decide its fate.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::Mutex;

use crate::{ApiKey, Cluster, Gate, NodeId, ResponseError};

/// What a hook knows about a request.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RequestInfo {
    /// The kind of request.
    pub api: ApiKey,
    /// The version that the client chose.
    pub version: i16,
    /// The node that received it.
    pub node: NodeId,
    /// A number that no other connection to this cluster has.
    pub connection: u64,
    /// The client's `client.id`.
    pub client_id: String,
    /// The topics that it mentions, by name even if the request has their ids.
    pub topics: Vec<String>,
}

/// What becomes of a request. While one waits, so do those behind it on its connection.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Action {
    /// Leave it to the next hook, or else handle it as usual.
    Pass,
    /// Answer with this error, for each of its parts, and apply nothing.
    Fail(ResponseError),
    /// Apply it, but answer with this error, as after a timeout in replication.
    ApplyThenFail(ResponseError),
    /// Close the connection, and apply nothing.
    Disconnect,
    /// Apply it, then close the connection without a reply.
    ApplyThenDisconnect,
    /// Wait, then apply it, even if its connection has closed.
    DelayRequest(Duration),
    /// Apply it, then wait before replying.
    DelayReply(Duration),
    /// Wait until the gate is released, then apply it, even if its connection has closed.
    HoldRequest(Gate),
    /// Apply it, then wait until the gate is released before replying.
    HoldReply(Gate),
}

/// A handle to an installed hook. Dropping the handle leaves the hook in place.
#[derive(Clone, Debug, Default)]
pub struct Hook(Arc<HookStatus>);

#[derive(Debug, Default)]
struct HookStatus {
    fired: AtomicUsize,
    removed: AtomicBool,
}

impl Hook {
    /// How many requests it has not let pass, so that a test can show that its fault happened.
    pub fn fired(&self) -> usize {
        self.0.fired.load(Ordering::SeqCst)
    }

    /// Keeps it from seeing any more requests.
    pub fn remove(&self) {
        self.0.removed.store(true, Ordering::SeqCst);
    }
}

impl Cluster {
    /// Shows every request to `decide` before it is applied. Hooks are asked in the order they were
    /// added, until one does not pass.
    ///
    /// A hook must not block. It may use any method of the cluster but those that add hooks.
    ///
    /// ```
    /// use millpond_broker::{Action, ApiKey, Broker, ResponseError};
    ///
    /// let broker = Broker::start()?;
    /// let outage = broker.intercept(|request| match request.api {
    ///     ApiKey::Produce if request.topics.iter().any(|topic| topic.ends_with("-changelog")) => {
    ///         Action::Fail(ResponseError::NotEnoughReplicas)
    ///     }
    ///     _ => Action::Pass,
    /// });
    /// outage.remove();
    /// # Ok::<(), std::io::Error>(())
    /// ```
    pub fn intercept(&self, decide: impl FnMut(&RequestInfo) -> Action + Send + 'static) -> Hook {
        let hook = Hook::default();
        self.hooks().0.lock().push((hook.clone(), Box::new(decide)));
        hook
    }

    /// Takes `action` on the next request of one kind, and on no other.
    pub fn intercept_next(&self, api: ApiKey, action: Action) -> Hook {
        let mut action = Some(action);
        self.intercept(move |request| {
            action.take_if(|_| request.api == api).unwrap_or(Action::Pass)
        })
    }
}

type Decide = Box<dyn FnMut(&RequestInfo) -> Action + Send>;

#[derive(Default)]
pub(crate) struct Hooks(Mutex<Vec<(Hook, Decide)>>);

impl Hooks {
    pub(crate) fn decide(&self, describe: impl FnOnce() -> RequestInfo) -> Action {
        let mut hooks = self.0.lock();
        hooks.retain(|(Hook(status), _)| !status.removed.load(Ordering::SeqCst));
        if hooks.is_empty() {
            return Action::Pass;
        }
        let request = describe();
        for (Hook(status), decide) in hooks.iter_mut() {
            let action = decide(&request);
            if !matches!(action, Action::Pass) {
                status.fired.fetch_add(1, Ordering::SeqCst);
                return action;
            }
        }
        Action::Pass
    }
}
