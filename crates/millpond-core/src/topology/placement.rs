//! What joins ask of the topics that feed them.

use std::any::Any;
use std::panic::Location;

use super::declare::CodecChoice;
use super::graph::{Graph, NodeId, SharedGraph, TopicRef};
use crate::Partitioner;

/// How the keys of a topic that is read came to their partitions.
pub(crate) struct Placement {
    /// A [`CodecChoice`].
    key_codec: Box<dyn Any + Send>,
    pub(crate) partitioner: Option<Partitioner>,
    /// Whether it is joined with the windows of an aggregation, which lie where their keys do.
    meets_windows: bool,
}

/// Two flows whose equal keys must meet in one task.
pub(crate) struct JoinUse {
    pub(crate) sides: [NodeId; 2],
    /// Whether the first waits until the second has loaded.
    pub(crate) loads_first: bool,
    pub(crate) location: &'static Location<'static>,
}

impl SharedGraph {
    pub(super) fn place<K: 'static>(
        &self,
        topic: &TopicRef,
        key_codec: CodecChoice<K>,
        partitioner: Option<Partitioner>,
    ) {
        let placement =
            Placement { key_codec: Box::new(key_codec), partitioner, meets_windows: false };
        let placements = &mut self.lock().placements;
        if placements.get(topic).is_none_or(|known| known.partitioner.is_none()) {
            placements.insert(topic.clone(), placement);
        }
    }

    /// Notes a join by keys `K`, and makes its internal topics place keys as the user's do. If it
    /// has none of the user's, the second side leads.
    #[track_caller]
    pub(super) fn join<K: 'static>(&self, sides: [NodeId; 2], loads_first: bool) {
        let location = Location::caller();
        let graph = &mut *self.lock();
        let topics = graph.topics_placed_with(sides).into_iter();
        let (users, internal): (Vec<_>, Vec<_>) = topics.cloned().partition(TopicRef::is_users);
        if let Some(model) = users.iter().chain(&internal).find_map(|it| graph.placements.get(it)) {
            let key_codec = model.key_codec.downcast_ref::<CodecChoice<K>>().cloned();
            let partitioner = model.partitioner.clone();
            let meets_windows = sides.iter().any(|&side| graph.has_windows(side));
            for topic in internal {
                let key_codec =
                    key_codec.clone().filter(|_| graph.key_codec_of::<K>(&topic).is_some());
                let placement = graph.placements.entry(topic).or_insert_with(Placement::unknown);
                placement.meets_windows |= meets_windows;
                placement.partitioner = partitioner.clone().or(placement.partitioner.take());
                key_codec.into_iter().for_each(|it| placement.key_codec = Box::new(it));
            }
        }
        graph.joins.push(JoinUse { sides, loads_first, location });
    }
}

impl Graph {
    /// The topics behind a join, second side first, and those that earlier joins have tied to them.
    fn topics_placed_with(&self, sides: [NodeId; 2]) -> Vec<&TopicRef> {
        let behind = |sides: [NodeId; 2]| -> Vec<_> {
            sides.iter().rev().flat_map(|&side| self.topics_upstream_of(side)).collect()
        };
        let mut topics = behind(sides);
        let mut others: Vec<_> = self.joins.iter().map(|join| behind(join.sides)).collect();
        while let Some(at) = others.iter().position(|it| it.iter().any(|it| topics.contains(it))) {
            topics.extend(others.remove(at));
        }
        topics
    }

    /// Whether a node's keys were given a window in its own task.
    pub(crate) fn has_windows(&self, node: NodeId) -> bool {
        self.upstream_of(node).into_iter().any(|id| self.nodes[id].adds_windows)
    }

    /// Whether all windows of a key go to one partition. In a repartition, as in Java, most do not.
    pub(crate) fn keeps_windows_together(&self, topic: &TopicRef) -> bool {
        topic.is_users() || self.placements.get(topic).is_some_and(|it| it.meets_windows)
    }

    pub(crate) fn key_codec_of<K: 'static>(&self, topic: &TopicRef) -> Option<&CodecChoice<K>> {
        self.placements.get(topic)?.key_codec.downcast_ref()
    }

    pub(crate) fn partitioner_of(&self, topic: &TopicRef) -> Option<&Partitioner> {
        self.placements.get(topic)?.partitioner.as_ref()
    }
}

impl Placement {
    fn unknown() -> Self {
        Self { key_codec: Box::new(()), partitioner: None, meets_windows: false }
    }
}
