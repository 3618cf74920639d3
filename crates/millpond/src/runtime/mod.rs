//! One running instance.
//!
//! | Part | Runs on | Job |
//! |---|---|---|
//! | `supervisor` | I/O | Starts the others, and winds them down in order |
//! | `membership` | I/O | Turns the group's orders into roles on the `board`, and a `lease` |
//! | `keeper` | restore thread | For each task: restores it, lends it to a worker, takes it back |
//! | `worker` | its own thread | Processes records, and seals epochs |
//! | `commit` | I/O | For each worker: commits its sealed epochs |
//! | `survey` | I/O | Finds out how far event time may go |
//! | `topics`, `purge`, `watchdog` | I/O | Periodic checks and chores |

pub(crate) mod board;
mod commit;
mod keeper;
mod lease;
pub(crate) mod membership;
mod purge;
mod sizes;
pub(crate) mod supervisor;
mod survey;
pub(crate) mod topics;
mod watchdog;
mod worker;

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use board::Board;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use lease::Lease;
use millpond_core::plan::Plan;
use millpond_core::store::Globals;
use millpond_core::task::panic_message;
use millpond_kafka::{Client, ClientConfig, Platform};
use purge::Purgeable;
use sizes::Sizes;
use survey::Findings;
use tokio::sync::watch;
use topics::Catalog;

use crate::budget::Budget;
use crate::host::Host;
use crate::{Config, Error, ErrorKind, Result};

/// The pause before something that has failed for a while is tried again.
const RETRY_PAUSE: Duration = Duration::from_millis(500);

/// What all parts of an instance share. It holds no store, so a handle may outlive the instance.
pub(crate) struct Shared {
    pub(crate) application_id: String,
    pub(crate) process_id: String,
    pub(crate) config: Config,
    pub(crate) budget: Budget,
    pub(crate) plan: Arc<Plan>,
    pub(crate) host: Arc<dyn Host>,
    pub(crate) client: Client,
    pub(crate) board: Board,
    pub(crate) catalog: Catalog,
    pub(crate) is_paused: watch::Sender<bool>,
    globals: Globals,
    pub(crate) sizes: Sizes,
    pub(crate) findings: Findings,
    /// Whether it stops at the end of its input.
    is_finite: bool,
    lease: watch::Sender<Lease>,
    purgeable: Purgeable,
}

impl Shared {
    pub(crate) fn new(
        (application_id, process_id): (String, String),
        (config, budget): (Config, Budget),
        (plan, is_finite): (Plan, bool),
        host: Arc<dyn Host>,
        board: Board,
    ) -> Self {
        let client_config = ClientConfig {
            bootstrap: config.bootstrap(),
            client_id: format!("{application_id}-{process_id}"),
            request_timeout: config.request_timeout,
            retry_timeout: config.api_timeout,
        };
        Self {
            client: Client::new(client_config, Arc::clone(host.platform())),
            globals: plan.globals.iter().map(|_| Default::default()).collect(),
            plan: Arc::new(plan),
            catalog: Catalog::default(),
            is_paused: watch::Sender::new(false),
            sizes: Sizes::default(),
            findings: Findings::default(),
            is_finite,
            lease: watch::Sender::default(),
            purgeable: Purgeable::default(),
            application_id,
            process_id,
            config,
            budget,
            host,
            board,
        }
    }

    pub(crate) fn platform(&self) -> &dyn Platform {
        &**self.host.platform()
    }

    fn transactional_id(&self, process_id: &str, worker: usize) -> String {
        format!("{}-{process_id}-{worker}", self.application_id)
    }

    /// Makes any failure of `part`, even a panic, stop the instance instead of stalling it.
    fn guard(
        self: &Arc<Self>,
        part: impl Future<Output = Result<()>> + Send + 'static,
    ) -> BoxFuture<'static, ()> {
        let shared = Arc::clone(self);
        Box::pin(async move {
            if let Err(error) = catch_panic(part).await {
                shared.board.fail(error);
            }
        })
    }

    /// Runs `attempt` until it succeeds, or fails in a way that waiting cannot cure.
    pub(crate) async fn persist<T, F>(&self, mut attempt: impl FnMut() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        loop {
            match attempt().await {
                Err(error) => self.wait_out(error).await?,
                done => return done,
            }
        }
    }

    /// Pauses after a passing error, and returns any other.
    async fn wait_out(&self, error: Error) -> Result<()> {
        if !error.is_passing() {
            return Err(error);
        }
        tracing::warn!("trying again: {error}");
        self.platform().sleep(RETRY_PAUSE).await;
        Ok(())
    }
}

async fn catch_panic<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(|panic| {
        let message = format!("Millpond panicked; please report this: {}", panic_message(&*panic));
        Err(Error::new(ErrorKind::System, message))
    })
}

/// Lets whatever shares the thread have a turn. Unlike Tokio's, it needs no runtime.
async fn yield_now() {
    let mut has_yielded = false;
    std::future::poll_fn(|cx| {
        if std::mem::replace(&mut has_yielded, true) {
            return std::task::Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        std::task::Poll::Pending
    })
    .await;
}
