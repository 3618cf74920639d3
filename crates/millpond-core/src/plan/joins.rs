//! What joins make of a plan's inputs: which must match, and which wait for which.

use std::sync::Arc;

use super::compile::clocks_upstream_of;
use super::{Plan, SubTopology, names};
use crate::TopologyError;
use crate::topology::JoinUse;
use crate::topology::graph::{Graph, NodeId};

/// Tells the inputs of a sub-topology about the joins among its `nodes`.
pub(super) fn connect(
    graph: &Graph,
    application_id: &str,
    nodes: &[NodeId],
    sub: &mut SubTopology,
) {
    for JoinUse { sides, loads_first, .. } in
        graph.joins.iter().filter(|it| nodes.contains(&it.sides[0]))
    {
        let [first, second] = sides.map(|side| topics_behind(graph, application_id, side));
        // After `assume_partitioned`, the keys in a topic are not those that are joined.
        let mut upstream = sides.iter().flat_map(|&side| graph.upstream_of(side));
        let keeps_keys = upstream.all(|node| !graph.nodes[node].changes_keys)
            // If just one side's topics have windows in their keys, no key is in both.
            && graph.has_windows(sides[0]) == graph.has_windows(sides[1]);
        let all = [&first[..], &second].concat();
        let tables = (0..sub.inputs.len()).filter(|&at| second.contains(&sub.inputs[at].topic));
        let tables: Vec<_> = tables.filter(|_| *loads_first).collect();
        for input in sub.inputs.iter_mut().filter(|input| all.contains(&input.topic)) {
            if keeps_keys {
                input.partners.extend(all.iter().filter(|&it| *it != input.topic).cloned());
            }
            if first.contains(&input.topic) {
                input.waits_for.extend(&tables);
            }
        }
        let clocks = clocks_upstream_of(graph, sides[0]);
        for timeline in sub.timelines.iter_mut().filter(|it| clocks.contains(&it.name)) {
            timeline.waits_for_tables |= loads_first;
        }
        sub.joined.push(all);
    }
}

/// A stream that waits for a table must not be what that table waits for.
pub(super) fn check_waits(
    graph: &Graph,
    application_id: &str,
    plan: &Plan,
) -> Result<(), TopologyError> {
    let needs = |topic: &Arc<str>| {
        let links = plan.links.iter().filter(|link| link.topic == *topic);
        let mut needed: Vec<_> =
            links.flat_map(|it| &it.writers).flat_map(|it| it.fed_by.clone()).collect();
        for sub in &plan.sub_topologies {
            let tables =
                sub.inputs.iter().filter(|it| it.topic == *topic).flat_map(|it| &it.waits_for);
            needed.extend(tables.map(|&table| Arc::clone(&sub.inputs[table].topic)));
        }
        needed
    };
    for JoinUse { sides, location, .. } in graph.joins.iter().filter(|join| join.loads_first) {
        let [streams, mut pending] = sides.map(|side| topics_behind(graph, application_id, side));
        let mut seen = Vec::new();
        while let Some(topic) = pending.pop() {
            if streams.contains(&topic) {
                let message = format!(
                    "this table cannot be loaded first, because loading it takes reading `{topic}`, \
                     which would be waiting for it. Use `by_event_time()`"
                );
                return Err(TopologyError::at(location, message));
            } else if !seen.contains(&topic) {
                pending.extend(needs(&topic));
                seen.push(topic);
            }
        }
    }
    Ok(())
}

pub(super) fn topics_behind(graph: &Graph, application_id: &str, node: NodeId) -> Vec<Arc<str>> {
    let topics = graph.topics_upstream_of(node).into_iter();
    topics.map(|topic| names::topic(application_id, topic).into()).collect()
}
