//! The untyped record of what the user has built.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};
use std::panic::Location;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

use super::placement::{JoinUse, Placement};
use super::{Store, StoreOptions};
use crate::plan::Wiring;
use crate::store::GlobalPlan;
use crate::{Clock, StartAt, TopologyError};

pub(crate) type NodeId = usize;

/// Makes a node's typed step, once its children have been made.
type Build = Box<dyn Fn(&mut Wiring<'_>) -> Result<Box<dyn Any>, TopologyError> + Send>;

/// Nodes in the order in which they were added.
#[derive(Default)]
pub(crate) struct Graph {
    pub(crate) nodes: Vec<Node>,
    pub(crate) globals: Vec<GlobalUse>,
    pub(crate) joins: Vec<JoinUse>,
    pub(crate) placements: BTreeMap<TopicRef, Placement>,
    pub(crate) first_mistake: Option<TopologyError>,
}

pub(crate) struct GlobalUse {
    pub(crate) name: String,
    pub(crate) topic: String,
    pub(crate) location: &'static Location<'static>,
    pub(crate) build: Box<dyn Fn() -> Result<GlobalPlan, String> + Send>,
}

pub(crate) struct Node {
    pub(crate) operator: &'static str,
    pub(crate) role: Role,
    pub(crate) location: &'static Location<'static>,
    pub(crate) parents: Vec<NodeId>,
    pub(crate) children: Vec<NodeId>,
    /// The nodes that read its rows. They share its task, but its records are not theirs.
    pub(crate) borrowers: Vec<NodeId>,
    /// Whether what it takes makes its borrowers give records.
    pub(crate) wakes_borrowers: bool,
    /// Whether the rows of its store are looked up.
    pub(crate) is_read: bool,
    pub(crate) changes_keys: bool,
    /// Whether it gives its keys a window, which has no say in where they are.
    pub(crate) adds_windows: bool,
    pub(crate) build: Build,
    /// A [`Forker`](crate::operator::Forker), set when the node's stream is cloned.
    pub(crate) forker: Option<Box<dyn Any + Send>>,
}

/// What a node has to do with the world outside the task.
pub(crate) enum Role {
    Inner,
    /// A further output of its parent, which it may be given only after it has children.
    Port,
    Source(TopicRef),
    Sink(TopicRef),
    Stateful {
        stores: Vec<StoreUse>,
        processor: Option<ProcessorUse>,
    },
}

/// A store, as one node declares it.
pub struct StoreUse {
    pub(crate) name: String,
    pub(crate) options: StoreOptions,
    pub(crate) uses_event_time: bool,
}

/// Only processors may share stores.
pub(crate) struct ProcessorUse {
    pub(crate) name: String,
    pub(crate) uses_event_time: bool,
}

impl Role {
    pub(crate) fn store<K, V>(store: &Store<K, V>, uses_event_time: bool) -> Self {
        Self::Stateful { stores: vec![StoreUse::new(store, uses_event_time)], processor: None }
    }

    pub(crate) fn stores(&self) -> &[StoreUse] {
        if let Self::Stateful { stores, .. } = self { stores } else { &[] }
    }

    fn uses_event_time(&self) -> bool {
        self.stores().iter().any(|store| store.uses_event_time)
            || matches!(self, Self::Stateful { processor: Some(it), .. } if it.uses_event_time)
    }
}

impl StoreUse {
    pub(crate) fn new<K, V>(store: &Store<K, V>, uses_event_time: bool) -> Self {
        let options = store.options.clone();
        let uses_event_time = uses_event_time || options.lifetime().clock() == Some(Clock::Event);
        Self { name: store.name().to_owned(), options, uses_event_time }
    }
}

/// A topic whose full name may still lack the application id.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum TopicRef {
    User(String),
    /// The user's topics whose whole names match a regular expression.
    Pattern(String),
    Repartition {
        base: String,
        partitions: Option<i32>,
    },
    /// An internal topic whose name gets no suffix.
    Exact(String),
}

impl TopicRef {
    pub(crate) fn is_users(&self) -> bool {
        matches!(self, Self::User(_) | Self::Pattern(_))
    }

