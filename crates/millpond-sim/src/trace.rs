//! What happened in a run: a digest to compare runs by, and a log for a replay.

use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use tracing::Dispatch;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::time::FormatTime;

pub(crate) struct Trace {
    started: Instant,
    digest: Mutex<DefaultHasher>,
}

impl Trace {
    pub(crate) fn new() -> Self {
        Self { started: Instant::now(), digest: Mutex::default() }
    }

    pub(crate) fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    pub(crate) fn note(&self, event: impl fmt::Display) {
        let event = event.to_string();
        tracing::info!("{event}");
        self.absorb(event);
    }

    /// Adds to the digest, but not to the log.
    pub(crate) fn absorb(&self, event: impl Hash) {
        (self.elapsed(), event).hash(&mut *self.digest.lock());
    }

    pub(crate) fn digest(&self) -> u64 {
        self.digest.lock().finish()
    }
}

/// Prints the trace and the instances' logs, with the simulated time since this call.
pub(crate) fn printer() -> Dispatch {
    let format = tracing_subscriber::fmt().with_max_level(tracing::Level::DEBUG).with_target(false);
    Dispatch::new(format.with_timer(Since(Instant::now())).with_test_writer().finish())
}

struct Since(Instant);

impl FormatTime for Since {
    fn format_time(&self, out: &mut Writer<'_>) -> fmt::Result {
        write!(out, "{:8.3}", self.0.elapsed().as_secs_f64())
    }
}
