//! Heartbeats do not depend on users' code, so something else must notice when it hangs.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use millpond_core::epoch::StepProbe;

use super::Shared;
use crate::{Error, ErrorKind, Result};

/// Counting looks, not time, keeps a process that was frozen as a whole from blaming a closure.
const LOOKS: u32 = 10;

/// What the watchdog can see of a worker.
pub(super) struct Pulse {
    probe: Arc<StepProbe>,
    is_in_steps: AtomicBool,
    excuse: Excuse,
}

/// Marks the times when a record waits for Kafka, which may be away for any length of time.
#[derive(Clone, Default)]
pub(super) struct Excuse(Arc<AtomicBool>);

impl Excuse {
    pub(super) fn during(&self, wait: impl FnOnce()) {
        self.0.store(true, Ordering::Relaxed);
        wait();
        self.0.store(false, Ordering::Relaxed);
    }
}

impl Pulse {
    pub(super) fn new(probe: &Arc<StepProbe>, excuse: Excuse) -> Self {
        Self { probe: Arc::clone(probe), is_in_steps: AtomicBool::new(false), excuse }
    }

    /// Runs something that calls users' code.
    pub(super) fn watch<T>(&self, steps: impl FnOnce() -> T) -> T {
        self.is_in_steps.store(true, Ordering::Relaxed);
        let result = steps();
        self.is_in_steps.store(false, Ordering::Relaxed);
        result
    }

    fn busy_with(&self) -> Option<usize> {
        let is_excused = self.excuse.0.load(Ordering::Relaxed);
        (self.is_in_steps.load(Ordering::Relaxed) && !is_excused).then(|| self.probe.records())
    }
}

/// Fails once a worker has been on one record for the whole hang timeout.
pub(super) async fn keep_watching(shared: &Shared, pulses: &[Arc<Pulse>]) -> Result<()> {
    let timeout = shared.config.hang_timeout;
    let mut seen = vec![(None, 0); pulses.len()];
    loop {
        shared.platform().sleep(timeout / LOOKS).await;
        for (pulse, (record, looks)) in pulses.iter().zip(&mut seen) {
            let now = pulse.busy_with();
            *looks = if now.is_some() && now == *record { *looks + 1 } else { 0 };
            *record = now;
            if *looks >= LOOKS {
                let message = format!(
                    "{} has been on one record for over {timeout:?}, so this instance gives up its \
                     tasks. Make the closure return, or raise max.poll.interval.ms",
                    shared.plan.describe_step(pulse.probe.get())
                );
                return Err(Error::new(ErrorKind::Closure, message));
            }
        }
    }
}