    /// The name without the application id.
    pub(crate) fn short_name(&self) -> String {
        match self {
            Self::User(name) | Self::Exact(name) => name.clone(),
            Self::Pattern(pattern) => format!("/{pattern}/"),
            Self::Repartition { base, .. } if base.ends_with("-repartition") => base.clone(),
            Self::Repartition { base, .. } => format!("{base}-repartition"),
        }
    }
}

impl Graph {
    /// The nodes of each sub-topology, parents first: those joined by an edge, by reading the same
    /// topic, or by sharing a store.
    pub(crate) fn sub_topologies(&self) -> Vec<Vec<NodeId>> {
        let mut seen = vec![false; self.nodes.len()];
        let neighbours = |id: NodeId| {
            let node = &self.nodes[id];
            let mut next = [&node.parents[..], &node.children, &node.borrowers].concat();
            next.extend((0..self.nodes.len()).filter(|&it| self.nodes[it].borrowers.contains(&id)));
            if let Role::Source(topic) = &node.role {
                next.extend(self.readers_of(topic));
            }
            for StoreUse { name, .. } in node.role.stores() {
                let uses = |it: &Node| it.role.stores().iter().any(|store| store.name == *name);
                next.extend((0..self.nodes.len()).filter(|&other| uses(&self.nodes[other])));
            }
            next
        };
        let order = self.parents_first();
        let groups = (0..self.nodes.len()).map(|first| reach(first, &mut seen, neighbours));
        let mut groups: Vec<_> = groups.filter(|group| !group.is_empty()).collect();
        for group in &mut groups {
            group.sort_by_cached_key(|id| order.iter().position(|ordered| ordered == id));
        }
        groups
    }

    /// A port can be left without a parent, or be made its own ancestor.
    pub(crate) fn check_edges(&self) -> Result<(), TopologyError> {
        let order = self.parents_first();
        let ports = self.nodes.iter().enumerate().filter(|(_, it)| matches!(it.role, Role::Port));
        for (id, Node { operator, location, parents, .. }) in ports {
            let problem = match (parents.is_empty(), order.contains(&id)) {
                (true, _) => "belongs to a step that was never completed",
                (_, false) => "is fed back into its own step; send it through a topic",
                _ => continue,
            };
            return Err(TopologyError::at(location, format!("this `{operator}` stream {problem}")));
        }
        Ok(())
    }

    /// Where a store is among those of a sub-topology, and its options.
    pub(crate) fn store_among(&self, nodes: &[NodeId], name: &str) -> (usize, &StoreOptions) {
        let mut earlier = BTreeSet::new();
        for store in nodes.iter().flat_map(|&id| self.nodes[id].role.stores()) {
            if store.name == name {
                return (earlier.len(), &store.options);
            }
            earlier.insert(&store.name);
        }
        unreachable!("a node declares the stores that it adds")
    }

    /// The nodes whose records can arrive at a node within its own sub-topology, and the node.
    pub(crate) fn upstream_of(&self, node: NodeId) -> Vec<NodeId> {
        reach(node, &mut vec![false; self.nodes.len()], |id| self.nodes[id].parents.clone())
    }

    /// Whether what `from` gives can set off `to`, with no topic between them.
    pub(crate) fn sets_off(&self, from: NodeId, to: NodeId) -> bool {
        let next = |id: NodeId| {
            let Node { children, borrowers, wakes_borrowers, .. } = &self.nodes[id];
            children.iter().chain(borrowers.iter().filter(|_| *wakes_borrowers)).copied().collect()
        };
        reach(from, &mut vec![false; self.nodes.len()], next).contains(&to)
    }

    /// The topics that the nodes upstream of a node read.
    pub(crate) fn topics_upstream_of(&self, node: NodeId) -> Vec<&TopicRef> {
        let upstream = self.upstream_of(node);
        self.sources().filter(|(id, _)| upstream.contains(id)).map(|(_, topic)| topic).collect()
    }

    /// Whether the topology writes `topic`, and it leads to an event clock or to a table that is
    /// loaded first.
    ///
    /// A user's topic that leads back to itself does not count, since it would wait for itself.
    pub(crate) fn is_link(&self, topic: &TopicRef) -> bool {
        let writers: Vec<_> = self.sinks().filter(|&(_, written)| written == topic).collect();
        let (downstream, affected) =
            (self.downstream_of(topic, false), self.downstream_of(topic, true));
        let is_cycle = topic.is_users() && writers.iter().any(|(id, _)| affected.contains(id));
        let mut tables =
            self.joins.iter().filter(|join| join.loads_first).map(|join| join.sides[1]);
        !writers.is_empty()
            && !is_cycle
            && (self.leads_to_clock(topic) || tables.any(|table| downstream.contains(&table)))
    }

