//! A topology that has been checked and compiled: what to read, run, store and write.

mod changelog;
mod compile;
mod joins;
mod layout;
mod names;
mod stores;
mod wiring;

use std::any::Any;
use std::fmt;
use std::panic::Location;
use std::sync::Arc;

pub use changelog::ChangelogPolicy;
pub use layout::Layout;
use millpond_state::{Residence, StoreId};
pub use names::check_name;
pub(crate) use names::punctuation_clock;
use regex_lite::Regex;
pub use stores::OwnTopic;
pub(crate) use stores::Timing;
pub(crate) use wiring::Wiring;

use crate::operator::Decode;
use crate::store::{Flush, GlobalPlan, LoggedStore};
use crate::time::{Link, TimelinePlan};
use crate::{Clock, Partitioner, StartAt};

/// An index into [`Plan::outputs`].
pub(crate) type OutputId = usize;

/// A whole application.
#[derive(Debug)]
#[non_exhaustive]
pub struct Plan {
    /// The parts that are joined only by topics.
    pub sub_topologies: Vec<Arc<SubTopology>>,
    /// Every topic that is written under a fixed name.
    pub outputs: Vec<OutputPlan>,
    /// The tables that each instance has whole.
    pub globals: Vec<GlobalPlan>,
    /// Upstream first.
    pub(crate) links: Vec<Link>,
    /// Each step's operator and source line.
    steps: Vec<String>,
}

impl Plan {
    /// The sub-topology with this name.
    pub fn sub_topology(&self, name: &str) -> Option<&Arc<SubTopology>> {
        self.sub_topologies.iter().find(|sub| &*sub.name == name)
    }

    /// Every topic that is read, once each.
    pub fn inputs(&self) -> impl Iterator<Item = &InputPlan> {
        self.sub_topologies.iter().flat_map(|sub| &sub.inputs)
    }

    /// Whether a topic is read because it matches a pattern.
    pub fn matches(&self, topic: &str) -> bool {
        self.inputs().any(|input| self.is_match(input, topic))
    }

    /// Whether any source has a pattern.
    pub fn has_patterns(&self) -> bool {
        self.inputs().any(|input| input.is_pattern())
    }

    /// No pattern takes in Kafka's internal topics, or the application's.
    fn is_match(&self, input: &InputPlan, topic: &str) -> bool {
        let is_ours = |it: &OutputPlan| *it.topic == *topic && it.kind != OutputKind::Results;
        input.pattern.as_ref().is_some_and(|pattern| pattern.is_match(topic))
            && !topic.starts_with("__")
            && !self.outputs.iter().any(is_ours)
    }

    /// Every store.
    pub fn stores(&self) -> impl Iterator<Item = &StorePlan> {
        self.sub_topologies.iter().flat_map(|sub| &sub.stores)
    }

    /// Whether any step goes by event time.
    pub fn uses_event_time(&self) -> bool {
        let mut timelines = self.sub_topologies.iter().flat_map(|sub| &sub.timelines);
        timelines.any(|timeline| timeline.clock == Clock::Event)
    }

    pub(crate) fn is_link(&self, topic: &str) -> bool {
        self.links.iter().any(|link| &*link.topic == topic)
    }

    /// A step's operator and source line.
    pub fn describe_step(&self, step: usize) -> &str {
        &self.steps[step]
    }
}

/// Steps that run together, on one partition of each of their inputs.
#[derive(Debug)]
#[non_exhaustive]
pub struct SubTopology {
    /// The first of its inputs by name, which no reordering of the topology changes.
    pub name: Arc<str>,
    /// What it reads.
    pub inputs: Vec<InputPlan>,
    /// Its stores, upstream first.
    pub stores: Vec<StorePlan>,
    pub(crate) outputs: Vec<OutputId>,
    /// Its clocks, downstream first.
    pub(crate) timelines: Vec<TimelinePlan>,
    /// Those of its outputs that are links, and lead to a clock.
    pub(crate) links: Vec<(OutputId, Arc<str>)>,
    /// The topics that meet in each of its joins.
    pub(crate) joined: Vec<Vec<Arc<str>>>,
}

/// A topic that is read.
pub struct InputPlan {
    /// Its full name, or its pattern between slashes; [`Layout::topics_of`] has the topics.
    pub topic: Arc<str>,
    pub(crate) pattern: Option<Regex>,
    /// Where to begin in a partition that has no committed offset.
    pub start: Option<StartAt>,
    /// Whether it is a repartition topic, which the application owns.
    pub internal: bool,
    /// Whether a table is read from it, which needs all of it.
    pub is_table: bool,
    /// How its keys are placed.
    pub partitioner: Partitioner,
    /// The topics that it is joined with by its own keys.
    pub(crate) partners: Vec<Arc<str>>,
    /// The inputs of the tables that are loaded first, as indexes into the sub-topology's.
    pub(crate) waits_for: Vec<usize>,
    /// The stores that its records are likely to read under their own keys.
    pub(crate) reads_by_key: Vec<usize>,
    /// Whether it is one of the plan's links.
    pub(crate) is_link: bool,
    pub(crate) fixed_partitions: Option<i32>,
    pub(crate) sources: Vec<Arc<dyn Decode>>,
}

impl InputPlan {
    /// Whether it stands for the topics that match it.
    pub fn is_pattern(&self) -> bool {
        self.pattern.is_some()
    }
}

/// A store, of which each task has one partition.
pub struct StorePlan {
    /// The name that the user gave it.
    pub name: String,
    /// The full name of its changelog, if it has one.
    pub changelog: Option<Arc<str>>,
    /// Whether it spills to disk.
    pub residence: Residence,
    /// What it asks of its changelog's settings.
    pub policy: ChangelogPolicy,
    /// The topic that it is the table of, if it is one.
    pub own_topic: Option<OwnTopic>,
    /// The topics whose records reach it, which must place keys alike.
    pub fed_by: Vec<Arc<str>>,
    pub(crate) store: LoggedStore,
    pub(crate) timing: Option<Timing>,
    /// Its [`TypedStore`](crate::store::TypedStore).
    pub(crate) typed: Arc<dyn Any + Send + Sync>,
    pub(crate) table: Option<Arc<dyn Flush>>,
    location: &'static Location<'static>,
}

impl StorePlan {
    /// Names one partition of it.
    pub fn id(&self, partition: i32) -> StoreId {
        StoreId { name: self.name.clone(), partition }
    }
}

/// A topic that is written.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct OutputPlan {
    /// Its full name.
    pub topic: Arc<str>,
    /// What it is for.
    pub kind: OutputKind,
}

/// What a written topic is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OutputKind {
    /// The user's results.
    Results,
    /// Records on their way to their key's partition.
    Repartition,
    /// The changes of the store at this index in [`SubTopology::stores`].
    Changelog(usize),
}

fn declared_differently(store: &str) -> String {
    format!(
        "store `{store}` is shared with a processor that declares it with other types or options; \
         declare it once, and give that to both"
    )
}

impl fmt::Debug for InputPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("InputPlan").field(&self.topic).finish()
    }
}

impl fmt::Debug for StorePlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("StorePlan").field(&self.name).finish()
    }
}
