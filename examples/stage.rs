//! What the small examples share: an embedded broker whose topics hold text.

use anyhow::Result;
use millpond::prelude::*;
use millpond_broker::{Broker, NewRecord};
use tempfile::TempDir;

pub(crate) struct Stage {
    broker: Broker,
    state: TempDir,
}

impl Stage {
    pub(crate) fn with_topics(topics: &[&str]) -> Result<Self> {
        let broker = Broker::start()?;
        topics.iter().for_each(|topic| broker.create_topic(topic, 2));
        Ok(Self { broker, state: tempfile::tempdir()? })
    }

    /// Each record is its time in minutes, its key and its value.
    pub(crate) fn send(&self, topic: &str, records: &[(i64, &str, &str)]) {
        let records = records.iter().map(|(minute, key, value)| {
            NewRecord::new(Some(key.as_bytes()), Some(value.as_bytes())).timestamp(minute * 60_000)
        });
        self.broker.append_all(topic, records);
    }

    pub(crate) fn app(&self, topology: Topology) -> App {
        App::new(
            "example",
            topology,
            Config::new(self.broker.bootstrap()).state_dir(self.state.path()),
        )
    }

    /// A line for each committed record, by time.
    pub(crate) fn read(&self, topic: &str) -> Vec<String> {
        let mut records = self.broker.committed_records(topic);
        records.sort_by_key(|record| (record.timestamp, record.key.clone()));
        let text = |bytes: Option<&[u8]>| {
            String::from_utf8_lossy(bytes.unwrap_or(b"(deleted)")).into_owned()
        };
        let lines = records
            .iter()
            .map(|it| format!("{}: {}", text(it.key.as_deref()), text(it.value.as_deref())));
        lines.collect()
    }
}
