//! A stream joined with each kind of table, and with each way of waiting for it.

use millpond_core::testing::TestDriver;
use millpond_core::{Clock, Topology, millis};

use super::source::{KEYS, Keeps, Source, partition_of};
use super::trial::{Trial, each_seed};
use crate::sides::{KINDS, Kind, LEFT, RESULTS, RIGHT, stream, without_nulls};
use crate::{read_timed, sorted};

#[derive(Clone, Copy, PartialEq)]
enum Wait {
    Never,
    Grace,
    ForRow(Clock),
}

#[derive(Clone, Copy)]
struct Record {
    key: i64,
    value: i64,
    time: i64,
    /// By the clock that it waits by.
    due_at: i64,
}

struct Model {
    kind: Kind,
    wait: Wait,
    table: Source,
    /// The stream's event time in each partition.
    clocks: Vec<i64>,
    waiting: Vec<Record>,
    results: Vec<(i64, Option<i64>, i64)>,
    misses: u64,
}

impl Model {
    /// Joins the records that have no reason left to wait.
    fn release(&mut self, trial: &Trial) {
        self.waiting.retain(|&Record { key, value, time, due_at }| {
            let row = self.table.get(trial, key, Some(time)).filter(|&row| row > 1);
            let clock = self.clocks[partition_of(key, self.clocks.len())];
            let waits = match self.wait {
                Wait::Never => false,
                Wait::Grace => clock < due_at,
                Wait::ForRow(Clock::Event) => row.is_none() && clock < due_at,
                Wait::ForRow(Clock::Wall) => row.is_none() && trial.driver.clock_ms() < due_at,
            };
            if !waits {
                self.misses += u64::from(row.is_none());
                let result = self.kind.expected(Some(value), row);
                self.results.extend(result.map(|result| (key, Some(result), time)));
            }
            waits
        });
    }
}

#[test]
fn a_stream_meets_the_rows_that_the_model_has() {
    let waits = [Wait::Never, Wait::Grace, Wait::ForRow(Clock::Event), Wait::ForRow(Clock::Wall)];
    each_seed(56, |rng| {
        let (kind, wait, span) = (KINDS[rng.usize(..2)], waits[rng.usize(..4)], rng.i64(0..20));
        let keeps = match wait {
            Wait::Grace => Keeps::Versions(span + rng.i64(0..10)),
            _ => Keeps::any(rng),
        };
        let (topology, partitions) = (Topology::new(), rng.usize(1..4));
        let source = Source::new(RIGHT, keeps, partitions);
        let table = source.table(&topology, rng).filter(|_, row| *row > 1);
        let loads_first = rng.bool();
        let table = if loads_first { table.loaded_first() } else { table.by_event_time() };
        let table = match wait {
            Wait::Never => table,
            Wait::Grace => table.grace("waiting", millis(span as u64)),
            Wait::ForRow(clock) => table.wait_for_rows("waiting", clock, millis(span as u64)),
        };
        kind.look_up(stream(&topology, &LEFT), table).to(without_nulls(&RESULTS));

        let builder = TestDriver::builder(&topology).partitions(partitions as i32);
        let mut trial = Trial::of(source.create(builder, rng), rng);
        let (clocks, waiting, results) = (vec![-1; partitions], Vec::new(), Vec::new());
        let mut model = Model { kind, wait, table: source, clocks, waiting, results, misses: 0 };
        // Input that is in order is joined the same way by event time, however it is replayed.
        let is_in_order = !loads_first && rng.bool();
        for value in 1..80 {
            let time = if is_in_order { 2 * value } else { trial.next_time(25) };
            let is_update = rng.bool();
            if !is_in_order {
                trial.take_turn(&if is_update { RIGHT } else { LEFT });
            }
            if is_update {
                model.table.change(&mut trial, time, &[1, 2, 3, 4], rng);
            } else {
                let key = rng.i64(0..KEYS);
                let is_by_wall = wait == Wait::ForRow(Clock::Wall);
                let due_at = span + if is_by_wall { trial.driver.clock_ms() } else { time };
                let clock = &mut model.clocks[partition_of(key, partitions)];
                *clock = time.max(*clock);
                model.waiting.push(Record { key, value, time, due_at });
                trial.send(&LEFT, key, Some(value), time);
            }
            model.release(&trial);
            if rng.u8(..10) == 0 {
                trial.wait(rng.u64(..15));
                model.release(&trial);
            }
        }
        let expected = sorted(std::mem::take(&mut model.results));
        assert_eq!(sorted(read_timed(&mut trial.driver, &RESULTS)), expected);

        trial.driver.finish().unwrap();
        model.clocks.fill(i64::MAX);
        model.release(&trial);
        assert_eq!(sorted(read_timed(&mut trial.driver, &RESULTS)), sorted(model.results));
        assert_eq!(trial.driver.counts().misses, model.misses);
    });
}
