//! The typed API that users describe their processing in.

mod aggregation;
mod cogroup;
mod declare;
mod dedup;
mod derive;
mod describe;
mod global;
pub(crate) mod graph;
mod grouped;
mod join;
mod placement;
mod process;
mod regroup;
mod route;
mod store;
mod stream;
mod table;
mod upsert;
mod window;
mod windowed;

use std::fmt;
use std::sync::Arc;

pub use cogroup::Cogrouped;
pub(crate) use declare::{BoundCodecs, Codecs, EventTime, encode_to_vec};
pub use declare::{NameOr, Repartition, StartAt, Store, Topic};
pub use dedup::{Dedup, Deduplicated};
pub use global::GlobalTable;
use graph::{Role, SharedGraph, TopicRef};
pub use grouped::Grouped;
pub use join::{ForeignKeyNames, JoinStores, JoinWindow, JoinedTable, TableOrder};
pub(crate) use placement::JoinUse;
pub use process::Processor;
pub use regroup::GroupedTable;
pub use route::Split;
pub(crate) use store::StoreOptions;
pub use stream::Stream;
pub use table::{Emit, Table};
pub use window::{Hopping, Sessions, Sliding, Tumbling, Windows};
pub use windowed::WindowedGroups;

use crate::TopologyError;
use crate::operator::Source;
use crate::plan::Plan;

/// What an application does: the streams that it reads, and the steps that they pass through.
///
/// ```
/// # use millpond_core::*;
/// let topology = Topology::new();
/// topology
///     .stream(Topic::<(), String>::new("lines"))
///     .flat_map_values(|line| line.split_whitespace().map(str::to_lowercase).collect::<Vec<_>>())
///     .group_by(|_, word| word.clone())
///     .count("counts")
///     .to("word-counts");
/// println!("{topology}");
/// ```
///
/// Building never fails. Mistakes are reported, with their source line, when it is run.
#[derive(Default)]
pub struct Topology {
    graph: SharedGraph,
}

impl Topology {
    /// A topology with nothing in it.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads a topic.
    #[track_caller]
    pub fn stream<K: 'static, V: 'static>(&self, topic: Topic<K, V>) -> Stream<K, V> {
        self.read(TopicRef::User(topic.name().to_owned()), topic)
    }

    /// Reads every topic whose whole name matches a regular expression, which is given as the name
    /// of `pattern`. Topics that appear later join within `metadata.max.age.ms`.
    ///
    /// At least one must exist at the start, and none may also be read by another source.
    ///
    /// ```
    /// # use millpond_core::*;
    /// # let topology = Topology::new();
    /// topology.stream_matching(Topic::<String, i64>::new(r"sales-\w+")).to("all-sales");
    /// ```
    #[track_caller]
    pub fn stream_matching<K: 'static, V: 'static>(&self, pattern: Topic<K, V>) -> Stream<K, V> {
        self.read(TopicRef::Pattern(pattern.name().to_owned()), pattern)
    }

    /// Reads several topics as one stream, oldest timestamp first.
    ///
    /// ```
    /// # use millpond_core::*;
    /// # let topology = Topology::new();
    /// let regions = ["eu", "us"].map(|region| Topic::<String, i64>::named(format!("{region}-sales")));
    /// topology.stream_all(regions).to("all-sales");
    /// ```
    #[track_caller]
    pub fn stream_all<K: 'static, V: 'static>(
        &self,
        topics: impl IntoIterator<Item = Topic<K, V>>,
    ) -> Stream<K, V> {
        let mut streams = Vec::new();
        // A closure would take the place of the caller in error messages.
        for topic in topics {
            streams.push(self.stream(topic));
        }
        if streams.is_empty() {
            self.graph.reject("`stream_all` needs at least one topic");
        }
        Stream::merged(&self.graph, streams)
    }

    /// The topology as a [Mermaid](https://mermaid.js.org) flowchart. `Display` gives plain text.
    pub fn to_mermaid(&self) -> String {
        describe::Mermaid(&self.graph.lock()).to_string()
    }

    /// Checks the topology, binds its codecs and names its internal topics.
    #[doc(hidden)]
    pub fn plan(&self, application_id: &str) -> Result<Plan, TopologyError> {
        Plan::compile(&self.graph.lock(), application_id)
    }

    #[track_caller]
    fn read<K: 'static, V: 'static>(&self, topic: TopicRef, how: Topic<K, V>) -> Stream<K, V> {
        let Topic { codecs, event_time, start, partitioner, .. } = how;
        self.graph.place(&topic, codecs.key.clone(), partitioner);
        source(&self.graph, topic, codecs, (event_time, start))
    }
}

impl fmt::Display for Topology {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        describe::Text(&self.graph.lock()).fmt(f)
    }
}

impl fmt::Debug for Topology {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[track_caller]
fn source<K: 'static, V: 'static>(
    graph: &SharedGraph,
    topic: TopicRef,
    codecs: Codecs<K, V>,
    (event_time, start): (Option<EventTime<K, V>>, Option<StartAt>),
) -> Stream<K, V> {
    let node = graph.add("stream", Role::Source(topic.clone()), &[], move |wiring| {
        let codecs = wiring.bind_topic(&codecs, &topic)?;
        let source = Source {
            step: wiring.step(),
            codecs,
            event_time: event_time.clone(),
            next: wiring.next(),
        };
        let input = wiring.add_source(&topic, Arc::new(source));
        match (input.start, start) {
            (Some(other), Some(start)) if other != start => {
                Err(wiring.mistake(format!("another stream starts this topic at {other:?}")))
            }
            _ => {
                input.start = input.start.or(start);
                Ok(())
            }
        }
    });
    Stream::new(graph.clone(), node)
}
