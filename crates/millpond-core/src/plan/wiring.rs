use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::{InputPlan, OutputId, OutputKind, OutputPlan, StorePlan, SubTopology, names};
use crate::operator::{Decode, Forker, Next, StepId};
use crate::store::{Format, Rank};
use crate::time::{Clocks, MAX_METADATA_BYTES, TimelinePlan};
use crate::topology::graph::{Graph, Node, NodeId, Role, SharedGraph, TopicRef};
use crate::topology::{BoundCodecs, Codecs};
use crate::{Partitioner, TopologyError};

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
    pub(super) stores: BTreeMap<usize, StorePlan>,
    outputs: Vec<OutputId>,
    pub(super) timelines: Vec<TimelinePlan>,
    links: BTreeMap<OutputId, Arc<str>>,
}

impl Draft {
    pub(super) fn finish(self) -> Result<SubTopology, TopologyError> {
        let Self { inputs, stores, outputs, timelines, links } = self;
        let (inputs, stores) =
            (Vec::from_iter(inputs.into_values()), Vec::from_iter(stores.into_values()));
        let name = Arc::clone(&inputs.first().expect("every stream starts at a source").topic);
        let is_unheard = |it: &&StorePlan| {
            it.store.format == Format::Ranked(Rank::Timer)
                && it.store.timeline.is_some_and(|index| timelines[index].alarm.is_none())
        };
        if let Some(StorePlan { name, location, .. }) = stores.iter().find(is_unheard) {
            let message = format!("nothing hears the timers `{name}`; add `on_timer` for them");
            return Err(TopologyError::at(location, message));
        }
        let tables = stores.iter().filter(|it| it.own_topic.is_some()).map(|it| it.name.as_str());
        let bytes = Clocks::max_bytes(&timelines, links.values().map(|topic| &**topic), tables);
        if bytes > MAX_METADATA_BYTES {
            let message = format!(
                "the {} clocks behind `{name}` can take {bytes} bytes, and an offset's metadata holds \
                 {MAX_METADATA_BYTES}. Shorten their stores' names, or move some of the stores \
                 behind a `repartition`",
                timelines.len()
            );
            return Err(match stores.iter().rfind(|it| it.timing.is_some()) {
                Some(last) => TopologyError::at(last.location, message),
                None => TopologyError::new(message),
            });
        }
        Ok(SubTopology {
            name,
            inputs,
            stores,
            outputs,
            timelines,
            links: Vec::from_iter(links),
            joined: Vec::new(),
        })
    }
}

impl Wiring<'_> {
    pub(crate) fn step(&self) -> StepId {
        self.node
    }

    /// What the node's children made, in the order in which they were added, without its ports.
    pub(crate) fn children<T: Clone + 'static>(&self) -> Vec<T> {
        let children = self.node().children.iter().copied();
        let children =
            children.filter(|&child| !matches!(self.graph.nodes[child].role, Role::Port));
        children.map(|child| self.made_by(child)).collect()
    }

    /// What the one child of a node made.
    pub(crate) fn only_child<T: Clone + 'static>(&self) -> T {
        self.made_by(self.node().children[0])
    }

    /// Whether another step looks up the rows of the node's store.
    pub(crate) fn is_read(&self) -> bool {
        self.node().is_read
    }

    /// What a later node made.
    pub(crate) fn made_by<T: Clone + 'static>(&self, child: NodeId) -> T {
        let made = self.built[&child].downcast_ref().cloned();
        made.expect("the API gives a child its parent's types")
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

    /// The topics whose records reach the node.
    pub(crate) fn upstream_topics(&self) -> Vec<Arc<str>> {
        let upstream = self.graph.topics_upstream_of(self.node).into_iter();
        upstream.map(|topic| self.topic_name(topic).into()).collect()
    }

    pub(crate) fn bind<K, V>(
        &self,
        codecs: &Codecs<K, V>,
        topic: &str,
    ) -> Result<BoundCodecs<K, V>, TopologyError> {
        codecs.bind(topic).map_err(|message| self.mistake(message))
    }

    /// A join may have given an internal topic the key codec of its other side.
    pub(crate) fn bind_topic<K: 'static, V>(
        &self,
        codecs: &Codecs<K, V>,
        topic: &TopicRef,
    ) -> Result<BoundCodecs<K, V>, TopologyError> {
        let key =
            self.graph.key_codec_of(topic).filter(|_| !topic.is_users()).unwrap_or(&codecs.key);
        self.bind(
            &Codecs { key: key.clone(), value: codecs.value.clone() },
            &self.topic_name(topic),
        )
    }

    pub(crate) fn partitioner_of(&self, topic: &TopicRef) -> Option<&Partitioner> {
        self.graph.partitioner_of(topic)
    }

    pub(crate) fn keeps_windows_together(&self, topic: &TopicRef) -> bool {
        self.graph.keeps_windows_together(topic)
    }

    pub(crate) fn is_of(&self, graph: &SharedGraph) -> bool {
        graph.is(self.graph)
    }

    pub(crate) fn mistake(&self, message: String) -> TopologyError {
        TopologyError::at(self.node().location, message)
    }

    pub(crate) fn add_source(
        &mut self,
        topic: &TopicRef,
        source: Arc<dyn Decode>,
    ) -> &mut InputPlan {
        let (internal, fixed_partitions) = match topic {
            TopicRef::User(_) | TopicRef::Pattern(_) => (false, None),
            TopicRef::Exact(_) => (true, None),
            TopicRef::Repartition { partitions, .. } => (true, *partitions),
        };
        let name = self.topic_name(topic);
        let input = self.draft.inputs.entry(name).or_insert_with_key(|name| InputPlan {
            topic: name.as_str().into(),
            internal,
            pattern: match topic {
                TopicRef::Pattern(pattern) => names::compile_pattern(pattern).ok(),
                _ => None,
            },
            start: None,
            is_table: false,
            partitioner: self.graph.partitioner_of(topic).cloned().unwrap_or_default(),
            partners: Vec::new(),
            waits_for: Vec::new(),
            reads_by_key: Vec::new(),
            is_link: self.graph.is_link(topic),
            fixed_partitions,
            sources: Vec::new(),
        });
        input.sources.insert(0, source);
        input
    }

    /// Declares that the node writes `topic`.
    pub(crate) fn output(&mut self, topic: &TopicRef) -> OutputId {
        let kind = if topic.is_users() { OutputKind::Results } else { OutputKind::Repartition };
        self.add_output(&self.topic_name(topic), kind)
    }

    /// Says whether an output leads to an event clock, and if so notes that the task writes it.
    pub(crate) fn link(&mut self, topic: &TopicRef, output: OutputId) -> bool {
        let is_link = self.graph.is_link(topic) && self.graph.leads_to_clock(topic);
        if is_link {
            self.draft.links.insert(output, Arc::clone(&self.outputs[output].topic));
        }
        is_link
    }

    pub(super) fn changelog(&mut self, topic: &str, store: usize) -> OutputId {
        self.add_output(topic, OutputKind::Changelog(store))
    }

    fn add_output(&mut self, topic: &str, kind: OutputKind) -> OutputId {
        let known = self.outputs.iter().position(|output| &*output.topic == topic);
        let id = known.unwrap_or_else(|| {
            self.outputs.push(OutputPlan { topic: topic.into(), kind });
            self.outputs.len() - 1
        });
        self.draft.outputs.push(id);
        id
    }

    pub(super) fn node(&self) -> &Node {
        &self.graph.nodes[self.node]
    }
}
