//! What members tell the group's leader, and what it answers.
//!
//! Each message is a version byte and then `postcard`, so any change to these types needs a new
//! version, and a release must go on reading the versions before its own. A broker stores all
//! members' messages in one record of at most 1 MB, so every byte counts.

use std::collections::BTreeMap;
use std::fmt;

use bytes::Bytes;
use millpond_core::task::TaskId;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::limits;

const VERSION: u8 = 1;

/// What an instance says when it joins.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Member {
    pub(crate) process: String,
    /// Decides which of two processes with one id carries on.
    pub(crate) started_at_ms: i64,
    /// Differs in each join, since a broker starts no rebalance for a join that repeats the last.
    pub(crate) round: u64,
    /// The last generation whose orders it had.
    pub(crate) generation: i32,
    pub(crate) workers: usize,
    pub(crate) standbys: usize,
    pub(crate) zone: Option<String>,
    pub(crate) address: Option<String>,
    /// It is stopping, and wants its tasks taken over.
    pub(crate) leaving: bool,
    #[serde(with = "named_after_first_input")]
    pub(crate) sub_topologies: BTreeMap<String, SubTopologyInfo>,
    #[serde(with = "by_sub_topology")]
    pub(crate) tasks: BTreeMap<TaskId, Holding>,
    /// From its last orders, so that the leader can tell who has vanished.
    pub(crate) peers: Vec<Peer>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SubTopologyInfo {
    /// Each topic with its partition count.
    pub(crate) inputs: Vec<(String, i32)>,
    /// The tasks below this partition have state that a changelog can rebuild.
    pub(crate) logged_tasks: i32,
}

/// What a member has of a task.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "PackedHolding", into = "PackedHolding")]
pub(crate) struct Holding {
    /// It may still commit for the task, so no one else may have it.
    pub(crate) owned: bool,
    /// Its last orders were to [receive](Duty::Receive) the task.
    pub(crate) incoming: bool,
    /// Its last orders were to be a [standby](Duty::Standby).
    pub(crate) standby: bool,
    /// Its copy is within the acceptable lag.
    pub(crate) caught_up: bool,
    /// How far its copy goes, summed over the stores, if it has one.
    pub(crate) offset: Option<i64>,
}

/// A holding's flags as the bits of one byte, and its offset.
type PackedHolding = (u8, Option<i64>);

/// Enough about an instance to fence its producers.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Peer {
    pub(crate) process: String,
    pub(crate) workers: usize,
}

/// What the leader tells an instance.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Orders {
    /// Why it must stop, if it must.
    pub(crate) refusal: Option<String>,
    #[serde(with = "by_sub_topology")]
    pub(crate) duties: BTreeMap<TaskId, Duty>,
    /// A few other members. It has none only if it is alone.
    pub(crate) peers: Vec<Peer>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Duty {
    Run(Reason),
    /// Commit, let go, and join again. Nobody else has the task meanwhile.
    Release {
        to: Option<String>,
    },
    /// Catch up on the task's state, and then join again to ask for it.
    Receive,
    Standby,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Reason {
    Kept,
    HandedOver,
    HasState,
    HasRoom,
}

pub(crate) trait Message: Serialize + DeserializeOwned {
    /// Bounds whatever the receiver loops over or allocates by.
    fn check(&self) -> Result<(), String>;

    fn encode(&self) -> Bytes {
        postcard::to_extend(self, vec![VERSION]).expect("these types always serialize").into()
    }

    /// The error completes the phrase "its metadata".
    fn decode(bytes: &[u8]) -> Result<Self, String> {
        match bytes.split_first() {
            Some((&VERSION, body)) => {
                let message: Self = postcard::from_bytes(body)
                    .map_err(|cause| format!("is malformed ({cause})"))?;
                message.check().map(|()| message)
            }
            Some((&version, _)) if version > VERSION => Err(format!(
                "has version {version}, from a newer Millpond; this one reads up to {VERSION}"
            )),
            _ => Err("is malformed (it has no version)".to_owned()),
        }
    }
}

impl Message for Member {
    fn check(&self) -> Result<(), String> {
        limits::check_member(self)
    }
}

impl Message for Orders {
    fn check(&self) -> Result<(), String> {
        limits::check_peers(&self.peers)
    }
}

impl SubTopologyInfo {
    pub(crate) fn task_count(&self) -> i32 {
        self.inputs.iter().map(|&(_, partitions)| partitions).max().unwrap_or(0)
    }
}

impl Holding {
    /// Orders copies by how little they would have to restore.
    pub(super) fn freshness(&self) -> (bool, Option<i64>) {
        (self.caught_up, self.offset)
    }
}

impl From<Holding> for PackedHolding {
    fn from(Holding { owned, incoming, standby, caught_up, offset }: Holding) -> Self {
        let flags = (0..).zip([owned, incoming, standby, caught_up]);
        (flags.map(|(bit, is_set)| u8::from(is_set) << bit).sum(), offset)
    }
}

impl From<PackedHolding> for Holding {
    fn from((flags, offset): PackedHolding) -> Self {
        let [owned, incoming, standby, caught_up] = [0, 1, 2, 3].map(|bit| flags >> bit & 1 == 1);
        Self { owned, incoming, standby, caught_up, offset }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Kept => "this instance had it before",
            Self::HandedOver => "its owner handed it over",
            Self::HasState => "it has no owner, and this instance has its state",
            Self::HasRoom => "it has no owner, and this instance has room",
        })
    }
}

/// Writes each sub-topology's name once, and not with each task.
mod by_sub_topology {
    use std::sync::Arc;

    use serde::{Deserializer, Serializer};

    use super::{BTreeMap, Deserialize, Serialize, TaskId};

    pub(super) fn serialize<T: Serialize, S: Serializer>(
        tasks: &BTreeMap<TaskId, T>,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        let mut nested = BTreeMap::<&str, Vec<_>>::new();
        for (task, value) in tasks {
            nested.entry(&task.sub_topology).or_default().push((task.partition, value));
        }
        nested.serialize(serializer)
    }

    pub(super) fn deserialize<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<BTreeMap<TaskId, T>, D::Error> {
        let mut tasks = BTreeMap::new();
        for (name, values) in BTreeMap::<String, Vec<(i32, T)>>::deserialize(deserializer)? {
            let name = Arc::from(name);
            tasks.extend(values.into_iter().map(|(at, value)| (TaskId::new(&name, at), value)));
        }
        Ok(tasks)
    }
}

/// Leaves out a sub-topology's name where it is that of its first input.
mod named_after_first_input {
    use serde::{Deserializer, Serializer};

    use super::{BTreeMap, Deserialize, SubTopologyInfo};

    type SubTopologies = BTreeMap<String, SubTopologyInfo>;

    pub(super) fn serialize<S: Serializer>(
        subs: &SubTopologies,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        let entries =
            subs.iter().map(|(name, info)| ((name != first_input(info)).then_some(name), info));
        serializer.collect_seq(entries)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<SubTopologies, D::Error> {
        let entries =
            Vec::<(Option<String>, SubTopologyInfo)>::deserialize(deserializer)?.into_iter();
        Ok(entries
            .map(|(name, info)| (name.unwrap_or_else(|| first_input(&info).to_owned()), info))
            .collect())
    }

    fn first_input(info: &SubTopologyInfo) -> &str {
        info.inputs.first().map_or("", |(topic, _)| topic)
    }
}
