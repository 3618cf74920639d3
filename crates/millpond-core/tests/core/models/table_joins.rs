//! Tables joined by key. What they come to depends on no order between their topics.

use millpond_core::testing::TestDriver;
use millpond_core::{Topic, Topology};

use super::source::{Follower, Keeps, Source, rows_by};
use super::trial::{Trial, each_seed};
use crate::sides::{KINDS, LEFT, RIGHT};

const VALUES: [i64; 5] = [1, 2, 3, 4, 5];

#[test]
fn a_chain_of_joins_matches_the_model() {
    each_seed(36, |rng| {
        let (topology, partitions) = (Topology::new(), rng.usize(1..4));
        let mut sources = [LEFT, RIGHT, Topic::new("third")]
            .map(|it| Source::new(it, Keeps::any(rng), partitions));
        let [left, right, third] = sources.each_ref().map(|it| it.table(&topology, rng));
        let (first, second) = (KINDS[rng.usize(..3)], KINDS[rng.usize(..3)]);
        let mut joined = first.tables(&left, &right.filter(|_, row| *row > 1));
        if rng.u8(..3) == 0 {
            joined = joined.materialize("joined");
        }
        let mut follower = Follower::of(&second.tables(&joined, &third));

        let builder = TestDriver::builder(&topology);
        let builder = sources.iter().fold(builder, |builder, it| it.create(builder, rng));
        let mut trial = Trial::of(builder, rng);
        for _ in 0..4 {
            for _ in 0..20 {
                let time = trial.next_time(20);
                sources[rng.usize(..3)].change(&mut trial, time, &VALUES, rng);
            }
            trial.wait(rng.u64(..20));
            let rows = rows_by(|key| {
                let [left, right, third] = sources.each_ref().map(|it| it.get(&trial, key, None));
                second.expected(first.expected(left, right.filter(|&row| row > 1)), third)
            });
            follower.expect(&mut trial.driver, &rows);
        }
    });
}

#[test]
fn two_sides_from_one_table_match_the_model_once_each_has_a_store() {
    each_seed(20, |rng| {
        let (topology, kind) = (Topology::new(), KINDS[rng.usize(..3)]);
        let mut source = Source::new(LEFT, Keeps::any(rng), rng.usize(1..4));
        let rows = source.table(&topology, rng);
        let high = rows.filter(|_, row| *row > 2).materialize("high");
        let odd = rows.materialize("copy").filter(|_, row| row % 2 == 1);
        let mut follower = Follower::of(&kind.tables(&odd, &high));

        let mut trial = Trial::of(source.create(TestDriver::builder(&topology), rng), rng);
        for _ in 0..60 {
            let time = trial.next_time(20);
            source.change(&mut trial, time, &VALUES, rng);
        }
        let rows = rows_by(|key| {
            let row = source.get(&trial, key, None);
            kind.expected(row.filter(|row| row % 2 == 1), row.filter(|&row| row > 2))
        });
        follower.expect(&mut trial.driver, &rows);
    });
}
