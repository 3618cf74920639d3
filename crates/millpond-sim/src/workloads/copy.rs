//! A stateless copy, whose only record of progress is its offsets.

use millpond::prelude::*;

use super::{Expected, Input, Outcome, Updates, Workload, number};

#[derive(Debug)]
pub(super) struct Copy;

impl Workload for Copy {
    fn input(&self) -> &'static str {
        "originals"
    }

    fn outputs(&self) -> &'static [&'static str] {
        &["copies"]
    }

    fn build(&self, topology: &Topology) {
        topology.stream(Topic::<String, i64>::new(self.input())).to("copies");
    }

    fn model(&self, input: &[Input], _: i32) -> Vec<Expected> {
        let mut updates = Updates::new();
        for Input { key, id, .. } in input {
            updates.entry(key.clone()).or_default().push(Outcome { count: None, cause: Some(*id) });
        }
        let read = |bytes: &[u8]| Outcome { count: None, cause: Some(number(bytes)) };
        vec![Expected { topic: "copies".to_owned(), updates, may_merge: false, read }]
    }
}
