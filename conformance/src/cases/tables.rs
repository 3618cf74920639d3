//! Tables, and the steps on one table.

use super::{Case, LEFT, RIGHT, Rows, Text, emit, initial, show, table, versioned_table};
use crate::excuses;

pub(super) const CASES: &[Case] = &[
    Case::unary("table-steps", |topology, _| steps(&table(topology, "left"))),
    Case::unary("versioned-table-steps", |topology, spans| {
        steps(&versioned_table(topology, "left", spans))
    })
    .excusing(&[excuses::expired_versions]),
    Case::unary("table-materialized", |topology, _| {
        let rows = table(topology, "left");
        emit(&rows.filter(keeps).materialize("kept"), "filtered");
        emit(&rows.map_values(capitals).materialize("capitals"), "mapped");
        let describe =
            |key: &Text, value: Text| value.map(|value| format!("{}={value}", show(key)));
        let described = rows
            .transform_values("described", (), move |key, value, (), _| Ok(describe(key, value)));
        emit(&described, "transformed");
    }),
    Case::binary("to-table", |topology, _| {
        emit(&topology.stream(LEFT).to_table_with_deletions("rows"), "same-keys");
        let moved = topology.stream(RIGHT).select_key(|key, _| key.as_deref().and_then(initial));
        emit(&moved.to_table_with_deletions("moved"), "new-keys");
    }),
    Case::unary("table-regrouped", |topology, _| regroup(&table(topology, "left"))),
    Case::unary("versioned-table-regrouped", |topology, spans| {
        regroup(&versioned_table(topology, "left", spans))
    })
    .excusing(&[excuses::expired_versions]),
    Case::unary("derived-table-regrouped", |topology, _| {
        regroup(&derive(&table(topology, "left")))
    }),
    Case::unary("table-suppressed", |topology, spans| {
        emit(&table(topology, "left").suppress("waiting-store", spans.size), "out");
    })
    .excusing(&[excuses::buffer_timestamps]),
];

pub(super) fn derive(rows: &Rows) -> Rows {
    rows.filter(keeps).map_values(|_, value| format!("{value}x"))
}

/// Each aggregate lists what was added and taken away, in order.
pub(super) fn regroup(rows: &Rows) {
    let groups = || rows.group_by(|key, value| (initial(value), format!("{}{value}", show(key))));
    let add = |list: &mut String, value: String| list.extend(["+", &value]);
    let subtract = |list: &mut String, value: String| list.extend(["-", &value]);
    emit(&groups().count("counts"), "counted");
    emit(&groups().reduce("reductions", add, subtract), "reduced");
    emit(&groups().aggregate("lists", String::new, add, subtract), "aggregated");
}

fn steps(rows: &Rows) {
    emit(rows, "updates");
    emit(&rows.filter(keeps), "filtered");
    emit(&rows.map_values(capitals), "mapped");
}

fn keeps(_: &Text, value: &impl AsRef<str>) -> bool {
    !value.as_ref().starts_with('c')
}

fn capitals(_: &Text, value: &impl AsRef<str>) -> String {
    value.as_ref().to_uppercase()
}
