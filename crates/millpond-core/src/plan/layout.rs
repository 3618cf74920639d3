//! How many partitions each topic has or must get, and so how many tasks there are.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{InputPlan, OutputKind, Plan, StorePlan, SubTopology};
use crate::TopologyError;
use crate::task::TaskId;

/// The partition count of every topic in a plan.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    /// A pattern has as many as the widest topic that matches it.
    partitions: BTreeMap<Arc<str>, i32>,
    matches: BTreeMap<Arc<str>, Vec<Arc<str>>>,
}

impl Layout {
    /// Fits `plan` to the topics that exist, which `counts` has with their partition counts.
    /// `is_compacted` says of a topic that it never deletes a key's latest record.
    ///
    /// Fails if one of the user's topics is missing, or if a store would see misplaced keys.
    pub fn new(
        plan: &Plan,
        counts: &BTreeMap<String, i32>,
        is_compacted: impl Fn(&str) -> bool,
    ) -> Result<Self, TopologyError> {
        let existing = |topic: &str| counts.get(topic).copied();
        let mut layout = Self { partitions: BTreeMap::new(), matches: BTreeMap::new() };
        layout.match_patterns(plan, counts)?;
        let read = plan.inputs().filter(|input| !input.internal && !input.is_pattern());
        let read = read.map(|input| ("input", &input.topic));
        let read = read.chain(plan.globals.iter().map(|global| ("input", &global.topic)));
        let written = plan.outputs.iter().filter(|output| output.kind == OutputKind::Results);
        for (purpose, topic) in read.chain(written.map(|output| ("output", &output.topic))) {
            let count = existing(topic).filter(|&count| count > 0).ok_or_else(|| {
                TopologyError::new(format!(
                    "the {purpose} topic `{topic}` does not exist. Create it, or correct its name; \
                     Millpond creates only its internal topics"
                ))
            })?;
            layout.partitions.insert(Arc::clone(topic), count);
        }
        layout.size_repartitions(plan, existing)?;
        plan.sub_topologies
            .iter()
            .flat_map(|sub| &sub.joined)
            .try_for_each(|it| layout.check_join(it))?;
        for store in plan.stores() {
            layout.check_placement(store)?;
            let has_stand_in = store
                .own_topic
                .as_ref()
                .is_some_and(|it| it.may_stand_in && is_compacted(&it.topic));
            if !has_stand_in || store.changelog.as_deref().and_then(existing).is_some() {
                layout.size_changelog(store, existing)?;
            }
        }
        Ok(layout)
    }

    /// The partition count of a topic of the plan.
    pub fn partitions(&self, topic: &str) -> i32 {
        self.partitions.get(topic).copied().unwrap_or(0)
    }

    /// The topics that an input stands for, given its [name](InputPlan::topic).
    pub fn topics_of<'a>(&'a self, input: &'a Arc<str>) -> &'a [Arc<str>] {
        self.matches.get(input).map_or(std::slice::from_ref(input), Vec::as_slice)
    }

    /// The reverse of [`topics_of`](Self::topics_of).
    pub(crate) fn input_of<'a>(&'a self, topic: &'a Arc<str>) -> &'a Arc<str> {
        let pattern = self.matches.iter().find(|(_, topics)| topics.binary_search(topic).is_ok());
        pattern.map_or(topic, |(pattern, _)| pattern)
    }

    /// Whether a store's changelog is in use. A source table may have its own topic instead.
    pub fn has_changelog(&self, store: &StorePlan) -> bool {
        store.changelog.as_ref().is_some_and(|changelog| self.partitions(changelog) > 0)
    }

    /// A sub-topology has a task for each partition of its widest input.
    pub fn task_count(&self, sub: &SubTopology) -> i32 {
        sub.inputs.iter().map(|input| self.partitions(&input.topic)).max().unwrap_or(0)
    }

    /// Every task of the plan.
    pub fn tasks<'a>(&'a self, plan: &'a Plan) -> impl Iterator<Item = TaskId> + 'a {
        plan.sub_topologies.iter().flat_map(|sub| {
            (0..self.task_count(sub)).map(|partition| TaskId::new(&sub.name, partition))
        })
    }

