//! Starting an application, and talking to it while it runs.

mod event;
mod handle;
mod listeners;
mod lookup;
mod signals;
mod waiting;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub use event::{Event, RestoreProgress, State};
pub use handle::Handle;
use listeners::{AllHeard, Listener};
pub use lookup::{Instance, Placement};
use millpond_core::plan::check_name;
use millpond_state::Storage;
use tokio::sync::mpsc;
pub use waiting::Waiting;

use crate::budget::Budget;
use crate::host::{Host, Machine};
use crate::runtime::board::Board;
use crate::runtime::{Shared, supervisor};
use crate::{Config, Error, ErrorKind, Result, Topology};

/// A listener that falls this many events behind misses some.
const MAX_WAITING_EVENTS: usize = 1 << 16;

/// How long [`App::run`] gives listeners to hear the last events, before the program exits.
const LAST_EVENTS_TIMEOUT: Duration = Duration::from_secs(2);

/// One instance of an application, ready to run.
///
/// All processes with the same application id share the work, and must have the same topology.
///
/// ```
/// # use millpond::prelude::*;
/// # use std::time::Duration;
/// # let (broker, directory) = (millpond_broker::Broker::start()?, tempfile::tempdir()?);
/// # broker.create_topic("clicks", 2);
/// # broker.create_topic("totals", 2);
/// # broker.append("clicks", Some(b"ada"), Some(b"home"));
/// # let config = Config::new(broker.bootstrap()).state_dir(directory.path());
/// let topology = Topology::new();
/// topology.stream(Topic::<String, String>::new("clicks")).group_by_key().count("counts").to("totals");
///
/// let handle = App::new("click-counter", topology, config).start()?;
/// handle.drained(Duration::from_secs(30)).wait()?;
/// handle.stop().wait()?;
/// # assert_eq!(broker.committed_records("totals").len(), 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "an application does nothing until it is run or started"]
pub struct App {
    id: String,
    topology: Topology,
    config: Config,
    listeners: Vec<Listener>,
    is_finite: bool,
}

impl App {
    /// An instance of the application `id`, which names its consumer group and its internal topics.
    pub fn new(id: impl Into<String>, topology: Topology, config: Config) -> Self {
        let id = config.application_id.clone().unwrap_or_else(|| id.into());
        Self { id, topology, config, listeners: Vec::new(), is_finite: false }
    }

    /// Calls `listener` for each [`Event`], in order, on a thread that does nothing else. If it
    /// panics, the instance stops.
    ///
    /// ```
    /// # use millpond::{prelude::*, Event};
    /// # let app = App::new("example", Topology::new(), Config::default());
    /// let app = app.on_event(|event| {
    ///     if let Event::Restoring(progress) = event {
    ///         println!("{}: {:?} left", progress.task, progress.time_left);
    ///     }
    /// });
    /// ```
    pub fn on_event(mut self, listener: impl FnMut(&Event) + Send + 'static) -> Self {
        self.listeners.push(Box::new(listener));
        self
    }

    /// Makes it stop by itself once all input has been processed, after closing every open window.
    ///
    /// Clocks move just far enough for that, and what `suppress` holds comes out. A record that is
    /// later sent into one of those windows is late. Input that keeps coming keeps it running.
    ///
    /// ```no_run
    /// # use millpond::prelude::*;
    /// # let topology = Topology::new();
    /// App::new("nightly-report", topology, Config::from_env()?).until_input_ends().run()?;
    /// # Ok::<(), millpond::Error>(())
    /// ```
    pub fn until_input_ends(self) -> Self {
        Self { is_finite: true, ..self }
    }

    /// Runs until SIGINT or SIGTERM, and then hands over, commits and leaves the group.
    ///
    /// A second signal skips the handover. It returns early if the application fails.
    pub fn run(self) -> Result<()> {
        let machine = Arc::new(Machine::start()?);
        let signals = signals::Signals::listen(&machine)?;
        let (handle, all_heard) = machine.with_logs(|| self.launch(machine.clone()))?;
        signals.forward_to(&handle);
        let outcome = handle.stopped().wait();
        let last_events = machine.platform().timeout(LAST_EVENTS_TIMEOUT, all_heard);
        pollster::block_on(tokio::task::coop::unconstrained(last_events));
        outcome
    }

    /// Starts in the background, and leaves signals to the program.
    ///
    /// Mistakes in the topology and the settings, and a locked state directory, are reported here.
    /// Whatever takes Kafka to find out is reported through the handle.
    pub fn start(self) -> Result<Handle> {
        let machine = Arc::new(Machine::start()?);
        machine.with_logs(|| self.start_on(machine.clone()))
    }

    /// Deletes this instance's local state, which the next start restores from the changelogs.
    ///
    /// It fails if an instance is running on that state directory.
    pub fn clean_up(&self) -> Result<()> {
        check_name("an application", &self.id).map_err(|it| Error::new(ErrorKind::Config, it))?;
        let (budget, machine) = (Budget::new(&self.config)?, Machine::start()?);
        machine.with_logs(|| {
            let (storage, _) = self.open_storage(&machine, budget)?;
            Ok(storage.list()?.iter().try_for_each(|store| storage.wipe(store))?)
        })
    }

    /// Like [`start`](Self::start), on a simulated machine.
    #[doc(hidden)]
    pub fn start_on(self, host: Arc<dyn Host>) -> Result<Handle> {
        self.launch(host).map(|(handle, _)| handle)
    }

    fn launch(self, host: Arc<dyn Host>) -> Result<(Handle, AllHeard)> {
        self.config.validate()?;
        let budget = Budget::new(&self.config)?;
        let plan = (self.topology.plan(&self.id)?, self.is_finite);
        let (storage, kept_id) = self.open_storage(&*host, budget)?;
        let Self { id, config, listeners, .. } = self;
        let process_id = config.instance_id.clone().unwrap_or(kept_id);

        let (events, heard) = mpsc::channel(MAX_WAITING_EVENTS);
        let board = Board::new((!listeners.is_empty()).then_some(events));
        let shared = Arc::new(Shared::new((id, process_id), (config, budget), plan, host, board));
        let all_heard = listeners::start(&shared, listeners, heard)?;
        shared.platform().spawn(Box::pin(supervisor::run(Arc::clone(&shared), storage)));
        Ok((Handle::new(shared), all_heard))
    }

    fn open_storage(&self, host: &dyn Host, budget: Budget) -> Result<(Storage, String)> {
        let random = || host.platform().random();
        host.open_storage(
            &self.config.state_path(&self.id)?,
            millpond_state::Budget::new(budget.state_bytes),
            self.config.workers.div_ceil(2),
            format!("{:016x}{:016x}", random(), random()),
        )
    }
}

impl fmt::Debug for App {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("App")
            .field("id", &self.id)
            .field("config", &self.config)
            .finish_non_exhaustive()
    }
}
