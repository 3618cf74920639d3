//! This instance's place in the group: joining, heartbeats, and acting on the leader's orders.
//!
//! Rebalances are cooperative. Tasks keep running through one, and a task that moves is first
//! released by its owner, who then joins again so that it can be given out.

mod leader;
mod roles;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use millpond_core::task::TaskId;
use millpond_kafka::{Generation, Group, GroupConfig, Recovery, Subscription, TopicPartition};
use roles::Roles;

use super::Shared;
use super::board::{self, Stage, Status};
use super::lease::Tenure;
use super::topics::Topics;
use crate::assign::{Duty, Holding, Member, Message, Orders, SubTopologyInfo};
use crate::{Error, ErrorKind, Result};

pub(super) struct Membership {
    shared: Arc<Shared>,
    group: Group,
    roles: Roles,
    /// What it said in its latest join.
    member: Member,
    orders: Orders,
    /// The latest generation that it was part of, whether or not it had its orders.
    joined: Option<Generation>,
    was_refused: bool,
}

/// A connection to the application's group, as this instance.
pub(crate) fn group(shared: &Shared) -> Group {
    let config = GroupConfig {
        group: shared.application_id.clone(),
        client_id: shared.client.config().client_id.clone(),
        protocol: "millpond".to_owned(),
        session_timeout: shared.config.session_timeout,
        // Joining waits for no closure and no commit, so whoever takes longer is gone.
        rebalance_timeout: shared.config.session_timeout,
    };
    Group::new(&shared.client, config)
}

impl Membership {
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        let config = &shared.config;
        let member = Member {
            process: shared.process_id.clone(),
            started_at_ms: shared.platform().wall_clock_ms(),
            workers: config.workers,
            standbys: config.standbys,
            zone: config.zone.clone(),
            address: config.advertised_address.clone(),
            ..Member::default()
        };
        let (group, roles) = (group(&shared), Roles::new(Arc::clone(&shared)));
        Self {
            shared,
            group,
            roles,
            member,
            orders: Orders::default(),
            joined: None,
            was_refused: false,
        }
    }

    /// Takes part in the group until that is impossible. Then no task may commit any more.
    pub(super) async fn run(&mut self) -> Error {
        let mut has_replaced_predecessor = false;
        loop {
            let outcome = match has_replaced_predecessor {
                true => self.take_part_in_one_generation().await,
                false => self.replace_predecessor().await.map(|()| has_replaced_predecessor = true),
            };
            let Err(error) = outcome else { continue };
            match error.recovery() {
                Some(Recovery::Rejoin) => {}
                Some(Recovery::NewMember) => self.end_tenure("the group no longer knows it"),
                _ => {
                    if let Err(error) = self.shared.wait_out(error).await {
                        self.end_tenure("it cannot stay in the group");
                        return error;
                    }
                }
            }
        }
    }

    /// Leaves, so that the others need not wait for the session to expire.
    pub(super) async fn leave(&mut self) {
        self.roles.end_tenure("it is leaving");
        let Some(member_id) = self.group.member_id() else { return };
        // Its own connection may be waiting on a join.
        if let Err(error) = group(&self.shared).remove_member(member_id).await {
            tracing::warn!("the group must wait for this instance's session to expire: {error}");
        }
    }

    /// Removes the member that this process was before it was killed.
    ///
    /// Having a member id first makes the rebalance wait for this one, so no task moves away.
    async fn replace_predecessor(&mut self) -> Result<()> {
        let subscription = self.subscribe();
        self.group.reserve_member_id(&subscription).await?;
        for other in self.group.describe().await? {
            let is_own = other.client_id == self.shared.client.config().client_id;
            if is_own && self.group.member_id() != Some(&other.member_id) {
                tracing::info!(other.member_id, "removing this instance's former member");
                self.group.remove_member(&other.member_id).await?;
            }
        }
        Ok(())
    }

    async fn take_part_in_one_generation(&mut self) -> Result<()> {
        self.shared.board.update(|status| {
            if status.membership != board::Membership::NotJoined {
                status.membership = board::Membership::Rebalancing;
            }
        });
        let subscription = self.subscribe();
        let joined = self.group.join(&subscription).await?;
        let generation = joined.generation;
        // In a generation that it missed, nobody spoke for its tasks.
        if self.joined.replace(generation.clone()).is_some_and(|last| {
            last.member_id != generation.member_id || last.id.checked_add(1) != Some(generation.id)
        }) {
            self.roles.end_tenure("it missed a rebalance");
        }

        let assignments = joined.members.map(|members| leader::lead(&self.shared, members));
        let asked_at_ms = self.shared.platform().wall_clock_ms();
        let assignment = self.group.sync(&generation, assignments.unwrap_or_default()).await?;
        self.orders = read_orders(&self.shared, &assignment.user_data)?;
        if let Some(refusal) = self.orders.refusal.take() {
            return self.heed(&refusal);
        }
        self.was_refused = false;
        self.member.generation = generation.id;
        self.roles.obey(&self.orders, generation.clone(), asked_at_ms);
        self.keep_alive(&generation).await
    }

    /// Stops at the second refusal in a row. The twin behind the first may be only a late join of
    /// this process's former self, which the next generation drops.
    fn heed(&mut self, refusal: &str) -> Result<()> {
        let message =
            format!("the group's leader refused this instance: {}", refusal.escape_debug());
        if std::mem::replace(&mut self.was_refused, true) {
            return Err(Error::new(ErrorKind::Group, message));
        }
        self.end_tenure(&message);
        Ok(())
    }

    /// Sends heartbeats, until the group or this instance needs a rebalance.
    async fn keep_alive(&mut self, generation: &Generation) -> Result<()> {
        let Self { shared, group, member, orders, .. } = self;
        let tenure = shared.lease.borrow().tenure;
        let has_news = shared.board.wait_until(|status| has_news(status, tenure, member, orders));
        let has_grown =
            shared.catalog.wait_for(|topics| describe(shared, topics) != member.sub_topologies);
        let mut needs_rebalance = std::pin::pin!(async {
            tokio::select! {
                biased;
                () = has_news => {}
                _ = has_grown => {}
            }
        });
        let platform = shared.platform();
        while platform
            .timeout(shared.config.heartbeat_interval, &mut needs_rebalance)
            .await
            .is_none()
        {
            if shared.lease.borrow().refused_generation.as_ref() == Some(generation) {
                break;
            }
            let asked_at_ms = platform.wall_clock_ms();
            group.heartbeat(generation).await?;
            shared.lease.send_if_modified(|lease| {
                lease.confirmed_at_ms = asked_at_ms;
                false
            });
        }
        Ok(())
    }

    /// Describes the instance as it is now.
    fn subscribe(&mut self) -> Subscription {
        let Self { shared, member, orders, .. } = self;
        let (topics, tenure) = (shared.catalog.get(), shared.lease.borrow().tenure);
        member.round += 1;
        member.peers.clone_from(&orders.peers);
        member.sub_topologies = describe(shared, &topics);
        shared.board.read(|status| {
            member.leaving = status.stage > Stage::Working;
            let holdings = status.tasks.iter().map(|(id, task)| {
                let holding = Holding {
                    owned: task.is_owned_in(tenure),
                    incoming: orders.duties.get(id) == Some(&Duty::Receive),
                    standby: orders.duties.get(id) == Some(&Duty::Standby),
                    caught_up: task.copy_is_current,
                    offset: task.copy_offset,
                };
                (id.clone(), holding)
            });
            member.tasks = holdings.filter(|(_, holding)| *holding != Holding::default()).collect();
        });
        let owned = member.tasks.iter().filter(|(_, holding)| holding.owned).map(|(id, _)| id);
        // Brokers expire the offsets of any topic that no member subscribes to.
        let inputs = member.sub_topologies.values().flat_map(|sub| &sub.inputs);
        let inputs: BTreeSet<_> = inputs.map(|(topic, _)| topic.clone()).collect();
        Subscription {
            topics: inputs.into_iter().collect(),
            owned: partitions_of(member, owned),
            user_data: member.encode(),
        }
    }

    fn end_tenure(&mut self, why: &str) {
        self.joined = None;
        self.roles.end_tenure(why);
    }
}

