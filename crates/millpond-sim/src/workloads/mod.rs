//! Topologies, each with a model of its results. Add one to [`ALL`], and seeds will pick it.
//!
//! Every input has text keys and, as values, numbers that never repeat.

mod copy;
mod count;
mod number;

use std::collections::BTreeMap;
use std::fmt::Debug;

use millpond::Topology;
use millpond_broker::Record;

use crate::shape::APPLICATION;

pub(crate) const ALL: &[&dyn Workload] = &[&copy::Copy, &count::Count, &number::Number];

pub(crate) trait Workload: Debug + Sync {
    fn input(&self) -> &'static str;

    fn outputs(&self) -> &'static [&'static str];

    fn build(&self, topology: &Topology);

    /// What its outputs and changelogs must hold after `input`, which is in each partition's order.
    fn model(&self, input: &[Input]) -> Vec<Expected>;
}

pub(crate) struct Input {
    pub(crate) key: String,
    pub(crate) id: i64,
    pub(crate) partition: i32,
}

/// The model of one topic.
pub(crate) struct Expected {
    pub(crate) topic: String,
    pub(crate) updates: Updates,
    /// Whether updates may be merged, so that only the last of each key must appear.
    pub(crate) may_merge: bool,
    pub(crate) read: fn(&[u8]) -> Outcome,
}

/// Each key's updates, in order.
pub(crate) type Updates = BTreeMap<String, Vec<Outcome>>;

/// What a result says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Outcome {
    /// How many records its key has had. Work that is done twice makes it too high.
    pub(crate) count: Option<i64>,
    /// The id of the input record that caused it.
    pub(crate) cause: Option<i64>,
}

impl Input {
    pub(crate) fn read(record: &Record) -> Self {
        let id = number(record.value.as_deref().expect("inputs have values"));
        Self { key: key_of(record), id, partition: record.partition }
    }
}

pub(crate) fn key_of(record: &Record) -> String {
    String::from_utf8_lossy(record.key.as_deref().expect("no workload has null keys")).into_owned()
}

pub(crate) fn changelog(store: &str) -> String {
    format!("{APPLICATION}-{store}-changelog")
}

fn number(bytes: &[u8]) -> i64 {
    i64::from_be_bytes(bytes.try_into().expect("a number has eight bytes"))
}
