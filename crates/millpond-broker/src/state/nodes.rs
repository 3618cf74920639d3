//! The nodes of a cluster, and which of them run.

use std::fmt;

use crate::NodeId;

pub(crate) struct Address {
    pub(crate) host: String,
    pub(crate) port: u16,
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

pub(crate) struct Node {
    pub(crate) id: NodeId,
    pub(crate) address: Address,
    /// Differs after each restart, and is `None` while the node is stopped.
    pub(crate) incarnation: Option<u64>,
}

pub(crate) struct Nodes {
    nodes: Vec<Node>,
    restarts: u64,
}

impl Nodes {
    pub(super) fn new(addresses: Vec<Address>) -> Self {
        let node = |(id, address)| Node { id, address, incarnation: Some(0) };
        Self { nodes: (1..).zip(addresses).map(node).collect(), restarts: 0 }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter()
    }

    pub(crate) fn running(&self) -> impl Iterator<Item = &Node> {
        self.iter().filter(|node| node.incarnation.is_some())
    }

    #[track_caller]
    pub(crate) fn get(&self, id: NodeId) -> &Node {
        &self.nodes[self.position(id)]
    }

    #[track_caller]
    pub(crate) fn is_running(&self, id: NodeId) -> bool {
        self.get(id).incarnation.is_some()
    }

    /// Deals out the running nodes in a circle; the first node, if none runs.
    pub(crate) fn running_in_turn(&self, turn: usize) -> NodeId {
        let count = self.running().count().max(1);
        self.running().nth(turn % count).map_or(1, |node| node.id)
    }

    /// The `count` nodes from `leader` onwards.
    pub(crate) fn replicas(&self, leader: NodeId, count: i16) -> impl Iterator<Item = &Node> {
        self.nodes.iter().cycle().skip(self.position(leader)).take(count as usize)
    }

    #[track_caller]
    pub(crate) fn stop(&mut self, id: NodeId) {
        let position = self.position(id);
        self.nodes[position].incarnation = None;
    }

    pub(super) fn start(&mut self, id: NodeId) {
        let position = self.position(id);
        self.restarts += 1;
        self.nodes[position].incarnation = Some(self.restarts);
    }

    #[track_caller]
    fn position(&self, id: NodeId) -> usize {
        let count = self.nodes.len();
        assert!(
            (1..=count as NodeId).contains(&id),
            "no node {id}: they are numbered 1 to {count}"
        );
        id as usize - 1
    }
}
