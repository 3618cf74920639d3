//! A running instance, with what it has logged and told its listener.

use std::ops::Deref;
use std::sync::Arc;
use std::{io, thread};

use millpond::{App, Config, Error, Event, Handle, RestoreProgress, State, Topology};
use parking_lot::Mutex;
use tracing::Level;

use super::{DEADLINE, Kafka, Names, wait_until};

pub(crate) struct Instance {
    handle: Handle,
    events: Arc<Mutex<Vec<Event>>>,
    log: Log,
}

impl Kafka {
    pub(crate) fn app(&self, build: impl FnOnce(&Names) -> Topology, config: &Config) -> App {
        let topology = build(self);
        self.adopt_topics_of(&topology);
        App::new(&self.id, topology, config.clone())
    }

    pub(crate) fn start(
        &self,
        build: impl FnOnce(&Names) -> Topology,
        config: &Config,
    ) -> Instance {
        Instance::start(self.app(build, config))
    }

    /// Runs an instance until the input is processed, and stops it.
    #[track_caller]
    pub(crate) fn run(&self, build: impl FnOnce(&Names) -> Topology, config: &Config) -> Instance {
        let instance = self.start(build, config);
        instance.finish();
        instance
    }

    /// The same, and also until all that the input has made due is done.
    #[track_caller]
    pub(crate) fn catch_up(
        &self,
        build: impl FnOnce(&Names) -> Topology,
        config: &Config,
    ) -> Instance {
        let instance = self.start(build, config);
        instance.reach(State::CaughtUp);
        instance.close();
        instance
    }
}

impl Instance {
    pub(crate) fn start(app: App) -> Self {
        let (events, log) = (Arc::<Mutex<Vec<_>>>::default(), Log::default());
        let (heard, writer) = (Arc::clone(&events), log.clone());
        let app = app.on_event(move |event| heard.lock().push(event.clone()));
        let logger = tracing_subscriber::fmt().with_max_level(Level::INFO);
        let logger = logger.with_writer(move || writer.clone()).finish();
        let handle = tracing::subscriber::with_default(logger, || app.start()).unwrap();
        Self { handle, events, log }
    }

    #[track_caller]
    pub(crate) fn reach(&self, state: State) {
        self.reached(state, DEADLINE).wait().unwrap();
    }

    #[track_caller]
    pub(crate) fn drain(&self) {
        self.drained(DEADLINE).wait().unwrap();
    }

    /// Stops it, and waits until its listener has heard everything.
    #[track_caller]
    pub(crate) fn close(&self) {
        self.stop().wait().unwrap();
        wait_until("the listener hears the end", || self.states().contains(&State::Stopped));
    }

    #[track_caller]
    pub(crate) fn finish(&self) {
        self.reach(State::Running);
        self.drain();
        self.close();
    }

    /// Waits for the error that stops it.
    #[track_caller]
    pub(crate) fn failure(&self) -> Error {
        self.reach(State::Failed);
        self.stopped().wait().unwrap_err()
    }

    #[track_caller]
    pub(crate) fn wait_for_tasks(&self, active: usize, standby: usize) {
        wait_until(&format!("it runs {active} tasks and follows {standby}"), || {
            (self.active_tasks().len(), self.standby_tasks().len()) == (active, standby)
                && matches!(self.state(), State::Running | State::CaughtUp)
        });
    }

    pub(crate) fn events(&self) -> Vec<Event> {
        self.events.lock().clone()
    }

    pub(crate) fn states(&self) -> Vec<State> {
        let state = |event| match event {
            Event::StateChanged { to, .. } => Some(to),
            _ => None,
        };
        self.events().into_iter().filter_map(state).collect()
    }

    pub(crate) fn progress(&self) -> Vec<RestoreProgress> {
        let progress = |event| match event {
            Event::Restoring(progress) => Some(progress),
            _ => None,
        };
        self.events().into_iter().filter_map(progress).collect()
    }

    /// The changelog offsets that its finished restores have passed, markers included.
    pub(crate) fn restored(&self) -> u64 {
        self.progress().iter().filter(|it| it.remaining == 0).map(|it| it.restored).sum()
    }

    pub(crate) fn log(&self) -> String {
        String::from_utf8_lossy(&self.log.0.lock()).into_owned()
    }
}

impl Deref for Instance {
    type Target = Handle;

    fn deref(&self) -> &Handle {
        &self.handle
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("--- {:?}\n{}", self.handle, self.log());
        }
        // Its disk and its broker are about to go. Tests that care have checked the outcome.
        let _ = self.stop().wait();
    }
}

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
