//! Measures stores on a real disk, as a worker of a stream processor uses them.
//!
//! ```text
//! cargo run --release -p millpond-state --example store_bench -- \
//!     count|load RECORDS [STORES=8] [VALUE_BYTES=16] [BUDGET_MIB=176]
//! ```
//!
//! Keys are 16 hex digits, drawn uniformly from as many keys as there are records. `count` reads
//! each record's key, and writes every key touched at the end of the epoch. `load` only writes, as a
//! restore does. Time includes closing the stores; CPU and memory are shown on Linux only.

use std::error::Error;
use std::sync::Arc;
use std::time::Instant;
use std::{env, fs};

use millpond_state::{
    Budget, DiskEngine, Marker, Residence, StateDir, Storage, Store, StoreId, ThreadPool,
};
use pollster::block_on;

const USAGE: &str = "usage: store_bench count|load RECORDS [STORES] [VALUE_BYTES] [BUDGET_MIB]";
const EPOCH_RECORDS: usize = 100_000;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    let args: Vec<String> = env::args().skip(1).collect();
    let number = |at: usize, default| args.get(at).map_or(Ok(default), |arg| arg.parse::<usize>());
    let reads = match args.first().map(String::as_str) {
        Some("count") => true,
        Some("load") => false,
        _ => return Err(USAGE.into()),
    };
    let (records, partitions) = (number(1, 6_000_000)?, number(2, 8)?.max(1));
    let value = vec![7; number(3, 16)?];
    let budget = Budget::new(number(4, 176)? << 20);

    let dir = tempfile::tempdir()?;
    let engine = Arc::new(DiskEngine::new(StateDir::lock(&dir)?, budget.cache_bytes()));
    let storage = Storage::new(engine, Arc::new(ThreadPool::new(1)?), budget.buffer_bytes());
    let open_all = || -> Result<Vec<Store>> {
        let ids = (0..partitions as i32).map(|partition| StoreId::new("bench", partition));
        ids.map(|id| Ok(storage.open(&id, Residence::Disk)?)).collect()
    };
    let mut stores = open_all()?;

    let epoch_records = EPOCH_RECORDS.min(budget.buffer_bytes() / 16 / (value.len() + 32)).max(1);
    let mut rng = fastrand::Rng::with_seed(1);
    let mut touched = vec![Vec::new(); partitions];
    let mut hits = 0;
    let started = Instant::now();
    for first in (0..records).step_by(epoch_records) {
        block_on(storage.room());
        let end = records.min(first + epoch_records);
        for _ in first..end {
            let n = rng.usize(..records);
            touched[n % partitions].push(key(n));
        }
        for (store, keys) in stores.iter_mut().zip(&touched).filter(|_| reads) {
            for key in keys {
                hits += usize::from(store.get(key)?.is_some());
            }
        }
        for (store, keys) in stores.iter_mut().zip(&mut touched) {
            keys.drain(..).try_for_each(|key| store.put(&key, &value))?;
            store.seal(0);
        }
        let marker =
            Marker { log_id: 1, next_offset: end as i64, leader_epoch: 0, current_at_ms: 0 };
        stores.iter_mut().try_for_each(|store| store.commit(marker))?;
    }
    stores.into_iter().try_for_each(|store| block_on(store.close()))?;
    println!("{records} records, {hits} hits, {:.2?}", started.elapsed());
    if let Some((cpu_seconds, peak)) = cpu_seconds().zip(peak_memory()) {
        let micros = cpu_seconds * 1e6 / records as f64;
        println!("{cpu_seconds:.2} CPU-s, {micros:.2} µs per record, peak resident {peak}");
    }

    let started = Instant::now();
    open_all()?;
    println!("reopened in {:.2?}", started.elapsed());
    Ok(())
}

fn key(n: usize) -> [u8; 16] {
    let scrambled = (n as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    std::array::from_fn(|digit| b"0123456789abcdef"[(scrambled >> (60 - 4 * digit)) as usize % 16])
}

/// User and system time of all threads, which Linux counts in hundredths of a second.
fn cpu_seconds() -> Option<f64> {
    let stat = fs::read_to_string("/proc/self/stat").ok()?;
    let ticks = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(2);
    ticks.map(|ticks| Some(ticks.parse::<f64>().ok()? / 100.0)).sum()
}

fn peak_memory() -> Option<String> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let kib = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(format!("{} MiB", kib.trim().strip_suffix(" kB")?.parse::<u64>().ok()? >> 10))
}
