//! Requests and responses between this process and one broker at a time. Nothing here retries.

mod api;
mod connection;
mod frame;
mod pool;
mod transport;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use api::{Api, Call};
pub(crate) use connection::Connection;
pub(crate) use frame::{Chunks, decode};
use kafka_protocol::protocol::StrBytes;
pub(crate) use pool::Connections;

/// A broker's `host:port`.
pub(crate) type Address = Arc<str>;

pub(crate) fn address(host: &str, port: i32) -> Address {
    let is_bare_ipv6 = host.contains(':') && !host.starts_with('[');
    if is_bare_ipv6 { format!("[{host}]:{port}") } else { format!("{host}:{port}") }.into()
}

/// `text` as any of the protocol's string types.
pub(crate) fn name<T: From<StrBytes>>(text: &str) -> T {
    StrBytes::from_string(text.to_owned()).into()
}

pub(crate) fn millis(duration: Duration) -> i32 {
    duration.as_millis().try_into().unwrap_or(i32::MAX)
}
