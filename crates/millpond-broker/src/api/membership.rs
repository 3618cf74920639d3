//! JoinGroup, SyncGroup, Heartbeat and LeaveGroup.

use std::ops::RangeInclusive;

use kafka_protocol::messages::join_group_response::JoinGroupResponseMember;
use kafka_protocol::messages::leave_group_response::MemberResponse;
use kafka_protocol::messages::{
    HeartbeatRequest, HeartbeatResponse, JoinGroupRequest, JoinGroupResponse, LeaveGroupRequest,
    LeaveGroupResponse, SyncGroupRequest, SyncGroupResponse,
};
use kafka_protocol::protocol::StrBytes;

use super::{Call, Handler, code, text};
use crate::ResponseError;
use crate::state::group::{Answer, Profile};
use crate::state::{Result, millis};

/// Kafka's upper limit, but not its lower one, so that tests can be quick.
const SESSION_TIMEOUT_MS: RangeInclusive<i32> = 1..=1_800_000;
const MEMBER_ID_REQUIRED_SINCE: i16 = 4;
const SEVERAL_LEAVERS_SINCE: i16 = 3;

impl Handler for JoinGroupRequest {
    async fn handle(&self, call: &Call<'_>) -> Result<JoinGroupResponse> {
        let profile = profile(self, call.client_id)?;
        let (id, answer) = {
            let mut state = call.cluster.write();
            state.check_group_coordinator(call.node)?;
            let (mut id, now) = (self.member_id.to_string(), state.now);
            if id.is_empty() {
                id = state.next_member_id(call.client_id);
                state
                    .groups
                    .entry(self.group_id.to_string())
                    .or_default()
                    .expect(&id, &profile, now)?;
                if call.version >= MEMBER_ID_REQUIRED_SINCE {
                    return Ok(self
                        .refuse(ResponseError::MemberIdRequired, call.version)
                        .with_member_id(id.into()));
                }
            }
            let answer = state.members_group(call.node, &self.group_id)?.join(&id, profile, now)?;
            (id, answer)
        };
        let joined = wait(call, answer).await?;
        let members = joined.members.into_iter().map(|(id, metadata)| {
            JoinGroupResponseMember::default().with_member_id(id.into()).with_metadata(metadata)
        });
        Ok(JoinGroupResponse::default()
            .with_generation_id(joined.generation)
            .with_protocol_type(Some(self.protocol_type.clone()))
            .with_protocol_name(Some(joined.protocol.into()))
            .with_leader(joined.leader.into())
            .with_member_id(id.into())
            .with_members(members.collect()))
    }

    fn refuse(&self, error: ResponseError, _version: i16) -> JoinGroupResponse {
        JoinGroupResponse::default()
            .with_error_code(error.code())
            .with_member_id(self.member_id.clone())
    }
}

fn profile(request: &JoinGroupRequest, client_id: &str) -> Result<Profile> {
    if request.group_id.is_empty() {
        return Err(ResponseError::InvalidGroupId);
    }
    if !SESSION_TIMEOUT_MS.contains(&request.session_timeout_ms) {
        return Err(ResponseError::InvalidSessionTimeout);
    }
    // Treating a static member as a dynamic one would let a test pass for the wrong reason.
    if request.group_instance_id.is_some() {
        return Err(ResponseError::UnsupportedVersion);
    }
    Ok(Profile {
        client_id: client_id.to_owned(),
        session_timeout: millis(request.session_timeout_ms),
        rebalance_timeout: millis(request.rebalance_timeout_ms),
        protocol_type: request.protocol_type.to_string(),
        protocols: request
            .protocols
            .iter()
            .map(|it| (it.name.to_string(), it.metadata.clone()))
            .collect(),
    })
}

impl Handler for SyncGroupRequest {
    async fn handle(&self, call: &Call<'_>) -> Result<SyncGroupResponse> {
        let (response, answer) = {
            let mut state = call.cluster.write();
            let now = state.now;
            let group = state.members_group(call.node, &self.group_id)?;
            group.heartbeat(&self.member_id, self.generation_id, now)?;
            let differs = |claimed: &Option<StrBytes>, actual: &str| {
                claimed.as_ref().is_some_and(|it| it != actual)
            };
            if differs(&self.protocol_type, &group.protocol_type)
                || differs(&self.protocol_name, &group.protocol)
            {
                return Err(ResponseError::InconsistentGroupProtocol);
            }
            let response = SyncGroupResponse::default()
                .with_protocol_type(Some(text(&group.protocol_type)))
                .with_protocol_name(Some(text(&group.protocol)));
            let assignments =
                self.assignments.iter().map(|it| (it.member_id.as_str(), it.assignment.clone()));
            (response, group.sync(&self.member_id, self.generation_id, assignments.collect(), now)?)
        };
        Ok(response.with_assignment(wait(call, answer).await?))
    }

    fn refuse(&self, error: ResponseError, _version: i16) -> SyncGroupResponse {
        SyncGroupResponse::default().with_error_code(error.code())
    }
}

/// Waits through the cluster, which is what fires the timer that may end a rebalance.
async fn wait<T>(call: &Call<'_>, mut answer: Answer<T>) -> Result<T> {
    call.cluster.wait_for(None, |_| answer.try_recv().ok()).await
}

impl Handler for HeartbeatRequest {
    async fn handle(&self, call: &Call<'_>) -> Result<HeartbeatResponse> {
        let mut state = call.cluster.write();
        let now = state.now;
        state.members_group(call.node, &self.group_id)?.heartbeat(
            &self.member_id,
            self.generation_id,
            now,
        )?;
        Ok(HeartbeatResponse::default())
    }

    fn refuse(&self, error: ResponseError, _version: i16) -> HeartbeatResponse {
        HeartbeatResponse::default().with_error_code(error.code())
    }
}

impl Handler for LeaveGroupRequest {
    async fn handle(&self, call: &Call<'_>) -> Result<LeaveGroupResponse> {
        let mut state = call.cluster.write();
        state.check_group_coordinator(call.node)?;
        let now = state.now;
        let mut remove = |id| state.members_group(call.node, &self.group_id)?.remove(id, now);
        if call.version < SEVERAL_LEAVERS_SINCE {
            return remove(&self.member_id).map(|()| LeaveGroupResponse::default());
        }
        let members = self.members.iter().map(|member| {
            MemberResponse::default()
                .with_member_id(member.member_id.clone())
                .with_group_instance_id(member.group_instance_id.clone())
                .with_error_code(code(&remove(&member.member_id)))
        });
        Ok(LeaveGroupResponse::default().with_members(members.collect()))
    }

    fn refuse(&self, error: ResponseError, _version: i16) -> LeaveGroupResponse {
        LeaveGroupResponse::default().with_error_code(error.code())
    }
}
