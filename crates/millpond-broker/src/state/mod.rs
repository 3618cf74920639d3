//! Everything that a cluster knows, and the rules by which it changes. Nothing here does I/O or
//! reads a clock.

pub(crate) mod config;
pub(crate) mod group;
pub(crate) mod log;
mod nodes;
pub(crate) mod topics;
pub(crate) mod transaction;
mod writes;

use std::collections::BTreeMap;
use std::time::Duration;

use kafka_protocol::ResponseError;
use tokio::time::Instant;

pub(crate) use nodes::Address;
pub(crate) use writes::{Committer, Writer};

use self::group::Group;
use self::nodes::Nodes;
use self::topics::{Partition, Topics};
use self::transaction::{Markers, Participant, Transactions};
use crate::NodeId;

pub(crate) type Result<T, E = ResponseError> = std::result::Result<T, E>;

/// A topic's name and a partition's index.
pub(crate) type TopicPartition = (String, i32);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Settings {
    pub(crate) transaction_version: i16,
    pub(crate) verify_transactions: bool,
    /// Goes into the cluster id and every topic id.
    pub(crate) identity: u64,
    /// The wall clock when the cluster was made.
    pub(crate) start_ms: i64,
}

pub(crate) struct State {
    pub(crate) settings: Settings,
    pub(crate) now: Instant,
    pub(crate) nodes: Nodes,
    pub(crate) topics: Topics,
    pub(crate) groups: BTreeMap<String, Group>,
    pub(crate) transactions: Transactions,
    pub(crate) group_coordinator: NodeId,
    pub(crate) transaction_coordinator: NodeId,
    started: Instant,
    connections: u64,
    members: u64,
}

impl State {
    pub(crate) fn new(settings: Settings, addresses: Vec<Address>, now: Instant) -> Self {
        let nodes = Nodes::new(addresses);
        Self {
            settings,
            now,
            topics: Topics::new(settings.identity),
            groups: BTreeMap::new(),
            transactions: Transactions::new(settings.transaction_version),
            // Apart from each other and from the first node, so that a client must look them up.
            group_coordinator: nodes.running_in_turn(1),
            transaction_coordinator: nodes.running_in_turn(2),
            nodes,
            started: now,
            connections: 0,
            members: 0,
        }
    }

    pub(crate) fn wall_clock_ms(&self) -> i64 {
        self.settings.start_ms + (self.now - self.started).as_millis() as i64
    }

    pub(crate) fn next_connection_id(&mut self) -> u64 {
        self.connections += 1;
        self.connections
    }

    pub(crate) fn next_member_id(&mut self, client_id: &str) -> String {
        self.members += 1;
        format!("{client_id}-{:08}", self.members)
    }

    /// When something next happens without a request. A cluster that is down has no timers.
    pub(crate) fn next_timer(&self) -> Option<Instant> {
        self.nodes.running().next()?;
        let groups = self.groups.values().filter_map(Group::next_timer);
        groups.chain(self.transactions.next_timer()).min()
    }

    /// Fires the timers up to `now`, each at its own time, since one may set another.
    pub(crate) fn advance_to(&mut self, now: Instant) {
        while let Some(due) = self.next_timer().filter(|&due| due <= now) {
            self.now = self.now.max(due);
            for group in self.groups.values_mut() {
                group.fire_timers(self.now);
            }
            for markers in self.transactions.fire_timers(self.now) {
                self.write_markers(markers);
            }
        }
        self.now = self.now.max(now);
    }

    /// The partition, if `node` leads it in the epoch that the client expects (-1 for any).
    pub(crate) fn led_by(
        &self,
        node: NodeId,
        topic: &str,
        index: i32,
        epoch: i32,
    ) -> Result<&Partition> {
        let partition = self.topics.partition(topic, index)?;
        match partition.log.leader_epoch() {
            current if (0..current).contains(&epoch) => Err(ResponseError::FencedLeaderEpoch),
            current if epoch > current => Err(ResponseError::UnknownLeaderEpoch),
            _ if partition.leader != node => Err(ResponseError::NotLeaderOrFollower),
            _ => Ok(partition),
        }
    }

    pub(crate) fn check_group_coordinator(&self, node: NodeId) -> Result<()> {
        if node == self.group_coordinator { Ok(()) } else { Err(ResponseError::NotCoordinator) }
    }

    pub(crate) fn transactions_on(&mut self, node: NodeId) -> Result<&mut Transactions> {
        if node != self.transaction_coordinator {
            return Err(ResponseError::NotCoordinator);
        }
        Ok(&mut self.transactions)
    }

    /// The group that a request from one of its members names.
    pub(crate) fn members_group(&mut self, node: NodeId, id: &str) -> Result<&mut Group> {
        self.check_group_coordinator(node)?;
        self.groups.get_mut(id).ok_or(ResponseError::UnknownMemberId)
    }

    pub(crate) fn move_group_coordinator(&mut self, node: NodeId) {
        self.group_coordinator = node;
        for group in self.groups.values_mut() {
            group.reload(self.now);
        }
    }

    /// Gives the work of stopped nodes to running ones, if there are any.
    pub(crate) fn fail_over(&mut self) {
        if self.nodes.running().next().is_none() {
            return;
        }
        for (turn, partition) in self.topics.partitions_mut().enumerate() {
            if !self.nodes.is_running(partition.leader) {
                partition.elect(self.nodes.running_in_turn(turn));
            }
        }
        if !self.nodes.is_running(self.group_coordinator) {
            self.move_group_coordinator(self.nodes.running_in_turn(1));
        }
        if !self.nodes.is_running(self.transaction_coordinator) {
            self.transaction_coordinator = self.nodes.running_in_turn(2);
        }
    }

    pub(crate) fn restart_node(&mut self, node: NodeId) {
        self.nodes.stop(node);
        self.fail_over();
        self.nodes.start(node);
        // What it still has, nobody could take over. It begins a new term there.
        for partition in self.topics.partitions_mut().filter(|partition| partition.leader == node) {
            partition.elect(node);
        }
        if self.group_coordinator == node {
            self.move_group_coordinator(node);
        }
        self.fail_over();
    }

    pub(crate) fn delete_topic(&mut self, name: &str) -> Result<()> {
        self.topics.remove(name)?;
        for group in self.groups.values_mut() {
            group.offsets.forget_topic(name);
        }
        Ok(())
    }

    fn write_markers(&mut self, Markers { producer, commit, participants }: Markers) {
        let timestamp = self.wall_clock_ms();
        // A topic or a group may have been deleted during the transaction.
        for participant in participants {
            match participant {
                Participant::Partition((topic, index)) => {
                    if let Ok(partition) = self.topics.partition_mut(&topic, index) {
                        partition.log.append_marker(producer, commit, timestamp);
                    }
                }
                Participant::Group(id) => {
                    if let Some(group) = self.groups.get_mut(&id) {
                        group.offsets.end_transaction(producer.id, commit);
                    }
                }
            }
        }
    }
}

/// A duration from the wire, where a negative one means none.
pub(crate) fn millis(ms: i32) -> Duration {
    Duration::from_millis(ms.try_into().unwrap_or(0))
}
