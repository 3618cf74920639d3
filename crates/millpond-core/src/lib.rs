//! Millpond's topologies, operators, tasks and test driver. Depend on `millpond`, which exports
//! the parts that users need.
//!
//! Nothing here opens a socket, starts a thread or reads a clock. A [`Topology`] compiles to a
//! [`plan::Plan`]. A [`task::Task`] runs one partition of it, and writes into an [`epoch::Epoch`],
//! which the runtime or the [`testing::TestDriver`] commits.

pub mod epoch;
mod error;
mod join;
mod operator;
mod partitioner;
pub mod plan;
pub mod processor;
mod sized;
pub mod store;
pub mod task;
pub mod testing;
pub mod time;
mod topology;

pub use error::{ErrorPolicy, RecordId, TaskError, TopologyError};
pub use millpond_codec::{Session, Windowed};
pub use partitioner::Partitioner;
pub use time::{Clock, days, hours, millis, minutes, seconds};
pub use topology::{
    Cogrouped, Dedup, Deduplicated, Emit, ForeignKeyNames, GlobalTable, Grouped, GroupedTable,
    Hopping, JoinStores, JoinWindow, JoinedTable, NameOr, Processor, Repartition, Sessions,
    Sliding, Split, StartAt, Store, Stream, Table, TableOrder, Topic, Topology, Tumbling,
    WindowedGroups, Windows,
};
