use std::any::Any;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::panic::Location;
use std::sync::Arc;

use super::wiring::Draft;
use super::{OutputPlan, Plan, SubTopology, Wiring, check_name, joins, names};
use crate::TopologyError;
use crate::store::Format;
use crate::time::{Link, Writer};
use crate::topology::graph::{GlobalUse, Graph, Node, NodeId, Role, StoreUse, TopicRef};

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
        graph.check_edges()?;
        check_names(graph, application_id)?;

        let mut outputs = Vec::new();
        let mut sub_topologies = Vec::new();
        let groups = graph.sub_topologies();
        for nodes in &groups {
            let mut sub = build(graph, application_id, nodes, &mut outputs)?;
            joins::connect(graph, application_id, nodes, &mut sub);
            note_reads_by_key(graph, application_id, nodes, &mut sub);
            sub_topologies.push(Arc::new(sub));
        }
        let mut links = Vec::new();
        for (_, topic) in graph.sinks() {
            add_link(graph, application_id, &groups, topic, &mut links);
        }
        let describe = |node: &Node| format!("`{}` at {}", node.operator, node.location);
        let steps = graph.nodes.iter().map(describe).collect();
        let globals = graph
            .globals
            .iter()
            .map(|it| (it.build)().map_err(|why| TopologyError::at(it.location, why)));
        let plan = Self {
            sub_topologies,
            outputs,
            globals: globals.collect::<Result<_, _>>()?,
            links,
            steps,
        };
        joins::check_waits(graph, application_id, &plan)?;
        Ok(plan)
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
    draft.finish()
}

/// Adds a topic if it is a link, after the links that feed it.
fn add_link(
    graph: &Graph,
    application_id: &str,
    groups: &[Vec<NodeId>],
    topic: &TopicRef,
    links: &mut Vec<Link>,
) {
    let full_name = |topic| Arc::from(names::topic(application_id, topic));
    if !graph.is_link(topic) || links.iter().any(|link| link.topic == full_name(topic)) {
        return;
    }
    let mut writers = Vec::new();
    for (sink, _) in graph.sinks().filter(|&(_, written)| written == topic) {
        let fed_by = graph.topics_upstream_of(sink);
        fed_by.iter().for_each(|topic| add_link(graph, application_id, groups, topic, links));
        let clocks = clocks_upstream_of(graph, sink);
        let sub = groups.iter().position(|nodes| nodes.contains(&sink)).expect("all are grouped");
        writers.push(Writer { sub, fed_by: fed_by.into_iter().map(full_name).collect(), clocks });
    }
    links.push(Link {
        topic: full_name(topic),
        leads_to_clock: graph.leads_to_clock(topic),
        writers,
    });
}

/// The names that the clocks of a node, and of those before it, would have.
pub(super) fn clocks_upstream_of(graph: &Graph, node: NodeId) -> Vec<String> {
    let mut clocks = Vec::new();
    for node in graph.upstream_of(node) {
        if let Role::Stateful { stores, processor } = &graph.nodes[node].role {
            clocks.extend(stores.iter().map(|store| store.name.clone()));
            clocks.extend(processor.iter().map(|it| names::punctuation_clock(&it.name)));
        }
    }
    clocks
}

/// A new key goes through a topic before it meets a store, so a store is mostly read by the keys of
/// an input. This is only a hint: a wrong guess costs a little time.
fn note_reads_by_key(graph: &Graph, application_id: &str, nodes: &[NodeId], sub: &mut SubTopology) {
    for &id in nodes {
        let node = &graph.nodes[id];
        for store in node.role.stores() {
            let (index, _) = graph.store_among(nodes, &store.name);
            let plan = &sub.stores[index];
            if matches!(plan.store.format, Format::Windows(_)) {
                continue;
            }
            // A table's own topic only writes its rows.
            let readers = node.borrowers.iter().chain(plan.own_topic.is_none().then_some(&id));
            let topics: Vec<_> =
                readers.flat_map(|&it| joins::topics_behind(graph, application_id, it)).collect();
            for input in sub.inputs.iter_mut().filter(|it| topics.contains(&it.topic)) {
                if !input.reads_by_key.contains(&index) {
                    input.reads_by_key.push(index);
                }
            }
        }
    }
}

