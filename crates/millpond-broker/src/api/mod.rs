//! Translates between the protocol's messages and the cluster's state.

mod configs;
mod delete_records;
mod fetch;
mod find_coordinator;
mod group_admin;
mod list_offsets;
mod membership;
mod metadata;
mod offset_commit;
mod offset_fetch;
mod produce;
mod topic_admin;
mod transactions;
mod versions;

use std::io;

use kafka_protocol::messages::{self, ApiKey};
use kafka_protocol::protocol::{Request, StrBytes};

pub(crate) use versions::{supports, unsupported_api_versions};

use crate::connection::{Connection, Outcome};
use crate::frame::{self, Frame};
use crate::state::Result;
use crate::state::topics::Topics;
use crate::{Cluster, NodeId, ResponseError};

/// The circumstances of a request.
pub(crate) struct Call<'a> {
    pub(crate) cluster: &'a Cluster,
    pub(crate) node: NodeId,
    pub(crate) version: i16,
    pub(crate) client_id: &'a str,
}

pub(crate) trait Handler: Request {
    /// Applies the request. An error fails all of it, and goes to [`refuse`](Self::refuse).
    async fn handle(&self, call: &Call<'_>) -> Result<Self::Response>;

    /// The response that fails every part of the request.
    fn refuse(&self, error: ResponseError, version: i16) -> Self::Response;

    /// The topics that it mentions, for hooks.
    fn topics(&self, _known: &Topics) -> Vec<String> {
        Vec::new()
    }

    fn expects_reply(&self) -> bool {
        true
    }
}

/// Declares each API once: its message, and its versions under transaction versions 1 and 2.
macro_rules! apis {
    ($($api:ident $request:ident $min:literal ..= $max_v1:literal | $max_v2:literal,)*) => {
        const APIS: &[versions::Api] =
            &[$(versions::Api { key: ApiKey::$api, min: $min, max_v1: $max_v1, max_v2: $max_v2 },)*];

        pub(crate) async fn dispatch(connection: &Connection, frame: Frame) -> io::Result<Outcome> {
            match frame.api {
                $(ApiKey::$api => connection.exchange::<messages::$request>(frame).await,)*
                other => Err(frame::violation(format!("unsupported API {other:?}"))),
            }
        }
    };
}

apis! {
    Produce ProduceRequest 3..=9 | 13,
    Fetch FetchRequest 4..=13 | 17,
    ListOffsets ListOffsetsRequest 1..=7 | 7,
    Metadata MetadataRequest 1..=12 | 13,
    OffsetCommit OffsetCommitRequest 2..=8 | 9,
    OffsetFetch OffsetFetchRequest 2..=8 | 9,
    FindCoordinator FindCoordinatorRequest 0..=4 | 6,
    JoinGroup JoinGroupRequest 1..=9 | 9,
    Heartbeat HeartbeatRequest 0..=4 | 4,
    LeaveGroup LeaveGroupRequest 0..=5 | 5,
    SyncGroup SyncGroupRequest 0..=5 | 5,
    DescribeGroups DescribeGroupsRequest 0..=5 | 6,
    ListGroups ListGroupsRequest 0..=4 | 5,
    ApiVersions ApiVersionsRequest 0..=3 | 4,
    CreateTopics CreateTopicsRequest 2..=7 | 7,
    DeleteTopics DeleteTopicsRequest 1..=6 | 6,
    DeleteRecords DeleteRecordsRequest 0..=2 | 2,
    InitProducerId InitProducerIdRequest 0..=4 | 5,
    OffsetForLeaderEpoch OffsetForLeaderEpochRequest 2..=4 | 4,
    AddPartitionsToTxn AddPartitionsToTxnRequest 0..=3 | 3,
    AddOffsetsToTxn AddOffsetsToTxnRequest 0..=3 | 4,
    EndTxn EndTxnRequest 0..=3 | 5,
    TxnOffsetCommit TxnOffsetCommitRequest 0..=3 | 5,
    DescribeConfigs DescribeConfigsRequest 1..=4 | 4,
    CreatePartitions CreatePartitionsRequest 0..=3 | 3,
    DeleteGroups DeleteGroupsRequest 0..=2 | 2,
    IncrementalAlterConfigs IncrementalAlterConfigsRequest 0..=1 | 1,
}

fn code<T>(result: &Result<T>) -> i16 {
    result.as_ref().err().map_or(0, ResponseError::code)
}

fn text(value: &str) -> StrBytes {
    StrBytes::from_string(value.to_owned())
}

fn reads_committed(isolation_level: i8) -> bool {
    isolation_level == 1
}
