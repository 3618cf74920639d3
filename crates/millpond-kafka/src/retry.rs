//! When to try again, and when to give up.

use std::time::{Duration, Instant};

use crate::error::{Fault, Pace};
use crate::{Client, Error, Platform, Result};

/// Pauses that grow with the age of a failure, and so exponentially with the attempts.
#[derive(Debug, Default)]
pub(crate) struct Backoff {
    failing_since: Option<Instant>,
}

impl Backoff {
    /// How long it has been since the first failure.
    pub(crate) fn age(&self, now: Instant) -> Duration {
        self.failing_since.map_or(Duration::ZERO, |since| now - since)
    }

    /// Notes a failure, and gives the pause before the next attempt.
    pub(crate) fn pause(&mut self, pace: Pace, platform: &dyn Platform) -> Duration {
        let now = platform.now();
        let age = now - *self.failing_since.get_or_insert(now);
        let longest = match pace {
            Pace::Quick => (age / 4).clamp(Duration::from_millis(1), Duration::from_millis(100)),
            Pace::Patient => age.clamp(Duration::from_millis(10), Duration::from_secs(1)),
        };
        let jitter_percent = 50 + (platform.random() % 51) as u32;
        longest * jitter_percent / 100
    }
}

/// Paces the attempts of one operation, until the client's retry timeout.
pub(crate) struct Retry<'a> {
    client: &'a Client,
    action: &'static str,
    backoff: Backoff,
}

impl<'a> Retry<'a> {
    /// `action` completes the phrase "could not".
    pub(crate) fn new(client: &'a Client, action: &'static str) -> Self {
        Self { client, action, backoff: Backoff::default() }
    }

    /// Waits until the next attempt is due, or fails if there is to be none.
    pub(crate) async fn after(&mut self, fault: Fault) -> Result<()> {
        let fault = match fault {
            Fault::Transient(fault) => fault,
            Fault::Final(error) => return Err(error),
        };
        let (config, platform) = (self.client.config(), self.client.platform());
        let waited = self.backoff.age(platform.now());
        if waited > config.retry_timeout {
            let addresses = config.bootstrap.join(", ");
            let action = self.action;
            return Err(Error::Unavailable { action, addresses, waited, cause: fault.cause });
        }
        tracing::debug!(action = self.action, cause = fault.cause, "retrying");
        platform.sleep(self.backoff.pause(fault.pace, &**platform)).await;
        Ok(())
    }

    /// Starts the timeout afresh, since the operation is getting somewhere.
    pub(crate) fn note_progress(&mut self) {
        self.backoff = Backoff::default();
    }
}
