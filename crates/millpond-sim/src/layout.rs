//! How each kind of store keeps its rows, written down again so that the checks stand apart.

use std::collections::BTreeMap;

use millpond_broker::Record;

use crate::faults::Fault;
use crate::shape::APPLICATION;
use crate::world::World;

/// A store that is more than keys and values.
#[derive(Clone, Debug)]
pub(crate) struct Kept {
    pub(crate) name: &'static str,
    pub(crate) layout: Layout,
    /// The topic that moves its clock, and for how long a row lives, if it needs no tombstone.
    pub(crate) expiry: Option<(String, i64)>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Layout {
    Plain,
    /// With an index by deadline.
    Ranked,
    /// A key ends in a time and then in this many bytes.
    Windows(usize),
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Row {
    pub(crate) timestamp: i64,
    /// `None` is a tombstone.
    pub(crate) value: Option<Vec<u8>>,
}

/// Each key's rows with their offsets, oldest first.
pub(crate) type Versions = BTreeMap<Vec<u8>, Vec<(i64, Row)>>;

impl Kept {
    pub(crate) fn named(world: &World, name: &str) -> Self {
        let mut all = world.shape.workloads.iter().flat_map(|workload| workload.stores());
        let plain = Self { name: "", layout: Layout::Plain, expiry: None };
        all.find(|store| store.name == name).unwrap_or(plain)
    }

    /// The row in an entry on disk, under its key in the changelog. An index has none.
    pub(crate) fn read(&self, key: &[u8], stored: &[u8]) -> Option<(Vec<u8>, Row)> {
        let (key, stored) = match (self.layout, key) {
            _ if stored.is_empty() => return None,
            (Layout::Plain, _) => (key.to_vec(), stored),
            (Layout::Ranked, _) => (key[1..].to_vec(), &stored[16..]),
            (Layout::Windows(tail), [0, rest @ ..]) => {
                let (key, window) = rest.split_at(rest.len() - 8 - tail);
                ([&key[..key.len() - 2], window].concat(), stored)
            }
            (Layout::Windows(tail), _) => {
                let (user_key, tail) = key[9..].split_at(key.len() - 9 - tail);
                ([user_key, &key[1..9], tail].concat(), stored)
            }
        };
        Some((key, Row { timestamp: time_at(stored), value: Some(stored[8..].to_vec()) }))
    }

    /// The time before which rows may be gone, given the input that has been committed.
    pub(crate) fn horizon(&self, world: &World, partition: i32) -> i64 {
        let Some((input, lifetime)) = &self.expiry else { return i64::MIN };
        // The offsets of a transaction that has committed show only once its markers are written.
        let may_lag = world.fired.lock().contains_key(&Fault::LateMarkers)
            && !world.cluster.open_transactions().is_empty();
        let committed = world.cluster.committed_offset(APPLICATION, input, partition);
        let end = if may_lag { i64::MAX } else { committed.unwrap_or(0) };
        let read = world.history(input).into_iter();
        let read = read.filter(|record| record.partition == partition && record.offset < end);
        read.map(|record| record.timestamp - lifetime).max().unwrap_or(i64::MIN)
    }

    /// The time that a row expires by.
    pub(crate) fn time(&self, key: &[u8], row: &Row) -> i64 {
        match self.layout {
            Layout::Windows(tail) => time_at(&key[key.len() - 8 - tail..]),
            Layout::Plain | Layout::Ranked => row.timestamp,
        }
    }
}

pub(crate) fn versions(records: impl Iterator<Item = Record>) -> Versions {
    let mut versions = Versions::new();
    for Record { key, offset, timestamp, value, .. } in records {
        let row = Row { timestamp, value };
        versions.entry(key.unwrap_or_default()).or_default().push((offset, row));
    }
    versions
}

fn time_at(bytes: &[u8]) -> i64 {
    i64::from_be_bytes(*bytes.first_chunk().expect("a time has eight bytes"))
}