    pub(crate) fn leads_to_clock(&self, topic: &TopicRef) -> bool {
        self.downstream_of(topic, false).iter().any(|&id| self.nodes[id].role.uses_event_time())
    }

    /// The nodes that a topic's records reach, also through other topics.
    fn downstream_of(&self, topic: &TopicRef, with_borrowers: bool) -> Vec<NodeId> {
        let next = |id: NodeId| match &self.nodes[id] {
            Node { role: Role::Sink(topic), .. } => self.readers_of(topic).collect(),
            Node { children, borrowers, .. } if with_borrowers => {
                [&children[..], borrowers].concat()
            }
            Node { children, .. } => children.clone(),
        };
        let mut seen = vec![false; self.nodes.len()];
        self.readers_of(topic).flat_map(|reader| reach(reader, &mut seen, next)).collect()
    }

    pub(crate) fn sinks(&self) -> impl Iterator<Item = (NodeId, &TopicRef)> {
        self.nodes.iter().enumerate().filter_map(|(id, node)| match &node.role {
            Role::Sink(topic) => Some((id, topic)),
            _ => None,
        })
    }

    /// Every node that is not on or behind a cycle, and otherwise in the order of their addition.
    fn parents_first(&self) -> Vec<NodeId> {
        let mut waiting: Vec<_> = self.nodes.iter().map(|node| node.parents.len()).collect();
        self.nodes.iter().flat_map(|node| &node.borrowers).for_each(|&id| waiting[id] += 1);
        let mut ready: BTreeSet<_> = (0..waiting.len()).filter(|&id| waiting[id] == 0).collect();
        let mut order = Vec::new();
        while let Some(id) = ready.pop_first() {
            order.push(id);
            for &child in self.nodes[id].children.iter().chain(&self.nodes[id].borrowers) {
                waiting[child] -= 1;
                ready.extend((waiting[child] == 0).then_some(child));
            }
        }
        order
    }

    fn readers_of(&self, topic: &TopicRef) -> impl Iterator<Item = NodeId> {
        self.sources().filter(move |&(_, read)| read == topic).map(|(id, _)| id)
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
            borrowers: vec![],
            wakes_borrowers: false,
            is_read: false,
            changes_keys: false,
            adds_windows: false,
            build,
            forker: None,
        });
        id
    }

    /// Lets `borrower` read the rows of `table`.
    pub(crate) fn lend(&self, table: NodeId, borrower: NodeId) {
        self.lock().nodes[table].borrowers.push(borrower);
    }

    /// Says whether `other` is this graph, and notes a mistake if not.
    #[track_caller]
    pub(crate) fn require_same(&self, other: &Self) -> bool {
        let is_same = Arc::ptr_eq(&self.0, &other.0);
        if !is_same {
            self.reject("these belong to different topologies, and cannot be merged or joined");
        }
        is_same
    }

    /// Whether this is the graph that is being compiled, which is locked.
    pub(crate) fn is(&self, graph: &Graph) -> bool {
        std::ptr::eq(self.0.data_ptr(), graph)
    }

    /// Gives a port its parent.
    pub(crate) fn attach(&self, parent: NodeId, port: NodeId) {
        let nodes = &mut self.lock().nodes;
        nodes[parent].children.push(port);
        nodes[port].parents.push(parent);
    }

    #[track_caller]
    pub(crate) fn check(&self, verdict: Result<(), String>) {
        if let Err(message) = verdict {
            self.reject(&message);
        }
    }

    /// A table is wrong without the start of its topic.
    #[track_caller]
    pub(super) fn refuse_start(&self, start: Option<StartAt>) {
        if start.is_some_and(|start| start != StartAt::Earliest) {
            self.reject(
                "a table needs all of its topic; to begin later, use `stream` and `to_table`",
            );
        }
    }

    /// Notes a mistake, to be reported when the topology is run.
    #[track_caller]
    pub(crate) fn reject(&self, message: &str) {
        self.lock().first_mistake.get_or_insert(TopologyError::at(Location::caller(), message));
    }
}
