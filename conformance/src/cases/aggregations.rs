//! Aggregations with no windows.

use super::{Case, LEFT, RIGHT, Text, append, concatenate, emit, initial, show};
use crate::excuses;

pub(super) const CASES: &[Case] = &[
    Case::unary("aggregations", |topology, _| {
        let groups = topology.stream(LEFT).group_by_key();
        emit(&groups.clone().count("counts"), "counted");
        emit(&groups.clone().reduce("reductions", concatenate), "reduced");
        let add_or_delete = |list: &mut Text, value: Text| match initial(show(&value)) {
            Some(_) => concatenate(list, value),
            None => *list = None,
        };
        emit(&groups.aggregate("lists", || Some("0".to_owned()), add_or_delete), "aggregated");
    }),
    Case::unary("regrouped-count", |topology, _| {
        let groups = topology.stream(LEFT).group_by(|_, value| initial(show(value)));
        groups.count("counts").to("out");
    }),
    Case::binary("cogroup", |topology, _| {
        let lefts = topology.stream(LEFT).group_by_key().cogroup(String::new, append);
        let both = lefts.and(topology.stream(RIGHT).group_by_key(), append_capitals);
        emit(&both.aggregate("lists"), "out");
    }),
    Case::unary("suppress", |topology, spans| {
        let lists = topology.stream(LEFT).group_by_key().reduce("lists", concatenate);
        emit(&lists.suppress("waiting-store", spans.size), "out");
    })
    .excusing(&[excuses::buffer_timestamps]),
    Case::unary("suppress-after-aggregate", |topology, spans| {
        let lists = topology.stream(LEFT).group_by_key().aggregate("lists", String::new, append);
        emit(&lists.suppress("waiting-store", spans.size), "out");
    })
    .differing(),
];

pub(super) fn append_capitals(list: &mut String, value: Text) {
    append(list, value.map(|value| value.to_uppercase()));
}
