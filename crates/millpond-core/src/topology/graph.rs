//! The untyped record of what the user has built.

use std::any::Any;
use std::panic::Location;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

use super::StoreOptions;
use crate::TopologyError;
use crate::plan::Wiring;

pub(crate) type NodeId = usize;

/// Makes a node's typed step, once its children have been made.
type Build = Box<dyn Fn(&mut Wiring<'_>) -> Result<Box<dyn Any>, TopologyError> + Send>;

/// Nodes in the order in which they were added, so a parent always precedes its children.
#[derive(Default)]
pub(crate) struct Graph {
    pub(crate) nodes: Vec<Node>,
    pub(crate) first_mistake: Option<TopologyError>,
}

pub(crate) struct Node {
    pub(crate) operator: &'static str,
    pub(crate) role: Role,
    pub(crate) location: &'static Location<'static>,
    pub(crate) parents: Vec<NodeId>,
    pub(crate) children: Vec<NodeId>,
    pub(crate) build: Build,
    /// A [`Forker`](crate::operator::Forker), set when the node's stream is cloned.
    pub(crate) forker: Option<Box<dyn Any + Send>>,
}

/// What a node has to do with the world outside the task.
pub(crate) enum Role {
    Inner,
    Source(TopicRef),
    Sink(TopicRef),
    Stateful { store: String, options: StoreOptions },
}

/// A topic whose full name may still lack the application id.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum TopicRef {
    User(String),
    Repartition { base: String, partitions: Option<i32> },
}

impl TopicRef {
    /// The name without the application id.
    pub(crate) fn short_name(&self) -> String {
        match self {
            Self::User(name) => name.clone(),
            Self::Repartition { base, .. } if base.ends_with("-repartition") => base.clone(),
            Self::Repartition { base, .. } => format!("{base}-repartition"),
        }
    }
}

impl Graph {
    /// The nodes of each sub-topology: those joined by an edge, or by reading the same topic.
    pub(crate) fn sub_topologies(&self) -> Vec<Vec<NodeId>> {
        let mut seen = vec![false; self.nodes.len()];
        let neighbours = |id: NodeId| {
            let node = &self.nodes[id];
            let mut next = [&node.parents[..], &node.children].concat();
            if let Role::Source(topic) = &node.role {
                next.extend(self.sources().filter(|(_, other)| *other == topic).map(|(id, _)| id));
            }
            next
        };
        let groups = (0..self.nodes.len()).map(|first| reach(first, &mut seen, neighbours));
        groups.filter(|group| !group.is_empty()).collect()
    }

    /// The topics whose records can arrive at a node within its own sub-topology.
    pub(crate) fn topics_upstream_of(&self, node: NodeId) -> Vec<&TopicRef> {
        let mut seen = vec![false; self.nodes.len()];
        reach(node, &mut seen, |id| self.nodes[id].parents.clone());
        self.sources().filter(|&(id, _)| seen[id]).map(|(_, topic)| topic).collect()
    }

    fn sources(&self) -> impl Iterator<Item = (NodeId, &TopicRef)> {
        self.nodes.iter().enumerate().filter_map(|(id, node)| match &node.role {
            Role::Source(topic) => Some((id, topic)),
            _ => None,
        })
    }
}

/// Marks and returns, in order, the unseen nodes that can be reached from `first`.
fn reach(first: NodeId, seen: &mut [bool], next: impl Fn(NodeId) -> Vec<NodeId>) -> Vec<NodeId> {
    let (mut found, mut pending) = (Vec::new(), vec![first]);
    while let Some(id) = pending.pop() {
        if !std::mem::replace(&mut seen[id], true) {
            found.push(id);
            pending.extend(next(id));
        }
    }
    found.sort_unstable();
    found
}

/// The graph, as a topology and its streams share it.
#[derive(Clone, Default)]
pub(crate) struct SharedGraph(Arc<Mutex<Graph>>);

impl SharedGraph {
    pub(crate) fn lock(&self) -> MutexGuard<'_, Graph> {
        self.0.lock()
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Adds a node. `build` returns what its parents will ask [`Wiring`] for.
    #[track_caller]
    pub(crate) fn add<T: 'static>(
        &self,
        operator: &'static str,
        role: Role,
        parents: &[NodeId],
        build: impl Fn(&mut Wiring<'_>) -> Result<T, TopologyError> + Send + 'static,
    ) -> NodeId {
        self.add_erased(
            operator,
            role,
            parents,
            Box::new(move |wiring| Ok(Box::new(build(wiring)?))),
        )
    }

    #[track_caller]
    fn add_erased(
        &self,
        operator: &'static str,
        role: Role,
        parents: &[NodeId],
        build: Build,
    ) -> NodeId {
        let nodes = &mut self.lock().nodes;
        let id = nodes.len();
        for &parent in parents {
            nodes[parent].children.push(id);
        }
        let (location, parents) = (Location::caller(), parents.to_vec());
        nodes.push(Node {
            operator,
            role,
            location,
            parents,
            children: vec![],
            build,
            forker: None,
        });
        id
    }

    /// Notes a mistake, to be reported when the topology is run.
    #[track_caller]
    pub(crate) fn reject(&self, message: &str) {
        self.lock().first_mistake.get_or_insert(TopologyError::at(Location::caller(), message));
    }
}