/// Whether the leader would now decide otherwise.
fn has_news(status: &Status, tenure: Tenure, member: &Member, orders: &Orders) -> bool {
    let with_duty = |wanted: fn(&Duty) -> bool| {
        let ids = orders.duties.iter().filter(move |(_, duty)| wanted(duty));
        ids.map(|(id, _)| (id, &status.tasks[id]))
    };
    let mut releasing = with_duty(|duty| matches!(duty, Duty::Release { .. })).peekable();
    let has_released =
        releasing.peek().is_some() && releasing.all(|(_, task)| !task.is_owned_in(tenure));
    let has_caught_up = with_duty(|duty| *duty == Duty::Receive).any(|(id, task)| {
        task.copy_is_current && !member.tasks.get(id).is_some_and(|said| said.caught_up)
    });
    // A closing instance is about to leave, which starts a rebalance anyway.
    match status.stage {
        Stage::Working => has_released || has_caught_up,
        Stage::HandingOver => has_released || !member.leaving,
        Stage::Closing | Stage::Ended => false,
    }
}

fn read_orders(shared: &Shared, bytes: &[u8]) -> Result<Orders> {
    let refuse = |message| Error::new(ErrorKind::Group, message);
    let orders = Orders::decode(bytes).map_err(|problem| {
        refuse(format!(
            "the assignment from the group's leader {problem}. Upgrade this instance, or give it an \
             application id that no other program uses"
        ))
    })?;
    let is_unknown =
        |id: &&TaskId| id.partition < 0 || shared.plan.sub_topology(&id.sub_topology).is_none();
    match orders.duties.keys().find(is_unknown) {
        Some(id) => Err(refuse(format!(
            "the group's leader assigned {:?}, which is not a task here",
            id.to_string()
        ))),
        None => Ok(orders),
    }
}

fn describe(shared: &Shared, topics: &Topics) -> BTreeMap<String, SubTopologyInfo> {
    let described = shared.plan.sub_topologies.iter().map(|sub| {
        let inputs = sub.inputs.iter().flat_map(|input| topics.layout.topics_of(&input.topic));
        let inputs = inputs.map(|topic| (topic.to_string(), topics.layout.partitions(topic)));
        let logged = sub.stores.iter().filter(|store| store.changelog.is_some());
        let logged_tasks =
            logged.map(|store| topics.layout.store_partitions(store)).max().unwrap_or(0);
        (sub.name.to_string(), SubTopologyInfo { inputs: inputs.collect(), logged_tasks })
    });
    described.collect()
}

/// The partitions that a member would read for some tasks, which is what Kafka's tools show.
fn partitions_of<'a>(
    member: &Member,
    tasks: impl Iterator<Item = &'a TaskId>,
) -> Vec<TopicPartition> {
    let mut partitions = Vec::new();
    for task in tasks {
        let inputs =
            member.sub_topologies.get(&*task.sub_topology).into_iter().flat_map(|sub| &sub.inputs);
        let wide_enough = inputs.filter(|&&(_, count)| task.partition < count);
        partitions.extend(
            wide_enough.map(|(topic, _)| TopicPartition::new(topic.as_str(), task.partition)),
        );
    }
    partitions.sort();
    partitions
}
