//! DescribeGroups, ListGroups and DeleteGroups.

use std::collections::BTreeSet;

use kafka_protocol::messages::delete_groups_response::DeletableGroupResult;
use kafka_protocol::messages::describe_groups_response::{DescribedGroup, DescribedGroupMember};
use kafka_protocol::messages::list_groups_response::ListedGroup;
use kafka_protocol::messages::{
    DeleteGroupsRequest, DeleteGroupsResponse, DescribeGroupsRequest, DescribeGroupsResponse,
    ListGroupsRequest, ListGroupsResponse,
};
use kafka_protocol::protocol::StrBytes;

use super::{Call, Handler, code, text};
use crate::ResponseError;
use crate::state::Result;
use crate::state::group::{Group, Phase};

const GROUP_TYPE: &str = "classic";
const NOT_FOUND_SINCE: i16 = 6;

impl Handler for DescribeGroupsRequest {
    async fn handle(&self, call: &Call<'_>) -> Result<DescribeGroupsResponse> {
        let state = call.cluster.read();
        state.check_group_coordinator(call.node)?;
        let dead = DescribedGroup::default().with_group_state("Dead".into());
        Ok(descriptions(self, |id| match state.groups.get(id) {
            Some(group) => describe(group),
            None if call.version < NOT_FOUND_SINCE => dead.clone(),
            None => dead.clone().with_error_code(ResponseError::GroupIdNotFound.code()),
        }))
    }

    fn refuse(&self, error: ResponseError, _version: i16) -> DescribeGroupsResponse {
        descriptions(self, |_| DescribedGroup::default().with_error_code(error.code()))
    }
}

fn descriptions(
    request: &DescribeGroupsRequest,
    describe: impl Fn(&str) -> DescribedGroup,
) -> DescribeGroupsResponse {
    let ids: BTreeSet<_> = request.groups.iter().collect();
    let groups = ids.into_iter().map(|id| describe(id).with_group_id(id.clone()));
    DescribeGroupsResponse::default().with_groups(groups.collect())
}

/// Like Kafka, shows the protocol, metadata and assignments only of a stable group.
fn describe(group: &Group) -> DescribedGroup {
    let is_stable = group.phase == Phase::Stable;
    let members = group.members.iter().map(|(id, member)| {
        let described = DescribedGroupMember::default()
            .with_member_id(text(id))
            .with_client_id(text(&member.profile.client_id))
            .with_client_host("/127.0.0.1".into());
        match member.profile.metadata(&group.protocol) {
            Some(metadata) if is_stable => described
                .with_member_metadata(metadata.clone())
                .with_member_assignment(member.assignment.clone()),
            _ => described,
        }
    });
    DescribedGroup::default()
        .with_group_state(group.phase.kafka_name().into())
        .with_protocol_type(text(&group.protocol_type))
        .with_protocol_data(text(if is_stable { &group.protocol } else { "" }))
        .with_members(members.collect())
}

impl Handler for ListGroupsRequest {
    async fn handle(&self, call: &Call<'_>) -> Result<ListGroupsResponse> {
        let admits = |filter: &[StrBytes], value: &str| {
            filter.is_empty() || filter.iter().any(|wanted| wanted.eq_ignore_ascii_case(value))
        };
        let state = call.cluster.read();
        if call.node != state.group_coordinator || !admits(&self.types_filter, GROUP_TYPE) {
            return Ok(ListGroupsResponse::default());
        }
        let groups = state
            .groups
            .iter()
            .filter(|(_, group)| admits(&self.states_filter, group.phase.kafka_name()));
        let groups = groups.map(|(id, group)| {
            ListedGroup::default()
                .with_group_id(text(id).into())
                .with_protocol_type(text(&group.protocol_type))
                .with_group_state(group.phase.kafka_name().into())
                .with_group_type(GROUP_TYPE.into())
        });
        Ok(ListGroupsResponse::default().with_groups(groups.collect()))
    }

    fn refuse(&self, error: ResponseError, _version: i16) -> ListGroupsResponse {
        ListGroupsResponse::default().with_error_code(error.code())
    }
}

impl Handler for DeleteGroupsRequest {
    async fn handle(&self, call: &Call<'_>) -> Result<DeleteGroupsResponse> {
        let mut state = call.cluster.write();
        state.check_group_coordinator(call.node)?;
        Ok(deletions(self, |id| {
            if state.groups.get(id).is_some_and(|group| group.phase != Phase::Empty) {
                return Err(ResponseError::NonEmptyGroup);
            }
            state.groups.remove(id).map(drop).ok_or(ResponseError::GroupIdNotFound)
        }))
    }

    fn refuse(&self, error: ResponseError, _version: i16) -> DeleteGroupsResponse {
        deletions(self, |_| Err(error))
    }
}

fn deletions(
    request: &DeleteGroupsRequest,
    mut delete: impl FnMut(&str) -> Result<()>,
) -> DeleteGroupsResponse {
    let results = request.groups_names.iter().map(|id| {
        DeletableGroupResult::default().with_group_id(id.clone()).with_error_code(code(&delete(id)))
    });
    DeleteGroupsResponse::default().with_results(results.collect())
}
