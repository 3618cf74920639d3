//! One fetch request, and what its response says about each partition.

use std::collections::BTreeMap;
use std::time::Duration;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::messages::{FetchRequest, FetchResponse};

use super::committed::Stretch;
use super::plan::{Request, Want};
use super::slot::Doubt;
use crate::Error;
use crate::error::{Attempt, Fault, check};
use crate::net::{Call, Connections, millis};

const READ_COMMITTED: i8 = 1;
const MAX_THROTTLE: Duration = Duration::from_secs(30);

pub(super) struct Response {
    /// One for each of the request's wants, in order.
    pub(super) answers: Vec<Attempt<Answer>>,
    /// How long a quota asks us to stay away.
    pub(super) throttle: Duration,
}

pub(super) enum Answer {
    Read { stretch: Stretch, last_stable_offset: i64 },
    Doubtful(Doubt),
}

pub(super) async fn fetch(connections: &Connections, request: &Request) -> Response {
    let call = Call::new(encode(request)).held_for(request.kind.max_wait());
    let response = connections.call(&request.broker, &call).await;
    response.and_then(|response| read(response, request)).unwrap_or_else(|fault| Response {
        answers: request.wants.iter().map(|_| Err(fault.clone())).collect(),
        throttle: Duration::ZERO,
    })
}

fn encode(request: &Request) -> FetchRequest {
    let limit = |bytes: usize| i32::try_from(bytes).unwrap_or(i32::MAX);
    let topics = request.wants.chunk_by(|a, b| a.route.topic_id == b.route.topic_id).map(|wants| {
        let partitions = wants.iter().map(|want| {
            FetchPartition::default()
                .with_partition(want.partition.partition)
                .with_current_leader_epoch(want.route.leader.epoch)
                .with_fetch_offset(want.position)
                .with_last_fetched_epoch(want.position_epoch.unwrap_or(-1))
                .with_partition_max_bytes(limit(want.max_bytes))
        });
        FetchTopic::default()
            .with_topic_id(wants[0].route.topic_id)
            .with_partitions(partitions.collect())
    });
    FetchRequest::default()
        .with_isolation_level(READ_COMMITTED)
        .with_max_wait_ms(millis(request.kind.max_wait()))
        .with_min_bytes(1)
        .with_max_bytes(limit(request.max_bytes))
        .with_topics(topics.collect())
}

fn read(response: FetchResponse, request: &Request) -> Attempt<Response> {
    check(response.error_code, format_args!("a fetch from {}", request.broker))?;
    let mut entries = BTreeMap::new();
    for topic in response.responses {
        let id = topic.topic_id;
        entries.extend(topic.partitions.into_iter().map(|it| ((id, it.partition_index), it)));
    }
    let response_bytes = entries.values().flat_map(|it| &it.records).map(|it| it.len()).sum();
    let answers = request.wants.iter().enumerate().map(|(index, want)| {
        let entry = entries.remove(&(want.route.topic_id, want.partition.partition));
        let entry = entry.ok_or_else(|| Fault::omitted(&want.partition))?;
        // Whatever the size limits, a broker gives the first batch that it comes across.
        let had_room = index == 0 || response_bytes == 0;
        read_partition(entry, want, response_bytes, had_room)
    });
    let throttle = Duration::from_millis(response.throttle_time_ms.try_into().unwrap_or(0));
    Ok(Response { answers: answers.collect(), throttle: throttle.min(MAX_THROTTLE) })
}

fn read_partition(
    entry: PartitionData,
    want: &Want,
    response_bytes: usize,
    had_room: bool,
) -> Attempt<Answer> {
    let Want { partition, position, .. } = want;
    if entry.error_code == ResponseError::OffsetOutOfRange.code() {
        return Ok(Answer::Doubtful(Doubt::OutOfRange));
    }
    check(entry.error_code, partition)?;
    if let end_offset @ 0.. = entry.diverging_epoch.end_offset {
        let (partition, offset) = (partition.clone(), *position);
        return Err(Error::LogTruncated { partition, offset, end_offset }.into());
    }
    let last_stable_offset @ 0.. = entry.last_stable_offset else {
        return Err(Fault::omitted(format_args!("the last stable offset of {partition}")));
    };

    let stretch = match entry.records.filter(|records| !records.is_empty()) {
        Some(records) => {
            let records = want.account.charge(records, response_bytes);
            let aborted = entry.aborted_transactions.unwrap_or_default();
            let stretch = Stretch::read(records, *position, aborted);
            if had_room && stretch.next_offset == *position && stretch.damage.is_none() {
                return Err(Fault::omitted(format_args!("a whole batch of {partition}")));
            }
            stretch
        }
        None if had_room && *position < last_stable_offset => {
            let leader_epoch = want.route.leader.epoch;
            return Ok(Answer::Doubtful(Doubt::Gap { end: last_stable_offset, leader_epoch }));
        }
        None => Stretch { next_offset: *position, ..Stretch::default() },
    };
    Ok(Answer::Read { stretch, last_stable_offset })
}
