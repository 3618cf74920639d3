//! Kafka Streams for Rust: stateful, exactly-once stream processing, as a library.
//!
//! A program describes a [`Topology`] and runs it as an [`App`]. Every copy of the program takes a
//! share of the partitions, with their state. Kafka is the only other moving part.
//!
//! ```no_run
//! use millpond::prelude::*;
//!
//! fn main() -> millpond::Result<()> {
//!     let topology = Topology::new();
//!     topology
//!         .stream(Topic::<(), String>::new("lines"))
//!         .flat_map_values(|line| line.split_whitespace().map(str::to_lowercase).collect::<Vec<_>>())
//!         .group_by(|_, word| word.clone())
//!         .count("counts")
//!         .to("word-counts");
//!     App::new("wordcount", topology, Config::from_env()?).run()
//! }
//! ```
//!
//! | To | See |
//! |---|---|
//! | Describe the processing | [`Topology`], [`Stream`], [`Grouped`], [`Table`] |
//! | Join | [`Stream::join`], [`Stream::join_within`], [`Table::join`], [`Table::join_on`], [`GlobalTable`] |
//! | Go by time | [`Windows`], [`Sessions`], [`Dedup`], [`Store::time_to_live`] |
//! | Write a step of your own, with stores and timers | [`processor`] |
//! | Name topics and stores | [`Topic`], [`Store`], [`Repartition`] |
//! | Turn your types into bytes | [`codec`] |
//! | Run, watch and stop it | [`App`], [`Config`], [`Handle`] |
//! | Test it with no broker | [`testing`] |

mod app;
mod assign;
mod budget;
mod config;
mod error;
#[doc(hidden)]
pub mod host;
mod runtime;

pub use app::{App, Event, Handle, Instance, Placement, RestoreProgress, State, Waiting};
pub use config::{Config, Guarantee, OffsetReset};
pub use error::{Error, ErrorKind, Result};
pub use millpond_batch::Compression;
pub use millpond_codec as codec;
pub use millpond_codec::default_codec;
pub use millpond_core::epoch::Counts;
pub use millpond_core::store::StoreSize;
pub use millpond_core::task::TaskId;
pub use millpond_core::time::TimeHold;
pub use millpond_core::{
    Clock, Cogrouped, Dedup, Deduplicated, Emit, ErrorPolicy, ForeignKeyNames, GlobalTable,
    Grouped, GroupedTable, Hopping, JoinStores, JoinWindow, JoinedTable, NameOr, Partitioner,
    Processor, RecordId, Repartition, Session, Sessions, Sliding, Split, StartAt, Store, Stream,
    Table, TableOrder, Topic, Topology, TopologyError, Tumbling, Windowed, WindowedGroups, Windows,
    days, hours, millis, minutes, processor, seconds, testing,
};

/// What most programs need.
pub mod prelude {
    pub use crate::codec::Json;
    pub use crate::processor::{Failure, SessionStore, Timers, WindowStore};
    pub use crate::{
        App, Clock, Config, Dedup, Emit, Hopping, JoinWindow, Partitioner, Repartition, Session,
        Sessions, Sliding, StartAt, Store, Stream, Table, Topic, Topology, Tumbling, Windowed,
        days, default_codec, hours, millis, minutes, seconds,
    };
}
