//! Measures stores on a real disk, as a worker of a stream processor uses them.
//!
//! ```text
//! cargo run --release -p millpond-state --example store_bench -- \
//!     MODE RECORDS [STORES=8] [VALUE_BYTES=16] [BUDGET_MIB=176] [LIVE=800000]
//! ```
//!
//! | Mode | For each record |
//! |---|---|
//! | `count` | Reads one of `RECORDS` keys. Every key touched is written at the end of the epoch |
//! | `load` | Only writes such a key, as a restore does |
//! | `dedup` | Reads and writes an id, which is new nine times in ten |
//! | `sessions` | Scans back for the last two rows of one of `LIVE / 4` keys, and replaces the last |
//! | `timers` | Adds to the back of a queue of `LIVE` rows, whose front is scanned and deleted |
//!
//! Time is the number of the record, and rows of `dedup` and `sessions` expire after `LIVE` records.
//! Keys are 16 hex digits, drawn uniformly. The time taken includes closing the stores. CPU, memory
//! and bytes written are shown on Linux only.

use std::error::Error;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{env, fs};

use millpond_state::{
    Budget, Change, DiskEngine, Marker, Residence, Size, StateDir, Storage, Store, StoreId,
    ThreadPool, TimeOf,
};
use pollster::block_on;

const USAGE: &str = "usage: store_bench count|load|dedup|sessions|timers RECORDS [STORES] \
                     [VALUE_BYTES] [BUDGET_MIB] [LIVE]";
const EPOCH_RECORDS: usize = 100_000;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Processes the records of one epoch.
type Epoch = fn(&mut Workload, Range<usize>) -> Result<()>;

fn main() -> Result<()> {
    let args: Vec<String> = env::args().skip(1).collect();
    let number = |at: usize, default| args.get(at).map_or(Ok(default), |arg| arg.parse::<usize>());
    let (run_epoch, time_of): (Epoch, Option<TimeOf>) = match args.first().map(String::as_str) {
        Some("count") => (|workload, records| workload.update(records, true), None),
        Some("load") => (|workload, records| workload.update(records, false), None),
        Some("dedup") => (Workload::dedup, Some(time_in_value)),
        Some("sessions") => (Workload::sessions, Some(time_in_key)),
        Some("timers") => (Workload::timers, None),
        _ => return Err(USAGE.into()),
    };
    let (records, partitions) = (number(1, 6_000_000)?, number(2, 8)?.max(1));
    let (value, live) = (vec![7; number(3, 16)?.max(8)], number(5, 800_000)?.max(4));
    let budget = Budget::new(number(4, 176)? << 20);

    let dir = tempfile::tempdir()?;
    let engine = Arc::new(DiskEngine::new(StateDir::lock(&dir)?, budget.cache_bytes()));
    let storage = Storage::new(engine, Arc::new(ThreadPool::new(1)?), budget.buffer_bytes());
    let open_all = || -> millpond_state::Result<Vec<Store>> {
        let ids = (0..partitions as i32).map(|partition| StoreId::new("bench", partition));
        let open = |id| match time_of {
            Some(time_of) => storage.open_expiring(&id, Residence::Disk, time_of),
            None => storage.open(&id, Residence::Disk),
        };
        ids.map(open).collect()
    };

    let epoch_records = EPOCH_RECORDS.min(budget.buffer_bytes() / 16 / (value.len() + 32)).max(1);
    let rng = fastrand::Rng::with_seed(1);
    let mut workload = Workload { stores: open_all()?, records, live, value, rng, hits: 0 };
    let (mut sizes, mut longest_commit) = (Vec::new(), Duration::ZERO);
    let started = Instant::now();
    for first in (0..records).step_by(epoch_records) {
        block_on(storage.room());
        let end = records.min(first + epoch_records);
        run_epoch(&mut workload, first..end)?;
        for store in &mut workload.stores {
            let started = Instant::now();
            store.seal(0);
            store.commit(Marker {
                log_id: 1,
                next_offset: end as i64,
                leader_epoch: 0,
                current_at_ms: 0,
            })?;
            store.expire_before(end as i64 - live as i64);
            longest_commit = longest_commit.max(started.elapsed());
        }
        sizes.push(workload.stores.iter().map(Store::size).collect());
    }
    workload.stores.into_iter().try_for_each(|store| block_on(store.close()))?;
    println!("{records} records, {} hits, {:.2?}", workload.hits, started.elapsed());
    if let Some(((cpu_seconds, peak), written)) = cpu_seconds().zip(peak_memory()).zip(written()) {
        let micros = cpu_seconds * 1e6 / records as f64;
        println!("{cpu_seconds:.2} CPU-s, {micros:.2} µs per record, peak resident {peak}");
        println!("{written} written, longest commit of a store {longest_commit:.2?}");
    }
    print_sizes(&sizes[sizes.len() / 2..]);

    let started = Instant::now();
    open_all()?;
    println!("reopened in {:.2?}", started.elapsed());
    Ok(())
}

