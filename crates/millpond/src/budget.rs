//! The split of the one memory budget.

use std::fs;

use crate::assign::MAX_WORKERS;
use crate::{Config, Error, ErrorKind, Result};

const MIB: usize = 1 << 20;
const DEFAULT_BYTES: usize = 256 * MIB;
const MIN_BYTES: usize = 16 * MIB;
const DEFAULT_CACHE_BYTES: usize = 10 * MIB;
/// An epoch is sent as one transaction, which must end well within its timeout.
const MAX_DEFAULT_EPOCH_BYTES: usize = 32 * MIB;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Budget {
    /// Batches that have been fetched and not yet processed.
    pub(crate) fetch_bytes: usize,
    /// Output buffers that wait to be used again.
    pub(crate) pool_bytes: usize,
    /// Each of a worker's two epochs, the open and the sealed.
    pub(crate) epoch_bytes: usize,
    /// The part of a worker's open epoch that may be decoded rows.
    pub(crate) cache_bytes: usize,
    /// Write buffers, filters, indexes and cached blocks.
    pub(crate) state_bytes: usize,
}

impl Budget {
    pub(crate) fn new(config: &Config) -> Result<Self> {
        let total = config.memory_max_bytes.unwrap_or_else(|| {
            container_limit()
                .map_or(DEFAULT_BYTES, |limit| (limit / 2).clamp(MIN_BYTES, DEFAULT_BYTES))
        });
        let refuse = |message: String| Err(Error::new(ErrorKind::Config, message));
        if total < MIN_BYTES {
            return refuse(format!(
                "memory.max.bytes is {total}; raise it to at least {MIN_BYTES}"
            ));
        }
        let cache = config.cache_max_bytes.unwrap_or(DEFAULT_CACHE_BYTES.min(total / 25));
        if cache > total / 4 {
            return refuse(format!(
                "statestore.cache.max.bytes is {cache}, which is more than a quarter of the memory \
                 budget of {total}; lower it, or raise memory.max.bytes"
            ));
        }
        let workers = config.workers;
        if !(1..=MAX_WORKERS).contains(&workers) {
            return refuse(format!("num.stream.threads must be from 1 to {MAX_WORKERS}"));
        }
        let epochs = (total / 16).min(workers * MAX_DEFAULT_EPOCH_BYTES).max(cache + cache / 8);
        let (fetch_bytes, pool_bytes) = (total / 8, total / 16);
        Ok(Self {
            fetch_bytes,
            pool_bytes,
            epoch_bytes: epochs / workers,
            cache_bytes: cache / workers,
            state_bytes: total - fetch_bytes - pool_bytes - 2 * epochs,
        })
    }
}

/// The memory limit of the process's container, under either version of cgroups.
fn container_limit() -> Option<usize> {
    let files = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"];
    files.iter().find_map(|file| fs::read_to_string(file).ok()?.trim().parse().ok())
}
