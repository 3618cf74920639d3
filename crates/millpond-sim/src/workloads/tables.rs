//! Tables that are joined or regrouped. Their updates depend on the interleaving, but their rows at
//! rest do not.

use std::collections::BTreeMap;

use millpond::prelude::*;

use super::{Expected, FinalRows, Input, Side, Workload, latest};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Tables {
    OuterJoin,
    /// A left join.
    ForeignKey,
    Regrouped,
}

impl Tables {
    /// The inputs, and then the output.
    fn topics(self) -> &'static [&'static str] {
        match self {
            Self::OuterJoin => &["prices", "stock", "stock-values"],
            Self::ForeignKey => &["tracks", "albums", "titles"],
            Self::Regrouped => &["balances", "balances-by-branch"],
        }
    }
}

impl Workload for Tables {
    fn input(&self) -> &'static str {
        self.topics()[0]
    }

    fn side(&self) -> Option<Side> {
        (*self != Self::Regrouped).then(|| Side { topic: self.topics()[1], is_preloaded: false })
    }

    /// The other input, if there is one, has a changelog.
    fn compacted(&self) -> Option<&'static str> {
        Some(self.topics()[self.topics().len() - 2])
    }

    fn outputs(&self) -> &'static [&'static str] {
        &self.topics()[self.topics().len() - 1..]
    }

    fn build(&self, topology: &Topology) {
        let read = |name: &'static str| {
            topology.table(Topic::<String, i64>::new(name), name).filter(|_, id| is_row(*id))
        };
        let (left, output) = (read(self.input()), self.outputs()[0]);
        let results = match *self {
            Self::OuterJoin => left.outer_join(&read(self.topics()[1]), |left, right| {
                pair(left.copied(), right.copied())
            }),
            Self::ForeignKey => {
                let left = left.materialize(&*format!("{output}-left"));
                let right = read(self.topics()[1]).materialize(&*format!("{output}-right"));
                let key_of = |_: &String, id: &i64| foreign_key(*id);
                left.left_join_on(&right, output, key_of, |l, r| pair(Some(*l), r.copied()))
            }
            Self::Regrouped => left
                .group_by(|_, id| (group(*id), *id))
                .reduce("branches", |sum, id| *sum += id, |sum, id| *sum -= id)
                .filter(|_, sum| *sum != 0),
        };
        results.to(output);
    }

    fn model(&self, _: &[Input], _: i32) -> Vec<Expected> {
        Vec::new()
    }

    fn final_rows(&self, input: &[Input]) -> Option<FinalRows> {
        let [mut left, mut right] = [false, true].map(|is_side| latest(input, is_side));
        [&mut left, &mut right].into_iter().for_each(|rows| rows.retain(|_, id| is_row(*id)));
        let mut rows = BTreeMap::new();
        match *self {
            Self::OuterJoin => {
                rows.extend(left.keys().chain(right.keys()).map(|key| {
                    (key.clone(), pair(left.get(key).copied(), right.get(key).copied()))
                }))
            }
            Self::ForeignKey => {
                for (key, id) in left {
                    let row = foreign_key(id).and_then(|key| right.get(&key).copied());
                    rows.insert(key, pair(Some(id), row));
                }
            }
            Self::Regrouped => {
                left.into_values().for_each(|id| *rows.entry(group(id)).or_default() += id)
            }
        }
        Some(FinalRows { topic: self.outputs()[0], rows, needs_touch: false })
    }

    fn is_changed_by_repeats(&self) -> bool {
        *self == Self::Regrouped
    }
}

/// Any other record deletes its key's row.
fn is_row(id: i64) -> bool {
    id % 5 != 0
}

fn foreign_key(id: i64) -> Option<String> {
    (id % 7 != 0).then(|| format!("k{}", id % 4))
}

fn group(id: i64) -> String {
    format!("g{}", id % 3)
}

/// Both ids can be read from its digits.
fn pair(left: Option<i64>, right: Option<i64>) -> i64 {
    left.unwrap_or(0) * 1_000_000 + right.unwrap_or(0)
}