    /// The topics of a sub-topology that are wide enough to have this partition, each after the
    /// index of its input.
    pub fn inputs_of<'a>(
        &'a self,
        sub: &'a SubTopology,
        partition: i32,
    ) -> impl Iterator<Item = (usize, &'a Arc<str>)> {
        let inputs = sub.inputs.iter().enumerate();
        let topics = inputs
            .flat_map(|(index, it)| self.topics_of(&it.topic).iter().map(move |it| (index, it)));
        topics.filter(move |(_, topic)| partition < self.partitions(topic))
    }

    /// The stores of a sub-topology that have this partition, with their indexes.
    ///
    /// A task lacks a store if only inputs that bypass the store are wide enough for it.
    pub fn stores_of<'a>(
        &'a self,
        sub: &'a SubTopology,
        partition: i32,
    ) -> impl Iterator<Item = (usize, &'a StorePlan)> {
        let stores = sub.stores.iter().enumerate();
        stores.filter(move |(_, store)| partition < self.store_partitions(store))
    }

    /// A store has as many partitions as the topics that feed it.
    pub fn store_partitions(&self, store: &StorePlan) -> i32 {
        self.partitions(&store.fed_by[0])
    }

    fn match_patterns(
        &mut self,
        plan: &Plan,
        counts: &BTreeMap<String, i32>,
    ) -> Result<(), TopologyError> {
        for input in plan.inputs().filter(|input| input.is_pattern()) {
            let (pattern, mut matches) = (&input.topic, Vec::new());
            for (topic, &count) in counts.iter().filter(|(topic, _)| plan.is_match(input, topic)) {
                let also_reads = |it: &&InputPlan| *it.topic == **topic || plan.is_match(it, topic);
                if let Some(other) =
                    plan.inputs().filter(|it| it.topic != *pattern).find(also_reads)
                {
                    return Err(TopologyError::new(format!(
                        "the topic `{topic}` would be read both as `{pattern}` and as `{}`. Narrow \
                         the pattern, or read it once and `clone()` the stream",
                        other.topic
                    )));
                }
                let topic = Arc::from(topic.as_str());
                self.raise(&topic, count);
                self.raise(pattern, count);
                matches.push(topic);
            }
            if matches.is_empty() {
                let message =
                    format!("no topic matches `{pattern}`. Create one, or correct the pattern");
                return Err(TopologyError::new(message));
            }
            self.matches.insert(Arc::clone(pattern), matches);
        }
        Ok(())
    }

    /// A repartition topic keeps the count that it has or was given. A new one takes that of the
    /// topics that it shares a store or a join with, or else of the widest sub-topology that writes it.
    fn size_repartitions(
        &mut self,
        plan: &Plan,
        existing: impl Fn(&str) -> Option<i32>,
    ) -> Result<(), TopologyError> {
        let mut open = Vec::new();
        for InputPlan { topic, fixed_partitions, .. } in
            plan.inputs().filter(|input| input.internal)
        {
            match (existing(topic), *fixed_partitions) {
                (Some(has), Some(wants)) if has != wants => {
                    return Err(TopologyError::new(format!(
                        "the repartition topic `{topic}` has {has} partitions, and the topology asks \
                         for {wants}. Ask for {has}, or give it and the stores behind it new names"
                    )));
                }
                (Some(count), _) | (_, Some(count)) => self.raise(topic, count),
                (None, None) => {
                    open.push(topic);
                    false
                }
            };
        }
        let partners = |topic: &Arc<str>| -> Vec<_> {
            let joins = plan.sub_topologies.iter().flat_map(|sub| &sub.joined);
            let groups = plan.stores().map(|store| &store.fed_by).chain(joins);
            groups.filter(|group| group.contains(topic)).flatten().collect()
        };
        let widest_partner = |layout: &Self, topic| {
            partners(topic).into_iter().map(|other| layout.partitions(other)).max().unwrap_or(0)
        };
        while open.iter().any(|topic| self.raise(topic, widest_partner(self, topic))) {}
        open.retain(|topic| self.partitions(topic) == 0);

        let widest_writer = |layout: &Self, topic: &Arc<str>| {
            let writes = |sub: &&Arc<SubTopology>| {
                sub.outputs.iter().any(|&output| plan.outputs[output].topic == *topic)
            };
            let writers = plan.sub_topologies.iter().filter(writes);
            writers.map(|sub| layout.task_count(sub)).max().unwrap_or(0)
        };
        // Counts only rise, so this ends even where repartitions form a cycle.
        while open.iter().any(|topic| {
            self.raise(topic, widest_writer(self, topic).max(widest_partner(self, topic)))
        }) {}
        Ok(())
    }

    fn raise(&mut self, topic: &Arc<str>, count: i32) -> bool {
        let rises = count > self.partitions(topic);
        if rises {
            self.partitions.insert(Arc::clone(topic), count);
        }
        rises
    }

    /// Two of the topics that these inputs stand for, if their partition counts differ.
    fn mismatch<'a>(&'a self, inputs: &'a [Arc<str>]) -> Option<[&'a Arc<str>; 2]> {
        let mut topics = inputs.iter().flat_map(|input| self.topics_of(input));
        let first = topics.next()?;
        Some([first, topics.find(|other| self.partitions(other) != self.partitions(first))?])
    }

    fn check_join(&self, topics: &[Arc<str>]) -> Result<(), TopologyError> {
        let Some([one, other]) = self.mismatch(topics) else { return Ok(()) };
        Err(TopologyError::new(format!(
            "`{one}`, with {} partitions, is joined with `{other}`, which has {}, so equal keys would \
             not meet. Put one side through a `repartition` with a new name, which takes the other's \
             count; for a table, repartition its stream before `to_table`",
            self.partitions(one),
            self.partitions(other),
        )))
    }

    fn check_placement(&self, store: &StorePlan) -> Result<(), TopologyError> {
        let Some([one, other]) = self.mismatch(&store.fed_by) else { return Ok(()) };
        Err(TopologyError::new(format!(
            "store `{}` is fed by `{one}`, with {} partitions, and by `{other}`, with {}, so one key \
             would be counted in two places. Add `repartition(name)` after they are merged",
            store.name,
            self.partitions(one),
            self.partitions(other),
        )))
    }

    fn size_changelog(
        &mut self,
        store: &StorePlan,
        existing: impl Fn(&str) -> Option<i32>,
    ) -> Result<(), TopologyError> {
        let Some(changelog) = &store.changelog else { return Ok(()) };
        let needed = self.store_partitions(store);
        if let Some(has) = existing(changelog).filter(|&has| has != needed) {
            return Err(TopologyError::new(format!(
                "store `{}` was built over {has} partitions, as `{changelog}` shows, and its input \
                 `{}` now has {needed}, so keys would no longer find their rows. To keep the state, \
                 add `repartition(Repartition::new(name).partitions({has}))` before the store. To \
                 start over, use a new application id",
                store.name, store.fed_by[0],
            )));
        }
        self.raise(changelog, needed);
        Ok(())
    }
}
