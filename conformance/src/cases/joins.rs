//! Every join.

use millpond::JoinWindow;
use millpond::prelude::*;

use super::tables::{derive, regroup};
use super::{Case, LEFT, RIGHT, Rows, Text, emit, initial, table, versioned_table};
use crate::excuses::{self, Excuse};
use crate::restrictions;
use crate::trial::Spans;

const OF_INNER_JOINS: &[Excuse] = &[excuses::expired_join_writes, excuses::gaps_in_serial_numbers];
const OF_OUTER_JOINS: &[Excuse] = &[
    excuses::expired_join_writes,
    excuses::gaps_in_serial_numbers,
    excuses::timing_of_unmatched_records,
];

pub(super) const CASES: &[Case] = &[
    Case::binary("stream-table", |topology, _| stream_table(topology, &table(topology, "right"))),
    Case::binary("stream-derived-table", |topology, _| {
        stream_table(topology, &derive(&table(topology, "right")))
    }),
    Case::binary("stream-versioned-table", |topology, spans| {
        stream_table(topology, &versioned_table(topology, "right", spans))
    })
    .excusing(&[excuses::expired_versions]),
    Case::binary("stream-table-grace", |topology, spans| {
        let rows = versioned_table(topology, "right", spans).by_event_time();
        let joined = with_values(topology)
            .left_join(rows.grace("waiting-Buffer", spans.grace), |left, right| {
                pair(Some(&left), right.as_ref())
            });
        joined.to("out");
    })
    .restricted(restrictions::no_null_keys)
    .excusing(&[
        excuses::expired_versions,
        excuses::buffer_timestamps,
        excuses::gaps_in_serial_numbers,
    ]),
    Case::binary("stream-global", |topology, _| {
        let rows = topology.global_table(Topic::<Text, String>::new("right"), "right-rows");
        let (records, key_of) = (with_values(topology), |_: &Text, value: &String| initial(value));
        records.clone().join_global(&rows, key_of, |left, right| both(&left, &right)).to("inner");
        let joined = records
            .left_join_global(&rows, key_of, |left, right| pair(Some(&left), right.as_ref()));
        joined.to("left-joined");
    }),
    Case::binary("streams-inner", |topology, spans| {
        let joiner = |left: &Text, right: &Text| pair(left.as_ref(), right.as_ref());
        topology
            .stream(LEFT)
            .join_within(topology.stream(RIGHT), "joined", window(spans), joiner)
            .to("out");
    })
    .excusing(OF_INNER_JOINS),
    Case::binary("streams-left", |topology, spans| {
        let (left, right) = (topology.stream(LEFT), topology.stream(RIGHT));
        left.left_join_within(right, "joined", window(spans), |left, right| {
            pair_texts(Some(left), right)
        })
        .to("out");
    })
    .restricted(restrictions::no_partner_after_the_grace)
    .excusing(OF_OUTER_JOINS),
    Case::binary("streams-outer", |topology, spans| {
        let (left, right) = (topology.stream(LEFT), topology.stream(RIGHT));
        left.outer_join_within(right, "joined", window(spans), pair_texts).to("out");
    })
    .restricted(restrictions::no_partner_after_the_grace)
    .excusing(OF_OUTER_JOINS),
    Case::unary("streams-self", |topology, spans| {
        let records = with_values(topology);
        records.clone().join_within(records, "joined", window(spans), both).to("out");
    })
    .excusing(OF_INNER_JOINS),
    Case::binary("tables", |topology, _| tables(plain(topology))),
    Case::binary("derived-tables", |topology, _| tables(plain(topology).each_ref().map(derive))),
    Case::binary("versioned-tables", |topology, spans| tables(versioned(topology, spans)))
        .excusing(&[excuses::expired_versions]),
    Case::binary("tables-regrouped", |topology, _| {
        let [left, right] = plain(topology);
        regroup(&left.outer_join(&right, pair));
    }),
    Case::binary("foreign-key-inner", |topology, _| foreign_key(plain(topology))),
    Case::binary("foreign-key-left", |topology, _| {
        let [left, right] = plain(topology);
        emit(
            &left.left_join_on(&right, "joined", |_, value| initial(value).map(Some), with_left),
            "out",
        );
    }),
    Case::binary("foreign-key-versioned", |topology, spans| {
        foreign_key(versioned(topology, spans))
    })
    .excusing(&[excuses::expired_versions]),
];

/// Java's joins with a table drop a record with no value, whereas ours take the type they are given.
fn with_values(topology: &Topology) -> Stream<Text, String> {
    topology.stream(LEFT).filter_map(|_, value| value)
}

fn plain(topology: &Topology) -> [Rows; 2] {
    ["left", "right"].map(|topic| table(topology, topic))
}

fn versioned(topology: &Topology, spans: Spans) -> [Rows; 2] {
    ["left", "right"].map(|topic| versioned_table(topology, topic, spans))
}

fn stream_table(topology: &Topology, rows: &Rows) {
    let records = with_values(topology);
    records.clone().join(rows.by_event_time(), |left, right| both(&left, &right)).to("inner");
    let joined =
        records.left_join(rows.by_event_time(), |left, right| pair(Some(&left), right.as_ref()));
    joined.to("left-joined");
}

fn tables([left, right]: [Rows; 2]) {
    emit(&left.join(&right, both), "inner");
    emit(&left.left_join(&right, with_left), "left-joined");
    emit(&left.outer_join(&right, pair), "outer");
}

fn foreign_key([left, right]: [Rows; 2]) {
    emit(&left.join_on(&right, "joined", |_, value| initial(value).map(Some), both), "out");
}

fn window(spans: Spans) -> JoinWindow {
    JoinWindow::within(spans.size).before(spans.step).grace(spans.grace)
}

fn both<T: AsRef<str>>(left: &T, right: &T) -> String {
    pair(Some(left), Some(right))
}

fn with_left<T: AsRef<str>>(left: &T, right: Option<&T>) -> String {
    pair(Some(left), right)
}

fn pair<T: AsRef<str>>(left: Option<&T>, right: Option<&T>) -> String {
    [left, right].map(|side| side.map_or("null", T::as_ref)).join("&")
}

fn pair_texts(left: Option<&Text>, right: Option<&Text>) -> String {
    pair(left.and_then(Option::as_ref), right.and_then(Option::as_ref))
}
