//! A place where requests wait for the test.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use tokio::sync::Notify;

/// Holds requests or replies until it is released. Clones are the same gate.
///
/// ```
/// use millpond_broker::{Action, ApiKey, Broker, Gate};
///
/// let broker = Broker::start()?;
/// let gate = Gate::new();
/// broker.intercept_next(ApiKey::EndTxn, Action::HoldRequest(gate.clone()));
/// // Once the client has given up on its commit and begun the next transaction:
/// gate.release();
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Gate(Arc<Shared>);

#[derive(Debug, Default)]
struct Shared {
    progress: Mutex<Progress>,
    wake_tasks: Notify,
    wake_threads: Condvar,
}

#[derive(Debug, Default)]
struct Progress {
    reached: bool,
    released: bool,
    applied: bool,
}

impl Gate {
    /// A closed gate.
    pub fn new() -> Self {
        Self::default()
    }

    /// Opens the gate for good.
    pub fn release(&self) {
        self.update(|progress| progress.released = true);
    }

    /// Completes once something has come to the gate.
    pub async fn reached(&self) {
        self.until(|progress| progress.reached).await;
    }

    /// Completes once a request that was sent to this gate has been applied.
    pub async fn applied(&self) {
        self.until(|progress| progress.applied).await;
    }

    /// Blocks until the gate is [reached](Self::reached). Returns false if time ran out first.
    #[must_use]
    pub fn wait_until_reached(&self, timeout: Duration) -> bool {
        self.block_until(timeout, |progress| progress.reached)
    }

    /// Blocks until a request is [applied](Self::applied). Returns false if time ran out first.
    #[must_use]
    pub fn wait_until_applied(&self, timeout: Duration) -> bool {
        self.block_until(timeout, |progress| progress.applied)
    }

    pub(crate) async fn pass(&self) {
        self.update(|progress| progress.reached = true);
        self.until(|progress| progress.released).await;
    }

    pub(crate) fn note_applied(&self) {
        self.update(|progress| progress.applied = true);
    }

    fn update(&self, change: fn(&mut Progress)) {
        change(&mut self.0.progress.lock());
        self.0.wake_tasks.notify_waiters();
        self.0.wake_threads.notify_all();
    }

    async fn until(&self, done: fn(&Progress) -> bool) {
        loop {
            let changed = self.0.wake_tasks.notified();
            if done(&self.0.progress.lock()) {
                return;
            }
            changed.await;
        }
    }

    fn block_until(&self, timeout: Duration, done: fn(&Progress) -> bool) -> bool {
        let mut progress = self.0.progress.lock();
        self.0.wake_threads.wait_while_for(&mut progress, |progress| !done(progress), timeout);
        done(&progress)
    }
}
