//! Bounds on what members may say, and so on the work and memory that they can cost the leader.

use std::collections::BTreeMap;

use super::{Member, Peer, SubTopologyInfo};

pub(crate) const MAX_WORKERS: usize = 1024;
pub(crate) const MAX_STANDBYS: usize = 16;
/// Each member remembers this many others, so that the next leader learns of any that vanish.
/// Telling everyone about everyone would not fit in a large group's record.
pub(crate) const MAX_PEERS: usize = 8;
pub(super) const MAX_INPUTS: usize = 1000;
pub(super) const MAX_PARTITIONS: i64 = 200_000;
/// Kafka's limit for a topic's name, which is also ours for an instance's.
const MAX_NAME_BYTES: usize = 249;

/// What the members admitted so far read, taken together. During a deploy their topologies differ,
/// so limits on each member alone would not bound the whole.
#[derive(Default)]
pub(crate) struct Census {
    /// By sub-topology, the most that any member has listed.
    partitions: BTreeMap<String, i64>,
}

impl Census {
    /// Counts a member in, if it fits. The error completes the phrase "its metadata".
    pub(crate) fn admit(&mut self, member: &Member) -> Result<(), String> {
        let (mut sub_topologies, mut partitions) =
            (self.partitions.len(), self.partitions.values().sum::<i64>());
        for (name, info) in &member.sub_topologies {
            let known = self.partitions.get(name);
            sub_topologies += usize::from(known.is_none());
            partitions += (partition_count(info) - known.unwrap_or(&0)).max(0);
        }
        if sub_topologies > MAX_INPUTS || partitions > MAX_PARTITIONS {
            return Err(format!(
                "would take the group past {MAX_INPUTS} sub-topologies or {MAX_PARTITIONS} input partitions"
            ));
        }
        for (name, info) in &member.sub_topologies {
            let known = self.partitions.entry(name.clone()).or_default();
            *known = partition_count(info).max(*known);
        }
        Ok(())
    }
}

pub(super) fn check_member(member: &Member) -> Result<(), String> {
    let subs = || member.sub_topologies.values();
    let inputs = || subs().flat_map(|sub| &sub.inputs);
    let mut names = member.sub_topologies.keys().chain(inputs().map(|(topic, _)| topic));
    require(names.all(|name| name.len() <= MAX_NAME_BYTES), "a topic's name is too long")?;
    require(subs().all(|sub| !sub.inputs.is_empty()), "a sub-topology has no input")?;
    require(inputs().all(|&(_, count)| count >= 0), "a partition count is negative")?;
    require(member.standbys <= MAX_STANDBYS, "the standby count is out of range")?;
    check_instance(&member.process, member.workers)?;
    check_peers(&member.peers)?;
    if inputs().count() > MAX_INPUTS || subs().map(partition_count).sum::<i64>() > MAX_PARTITIONS {
        return Err(format!(
            "lists more than the limit of {MAX_INPUTS} input topics or {MAX_PARTITIONS} input partitions"
        ));
    }
    Ok(())
}

pub(super) fn check_peers(peers: &[Peer]) -> Result<(), String> {
    require(peers.len() <= MAX_PEERS, "it lists too many peers")?;
    peers.iter().try_for_each(|peer| check_instance(&peer.process, peer.workers))
}

fn check_instance(process: &str, workers: usize) -> Result<(), String> {
    require(process.len() <= MAX_NAME_BYTES, "an instance's id is too long")?;
    require((1..=MAX_WORKERS).contains(&workers), "a worker count is out of range")
}

fn require(holds: bool, otherwise: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(format!("is malformed ({otherwise})")) }
}

fn partition_count(sub: &SubTopologyInfo) -> i64 {
    sub.inputs.iter().map(|&(_, count)| i64::from(count)).sum()
}
