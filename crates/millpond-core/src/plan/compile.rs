use std::any::Any;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use super::wiring::Draft;
use super::{OutputPlan, Plan, SubTopology, Wiring, check_name, names};
use crate::TopologyError;
use crate::topology::graph::{Graph, Node, NodeId, Role, TopicRef};

impl Plan {
    pub(crate) fn compile(graph: &Graph, application_id: &str) -> Result<Self, TopologyError> {
        if let Some(mistake) = &graph.first_mistake {
            return Err(mistake.clone());
        }
        if graph.nodes.is_empty() {
            return Err(TopologyError::new(
                "the topology is empty: begin with `topology.stream(..)`",
            ));
        }
        check_name("an application", application_id).map_err(TopologyError::new)?;
        check_names(graph, application_id)?;

        let mut outputs = Vec::new();
        let mut sub_topologies = Vec::new();
        for nodes in graph.sub_topologies() {
            sub_topologies.push(Arc::new(build(graph, application_id, &nodes, &mut outputs)?));
        }
        let describe = |node: &Node| format!("`{}` at {}", node.operator, node.location);
        Ok(Self { sub_topologies, outputs, steps: graph.nodes.iter().map(describe).collect() })
    }
}

/// Makes the steps of one sub-topology, last first, since each holds those that follow it.
fn build(
    graph: &Graph,
    application_id: &str,
    nodes: &[NodeId],
    outputs: &mut Vec<OutputPlan>,
) -> Result<SubTopology, TopologyError> {
    let mut built = BTreeMap::<NodeId, Box<dyn Any>>::new();
    let mut draft = Draft::default();
    for &node in nodes.iter().rev() {
        let draft = &mut draft;
        let mut wiring =
            Wiring { graph, application_id, nodes, node, built: &built, draft, outputs };
        let step = (graph.nodes[node].build)(&mut wiring)?;
        built.insert(node, step);
    }
    Ok(draft.finish())
}

/// Every name must be legal, and every internal topic must have one owner.
fn check_names(graph: &Graph, application_id: &str) -> Result<(), TopologyError> {
    let mut users = BTreeMap::<String, (&Node, bool)>::new();
    let mut stores = BTreeMap::new();
    for node in &graph.nodes {
        let (what, name, topic, owned) = match &node.role {
            Role::Source(TopicRef::User(name)) | Role::Sink(TopicRef::User(name)) => {
                ("a topic", name, name.clone(), false)
            }
            Role::Sink(topic @ TopicRef::Repartition { base, partitions }) => {
                if partitions.is_some_and(|count| count < 1) {
                    let message = "a repartition topic needs at least one partition";
                    return Err(TopologyError::at(node.location, message));
                }
                ("a store or a repartition", base, names::topic(application_id, topic), true)
            }
            Role::Stateful { store, .. } => {
                ("a store", store, names::changelog(application_id, store), true)
            }
            Role::Source(TopicRef::Repartition { .. }) | Role::Inner => continue,
        };
        check_name(what, name)
            .and_then(|()| check_name("a topic", &topic))
            .map_err(|message| TopologyError::at(node.location, message))?;
        // Stores become directories, and some file systems ignore case.
        let is_store = matches!(node.role, Role::Stateful { .. });
        if is_store && let Some(first) = stores.insert(name.to_ascii_lowercase(), node.location) {
            let message =
                format!("the name `{name}` is taken by the store at {first}; choose another");
            return Err(TopologyError::at(node.location, message));
        }
        match users.entry(topic) {
            Entry::Vacant(entry) => {
                entry.insert((node, owned));
            }
            Entry::Occupied(entry) if owned || entry.get().1 => {
                let (topic, (first, _)) = (entry.key(), entry.get());
                let message = format!(
                    "the name `{name}` is taken: the step at {} also uses the internal topic \
                     `{topic}`. Give one of them another name",
                    first.location
                );
                return Err(TopologyError::at(node.location, message));
            }
            Entry::Occupied(_) => {}
        }
    }
    Ok(())
}
