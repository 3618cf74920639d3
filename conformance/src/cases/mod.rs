//! The topologies. Each file has a twin under `java/`, with the same cases in the same order.

mod aggregations;
mod joins;
mod processors;
mod stateless;
mod tables;
mod windows;

use anyhow::{Context, Result};
use millpond::prelude::*;

use crate::Trial;
use crate::excuses::Excuse;
use crate::trial::Spans;

/// A key or a value, which may be null.
type Text = Option<String>;

type Rows = Table<Text, String>;

const LEFT: Topic<Text, Text> = Topic::new("left");
const RIGHT: Topic<Text, Text> = Topic::new("right");

const ALL: [&[Case]; 6] = [
    stateless::CASES,
    aggregations::CASES,
    windows::CASES,
    processors::CASES,
    tables::CASES,
    joins::CASES,
];

/// A topology that Java has too, under the same name.
#[derive(Debug)]
pub struct Case {
    /// Its name.
    pub name: &'static str,
    pub(crate) topics: &'static [&'static str],
    pub(crate) build: fn(&Topology, Spans),
    /// One of the [`restrictions`](crate::restrictions).
    pub(crate) restrict: fn(&mut Trial),
    pub(crate) excuses: &'static [Excuse],
    /// Whether it exists only to show a difference.
    differs: bool,
}

impl Case {
    /// Those that must agree with Java on any input.
    pub fn agreed() -> impl Iterator<Item = &'static Self> {
        ALL.into_iter().flatten().filter(|case| !case.differs)
    }

    pub(crate) fn named(name: &str) -> Result<&'static Self> {
        let mut all = ALL.into_iter().flatten();
        all.find(|case| case.name == name).with_context(|| format!("there is no case `{name}`"))
    }

    /// One that reads [`LEFT`].
    const fn unary(name: &'static str, build: fn(&Topology, Spans)) -> Self {
        Self { name, topics: &["left"], build, restrict: |_| {}, excuses: &[], differs: false }
    }

    /// One that reads [`LEFT`] and [`RIGHT`].
    const fn binary(name: &'static str, build: fn(&Topology, Spans)) -> Self {
        Self { topics: &["left", "right"], ..Self::unary(name, build) }
    }

    const fn restricted(self, restrict: fn(&mut Trial)) -> Self {
        Self { restrict, ..self }
    }

    const fn excusing(self, excuses: &'static [Excuse]) -> Self {
        Self { excuses, ..self }
    }

    const fn differing(self) -> Self {
        Self { differs: true, ..self }
    }
}

fn table(topology: &Topology, topic: &'static str) -> Rows {
    topology.table(Topic::new(topic), format!("{topic}-rows"))
}

fn versioned_table(topology: &Topology, topic: &'static str, spans: Spans) -> Rows {
    let store = Store::named(format!("{topic}-rows")).versioned(spans.size + spans.grace);
    topology.table(Topic::new(topic), store)
}

/// As Java prints it.
fn show(text: &Text) -> &str {
    text.as_deref().unwrap_or("null")
}

/// A value's first letter as a key, where `z` stands for null.
fn initial(value: &str) -> Text {
    value.get(..1).filter(|&initial| initial != "z").map(str::to_owned)
}

/// Adds a value to a list, so that an aggregate shows what went into it and in what order.
fn append(list: &mut String, value: Text) {
    list.extend(["+", show(&value)]);
}

fn concatenate(first: &mut Text, second: Text) {
    *first = Some(format!("{}+{}", show(first), show(&second)));
}

/// Writes each of a table's updates to a topic.
fn emit<K, V, Tags>(table: &Table<K, V>, topic: impl millpond::NameOr<Topic<K, Option<V>>, Tags>)
where
    K: Clone + 'static,
    V: Clone + 'static,
{
    table.to_stream(Emit::EveryUpdate).to(topic);
}
