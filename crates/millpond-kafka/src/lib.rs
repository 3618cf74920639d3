//! The narrow Kafka client that a stream processor needs. It deals in whole record batches.
//!
//! | To | Use |
//! |---|---|
//! | Look up and manage topics and offsets | [`Client`] |
//! | Read committed batches, prefetched within a memory budget | [`Fetcher`] |
//! | Write batches, idempotently or in transactions | [`Producer`] |
//! | Share partitions with other processes | [`Group`] |
//!
//! Failures that can pass are retried inside. Any [`Error`] that comes out names its [`Recovery`].
//!
//! Time, randomness, tasks and sockets all come from a [`Platform`], so that a seeded simulation
//! replays exactly. Every future can be polled from any thread, with or without an async runtime,
//! and can be dropped midway.
//!
//! Brokers from Kafka 3.3 on are supported.

mod client;
mod error;
mod fetch;
mod group;
mod net;
mod partition;
mod platform;
mod producer;
mod retry;

pub use client::{
    Client, ClientConfig, CommittedOffset, NewTopic, OffsetQuery, Stability, TopicInfo,
};
pub use error::{Error, ErrorCode, Recovery, Result};
pub use fetch::{FetchConfig, Fetched, Fetcher, PartitionReader};
pub use group::{Assignment, Generation, Group, GroupConfig, Joined, MemberInfo, Subscription};
pub use partition::TopicPartition;
pub use platform::{BoxFuture, Platform, Socket, TokioPlatform};
pub use producer::{LogPosition, Producer, ProducerConfig, TransactionConfig};
pub use uuid::Uuid;
