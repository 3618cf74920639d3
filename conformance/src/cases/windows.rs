//! Aggregations by window and by session.

use millpond::prelude::*;
use millpond::{Cogrouped, Windows};

use super::aggregations::append_capitals;
use super::{Case, LEFT, RIGHT, Text, append, concatenate, emit};
use crate::trial::Spans;
use crate::{excuses, restrictions};

pub(super) const CASES: &[Case] = &[
    Case::unary("tumbling", |topology, spans| updates(topology, tumbling(spans))),
    Case::unary("hopping", |topology, spans| updates(topology, hopping(spans))),
    Case::unary("sliding", |topology, spans| updates(topology, sliding(spans)))
        .restricted(restrictions::nothing_follows_a_partly_late_record)
        .excusing(&[excuses::repeated_updates]),
    Case::unary("sessions", |topology, spans| {
        let groups = topology.stream(LEFT).group_by_key();
        emit(&groups.clone().sessions(sessions(spans)).count("counts"), "counted");
        emit(&groups.sessions(sessions(spans)).reduce("reductions", concatenate), "reduced");
        emit(&session_lists(topology, spans), "out");
    })
    .excusing(&[excuses::session_timestamps]),
    Case::unary("hopping-on-close", |topology, spans| finals(topology, hopping(spans))),
    Case::unary("hopping-suppressed", |topology, spans| finals(topology, hopping(spans))),
    Case::unary("sliding-on-close", |topology, spans| finals(topology, sliding(spans)))
        .restricted(restrictions::nothing_follows_a_partly_late_record),
    Case::unary("sessions-on-close", |topology, spans| {
        session_lists(topology, spans).final_results().to("out");
    })
    .excusing(&[excuses::session_timestamps, excuses::order_of_final_sessions]),
    Case::unary("tumbling-on-close-default-retention", |topology, spans| {
        finals(topology, tumbling(spans))
    })
    .differing(),
    Case::unary("sliding-default-retention", |topology, spans| {
        let groups = topology.stream(LEFT).group_by_key().window(sliding(spans));
        emit(&groups.aggregate("lists", String::new, append), "out");
    })
    .differing(),
    Case::unary("sessions-default-retention", |topology, spans| {
        emit(&session_lists(topology, spans), "out")
    })
    .differing(),
    Case::unary("sessions-long-retention", |topology, spans| {
        let sessions = sessions(spans).retention(days(1));
        let groups = topology.stream(LEFT).group_by_key().sessions(sessions);
        emit(&groups.aggregate("lists", String::new, append, merge), "out");
    })
    .differing(),
    Case::binary("hopping-cogroup", |topology, spans| {
        emit(&cogroup(topology).window(hopping(spans)).aggregate("lists"), "out");
    })
    .restricted(restrictions::nothing_late),
    Case::binary("sliding-cogroup", |topology, spans| {
        emit(&cogroup(topology).window(sliding(spans)).aggregate("lists"), "out");
    })
    .restricted(restrictions::nothing_late)
    .excusing(&[excuses::repeated_updates]),
    Case::binary("sessions-cogroup", |topology, spans| {
        emit(&cogroup(topology).sessions(sessions(spans)).aggregate("lists", merge), "out");
    })
    .restricted(restrictions::nothing_late)
    .excusing(&[excuses::session_timestamps]),
];

fn tumbling(spans: Spans) -> Windows {
    Tumbling::of(spans.size).grace(spans.grace)
}

fn hopping(spans: Spans) -> Windows {
    Hopping::of(spans.size, spans.step).grace(spans.grace)
}

fn sliding(spans: Spans) -> Windows {
    Sliding::of(spans.size).grace(spans.grace)
}

fn sessions(spans: Spans) -> Sessions {
    Sessions::with_gap(spans.size).grace(spans.grace)
}

fn updates(topology: &Topology, windows: Windows) {
    let groups = topology.stream(LEFT).group_by_key();
    emit(&groups.clone().window(windows).count("counts"), "counted");
    emit(&groups.clone().window(windows).reduce("reductions", concatenate), "reduced");
    emit(&groups.window(windows).aggregate("lists", String::new, append), "aggregated");
}

fn finals(topology: &Topology, windows: Windows) {
    let groups = topology.stream(LEFT).group_by_key().window(windows);
    groups.aggregate("lists", String::new, append).final_results().to("out");
}

fn session_lists(topology: &Topology, spans: Spans) -> Table<Session<Text>, String> {
    let groups = topology.stream(LEFT).group_by_key().sessions(sessions(spans));
    groups.aggregate("lists", String::new, append, merge)
}

fn cogroup(topology: &Topology) -> Cogrouped<Text, String> {
    let lefts = topology.stream(LEFT).group_by_key().cogroup(String::new, append);
    lefts.and(topology.stream(RIGHT).group_by_key(), append_capitals)
}

fn merge(list: &mut String, other: String) {
    list.extend(["/", &other]);
}
