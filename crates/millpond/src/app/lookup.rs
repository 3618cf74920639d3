//! What a handle asks Kafka about the application as a whole.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use millpond_kafka::{MemberInfo, OffsetQuery, Stability, TopicPartition};

use crate::assign::{Duty, Member, Message, Orders};
use crate::runtime::{Shared, membership};
use crate::{Error, ErrorKind, Result, Store, TaskId};

const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Where a task lives.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Placement {
    /// The task.
    pub task: TaskId,
    /// The instance that runs it.
    pub active: Instance,
    /// The instances that keep a copy of its state, or are building one.
    pub standbys: Vec<Instance>,
}

/// One of an application's processes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Instance {
    /// As its own [`Handle::instance_id`](crate::Handle::instance_id) gives it.
    pub id: String,
    /// Its `application.server`.
    pub address: Option<String>,
    /// Its `client.rack`.
    pub zone: Option<String>,
}

/// Waits for one stage after another, since each commit can add records to the next stage's input.
pub(super) async fn drained(shared: Arc<Shared>) -> Result<()> {
    let Shared { client, plan, application_id: group, .. } = &*shared;
    let layout = &shared.catalog.wait_for(|_| true).await.layout;
    let (internal, external): (Vec<_>, Vec<_>) = plan.inputs().partition(|input| input.internal);
    // No record passes through more repartition topics than there are, but for the second
    // round in which a foreign-key join may ask again.
    for stage in [&external].into_iter().chain(std::iter::repeat_n(&internal, 2 * internal.len())) {
        let names: Vec<_> =
            stage.iter().flat_map(|input| layout.topics_of(&input.topic)).cloned().collect();
        let mut partitions = Vec::new();
        for (topic, info) in shared.persist(|| async { Ok(client.topics(&names).await?) }).await? {
            partitions
                .extend((0..info.partitions).map(|at| TopicPartition::new(topic.as_str(), at)));
        }
        let ends =
            || async { Ok(client.list_offsets(&partitions, OffsetQuery::HighWatermark).await?) };
        let ends = shared.persist(ends).await?;
        loop {
            let offsets = || async {
                Ok(client.committed_offsets(group, &partitions, Stability::Latest).await?)
            };
            let offsets = shared.persist(offsets).await?;
            if ends.iter().all(|(at, &end)| offsets.get(at).is_some_and(|it| it.offset >= end)) {
                break;
            }
            shared.platform().sleep(POLL_INTERVAL).await;
        }
    }
    Ok(())
}

pub(super) async fn placements(shared: Arc<Shared>) -> Result<BTreeMap<TaskId, Placement>> {
    shared.catalog.wait_for(|_| true).await;
    let group = membership::group(&shared);
    loop {
        let members = shared.persist(|| async { Ok(group.describe().await?) }).await?;
        let placements = read_placements(&members);
        if shared
            .catalog
            .get()
            .layout
            .tasks(&shared.plan)
            .all(|task| placements.contains_key(&task))
        {
            return Ok(placements);
        }
        shared.platform().sleep(POLL_INTERVAL).await;
    }
}

/// A key's bytes, with the indexes of its store's sub-topology and of the store in that.
pub(super) struct FoundKey {
    sub: usize,
    store: usize,
    bytes: Vec<u8>,
}

pub(super) fn find_key<K: 'static, V>(
    shared: &Shared,
    store: &Store<K, V>,
    key: &K,
) -> Result<FoundKey> {
    let name = store.name();
    let mut subs = shared.plan.sub_topologies.iter().enumerate();
    let found =
        subs.find_map(|(at, sub)| Some((at, sub.stores.iter().position(|it| it.name == name)?)));
    let no_store =
        || Error::new(ErrorKind::Topology, format!("the topology has no store {name:?}"));
    let (sub, index) = found.ok_or_else(no_store)?;
    let changelog = shared.plan.sub_topologies[sub].stores[index].changelog.as_deref();
    let bytes = store
        .encode_key(changelog.unwrap_or(name), key)
        .map_err(|it| Error::new(ErrorKind::Record, it))?;
    let bytes = bytes.ok_or_else(|| Error::new(ErrorKind::Record, "a null key has no row"))?;
    Ok(FoundKey { sub, store: index, bytes })
}

pub(super) async fn locate(shared: Arc<Shared>, key: FoundKey) -> Result<Placement> {
    let topics = shared.catalog.wait_for(|_| true).await;
    let sub = &shared.plan.sub_topologies[key.sub];
    let partitions = topics.layout.store_partitions(&sub.stores[key.store]);
    let input = sub.inputs.iter().find(|input| input.topic == sub.stores[key.store].fed_by[0]);
    let partition = input.expect("a store is fed").partitioner.partition(&key.bytes, partitions);
    let task = TaskId::new(&sub.name, partition);
    Ok(placements(shared).await?.remove(&task).expect("every task has a placement"))
}

/// Brokers show members' messages only between rebalances, so this may be empty.
fn read_placements(members: &[MemberInfo]) -> BTreeMap<TaskId, Placement> {
    let (mut placements, mut copies) = (BTreeMap::new(), Vec::new());
    for info in members {
        let member = info.subscription.as_ref().and_then(|it| Member::decode(&it.user_data).ok());
        let orders = info.assignment.as_ref().and_then(|it| Orders::decode(&it.user_data).ok());
        let (Some(member), Some(orders)) = (member, orders) else { continue };
        let instance = Instance { id: member.process, address: member.address, zone: member.zone };
        for (task, duty) in orders.duties {
            match duty {
                Duty::Run(_) => {
                    let placement = Placement {
                        task: task.clone(),
                        active: instance.clone(),
                        standbys: vec![],
                    };
                    placements.insert(task, placement);
                }
                Duty::Receive | Duty::Standby => copies.push((task, instance.clone())),
                Duty::Release { .. } => {}
            }
        }
    }
    for (task, instance) in copies {
        if let Some(placement) = placements.get_mut(&task) {
            placement.standbys.push(instance);
        }
    }
    placements
}
