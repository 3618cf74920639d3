//! Gives each record the next number of its key, so stale state shows in the very next result.

use millpond::prelude::*;

use super::{Expected, Input, Outcome, Updates, Workload, changelog};

#[derive(Debug)]
pub(super) struct Number;

impl Workload for Number {
    fn input(&self) -> &'static str {
        "tickets"
    }

    fn outputs(&self) -> &'static [&'static str] {
        &["numbered"]
    }

    fn build(&self, topology: &Topology) {
        let give_next = |last: &mut String, id| {
            *last = format!("{}:{id}", read(last.as_bytes()).count.unwrap_or(0) + 1);
        };
        topology
            .stream(Topic::<String, i64>::new(self.input()))
            .group_by_key()
            .aggregate("numbers", String::new, give_next)
            .to_stream(Emit::EveryUpdate)
            .filter_map(|_, numbered| numbered)
            .to("numbered");
    }

    fn model(&self, input: &[Input], _: i32) -> Vec<Expected> {
        let mut updates = Updates::new();
        for Input { key, id, .. } in input {
            let numbered = updates.entry(key.clone()).or_default();
            numbered.push(Outcome { count: Some(numbered.len() as i64 + 1), cause: Some(*id) });
        }
        let expect =
            |topic, may_merge| Expected { topic, updates: updates.clone(), may_merge, read };
        vec![expect("numbered".to_owned(), false), expect(changelog("numbers"), true)]
    }
}

/// Reads `number:id`.
pub(super) fn read(bytes: &[u8]) -> Outcome {
    let text = String::from_utf8_lossy(bytes);
    let mut fields = text.split(':').map(|field| field.parse().ok());
    Outcome { count: fields.next().flatten(), cause: fields.next().flatten() }
}
