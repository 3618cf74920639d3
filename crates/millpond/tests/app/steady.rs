//! The sizes of a deduplication that runs for many windows.

use millpond::{Config, State, StoreSize};

use crate::harness::*;

const PARTITIONS: i32 = 4;
const WINDOWS: usize = 10;
const SAMPLES_PER_WINDOW: usize = 10;

/// The largest of each size: changelog records, bytes on disk and bytes in memory.
#[derive(Clone, Copy, Debug, Default)]
struct Peak([u64; 3]);

impl Peak {
    fn raise(&mut self, size: StoreSize) {
        let now = [size.changelog_length, size.disk_bytes, size.memory_bytes];
        self.0 = std::array::from_fn(|at| self.0[at].max(now[at]));
    }
}

/// Sends a window's worth of new ids, and a second copy of every tenth.
fn run_window(kafka: &Kafka, instance: &Instance, window: usize, ids: usize) -> Peak {
    let (mut peak, step) = (Peak::default(), ids / SAMPLES_PER_WINDOW);
    let window_ms = DEDUP_WINDOW.as_millis() as usize;
    for first in (window * ids..(window + 1) * ids).step_by(step) {
        let copies = |id: usize| {
            let name = format!("{:032x}", fastrand::Rng::with_seed(id as u64).u128(..));
            let record = timed(name, (id * window_ms / ids) as i64);
            std::iter::repeat_n(record, if id.is_multiple_of(10) { 2 } else { 1 })
        };
        kafka.send((first..first + step).flat_map(copies));
        instance.drain();
        peak.raise(instance.store_sizes()["seen"]);
    }
    peak
}

fn small(kafka: &Kafka) -> Config {
    kafka.config().memory_max_bytes(16 << 20)
}

fn needs_of_one_window(ids: usize) -> Peak {
    let kafka = Kafka::any(PARTITIONS);
    let config = small(&kafka);
    let instance = kafka.start(deduplicating, &config);
    let mut peak = run_window(&kafka, &instance, 0, ids);
    // Closing puts the whole window on disk.
    instance.close();
    let reopened = kafka.start(deduplicating, &config);
    reopened.reach(State::Running);
    wait_until("it reports its files", || {
        let size = reopened.store_sizes().remove("seen").unwrap_or_default();
        peak.raise(size);
        size.entries >= ids as u64
    });
    peak
}

/// `IDS_PER_WINDOW` sets the rate, as a multiple of 100.
#[test]
fn ten_windows_of_ids_take_at_most_twice_the_room_of_one() {
    let ids = std::env::var("IDS_PER_WINDOW").map_or(20_000, |count| count.parse().unwrap());
    let needed = needs_of_one_window(ids);
    let kafka = Kafka::any(PARTITIONS);
    let instance = kafka.start(deduplicating, &small(&kafka));
    let peaks: Vec<_> = (0..WINDOWS).map(|at| run_window(&kafka, &instance, at, ids)).collect();
    println!("one window needs {needed:?}; each of ten took {peaks:?}");
    for peak in peaks {
        let is_flat = peak.0.iter().zip(needed.0).all(|(&size, one)| size <= 2 * one);
        assert!(is_flat, "{peak:?} is over twice {needed:?}");
    }
    assert_eq!(instance.counts().duplicates as usize, WINDOWS * ids / 10);
}
