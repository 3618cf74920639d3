//! Whole applications, through the public API.
//!
//! Tests that begin with `Kafka::any()` run against the cluster at `MILLPOND_TEST_KAFKA=host:port`
//! if that is set. The others need the embedded broker's faults, and always use it.

mod bad_input;
mod changelog_settings;
mod co_partitioning;
mod config;
mod event_time;
mod expiry;
mod finite;
mod floors;
mod global_tables;
mod group;
mod harness;
mod idle;
mod joins;
mod lifecycle;
mod loading;
mod local_state;
mod memory;
mod moving;
#[cfg(unix)]
mod process;
mod processing;
mod records;
mod restore;
mod source_tables;
mod sources;
mod steady;
mod timers;
mod topics;
mod trimming;
