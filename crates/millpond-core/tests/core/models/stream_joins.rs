//! Two streams joined within a window.

use std::collections::BTreeMap;

use fastrand::Rng;
use millpond_core::testing::{TestDriver, TestRecord};
use millpond_core::{JoinWindow, Topic, Topology, Tumbling, Windowed, millis};

use super::trial::{Trial, each_seed};
use crate::sides::{KINDS, Kind, LEFT, RESULTS, RIGHT, pair, rekeyed, stream, without_nulls};
use crate::{read_timed, sorted};

const COUNTS: Topic<Windowed<i64>, i64> = Topic::new("counts");
const KEYS: i64 = 4;

/// A key, a value and a time.
type Record = (i64, i64, i64);

#[derive(Clone, Copy)]
struct Join {
    kind: Kind,
    /// How much later than a left record its match may be, and than a right one.
    reach: [i64; 2],
    grace: i64,
}

impl Join {
    /// One that loses nothing of input that lags by up to `disorder`.
    fn covering(disorder: i64, rng: &mut Rng) -> Self {
        let kind = KINDS[rng.usize(..3)];
        // A record whose window has passed comes out alone at once, whatever the grace.
        let least = if kind == Kind::Inner { 0 } else { disorder };
        Self { kind, reach: [(); 2].map(|()| rng.i64(least..10)), grace: disorder + 1 }
    }

    fn window(self) -> JoinWindow {
        let [after, before, grace] =
            [self.reach[0], self.reach[1], self.grace].map(|it| millis(it as u64));
        JoinWindow::within(after).before(before).grace(grace)
    }

    fn pair(self, left: Record, right: Record) -> Option<Record> {
        let is_near = (-self.reach[1]..=self.reach[0]).contains(&(right.2 - left.2));
        (left.0 == right.0 && is_near)
            .then(|| (left.0, pair(Some(left.1), Some(right.1)), left.2.max(right.2)))
    }

    fn alone(self, side: usize, (key, value, time): Record) -> Option<Record> {
        let [left, right] = [0, 1].map(|it| Some(value).filter(|_| it == side));
        Some((key, self.kind.expected(left, right)?, time))
    }

    /// Every result, with no regard to the order of the input.
    fn results(self, [left, right]: &[Vec<Record>; 2]) -> Vec<Record> {
        let pairs = left.iter().flat_map(|&l| right.iter().filter_map(move |&r| self.pair(l, r)));
        let lefts = left.iter().filter(|&&l| right.iter().all(|&r| self.pair(l, r).is_none()));
        let rights = right.iter().filter(|&&r| left.iter().all(|&l| self.pair(l, r).is_none()));
        let lefts = lefts.filter_map(|&it| self.alone(0, it));
        sorted(pairs.chain(lefts).chain(rights.filter_map(|&it| self.alone(1, it))).collect())
    }
}

#[test]
fn disorder_within_the_grace_changes_no_result() {
    each_seed(30, |rng| {
        let (topology, disorder) = (Topology::new(), rng.i64(0..6));
        let (join, is_self_join) = (Join::covering(disorder, rng), rng.u8(..4) == 0);
        let left = stream(&topology, &LEFT);
        let right = if is_self_join { left.clone() } else { stream(&topology, &RIGHT) };
        let [left, right] = [left, right].map(|it| if rng.u8(..3) == 0 { rekeyed(it) } else { it });
        join.kind.streams(left, right, join.window()).to(without_nulls(&RESULTS));

        let mut trial = Trial::of(TestDriver::builder(&topology).partitions(rng.i32(1..4)), rng);
        let mut sides = [Vec::new(), Vec::new()];
        for value in 1..70 {
            let (key, time) = (rng.i64(0..KEYS), trial.next_time(disorder));
            let side = usize::from(!is_self_join && rng.bool());
            sides[side].push((key, value, time));
            trial.send(&[LEFT, RIGHT][side], key, Some(value), time);
        }
        if is_self_join {
            sides[1] = sides[0].clone();
        }
        trial.driver.finish().unwrap();
        let found = read_timed(&mut trial.driver, &without_nulls(&RESULTS));
        assert_eq!(sorted(found), join.results(&sides));
        assert_eq!(trial.driver.counts().late, 0);
    });
}

