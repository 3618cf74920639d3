//! Topologies, each with a model of its results. Add one to [`ALL`], and seeds will pick it.
//!
//! Every input has text keys and, as values, numbers that never repeat.

mod copy;
mod count;
mod dedup;
mod expiry;
pub(crate) mod lookups;
mod number;
mod pairs;
mod suppress;
mod tables;
pub(crate) mod time;
mod timers;
mod windows;

use std::collections::BTreeMap;
use std::fmt::Debug;

use millpond::{Clock, Topology};
use millpond_broker::Record;

use crate::layout::Kept;
use crate::shape::APPLICATION;

/// The first [`PLAIN`] use no clock.
pub(crate) const ALL: &[&dyn Workload] = &[
    &copy::Copy,
    &count::Count,
    &number::Number,
    &windows::Windows::Tumbling,
    &windows::Windows::Hopping,
    &windows::Windows::Sliding,
    &windows::Windows::Sessions,
    &dedup::Deduplicate { is_capped: false },
    &dedup::Deduplicate { is_capped: true },
    &expiry::Expiry,
    &suppress::Suppress,
    &timers::Remind(Clock::Event),
    &timers::Remind(Clock::Wall),
    &lookups::Lookup::Logged,
    &lookups::Lookup::FromOwnTopic,
    &lookups::Lookup::Repartitioned,
    &lookups::Lookup::Global,
    &pairs::Pairs::Split,
    &pairs::Pairs::TwoTopics,
    &tables::Tables::OuterJoin,
    &tables::Tables::ForeignKey,
    &tables::Tables::Regrouped,
];

pub(crate) const PLAIN: usize = 3;

pub(crate) trait Workload: Debug + Sync {
    fn input(&self) -> &'static str;

    /// The other input of a join.
    fn side(&self) -> Option<Side> {
        None
    }

    /// The input that has `cleanup.policy=compact`. A table of a topic has a store of that name.
    fn compacted(&self) -> Option<&'static str> {
        None
    }

    fn outputs(&self) -> &'static [&'static str];

    fn build(&self, topology: &Topology);

    /// What its outputs and changelogs must hold after `input`, which is in each partition's order.
    fn model(&self, input: &[Input], partitions: i32) -> Vec<Expected>;

    /// What an output must hold at rest, where its updates depend on the interleaving.
    fn final_rows(&self, _: &[Input]) -> Option<FinalRows> {
        None
    }

    /// Whether its input is stamped by [`time::time_of`], and not by the wall clock.
    fn is_timed(&self) -> bool {
        false
    }

    /// Whether work that is done twice can give other results, and not just more or higher ones.
    fn is_changed_by_repeats(&self) -> bool {
        false
    }

    /// Those of its stores that are more than keys and values.
    fn stores(&self) -> Vec<Kept> {
        Vec::new()
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Side {
    pub(crate) topic: &'static str,
    /// Whether each key has rows before the start, as [`lookups`] describes.
    pub(crate) is_preloaded: bool,
}

pub(crate) struct Input {
    pub(crate) is_side: bool,
    pub(crate) key: String,
    pub(crate) id: i64,
    pub(crate) partition: i32,
    pub(crate) time: i64,
}

/// The model of one topic.
pub(crate) struct Expected {
    pub(crate) topic: String,
    pub(crate) updates: Updates,
    /// Whether updates may be merged, so that only the last of each key must appear.
    pub(crate) may_merge: bool,
    pub(crate) read: fn(&[u8]) -> Outcome,
}

/// The last value of each key of a topic, but for those that are deleted.
pub(crate) struct FinalRows {
    pub(crate) topic: &'static str,
    pub(crate) rows: BTreeMap<String, i64>,
    /// Whether a row shows only once its key has had another record.
    pub(crate) needs_touch: bool,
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
    pub(crate) fn read(record: &Record, is_side: bool) -> Self {
        let id = number(record.value.as_deref().expect("inputs have values"));
        Self {
            is_side,
            key: key_of(record),
            id,
            partition: record.partition,
            time: record.timestamp,
        }
    }
}

pub(crate) fn key_of(record: &Record) -> String {
    String::from_utf8_lossy(record.key.as_deref().expect("no workload has null keys")).into_owned()
}

/// The last id of each key on one side.
fn latest(input: &[Input], is_side: bool) -> BTreeMap<String, i64> {
    input.iter().filter(|it| it.is_side == is_side).map(|it| (it.key.clone(), it.id)).collect()
}

pub(crate) fn changelog(store: &str) -> String {
    format!("{APPLICATION}-{store}-changelog")
}

pub(crate) fn number(bytes: &[u8]) -> i64 {
    i64::from_be_bytes(bytes.try_into().expect("a number has eight bytes"))
}
