//! Topologies in which each key of `in` is looked up in a table of the topic `rows`.

use std::collections::BTreeMap;

use millpond::{Compression, Store, Table, Topic, Topology};
use millpond_broker::Record;
use millpond_kafka::Producer;

use super::{Instance, Kafka, Names, ZERO, record, text};

pub(crate) const ROWS: &str = "rows";
pub(crate) const NAMES: Store<String, String> = Store::new("names");
pub(crate) const NAMES_CHANGELOG: &str = "names-changelog";

/// What `out` says of a key with no row.
pub(crate) const MISS: &str = "miss";

/// The settings of a topic from which a table can restore.
pub(crate) const COMPACTED: &[(&str, &str)] = &[("cleanup.policy", "compact")];

pub(crate) fn text_topic(names: &Names, topic: &str) -> Topic<String, String> {
    Topic::named(names.name(topic))
}

pub(crate) fn or_miss(_: String, row: Option<String>) -> String {
    row.unwrap_or_else(|| MISS.to_owned())
}

/// Joins `in` with the table that `build` makes of `rows`, which is loaded first.
pub(crate) fn enriching_from(
    names: &Names,
    build: impl FnOnce(&Topology, Topic<String, String>) -> Table<String, String>,
) -> Topology {
    let topology = Topology::new();
    let table = build(&topology, text_topic(names, ROWS));
    let orders = topology.stream(text_topic(names, "in"));
    orders.left_join(table.loaded_first(), or_miss).to(names.name("out"));
    topology
}

pub(crate) fn enriching(names: &Names) -> Topology {
    enriching_in(NAMES)(names)
}

pub(crate) fn enriching_in(store: Store<String, String>) -> impl Fn(&Names) -> Topology {
    move |names| enriching_from(names, |topology, rows| topology.table(rows, store.clone()))
}

/// It is stamped before any row that is written now.
pub(crate) fn order(key: impl AsRef<[u8]>) -> Record {
    Record { timestamp: *ZERO, ..record(key, "") }
}

pub(crate) fn deletion(key: &str) -> Record {
    Record { value: None, ..record(key, "") }
}

impl Kafka {
    /// Adds the topic `rows`, with as many partitions as `in`.
    pub(crate) fn with_rows(self, settings: &[(&str, &str)]) -> Self {
        self.create(ROWS, self.info("in").partitions, settings);
        self
    }

    pub(crate) fn send_rows(&self, pairs: &[(&str, &str)]) {
        self.send_to(ROWS, pairs.iter().map(|(key, value)| record(key, value)));
    }

    /// Writes rows in a transaction, and leaves that open.
    pub(crate) fn begin_rows(&self, rows: impl IntoIterator<Item = Record>) -> Producer {
        let mut producer = self.producer(true, Compression::None);
        self.send_with(&mut producer, ROWS, rows);
        producer
    }

    /// The last result of each key.
    pub(crate) fn answers(&self) -> BTreeMap<String, String> {
        self.table("out", text)
    }

    /// What the table has for these keys, once all that is in its topic has been read.
    #[track_caller]
    pub(crate) fn ask<const N: usize>(&self, instance: &Instance, keys: [&str; N]) -> [String; N] {
        instance.drain();
        self.send(keys.map(order));
        instance.drain();
        let answers = self.answers();
        keys.map(|key| answers[key].clone())
    }

    pub(crate) fn has_topic(&self, topic: &str) -> bool {
        !super::block_on(self.client.topics(&[self.name(topic)])).unwrap().is_empty()
    }
}