/// Every name must be legal, and every internal topic must have one owner.
fn check_names(graph: &Graph, application_id: &str) -> Result<(), TopologyError> {
    let mut names = Names::default();
    for node in &graph.nodes {
        names.take(node, application_id).map_err(|it| TopologyError::at(node.location, it))?;
    }
    let mut taken_names: BTreeMap<_, _> =
        names.stores.into_iter().map(|(it, (node, _))| (it, node.location)).collect();
    for GlobalUse { name, topic, location, .. } in &graph.globals {
        let first = taken_names.insert(name.to_ascii_lowercase(), location);
        check_name("a store", name)
            .and_then(|()| check_name("a topic", topic))
            .and_then(|()| first.map_or(Ok(()), |first| Err(taken(name, "store", first))))
            .map_err(|message| TopologyError::at(location, message))?;
    }
    Ok(())
}

#[derive(Default)]
struct Names<'a> {
    /// Each topic's first user, and whether that owns it.
    topics: BTreeMap<String, (&'a Node, bool)>,
    stores: BTreeMap<String, (&'a Node, &'a StoreUse)>,
    processors: BTreeMap<&'a str, &'a Node>,
}

impl<'a> Names<'a> {
    fn take(&mut self, node: &'a Node, application_id: &str) -> Result<(), String> {
        match &node.role {
            Role::Source(TopicRef::User(name)) | Role::Sink(TopicRef::User(name)) => {
                self.take_topic(node, name, name.clone(), false)
            }
            Role::Sink(topic @ TopicRef::Repartition { base, partitions }) => {
                if partitions.is_some_and(|count| count < 1) {
                    return Err("a repartition topic needs at least one partition".to_owned());
                }
                check_name("a store or a repartition", base)?;
                self.take_topic(node, base, names::topic(application_id, topic), true)
            }
            Role::Sink(topic @ TopicRef::Exact(base)) => {
                self.take_topic(node, base, names::topic(application_id, topic), true)
            }
            Role::Stateful { stores, processor } => {
                if let Some(name) = processor.as_ref().map(|processor| &processor.name) {
                    check_name("a processor", name)?;
                    if let Some(first) = self.processors.insert(name, node) {
                        return Err(taken(name, "processor", first.location));
                    }
                }
                stores.iter().try_for_each(|store| self.take_store(node, store, application_id))
            }
            Role::Source(TopicRef::Pattern(pattern)) => names::compile_pattern(pattern).map(drop),
            Role::Source(_) | Role::Sink(_) | Role::Inner | Role::Port => Ok(()),
        }
    }

    fn take_store(
        &mut self,
        node: &'a Node,
        store: &'a StoreUse,
        application_id: &str,
    ) -> Result<(), String> {
        let is_processor = |it: &Node| matches!(it.role, Role::Stateful { processor: Some(_), .. });
        let name = &store.name;
        check_name("a store", name)?;
        // Stores become directories, and some file systems ignore case.
        match self.stores.insert(name.to_ascii_lowercase(), (node, store)) {
            None => self.take_topic(node, name, names::changelog(application_id, name), true),
            Some((first, same))
                if same.name == *name && is_processor(first) && is_processor(node) =>
            {
                (same.options == store.options)
                    .then_some(())
                    .ok_or(super::declared_differently(name))
            }
            Some((first, _)) => Err(taken(name, "store", first.location)),
        }
    }

    fn take_topic(
        &mut self,
        node: &'a Node,
        name: &str,
        topic: String,
        is_owned: bool,
    ) -> Result<(), String> {
        check_name("a topic", &topic)?;
        match self.topics.entry(topic) {
            Entry::Vacant(entry) => {
                entry.insert((node, is_owned));
            }
            Entry::Occupied(entry) if is_owned || entry.get().1 => {
                let (topic, (first, _)) = (entry.key(), entry.get());
                return Err(format!(
                    "the name `{name}` is taken: the step at {} also uses the internal topic \
                     `{topic}`. Give one of them another name",
                    first.location
                ));
            }
            Entry::Occupied(_) => {}
        }
        Ok(())
    }
}

fn taken(name: &str, kind: &str, first: &Location<'_>) -> String {
    format!("the name `{name}` is taken by the {kind} at {first}; choose another")
}
