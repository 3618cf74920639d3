//! Membership of a group, under the classic protocol.

mod consumer_protocol;

use std::fmt;
use std::time::Duration;

pub use consumer_protocol::{Assignment, Subscription};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::leave_group_request::MemberIdentity;
use kafka_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use kafka_protocol::messages::{
    DescribeGroupsRequest, HeartbeatRequest, JoinGroupRequest, JoinGroupResponse,
    LeaveGroupRequest, SyncGroupRequest,
};

use crate::client::Coordinator;
use crate::error::{Attempt, Fault, check, worst_of};
use crate::net::{Api, Call, Connections, millis, name};
use crate::{Client, Recovery, Result};

/// Under this type, Kafka's tools show the group's partitions and lag.
const PROTOCOL_TYPE: &str = "consumer";

/// Which group to join, and on what terms.
#[derive(Clone, Debug)]
pub struct GroupConfig {
    /// The group's name.
    pub group: String,
    /// The broker starts this member's id with it.
    pub client_id: String,
    /// The assignor's name, which all members must share.
    pub protocol: String,
    /// How long after its last heartbeat a member is dropped.
    pub session_timeout: Duration,
    /// How long a rebalance waits for a member to join again.
    pub rebalance_timeout: Duration,
}

/// A member's standing in one round of assignment. Brokers fence commits by it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Generation {
    /// The group's name.
    pub group: String,
    /// The id that the broker gave the member.
    pub member_id: String,
    /// The round, which rises by one with each rebalance.
    pub id: i32,
}

/// The outcome of [`Group::join`].
#[derive(Clone, Debug)]
pub struct Joined {
    /// The new generation.
    pub generation: Generation,
    /// For the leader alone: every member's id and subscription, sorted by id.
    pub members: Option<Vec<(String, Result<Subscription>)>>,
}

/// A member as its coordinator sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MemberInfo {
    /// The id that the broker gave it.
    pub member_id: String,
    /// The client id that it joined with.
    pub client_id: String,
    /// Where it connected from.
    pub host: String,
    /// What it asked for. Brokers show this only while the group is stable.
    pub subscription: Option<Subscription>,
    /// What it was given. Brokers show this only while the group is stable.
    pub assignment: Option<Assignment>,
}

/// One member's side of the group protocol, on its own connections.
///
/// It does nothing in the background: its owner joins, syncs and sends heartbeats. It keeps the
/// member id, and forgets it after an error whose recovery is [`Recovery::NewMember`].
pub struct Group {
    client: Client,
    config: GroupConfig,
    coordinator: Coordinator,
    connections: Connections,
    member_id: Option<String>,
}

impl Group {
    /// A member that has not joined yet.
    pub fn new(client: &Client, config: GroupConfig) -> Self {
        // A silent coordinator must be given up on while there is still a session to save.
        let timeout = client.config().request_timeout.min(config.session_timeout / 2);
        Self {
            client: client.clone(),
            coordinator: Coordinator::Group(config.group.clone()),
            connections: Connections::new(client.platform(), &config.client_id, timeout),
            config,
            member_id: None,
        }
    }

    /// The id that the broker gave this member, if it has one.
    pub fn member_id(&self) -> Option<&str> {
        self.member_id.as_deref()
    }

    /// Gets a member id, unless it has one, without starting a rebalance.
    ///
    /// For one session timeout, any rebalance waits for the holder of that id to join.
    pub async fn reserve_member_id(&mut self, subscription: &Subscription) -> Result<()> {
        if self.member_id.is_none() {
            let call = self.join_call(subscription)?;
            let member_id = self.ask("get a member id", call, |response| {
                if response.error_code != ResponseError::MemberIdRequired.code() {
                    check(response.error_code, &self.coordinator)?;
                }
                Ok(response.member_id.to_string())
            });
            self.member_id = Some(member_id.await?);
        }
        Ok(())
    }

    /// Joins the next generation, and waits for the other members. [`Self::sync`] must follow.
    pub async fn join(&mut self, subscription: &Subscription) -> Result<Joined> {
        self.reserve_member_id(subscription).await?;
        let call = self.join_call(subscription)?;
        let joined = self.ask("join the group", call, |response| self.read_join(response)).await;
        self.track_membership(joined)
    }

    /// Gives this member's assignment. The leader passes everyone's; the others pass none.
    pub async fn sync(
        &mut self,
        generation: &Generation,
        assignments: Vec<(String, Assignment)>,
    ) -> Result<Assignment> {
        let assignments = assignments.iter().map(|(member_id, assignment)| {
            Ok(SyncGroupRequestAssignment::default()
                .with_member_id(name(member_id))
                .with_assignment(assignment.encode()?))
        });
        let request = SyncGroupRequest::default()
            .with_group_id(name(&generation.group))
            .with_generation_id(generation.id)
            .with_member_id(name(&generation.member_id))
            .with_protocol_type(Some(name(PROTOCOL_TYPE)))
            .with_protocol_name(Some(name(&self.config.protocol)))
            .with_assignments(assignments.collect::<Result<_>>()?);
        let call = Call::new(request).held_for(self.config.rebalance_timeout);
        let assignment = self.ask("sync with the group", call, |response| {
            check(response.error_code, &self.coordinator)?;
            Ok(Assignment::decode(response.assignment)?)
        });
        let assignment = assignment.await;
        self.track_membership(assignment)
    }

