//! An in-memory Kafka broker **for examples and tests**. It keeps nothing on disk, replicates
//! nothing and authenticates nobody, so never give it data that matters.
//!
//! It speaks the real protocol on loopback, to any Kafka client, and follows Kafka closely where
//! exactly-once depends on it: sequence numbers, both transaction versions, the last stable offset,
//! classic groups and their offsets.
//!
//! ```
//! use millpond_broker::Broker;
//!
//! let broker = Broker::start()?;
//! broker.create_topic("lines", 4);
//! broker.append("lines", None, Some(b"to be or not to be"));
//!
//! println!("point a client at {}", broker.bootstrap());
//! assert_eq!(broker.committed_records("lines").len(), 1);
//! # Ok::<(), std::io::Error>(())
//! ```
//!
//! A [`Broker`] is a [`Cluster`] with a thread and sockets. The cluster has the methods that read
//! and write topics, cause faults and [intercept](Cluster::intercept) requests. On its own it serves
//! any byte stream and is deterministic, so it can run in a simulation on Tokio's paused clock.
//!
//! # Where it differs from Kafka
//!
//! - Logs change only on request. Retention and compaction never run by themselves: call
//!   [`Cluster::advance_log_start`] and [`Cluster::compact`].
//! - All nodes share one copy of each log, and one node coordinates all groups or all transactions.
//! - Topics are never created automatically, and records keep the timestamps of their producer.
//! - A new group rebalances at once, and session timeouts have no lower limit.
//! - There are no fetch sessions, static members, KIP-848 groups, quotas, TLS or SASL.

mod api;
mod broker;
mod builder;
mod cluster;
mod connection;
mod data;
mod faults;
mod frame;
mod gate;
mod intercept;
mod state;

pub use broker::Broker;
pub use builder::Builder;
pub use cluster::Cluster;
pub use data::{LogOffsets, NewRecord, Record};
pub use gate::Gate;
pub use intercept::{Action, Hook, RequestInfo};
pub use kafka_protocol::{ResponseError, messages::ApiKey};
pub use state::log::Compaction;

/// The id of a node. A cluster's nodes are numbered from 1.
pub type NodeId = i32;
