//! A count through a repartition, written both as every update and as a table.

use millpond::prelude::*;

use super::{Expected, Input, Outcome, Updates, Workload, changelog, number};

#[derive(Debug)]
pub(super) struct Count;

impl Workload for Count {
    fn input(&self) -> &'static str {
        "lines"
    }

    fn outputs(&self) -> &'static [&'static str] {
        &["every-count", "latest-counts"]
    }

    fn build(&self, topology: &Topology) {
        let counts = topology
            .stream(Topic::<String, i64>::new(self.input()))
            .flat_map(|key, id| words(&key, id).map(|word| (word, id)))
            .group_by_key()
            .count("counts");
        counts.to("latest-counts");
        counts.to_stream(Emit::EveryUpdate).filter_map(|_, count| count).to("every-count");
    }

    fn model(&self, input: &[Input], _: i32) -> Vec<Expected> {
        let mut updates = Updates::new();
        for word in input.iter().flat_map(|record| words(&record.key, record.id)) {
            let counts = updates.entry(word).or_default();
            counts.push(Outcome { count: Some(counts.len() as i64 + 1), cause: None });
        }
        let read = |bytes: &[u8]| Outcome { count: Some(number(bytes)), cause: None };
        let expect =
            |topic, may_merge| Expected { topic, updates: updates.clone(), may_merge, read };
        vec![
            expect("every-count".to_owned(), false),
            expect("latest-counts".to_owned(), true),
            expect(changelog("counts"), true),
        ]
    }
}

/// The second word comes from every partition.
fn words(key: &str, id: i64) -> [String; 2] {
    [key.to_uppercase(), format!("w{}", id % 5)]
}
