//! The topics and the joins that the tests of tables share.

use millpond_core::{JoinWindow, JoinedTable, Stream, Table, Topic, Topology};

/// Numbers by numbers, in which `None` is null.
pub(crate) type Rows = Topic<i64, Option<i64>>;
pub(crate) type Numbers = Table<i64, i64>;

pub(crate) const LEFT: Rows = Topic::new("left");
pub(crate) const RIGHT: Rows = Topic::new("right");
pub(crate) const RESULTS: Rows = Topic::new("results");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Inner,
    Left,
    Outer,
}

pub(crate) const KINDS: [Kind; 3] = [Kind::Inner, Kind::Left, Kind::Outer];

/// A result that shows both sides, as in `7_002`. A missing side is zero.
pub(crate) fn pair(left: Option<i64>, right: Option<i64>) -> i64 {
    left.unwrap_or(0) * 1000 + right.unwrap_or(0)
}

pub(crate) fn without_nulls(topic: &Rows) -> Topic<i64, i64> {
    Topic::named(topic.name())
}

/// Its store has its topic's name.
pub(crate) fn table(topology: &Topology, topic: &Rows) -> Numbers {
    topology.table(without_nulls(topic), topic.name())
}

pub(crate) fn stream(topology: &Topology, topic: &Rows) -> Stream<i64, i64> {
    topology.stream(without_nulls(topic))
}

/// Gives each record its own key again, so that it counts as changed.
pub(crate) fn rekeyed<V: 'static>(stream: Stream<i64, V>) -> Stream<i64, V> {
    stream.select_key(|&key, _| key)
}

/// The last digit of a row, unless that is zero.
pub(crate) fn foreign_key(row: i64) -> Option<i64> {
    Some(row % 10).filter(|&key| key != 0)
}

impl Kind {
    /// What this kind of join makes of two sides.
    pub(crate) fn expected(self, left: Option<i64>, right: Option<i64>) -> Option<i64> {
        let has_result = match self {
            Self::Inner => left.is_some() && right.is_some(),
            Self::Left => left.is_some(),
            Self::Outer => left.is_some() || right.is_some(),
        };
        has_result.then(|| pair(left, right))
    }

    pub(crate) fn tables(self, left: &Numbers, right: &Numbers) -> Numbers {
        match self {
            Self::Inner => left.join(right, |&l, &r| pair(Some(l), Some(r))),
            Self::Left => left.left_join(right, |&l, r| pair(Some(l), r.copied())),
            Self::Outer => left.outer_join(right, |l, r| pair(l.copied(), r.copied())),
        }
    }

    pub(crate) fn by_foreign_key(self, left: &Numbers, right: &Numbers) -> Numbers {
        let key_of = |_: &i64, row: &i64| foreign_key(*row);
        match self {
            Self::Inner => left.join_on(right, "on", key_of, |&l, &r| pair(Some(l), Some(r))),
            _ => left.left_join_on(right, "on", key_of, |&l, r| pair(Some(l), r.copied())),
        }
    }

    pub(crate) fn look_up(
        self,
        stream: Stream<i64, i64>,
        table: JoinedTable<i64, i64, i64>,
    ) -> Stream<i64, i64> {
        match self {
            Self::Inner => stream.join(table, |l, r| pair(Some(l), Some(r))),
            _ => stream.left_join(table, |l, r| pair(Some(l), r)),
        }
    }

    pub(crate) fn streams(
        self,
        left: Stream<i64, i64>,
        right: Stream<i64, i64>,
        window: impl Into<JoinWindow>,
    ) -> Stream<i64, i64> {
        match self {
            Self::Inner => left.join_within(right, "near", window, |&l, &r| pair(Some(l), Some(r))),
            Self::Left => {
                left.left_join_within(right, "near", window, |&l, r| pair(Some(l), r.copied()))
            }
            Self::Outer => {
                left.outer_join_within(right, "near", window, |l, r| pair(l.copied(), r.copied()))
            }
        }
    }
}
