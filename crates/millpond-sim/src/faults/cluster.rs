//! Faults of the brokers.

use std::time::Duration;

use millpond_broker::{Compaction, NodeId};
use tokio::time::sleep;

use super::Strike;

impl Strike<'_> {
    pub(super) async fn restart_node(&self) -> Option<()> {
        let (node, spell) = (self.running_node()?, self.spell());
        self.fired(format_args!("node {node} for {spell:?}"));
        self.world.cluster.stop_node(node);
        sleep(spell).await;
        self.world.cluster.restart_node(node);
        Some(())
    }

    pub(super) async fn stop_cluster(&self) -> Option<()> {
        let (cluster, nodes) = (&self.world.cluster, 1..=self.world.shape.nodes);
        self.fired("every node");
        nodes.clone().for_each(|node| cluster.stop_node(node));
        sleep(Duration::from_mins(10)).await;
        nodes.for_each(|node| cluster.restart_node(node));
        Some(())
    }

    pub(super) fn move_leader(&self) -> Option<()> {
        let (cluster, random) = (&self.world.cluster, &self.world.random);
        let (topic, count) = random.pick(&Vec::from_iter(cluster.topics()));
        let (partition, node) =
            (random.within(0..=count as usize - 1) as i32, self.running_node()?);
        cluster.move_leader(&topic, partition, node);
        self.fired(format_args!("{topic}-{partition} to node {node}"));
        Some(())
    }

    pub(super) fn move_coordinator(&self) -> Option<()> {
        let (cluster, node) = (&self.world.cluster, self.running_node()?);
        if self.world.random.one_in(2) {
            (cluster.group_coordinator() != node).then(|| cluster.move_group_coordinator(node))?;
            self.fired(format_args!("groups to node {node}"));
        } else {
            let is_elsewhere = cluster.transaction_coordinator() != node;
            is_elsewhere.then(|| cluster.move_transaction_coordinator(node))?;
            self.fired(format_args!("transactions to node {node}"));
        }
        Some(())
    }

    pub(super) async fn delay_markers(&self) -> Option<()> {
        let delay = self.spell();
        self.fired(format_args!("by {delay:?}"));
        self.world.cluster.delay_markers(delay);
        sleep(self.spell()).await;
        self.world.cluster.delay_markers(Duration::ZERO);
        Some(())
    }

    pub(super) fn expire_producers(&self) -> Option<()> {
        self.world.cluster.expire_producer_ids();
        self.fired("all that are idle");
        Some(())
    }

    pub(super) fn overflow_epochs(&self) -> Option<()> {
        let bumps_left = self.world.random.pick(&[0, 1, 5]);
        self.world.cluster.start_epochs_near_overflow(bumps_left);
        self.fired(format_args!("after {bumps_left} bumps"));
        Some(())
    }

    pub(super) fn compact(&self) -> Option<()> {
        // Any other table needs the rows at its committed offset, which compaction may take.
        let workloads = self.world.shape.workloads.iter();
        let lookups = workloads.filter(|it| it.side().is_some_and(|side| side.is_preloaded));
        let mut topics = self.world.internal_topics("changelog");
        topics.extend(lookups.filter_map(|workload| workload.compacted()).map(str::to_owned));
        let topic = self.world.random.try_pick(&topics)?;
        let light = Compaction::default();
        let thorough = light.remove_markers().drop_empty_batches();
        self.world.archive(&topic);
        self.world.cluster.compact(&topic, self.world.random.pick(&[light, thorough]));
        self.fired(topic);
        Some(())
    }

    fn running_node(&self) -> Option<NodeId> {
        let nodes =
            (1..=self.world.shape.nodes).filter(|&node| self.world.cluster.is_running(node));
        self.world.random.try_pick(&nodes.collect::<Vec<_>>())
    }
}
