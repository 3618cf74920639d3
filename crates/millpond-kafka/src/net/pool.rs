//! Connections that are lent to one caller at a time.
//!
//! A broker serves each connection strictly in order. With exclusive loans, nobody waits behind
//! another's long poll, and a caller that gives up takes only its own connection with it.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use millpond_batch::BufferPool;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::connection::Settings;
use super::{Address, Api, Call, Connection, name};
use crate::Platform;
use crate::error::{Attempt, Fault};

const MAX_CONNECTIONS_PER_BROKER: usize = 4;
/// Enough to recycle responses that carry no records.
const DEFAULT_IDLE_BUFFER_BYTES: usize = 64 << 10;

pub(crate) struct Connections {
    settings: Settings,
    brokers: Mutex<BTreeMap<Address, Broker>>,
    left_unanswered: AtomicBool,
}

struct Broker {
    loans: Arc<Semaphore>,
    idle: Vec<Connection>,
}

impl Connections {
    pub(crate) fn new(
        platform: &Arc<dyn Platform>,
        client_id: &str,
        request_timeout: Duration,
    ) -> Self {
        let settings = Settings {
            platform: platform.clone(),
            client_id: name(client_id),
            request_timeout,
            buffers: BufferPool::new(DEFAULT_IDLE_BUFFER_BYTES),
        };
        Self { settings, brokers: Mutex::default(), left_unanswered: AtomicBool::new(false) }
    }

    /// Reads responses into `buffers`.
    pub(crate) fn with_buffers(mut self, buffers: BufferPool) -> Self {
        self.settings.buffers = buffers;
        self
    }

    pub(crate) async fn call<R: Api>(
        &self,
        address: &Address,
        call: &Call<R>,
    ) -> Attempt<R::Response> {
        self.borrow(address).await?.call(call).await
    }

    /// Lends a connection to `address`, opening one if none is idle.
    pub(crate) async fn borrow(&self, address: &Address) -> Attempt<Loan<'_>> {
        let Settings { platform, request_timeout, .. } = &self.settings;
        let turn = self.with_broker(address, |broker| broker.loans.clone()).acquire_owned();
        let Some(Ok(_permit)) = platform.timeout(*request_timeout, turn).await else {
            return Err(Fault::relocate(format_args!("{address}: earlier requests are stuck")));
        };
        let connection = match self.with_broker(address, |broker| broker.idle.pop()) {
            // The broker may have restarted, which changes leaders and their epochs.
            Some(connection) if connection.is_broken() => {
                self.with_broker(address, |broker| broker.idle.retain(|it| !it.is_broken()));
                return Err(Fault::relocate(format_args!("{address}: the connection was closed")));
            }
            Some(connection) => connection,
            None => Connection::open(address, &self.settings).await?,
        };
        Ok(Loan { pool: self, connection: Some(connection), _permit })
    }

    /// Whether a request has gone unanswered since this was last asked. It may yet take effect.
    pub(crate) fn take_left_unanswered(&self) -> bool {
        self.left_unanswered.swap(false, Ordering::Relaxed)
    }

    fn with_broker<T>(&self, address: &Address, f: impl FnOnce(&mut Broker) -> T) -> T {
        f(self.brokers.lock().entry(address.clone()).or_insert_with(|| Broker {
            loans: Arc::new(Semaphore::new(MAX_CONNECTIONS_PER_BROKER)),
            idle: Vec::new(),
        }))
    }
}

/// A borrowed connection. It returns to the pool only if every request on it was answered.
pub(crate) struct Loan<'a> {
    pool: &'a Connections,
    connection: Option<Connection>,
    _permit: OwnedSemaphorePermit,
}

impl Deref for Loan<'_> {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        self.connection.as_ref().expect("only `drop` takes the connection")
    }
}

impl DerefMut for Loan<'_> {
    fn deref_mut(&mut self) -> &mut Connection {
        self.connection.as_mut().expect("only `drop` takes the connection")
    }
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        match self.connection.take() {
            Some(connection) if !connection.has_unanswered() => {
                let address = connection.address().clone();
                self.pool.with_broker(&address, |broker| broker.idle.push(connection));
            }
            _ => self.pool.left_unanswered.store(true, Ordering::Relaxed),
        }
    }
}
