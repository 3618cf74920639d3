//! FindCoordinator.

use kafka_protocol::messages::find_coordinator_response::Coordinator;
use kafka_protocol::messages::{FindCoordinatorRequest, FindCoordinatorResponse};

use super::{Call, Handler, text};
use crate::ResponseError;
use crate::state::Result;

const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;
const SEVERAL_KEYS_SINCE: i16 = 4;

impl Handler for FindCoordinatorRequest {
    async fn handle(&self, call: &Call<'_>) -> Result<FindCoordinatorResponse> {
        let state = call.cluster.read();
        let node = state.nodes.get(match self.key_type {
            GROUP => state.group_coordinator,
            TRANSACTION => state.transaction_coordinator,
            _ => return Err(ResponseError::InvalidRequest),
        });
        let found = Coordinator::default()
            .with_node_id(node.id.into())
            .with_host(text(&node.address.host))
            .with_port(node.address.port.into());
        Ok(respond(self, found, call.version))
    }

    fn refuse(&self, error: ResponseError, version: i16) -> FindCoordinatorResponse {
        let nobody = Coordinator::default().with_node_id((-1).into()).with_port(-1);
        respond(self, nobody.with_error_code(error.code()), version)
    }
}

fn respond(
    request: &FindCoordinatorRequest,
    found: Coordinator,
    version: i16,
) -> FindCoordinatorResponse {
    let response = FindCoordinatorResponse::default();
    if version >= SEVERAL_KEYS_SINCE {
        let keys = request.coordinator_keys.iter().cloned();
        return response.with_coordinators(keys.map(|key| found.clone().with_key(key)).collect());
    }
    response
        .with_error_code(found.error_code)
        .with_node_id(found.node_id)
        .with_host(found.host)
        .with_port(found.port)
}
