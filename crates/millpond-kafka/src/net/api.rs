//! The requests that this client makes, and the versions of each that it speaks.

use std::ops::RangeInclusive;
use std::time::Duration;

use kafka_protocol::messages::*;
use kafka_protocol::protocol::Request;

pub(crate) trait Api: Request<Response: Send> + Send + Sync {
    /// Kafka 3.3 knows the first of these. The highest that a broker shares is used.
    const SPOKEN: RangeInclusive<i16>;
}

macro_rules! spoken {
    ($($request:ty: $versions:expr,)*) => {
        $(impl Api for $request {
            const SPOKEN: RangeInclusive<i16> = $versions;
        })*
    };
}

spoken! {
    ApiVersionsRequest: 3..=3,
    MetadataRequest: 10..=12,
    FindCoordinatorRequest: 4..=6,

    CreateTopicsRequest: 5..=7,
    DeleteTopicsRequest: 6..=6,
    CreatePartitionsRequest: 2..=3,
    DescribeConfigsRequest: 4..=4,
    IncrementalAlterConfigsRequest: 1..=1,

    FetchRequest: 13..=15,
    ListOffsetsRequest: 6..=7,
    OffsetForLeaderEpochRequest: 4..=4,
    DeleteRecordsRequest: 2..=2,

    InitProducerIdRequest: 4..=5,
    AddPartitionsToTxnRequest: 3..=3,
    AddOffsetsToTxnRequest: 3..=4,
    // The next version of each of these three opts in to transaction version 2.
    ProduceRequest: 9..=11,
    TxnOffsetCommitRequest: 3..=4,
    EndTxnRequest: 3..=4,

    JoinGroupRequest: 7..=9,
    SyncGroupRequest: 5..=5,
    HeartbeatRequest: 4..=4,
    LeaveGroupRequest: 4..=5,
    DescribeGroupsRequest: 5..=5,
    DeleteGroupsRequest: 2..=2,
    OffsetCommitRequest: 8..=8,
    OffsetFetchRequest: 8..=8,
}

/// A request, with the terms on which it is sent.
pub(crate) struct Call<R> {
    pub(super) request: R,
    pub(super) versions: RangeInclusive<i16>,
    pub(super) hold_time: Duration,
}

impl<R: Api> Call<R> {
    pub(crate) fn new(request: R) -> Self {
        Self { request, versions: R::SPOKEN, hold_time: Duration::ZERO }
    }

    pub(crate) fn in_versions(self, versions: RangeInclusive<i16>) -> Self {
        Self { versions, ..self }
    }

    /// Lets the broker hold the request this long before the request timeout starts.
    pub(crate) fn held_for(self, hold_time: Duration) -> Self {
        Self { hold_time, ..self }
    }
}
