//! One application on real Kafka, which either side can run. Java's clients do all the looking.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use millpond::{App, Config, Handle, State, millis};
use millpond_conformance::Java;
use tempfile::TempDir;

use crate::model::Input;
use crate::shop::{self, FIRST_HOPS, INPUTS, OUTPUTS, SECOND_HOP};

const PATIENCE: Duration = Duration::from_secs(120);
const POLL_INTERVAL: Duration = millis(50);

pub(crate) struct Stage {
    java: Java,
    bootstrap: String,
    application: String,
    state_dir: TempDir,
    /// `None` while it is Java's turn.
    millpond: Option<Arc<OnceLock<Handle>>>,
}

impl Stage {
    pub(crate) fn new(bootstrap: String) -> Self {
        let application = format!("shop-{:x}", fastrand::u64(..));
        let java = Java::start("Takeover", &[&bootstrap, &application]).unwrap();
        let state_dir = tempfile::tempdir().unwrap();
        let mut stage = Self { java, bootstrap, application, state_dir, millpond: None };
        for topic in INPUTS.into_iter().chain(OUTPUTS) {
            stage.ask(&format!("create {topic}"));
        }
        stage
    }

    /// `finals` is how Java is to give the windows of the store `suppressed`.
    pub(crate) fn start_java(&mut self, finals: &str) {
        self.ask(&format!("start {finals}"));
    }

    pub(crate) fn start_millpond(&mut self) {
        let handle = self.millpond.insert(Arc::default());
        let own = Arc::downgrade(handle);
        let pause = move || own.upgrade().iter().for_each(|handle| handle.wait().pause());
        let config = Config::new(&self.bootstrap).state_dir(self.state_dir.path());
        let topology = shop::topology(&self.application, pause);
        let app = App::new(&self.application, topology, config.purge_interval(millis(100)));
        let _ = handle.set(app.start().unwrap());
    }

    pub(crate) fn stop(&mut self) {
        match self.millpond.take() {
            Some(handle) => handle.wait().stop().wait().unwrap(),
            None => drop(self.ask("stop")),
        }
    }

    pub(crate) fn send(&mut self, input: Vec<Input>) {
        for Input { topic, key, value, timestamp } in input {
            let value = value.as_deref().unwrap_or("null");
            self.ask(&format!("send {topic} {key} {value} {timestamp}"));
        }
    }

    /// Goes upstream first, since a commit moves an offset and writes the next topic at once.
    pub(crate) fn drain(&mut self) {
        for topic in INPUTS.into_iter().chain(FIRST_HOPS).chain([SECOND_HOP]) {
            self.wait_until(&format!("{topic} is read"), |stage| !stage.has_unread(topic));
        }
    }

    pub(crate) fn is_paused(&mut self) -> bool {
        match self.handle() {
            Some(handle) => handle.is_paused(),
            None => self.ask("is-paused") == ["true"],
        }
    }

    pub(crate) fn has_unread(&mut self, topic: &str) -> bool {
        self.ask(&format!("has-unread {topic}")) == ["true"]
    }

    pub(crate) fn is_trimmed(&mut self, topic: &str) -> bool {
        self.ask(&format!("is-trimmed {topic}")) == ["true"]
    }

    pub(crate) fn retention(&mut self, topic: &str) -> String {
        self.ask(&format!("retention {topic}")).remove(0)
    }

    pub(crate) fn set_retention(&mut self, topic: &str, millis: &str) {
        self.ask(&format!("set-retention {topic} {millis}"));
    }

    /// Every committed record, sorted.
    pub(crate) fn records(&mut self, topic: &str) -> Vec<(String, String)> {
        let mut records = self.read(topic);
        records.sort();
        records
    }

    /// The last value of each key that has not been deleted.
    pub(crate) fn rows(&mut self, topic: &str) -> BTreeMap<String, String> {
        let mut rows = BTreeMap::from_iter(self.read(topic));
        rows.retain(|_, value| value != "null");
        rows
    }

    #[track_caller]
    pub(crate) fn wait_until(&mut self, what: &str, mut holds: impl FnMut(&mut Self) -> bool) {
        let deadline = Instant::now() + PATIENCE;
        while !holds(self) {
            if let Some(handle) = self.handle().filter(|it| it.state() == State::Failed) {
                panic!("Millpond failed with {:?}", handle.stopped().wait());
            }
            assert!(Instant::now() < deadline, "gave up waiting until {what}");
            thread::sleep(POLL_INTERVAL);
        }
    }

    fn handle(&self) -> Option<&Handle> {
        self.millpond.as_ref()?.get()
    }

    fn read(&mut self, topic: &str) -> Vec<(String, String)> {
        let lines = self.ask(&format!("read {topic}"));
        let records = lines.iter().map(|line| line.split_once(' ').unwrap());
        records.map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
    }

    fn ask(&mut self, request: &str) -> Vec<String> {
        self.java.ask(request).unwrap()
    }
}
