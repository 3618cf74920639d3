//! The things that go wrong in a real cluster, on demand.

use std::time::Duration;

use crate::data::or_panic;
use crate::state::transaction::LAST_EPOCH;
use crate::{Cluster, Compaction, NodeId};

/// Faults of nodes.
///
/// ```
/// let broker = millpond_broker::Broker::builder().nodes(3).start()?;
/// broker.create_topic("orders", 1);
///
/// let leader = broker.leader("orders", 0);
/// broker.stop_node(leader);
/// assert_ne!(broker.leader("orders", 0), leader);
/// broker.restart_node(leader);
/// # Ok::<(), std::io::Error>(())
/// ```
impl Cluster {
    /// The node that leads a partition.
    #[track_caller]
    pub fn leader(&self, topic: &str, partition: i32) -> NodeId {
        or_panic(self.read().topics.partition(topic, partition), topic).leader
    }

    /// The node that coordinates every group.
    pub fn group_coordinator(&self) -> NodeId {
        self.read().group_coordinator
    }

    /// The node that coordinates every transaction.
    pub fn transaction_coordinator(&self) -> NodeId {
        self.read().transaction_coordinator
    }

    /// Makes a running node the leader of a partition, in a new leader epoch.
    #[track_caller]
    pub fn move_leader(&self, topic: &str, partition: i32, to: NodeId) {
        self.assert_running(to);
        or_panic(self.write().topics.partition_mut(topic, partition), topic).elect(to);
    }

    /// Moves every group to a running node. Joins and syncs that are waiting get `NOT_COORDINATOR`.
    #[track_caller]
    pub fn move_group_coordinator(&self, to: NodeId) {
        self.assert_running(to);
        self.write().move_group_coordinator(to);
    }

    /// Moves every transaction to a running node.
    #[track_caller]
    pub fn move_transaction_coordinator(&self, to: NodeId) {
        self.assert_running(to);
        self.write().transaction_coordinator = to;
    }

    /// Closes a node's connections, and each new one as it arrives. Requests that the node was
    /// holding are lost. Its partitions and coordinators move to other nodes, if any run.
    #[track_caller]
    pub fn stop_node(&self, node: NodeId) {
        let mut state = self.write();
        state.nodes.stop(node);
        state.fail_over();
    }

    /// Starts a node again, at its old address, after [stopping](Self::stop_node) it if it runs.
    #[track_caller]
    pub fn restart_node(&self, node: NodeId) {
        self.write().restart_node(node);
    }

    /// Whether a node runs, and so can be made a leader or a coordinator.
    #[track_caller]
    pub fn is_running(&self, node: NodeId) -> bool {
        self.read().nodes.is_running(node)
    }

    #[track_caller]
    fn assert_running(&self, node: NodeId) {
        assert!(self.is_running(node), "node {node} is stopped");
    }
}

/// Faults of logs.
///
/// ```
/// use millpond_broker::{Broker, Compaction};
///
/// let broker = Broker::start()?;
/// broker.create_topic("prices", 1);
/// broker.append("prices", Some(b"tea"), Some(b"3"));
/// broker.append("prices", Some(b"tea"), None);
///
/// broker.compact("prices", Compaction::default().drop_tombstones());
/// assert_eq!(broker.committed_records("prices"), []);
/// # Ok::<(), std::io::Error>(())
/// ```
impl Cluster {
    /// Keeps only the last committed record of each key, up to each partition's last stable offset,
    /// whatever the topic's `cleanup.policy`.
    #[track_caller]
    pub fn compact(&self, topic: &str, options: Compaction) {
        for partition in &mut or_panic(self.write().topics.get_mut(topic), topic).partitions {
            partition.log.compact(options);
        }
    }

    /// Deletes the records below `offset`, as retention would.
    ///
    /// # Panics
    /// If `offset` is past the end of the log.
    #[track_caller]
    pub fn advance_log_start(&self, topic: &str, partition: i32, offset: i64) {
        let mut state = self.write();
        let log = &mut or_panic(state.topics.partition_mut(topic, partition), topic).log;
        or_panic(log.advance_start(offset), topic);
    }

    /// Loses the batch that holds `offset` and all after it, and begins a new leader epoch, as an
    /// unclean election would. A transaction that loses only its marker is open again.
    #[track_caller]
    pub fn truncate(&self, topic: &str, partition: i32, offset: i64) {
        or_panic(self.write().topics.partition_mut(topic, partition), topic).log.truncate(offset);
    }

    /// Makes fetches deliver the batch that holds `offset` with a byte changed, so its checksum fails.
    ///
    /// # Panics
    /// If there is no batch at or after `offset`.
    #[track_caller]
    pub fn corrupt_batch(&self, topic: &str, partition: i32, offset: i64) {
        self.set_corrupt(topic, partition, offset, true);
    }

    /// Undoes [`corrupt_batch`](Self::corrupt_batch).
    #[track_caller]
    pub fn repair_batch(&self, topic: &str, partition: i32, offset: i64) {
        self.set_corrupt(topic, partition, offset, false);
    }

    #[track_caller]
    fn set_corrupt(&self, topic: &str, partition: i32, offset: i64, corrupt: bool) {
        let mut state = self.write();
        let log = &mut or_panic(state.topics.partition_mut(topic, partition), topic).log;
        or_panic(log.set_corrupt(offset, corrupt), topic);
    }
}

/// Faults of producers and groups.
impl Cluster {
    /// Forgets every producer that has no open transaction, as after a long idle time. Partitions
    /// lose its sequence numbers, and its next transaction gets `INVALID_PRODUCER_ID_MAPPING`.
    pub fn expire_producer_ids(&self) {
        let mut state = self.write();
        state.transactions.forget_idle();
        for partition in state.topics.partitions_mut() {
            partition.log.forget_idle_producers();
        }
    }

    /// Forgets a group's committed offsets, as after `offsets.retention.minutes`.
    pub fn expire_offsets(&self, group: &str) {
        if let Some(group) = self.write().groups.get_mut(group) {
            group.offsets.expire();
        }
    }

    /// From now on, InitProducerId gives transactional producers an epoch that can be bumped at most
    /// `bumps_left` times. The bump after those overflows it, and yields a new producer id.
    pub fn start_epochs_near_overflow(&self, bumps_left: u8) {
        self.write().transactions.least_epoch = LAST_EPOCH - i16::from(bumps_left);
    }

    /// Writes markers only this long after their transaction ended, also those that already wait.
    /// Until then its records and offsets are unstable, and its producer gets `CONCURRENT_TRANSACTIONS`.
    ///
    /// [`Duration::MAX`] holds markers until the delay is set back to [`Duration::ZERO`].
    pub fn delay_markers(&self, delay: Duration) {
        self.write().transactions.delay_markers(delay);
    }
}
