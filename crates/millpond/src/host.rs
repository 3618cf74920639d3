//! The seam between the runtime and the machine. A simulation supplies its own [`Host`].

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::thread;

use futures_util::future::BoxFuture;
use millpond_kafka::{Platform, TokioPlatform};
use millpond_state::{Budget, DiskEngine, Executor, Job, StateDir, Storage, ThreadPool};
use tokio::sync::oneshot;
use tracing::Dispatch;

use crate::{Error, ErrorKind, Result};

/// Everything that an instance takes from the machine.
pub trait Host: Send + Sync + 'static {
    /// Clocks, randomness, sockets, and tasks that never block.
    fn platform(&self) -> &Arc<dyn Platform>;

    /// Runs a future that may compute or block, on a thread of its own.
    fn spawn_thread(&self, name: &str, work: BoxFuture<'static, ()>) -> Result<()>;

    /// Runs a future to its end, if the calling thread may block, or else in the background.
    fn block_on(&self, work: BoxFuture<'static, ()>);

    /// Locks the state at `path`. Also gives the id kept there, which at first is `new_id`.
    fn open_storage(
        &self,
        path: &Path,
        budget: Budget,
        threads: usize,
        new_id: String,
    ) -> Result<(Storage, String)>;
}

/// Real threads, sockets and files. Its I/O thread ends when it is dropped.
pub(crate) struct Machine {
    platform: Arc<dyn Platform>,
    pub(crate) runtime: tokio::runtime::Handle,
    logs: Dispatch,
    _keep_running: oneshot::Sender<()>,
}

impl Machine {
    pub(crate) fn start() -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|cause| refused("an I/O runtime", &cause))?;
        let (keep_running, dropped) = oneshot::channel();
        let machine = Self {
            platform: Arc::new(TokioPlatform::new(runtime.handle().clone())),
            runtime: runtime.handle().clone(),
            logs: logs(),
            _keep_running: keep_running,
        };
        machine.spawn("millpond-io", move || {
            let _ = runtime.block_on(dropped);
            runtime.shutdown_background();
        })?;
        Ok(machine)
    }

    /// Makes the calling thread log where the machine's own do, while it runs `work`.
    pub(crate) fn with_logs<T>(&self, work: impl FnOnce() -> T) -> T {
        tracing::dispatcher::with_default(&self.logs, work)
    }

    fn spawn(&self, name: &str, work: impl FnOnce() + Send + 'static) -> Result<()> {
        /// Records pass through a topology depth first, and closures get what `main` would.
        const STACK_BYTES: usize = 8 << 20;
        let logs = self.logs.clone();
        let thread = thread::Builder::new().name(name.to_owned()).stack_size(STACK_BYTES);
        let spawned = thread.spawn(move || tracing::dispatcher::with_default(&logs, work));
        spawned.map(drop).map_err(|cause| refused("a thread", &cause))
    }
}

impl Host for Machine {
    fn platform(&self) -> &Arc<dyn Platform> {
        &self.platform
    }

    fn spawn_thread(&self, name: &str, work: BoxFuture<'static, ()>) -> Result<()> {
        // No Tokio context here, so a closure may use a blocking client or a runtime of its own.
        self.spawn(name, move || pollster::block_on(work))
    }

    fn block_on(&self, work: BoxFuture<'static, ()>) {
        pollster::block_on(work);
    }

    fn open_storage(
        &self,
        path: &Path,
        budget: Budget,
        threads: usize,
        new_id: String,
    ) -> Result<(Storage, String)> {
        let directory = StateDir::lock(path)?;
        let id = directory.process_id(|| new_id)?;
        let engine = DiskEngine::new(directory, budget.cache_bytes());
        let pool = ThreadPool::new(threads).map_err(|cause| refused("a thread", &cause))?;
        let pool = LoggingPool { pool, logs: self.logs.clone() };
        Ok((Storage::new(Arc::new(engine), Arc::new(pool), budget.buffer_bytes()), id))
    }
}

/// A pool whose jobs log where the machine's other threads do.
struct LoggingPool {
    pool: ThreadPool,
    logs: Dispatch,
}

impl LoggingPool {
    fn logged(&self, job: Job) -> Job {
        let logs = self.logs.clone();
        Box::new(move || tracing::dispatcher::with_default(&logs, job))
    }
}

impl Executor for LoggingPool {
    fn execute(&self, job: Job) {
        self.pool.execute(self.logged(job));
    }

    fn execute_long(&self, job: Job) {
        self.pool.execute_long(self.logged(job));
    }
}

/// Our threads log where the starting thread does. If that is nowhere, warnings and errors go to
/// standard error; nothing global is set, so the program can still install its own subscriber.
fn logs() -> Dispatch {
    let current = tracing::dispatcher::get_default(Dispatch::clone);
    if !current.is::<tracing::subscriber::NoSubscriber>() {
        return current;
    }
    let fallback = tracing_subscriber::fmt().with_max_level(tracing::Level::WARN);
    Dispatch::new(fallback.with_writer(io::stderr).finish())
}

pub(crate) fn refused(what: &str, cause: &io::Error) -> Error {
    let remedy = "check the limits on threads and open files";
    Error::new(ErrorKind::System, format!("the system refused {what}: {cause}; {remedy}"))
}
