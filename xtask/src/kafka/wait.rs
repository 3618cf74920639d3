//! Waiting for other processes.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

pub(super) const PATIENCE: Duration = Duration::from_secs(120);
const POLL_INTERVAL: Duration = Duration::from_millis(100);

pub(super) fn wait_until(mut condition: impl FnMut() -> Result<bool>) -> Result<()> {
    let deadline = Instant::now() + PATIENCE;
    while !condition()? {
        ensure!(Instant::now() < deadline, "gave up after {PATIENCE:?}");
        thread::sleep(POLL_INTERVAL);
    }
    Ok(())
}
