use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;

use millpond_state::Residence;

use super::{InputPlan, OutputId, OutputKind, OutputPlan, StorePlan, SubTopology, names};
use crate::TopologyError;
use crate::operator::{Decode, Forker, Next, StepId};
use crate::store::Flush;
use crate::topology::graph::{Graph, Node, NodeId, Role, TopicRef};
use crate::topology::{BoundCodecs, Codecs, StoreOptions};

/// What a node can ask for while it makes its step.
pub(crate) struct Wiring<'a> {
    pub(super) graph: &'a Graph,
    pub(super) application_id: &'a str,
    /// The nodes of its sub-topology.
    pub(super) nodes: &'a [NodeId],
    pub(super) node: NodeId,
    pub(super) built: &'a BTreeMap<NodeId, Box<dyn Any>>,
    pub(super) draft: &'a mut Draft,
    pub(super) outputs: &'a mut Vec<OutputPlan>,
}

/// A sub-topology, as its nodes fill it in from last to first.
#[derive(Default)]
pub(super) struct Draft {
    inputs: BTreeMap<String, InputPlan>,
    stores: Vec<StorePlan>,
    outputs: Vec<OutputId>,
}

impl Draft {
    pub(super) fn finish(mut self) -> SubTopology {
        self.stores.reverse();
        let inputs: Vec<_> = self.inputs.into_values().collect();
        let name = Arc::clone(&inputs.first().expect("every stream starts at a source").topic);
        SubTopology { name, inputs, stores: self.stores, outputs: self.outputs }
    }
}

impl Wiring<'_> {
    pub(crate) fn step(&self) -> StepId {
        self.node
    }

    /// What the node's children made, in the order in which they were added.
    pub(crate) fn children<T: Clone + 'static>(&self) -> Vec<T> {
        let made = |child| self.built[child].downcast_ref().cloned();
        let children = self.node().children.iter();
        children
            .map(|child| made(child).expect("the API gives a child its parent's types"))
            .collect()
    }

    /// The step that takes the node's records.
    pub(crate) fn next<K: 'static, V: 'static>(&self) -> Next<K, V> {
        let mut children = self.children();
        if children.len() <= 1 {
            return children.pop().unwrap_or_else(Next::nothing);
        }
        let forker = self.node().forker.as_ref().and_then(|any| any.downcast_ref::<Forker<K, V>>());
        forker.expect("only a cloned stream has several children")(children)
    }

    pub(crate) fn topic_name(&self, topic: &TopicRef) -> String {
        names::topic(self.application_id, topic)
    }

    pub(crate) fn changelog_name(&self) -> String {
        names::changelog(self.application_id, self.store().0)
    }

    pub(crate) fn bind<K, V>(
        &self,
        codecs: &Codecs<K, V>,
        topic: &str,
    ) -> Result<BoundCodecs<K, V>, TopologyError> {
        codecs.bind(topic).map_err(|message| self.mistake(message))
    }

    pub(crate) fn mistake(&self, message: String) -> TopologyError {
        TopologyError::at(self.node().location, message)
    }

    pub(crate) fn add_source(&mut self, topic: &TopicRef, source: Arc<dyn Decode>) {
        let (internal, fixed_partitions) = match topic {
            TopicRef::User(_) => (false, None),
            TopicRef::Repartition { partitions, .. } => (true, *partitions),
        };
        let name = self.topic_name(topic);
        let input = self.draft.inputs.entry(name).or_insert_with_key(|name| InputPlan {
            topic: name.as_str().into(),
            internal,
            fixed_partitions,
            sources: Vec::new(),
        });
        input.sources.insert(0, source);
    }

    /// Declares that the node writes `topic`.
    pub(crate) fn output(&mut self, topic: &str) -> OutputId {
        let kind = match self.node().role {
            Role::Sink(TopicRef::Repartition { .. }) => OutputKind::Repartition,
            Role::Stateful { .. } => OutputKind::Changelog(self.store_index()),
            _ => OutputKind::Results,
        };
        let known = self.outputs.iter().position(|output| &*output.topic == topic);
        let id = known.unwrap_or_else(|| {
            self.outputs.push(OutputPlan { topic: topic.into(), kind });
            self.outputs.len() - 1
        });
        self.draft.outputs.push(id);
        id
    }

    /// The name and the options of the node's store.
    pub(crate) fn store(&self) -> (&str, StoreOptions) {
        match &self.node().role {
            Role::Stateful { store, options } => (store, *options),
            _ => unreachable!("only a stateful node asks for its store"),
        }
    }

    /// Where the node's store is among those of a task.
    pub(crate) fn store_index(&self) -> usize {
        let earlier = self.nodes.iter().take_while(|&&id| id < self.node);
        earlier.filter(|&&id| matches!(self.graph.nodes[id].role, Role::Stateful { .. })).count()
    }

    pub(crate) fn add_store(&mut self, table: Arc<dyn Flush>) {
        let (name, options) = self.store();
        let upstream = self.graph.topics_upstream_of(self.node);
        let store = StorePlan {
            name: name.to_owned(),
            changelog: options.logged.then(|| self.changelog_name().into()),
            residence: if options.on_disk { Residence::Disk } else { Residence::Memory },
            fed_by: upstream.into_iter().map(|topic| self.topic_name(topic).into()).collect(),
            table,
        };
        self.draft.stores.push(store);
    }

    fn node(&self) -> &Node {
        &self.graph.nodes[self.node]
    }
}