    /// Keeps the session alive. It fails with [`Recovery::Rejoin`] once a rebalance has begun.
    pub async fn heartbeat(&mut self, generation: &Generation) -> Result<()> {
        let request = HeartbeatRequest::default()
            .with_group_id(name(&generation.group))
            .with_generation_id(generation.id)
            .with_member_id(name(&generation.member_id));
        let beat = self.ask("send a heartbeat", Call::new(request), |response| {
            check(response.error_code, &self.coordinator)
        });
        let beat = beat.await;
        self.track_membership(beat)
    }

    /// Leaves the group, so that the others take over without waiting for the session to expire.
    pub async fn leave(&mut self) -> Result<()> {
        match self.member_id.take() {
            Some(member_id) => self.remove_member(&member_id).await,
            None => Ok(()),
        }
    }

    /// Removes a member, such as this process's former self, if the group still has it.
    pub async fn remove_member(&self, member_id: &str) -> Result<()> {
        let request = LeaveGroupRequest::default()
            .with_group_id(name(&self.config.group))
            .with_members(vec![MemberIdentity::default().with_member_id(name(member_id))]);
        let removed = self.ask("leave the group", Call::new(request), |response| {
            check(response.error_code, &self.coordinator)?;
            worst_of(response.members.iter().map(|it| check(it.error_code, &self.coordinator)))
        });
        match removed.await {
            Err(error) if error.recovery() == Recovery::NewMember => Ok(()),
            outcome => outcome,
        }
    }

    /// The group's members, sorted by id. A group that does not exist has none.
    pub async fn describe(&self) -> Result<Vec<MemberInfo>> {
        let request = DescribeGroupsRequest::default().with_groups(vec![name(&self.config.group)]);
        self.ask("describe the group", Call::new(request), |mut response| {
            let group = response.groups.pop().ok_or_else(|| Fault::omitted(&self.coordinator))?;
            check(group.error_code, &self.coordinator)?;
            let members = group.members.into_iter().map(|member| MemberInfo {
                member_id: member.member_id.to_string(),
                client_id: member.client_id.to_string(),
                host: member.client_host.to_string(),
                subscription: Subscription::decode(member.member_metadata).ok(),
                assignment: Some(member.member_assignment)
                    .filter(|bytes| !bytes.is_empty())
                    .and_then(|bytes| Assignment::decode(bytes).ok()),
            });
            let mut members: Vec<_> = members.collect();
            members.sort_by(|a, b| a.member_id.cmp(&b.member_id));
            Ok(members)
        })
        .await
    }

    fn join_call(&self, subscription: &Subscription) -> Result<Call<JoinGroupRequest>> {
        let protocol = JoinGroupRequestProtocol::default()
            .with_name(name(&self.config.protocol))
            .with_metadata(subscription.encode()?);
        let request = JoinGroupRequest::default()
            .with_group_id(name(&self.config.group))
            .with_member_id(name(self.member_id().unwrap_or_default()))
            .with_session_timeout_ms(millis(self.config.session_timeout))
            .with_rebalance_timeout_ms(millis(self.config.rebalance_timeout))
            .with_protocol_type(name(PROTOCOL_TYPE))
            .with_protocols(vec![protocol]);
        Ok(Call::new(request).held_for(self.config.rebalance_timeout))
    }

    fn read_join(&self, response: JoinGroupResponse) -> Attempt<Joined> {
        check(response.error_code, &self.coordinator)?;
        let members = (response.leader == response.member_id).then(|| {
            let mut members: Vec<_> = (response.members.into_iter())
                .map(|member| (member.member_id.to_string(), Subscription::decode(member.metadata)))
                .collect();
            members.sort_by(|(a, _), (b, _)| a.cmp(b));
            members
        });
        let generation = Generation {
            group: self.config.group.clone(),
            member_id: response.member_id.to_string(),
            id: response.generation_id,
        };
        Ok(Joined { generation, members })
    }

    async fn ask<R: Api, T>(
        &self,
        action: &'static str,
        call: Call<R>,
        read: impl Fn(R::Response) -> Attempt<T>,
    ) -> Result<T> {
        self.client.ask_coordinator(action, &self.connections, &self.coordinator, call, read).await
    }

    fn track_membership<T>(&mut self, outcome: Result<T>) -> Result<T> {
        if outcome.as_ref().is_err_and(|error| error.recovery() == Recovery::NewMember) {
            self.member_id = None;
        }
        outcome
    }
}

impl fmt::Debug for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Group")
            .field("config", &self.config)
            .field("member_id", &self.member_id)
            .finish_non_exhaustive()
    }
}
