//! Rows change while answers are on their way, and the result must come right all the same.

use millpond_core::Topology;
use millpond_core::testing::TestDriver;

use super::source::{Follower, Keeps, Source, rows_by};
use super::trial::{Trial, each_seed};
use crate::sides::{KINDS, LEFT, RIGHT, foreign_key};

/// Few, so that a row often goes back to a value that it had. No row has the key 9.
const VALUES: [i64; 8] = [10, 20, 1, 11, 2, 3, 9, 19];

#[test]
fn a_foreign_key_join_matches_the_model() {
    each_seed(36, |rng| {
        let (topology, kind) = (Topology::new(), KINDS[rng.usize(..2)]);
        let mut sources = Vec::from(
            [LEFT, RIGHT].map(|topic| Source::new(topic, Keeps::any(rng), rng.usize(1..4))),
        );
        // With one source, a table is joined with itself.
        sources.truncate(if rng.u8(..4) == 0 { 1 } else { 2 });
        let tables: Vec<_> = sources.iter().map(|it| it.table(&topology, rng)).collect();
        let last = tables.len() - 1;
        let joined = kind.by_foreign_key(&tables[0], &tables[last]);
        let mut follower = Follower::of(&joined.materialize("joined"));

        let builder = TestDriver::builder(&topology);
        let builder = sources.iter().fold(builder, |builder, it| it.create(builder, rng));
        let mut trial = Trial::of(builder, rng);
        for _ in 0..5 {
            for _ in 0..14 {
                let time = trial.next_time(20);
                sources[rng.usize(..=last)].change(&mut trial, time, &VALUES, rng);
            }
            trial.wait(rng.u64(..10));
            let rows = rows_by(|key| {
                let left = sources[0].get(&trial, key, None)?;
                let right = foreign_key(left).and_then(|it| sources[last].get(&trial, it, None));
                kind.expected(Some(left), right)
            });
            follower.expect(&mut trial.driver, &rows);
        }
    });
}