struct Workload {
    stores: Vec<Store>,
    records: usize,
    live: usize,
    value: Vec<u8>,
    rng: fastrand::Rng,
    hits: usize,
}

impl Workload {
    fn update(&mut self, records: Range<usize>, reads: bool) -> Result<()> {
        let touched = self.partition(records, |this, _| this.rng.usize(..this.records));
        for (store, keys) in self.stores.iter_mut().zip(&touched).filter(|_| reads) {
            for (_, key) in keys {
                self.hits += usize::from(store.get(key)?.is_some());
            }
        }
        for (store, keys) in self.stores.iter_mut().zip(&touched) {
            keys.iter().try_for_each(|(_, key)| store.put(key, &self.value))?;
        }
        Ok(())
    }

    fn dedup(&mut self, records: Range<usize>) -> Result<()> {
        let touched = self.partition(records, |this, now| match this.rng.u32(..10) {
            0 => now.saturating_sub(this.rng.usize(..this.live)),
            _ => now,
        });
        for (store, ids) in self.stores.iter_mut().zip(touched) {
            for (now, id) in ids {
                self.hits += usize::from(store.get(&id)?.is_some());
                self.value[..8].copy_from_slice(&now.to_be_bytes());
                store.put(&id, &self.value)?;
            }
        }
        Ok(())
    }

    fn sessions(&mut self, records: Range<usize>) -> Result<()> {
        let row_key = |user: &[u8], end: u64| [user, &end.to_be_bytes()].concat();
        let touched = self.partition(records, |this, _| this.rng.usize(..this.live / 4));
        for (store, users) in self.stores.iter_mut().zip(touched) {
            for (now, user) in users {
                let (oldest, new) =
                    (row_key(&user, now.saturating_sub(self.live as u64)), row_key(&user, now));
                let rows = store.scan_back(&oldest[..]..&new[..]).take(2);
                let rows = rows.collect::<millpond_state::Result<Vec<_>>>()?;
                // One record in four starts a new session.
                if let Some((last, _)) = rows.first().filter(|_| self.rng.u32(..4) > 0) {
                    self.hits += 1;
                    store.delete(last)?;
                }
                store.put(&new, &self.value)?;
            }
        }
        Ok(())
    }

    fn timers(&mut self, records: Range<usize>) -> Result<()> {
        const PAGE: usize = 256;
        let due = [records.start, records.end].map(|now| now.saturating_sub(self.live) as u64);
        let touched = self.partition(records, |_, now| now);
        for (store, timers) in self.stores.iter_mut().zip(touched) {
            for (now, key) in timers {
                store.put(&[&now.to_be_bytes()[..], &key].concat(), &self.value)?;
            }
            let [mut from, until] = due.map(|time| time.to_be_bytes().to_vec());
            loop {
                let page = store.scan(&from[..]..&until[..]).take(PAGE);
                let mut page = page.collect::<millpond_state::Result<Vec<_>>>()?;
                self.hits += page.len();
                page.iter().try_for_each(|(key, _)| store.delete(key))?;
                let Some((last, _)) = page.pop() else { break };
                from = last;
            }
        }
        Ok(())
    }

    /// Each store's records, as times and keys.
    fn partition(
        &mut self,
        records: Range<usize>,
        choose: impl Fn(&mut Self, usize) -> usize,
    ) -> Vec<Vec<(u64, [u8; 16])>> {
        let mut touched = vec![Vec::new(); self.stores.len()];
        for now in records {
            let n = choose(self, now);
            touched[n % self.stores.len()].push((now as u64, key(n)));
        }
        touched
    }
}

fn time_in_value(change: Change<'_>) -> i64 {
    change.value.and_then(<[u8]>::first_chunk).copied().map_or(i64::MAX, i64::from_be_bytes)
}

fn time_in_key(change: Change<'_>) -> i64 {
    change.key.last_chunk().copied().map_or(i64::MAX, i64::from_be_bytes)
}

/// Shows the least and the most that all stores together held after an epoch.
fn print_sizes(epochs: &[Vec<Size>]) {
    let range = |measure: fn(&Size) -> u64, unit: f64| {
        let totals = epochs.iter().map(|sizes| sizes.iter().map(measure).sum::<u64>());
        let [least, most] =
            [totals.clone().min(), totals.max()].map(|n| n.unwrap_or(0) as f64 / unit);
        format!("{least:.1} to {most:.1}")
    };
    let mib = f64::from(1 << 20);
    println!(
        "in the second half: {} thousand rows, {} MiB in buffers, {} MiB on disk",
        range(|size| size.entries, 1e3),
        range(|size| size.memory_bytes, mib),
        range(|size| size.disk_bytes, mib),
    );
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

fn written() -> Option<String> {
    let io = fs::read_to_string("/proc/self/io").ok()?;
    let bytes = io.lines().find_map(|line| line.strip_prefix("wchar: "))?;
    Some(format!("{} MiB", bytes.parse::<u64>().ok()? >> 20))
}
