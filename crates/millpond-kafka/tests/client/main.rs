//! The client against a broker, through its public API.
//!
//! Tests that start from [`support::Kafka::any`] inject no faults, and use the real Kafka at
//! `MILLPOND_TEST_KAFKA=host:port` when that is set.

mod admin;
mod bad_peers;
mod fetch;
mod fetch_faults;
mod group;
mod produce;
mod produce_faults;
mod support;