#[test]
fn disorder_beyond_the_grace_follows_javas_rules() {
    each_seed(30, |rng| {
        let reach = [rng.i64(0..10), rng.i64(1..10)];
        let join = Join { kind: KINDS[rng.usize(..3)], reach, grace: rng.i64(0..5) };
        let topology = Topology::new();
        let (left, right) = (stream(&topology, &LEFT), stream(&topology, &RIGHT));
        join.kind.streams(left, right, join.window()).to(without_nulls(&RESULTS));

        let (mut trial, retention) =
            (Trial::start(&topology, rng), reach[0] + reach[1] + join.grace);
        let (mut kept, mut clocks) = ([Vec::<Record>::new(), Vec::new()], [-1, -1]);
        let (mut unmatched, mut expected) = (Vec::<(usize, Record)>::new(), Vec::new());
        for value in 1..70 {
            let (side, key, time) = (rng.usize(..2), rng.i64(0..KEYS), trial.next_time(25));
            let (record, earlier_results) = ((key, value, time), expected.len());
            clocks[side] = clocks[side].max(time);
            let clock = clocks[0].max(clocks[1]);
            for &other in kept[1 - side].iter().filter(|it| it.2 > clocks[1 - side] - retention) {
                let (left, right) = if side == 0 { (record, other) } else { (other, record) };
                if let Some(result) = join.pair(left, right) {
                    expected.push(result);
                    unmatched.retain(|&(_, it)| it != other);
                }
            }
            if expected.len() == earlier_results && time + reach[side] < clock {
                expected.extend(join.alone(side, record));
            } else if expected.len() == earlier_results {
                unmatched.push((side, record));
            }
            kept[side].push(record);
            let due =
                unmatched.extract_if(.., |(side, it)| it.2 + reach[*side] + join.grace < clock);
            expected.extend(due.filter_map(|(side, record)| join.alone(side, record)));

            trial.take_turn(&[LEFT, RIGHT][side]);
            trial.send(&[LEFT, RIGHT][side], key, Some(value), time);
        }
        let found = read_timed(&mut trial.driver, &without_nulls(&RESULTS));
        assert_eq!(sorted(found), sorted(expected));
    });
}

#[test]
fn a_partition_that_races_ahead_costs_no_result_of_a_join_or_of_its_windows() {
    each_seed(20, |rng| {
        let (topology, join) = (Topology::new(), Join::covering(0, rng));
        let by_value = |topic| stream(&topology, topic).select_key(|_, value| value % KEYS);
        let (left, right) = (LEFT, RIGHT);
        let mut joined = join.kind.streams(by_value(&left), by_value(&right), join.window());
        joined.clone().to(without_nulls(&RESULTS));
        // In the join's own task, a window must itself wait for the records that come out alone.
        let mut grace = millis((join.reach[0].max(join.reach[1]) + join.grace + 1) as u64);
        if rng.bool() {
            (joined, grace) = (rekeyed(joined), millis(0));
        }
        let windows = joined.group_by_key().window(Tumbling::of(millis(10)).grace(grace));
        windows.count("windows").final_results().to(COUNTS);

        let mut driver = TestDriver::new(&topology).unwrap();
        let (mut sides, mut value) = ([Vec::new(), Vec::new()], 0);
        for (partition, side) in [(0, 0), (0, 1), (1, 1), (1, 0)] {
            let mut time = 0;
            for _ in 0..20 {
                (value, time) = (value + rng.i64(1..5), time + rng.i64(0..15));
                sides[side].push((value % KEYS, value, time));
                let record = TestRecord::new(0, Some(value)).at(time).partition(partition);
                driver.send_record(&[LEFT, RIGHT][side], record).unwrap();
            }
            if rng.bool() {
                driver.crash_and_wipe().unwrap();
            }
        }
        driver.finish().unwrap();

        let (results, mut counts) = (join.results(&sides), BTreeMap::new());
        assert_eq!(sorted(read_timed(&mut driver, &without_nulls(&RESULTS))), results);
        for (key, _, time) in results {
            *counts.entry(Windowed::new(key, time - time % 10)).or_insert(0) += 1;
        }
        assert_eq!(driver.counts().late, 0);
        assert_eq!(sorted(driver.read(&COUNTS).unwrap()), Vec::from_iter(counts));
    });
}
