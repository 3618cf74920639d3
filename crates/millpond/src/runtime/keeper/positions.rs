//! Where a task starts to read.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::try_join;
use millpond_core::plan::{InputPlan, SubTopology};
use millpond_core::time::{Clocks, Committed, OffsetMetadata};
use millpond_kafka::{Client, CommittedOffset, OffsetQuery, Stability, TopicPartition};

use crate::runtime::Shared;
use crate::runtime::topics::{Topics, has_committed_input};
use crate::{Error, ErrorKind, OffsetReset, Result, StartAt};

pub(super) struct Start {
    /// An index into the sub-topology's inputs.
    pub(super) input: usize,
    pub(super) partition: TopicPartition,
    pub(super) at: Committed,
    /// Where the partition ends.
    pub(super) end: i64,
    pub(super) is_committed: bool,
}

/// A task's clocks, and the offset of each input that has one.
pub(super) struct Commits {
    pub(super) clocks: Clocks,
    pub(super) offsets: BTreeMap<Arc<str>, i64>,
}

impl Commits {
    pub(super) fn of(starts: &[Start]) -> Self {
        let committed = starts.iter().filter(|start| start.is_committed);
        let offsets =
            committed.map(|start| (Arc::clone(&start.partition.topic), start.at.offset)).collect();
        Self { clocks: Clocks::newest(starts.iter().map(|start| &start.at.metadata)), offsets }
    }
}

/// The first offset of a log, and its high watermark.
pub(super) async fn log_bounds(
    client: &Client,
    partitions: &[TopicPartition],
) -> Result<BTreeMap<TopicPartition, (i64, i64)>> {
    let list = |query| client.list_offsets(partitions, query);
    let (starts, ends) =
        try_join(list(OffsetQuery::Earliest), list(OffsetQuery::HighWatermark)).await?;
    Ok(partitions.iter().map(|at| (at.clone(), (starts[at], ends[at]))).collect())
}

/// Waits until no transaction of a former owner can change the task's offsets, and reads them.
pub(super) async fn resolve(
    shared: &Shared,
    topics: &Topics,
    sub: &SubTopology,
    partition: i32,
) -> Result<Vec<Start>> {
    let partitions = input_partitions(topics, sub, partition);
    let group = &shared.application_id;
    let fetch_committed = || shared.client.committed_offsets(group, &partitions, Stability::Stable);
    let mut committed = fetch_committed().await?;
    if committed.is_empty() {
        check_state_has_offsets(shared, topics, &[(sub, partition)]).await?;
    }
    let bounds = loop {
        let bounds = log_bounds(&shared.client, &partitions).await?;
        if committed.iter().all(|(at, committed)| committed.offset >= bounds[at].0) {
            break bounds;
        }
        // If this instance has lost the task without knowing, its heir may have read on and purged.
        if std::mem::replace(&mut committed, fetch_committed().await?) == committed {
            break bounds;
        }
    };
    let mut starts = Vec::new();
    for ((input, _), partition) in topics.layout.inputs_of(sub, partition).zip(partitions) {
        let plan = &sub.inputs[input];
        let metadata = committed.get(&partition).map(|it| read_metadata(&partition, it));
        let metadata = metadata.transpose()?.unwrap_or_default();
        let committed = committed.get(&partition).map(|committed| committed.offset);
        // All of a new partition's records came after the start, so `latest` must not skip them.
        let is_new = committed.is_none() && shared.catalog.is_new(&partition);
        let policy = match shared.config.offset_reset {
            // A table needs all of its topic.
            Some(OffsetReset::Latest) if plan.is_table => Some(OffsetReset::Earliest),
            policy => policy.filter(|_| !is_new),
        };
        let (first, end) = bounds[&partition];
        let offset = match plan.start.filter(|_| committed.is_none() && !is_new && !plan.is_table) {
            Some(start) => {
                find_start(shared, &partition, start).await?.clamp(first, end.max(first))
            }
            None => choose(policy, plan, &partition, committed, (first, end))?,
        };
        let (at, is_committed) = (Committed { offset, metadata }, committed == Some(offset));
        starts.push(Start { input, end, partition, at, is_committed });
    }
    Ok(starts)
}

/// The answer may lie outside the log.
async fn find_start(shared: &Shared, partition: &TopicPartition, start: StartAt) -> Result<i64> {
    let time = match start {
        StartAt::Latest => return Ok(i64::MAX),
        StartAt::Time(time) => time,
        StartAt::Ago(span) => {
            let span_ms = span.as_millis().try_into().unwrap_or(i64::MAX);
            shared.platform().wall_clock_ms().saturating_sub(span_ms)
        }
        _ => return Ok(0),
    };
    let partitions = std::slice::from_ref(partition);
    Ok(shared.client.list_offsets(partitions, OffsetQuery::Time(time)).await?[partition])
}

/// What a task has committed, whoever runs it.
pub(super) async fn committed(
    shared: &Shared,
    inputs: &[TopicPartition],
    stability: Stability,
) -> Result<Commits> {
    let offsets =
        shared.client.committed_offsets(&shared.application_id, inputs, stability).await?;
    let metadata: Result<Vec<_>> = offsets.iter().map(|(at, it)| read_metadata(at, it)).collect();
    let clocks = Clocks::newest(&metadata?);
    Ok(Commits {
        clocks,
        offsets: offsets.into_iter().map(|(at, it)| (at.topic, it.offset)).collect(),
    })
}

fn read_metadata(input: &TopicPartition, committed: &CommittedOffset) -> Result<OffsetMetadata> {
    OffsetMetadata::decode(&committed.metadata).map_err(|cause| {
        Error::new(ErrorKind::State, format!("the offset of {input} cannot be used: {cause}"))
    })
}

/// Offsets can expire while changelogs remain, and starting over would count everything twice.
pub(crate) async fn check_state_has_offsets(
    shared: &Shared,
    topics: &Topics,
    tasks: &[(&SubTopology, i32)],
) -> Result<()> {
    let mut inputs_by_changelog = BTreeMap::new();
    for &(sub, partition) in tasks {
        let logged = topics
            .layout
            .stores_of(sub, partition)
            .filter(|(_, it)| topics.layout.has_changelog(it));
        for changelog in logged.filter_map(|(_, it)| it.changelog.clone()) {
            let inputs = input_partitions(topics, sub, partition);
            inputs_by_changelog.insert(TopicPartition::new(changelog, partition), inputs);
        }
    }
    // A task commits offsets before it writes any state, so ask in the opposite order.
    let changelogs: Vec<_> = inputs_by_changelog.keys().cloned().collect();
    let ends = shared.client.list_offsets(&changelogs, OffsetQuery::HighWatermark).await?;
    inputs_by_changelog.retain(|changelog, _| ends[changelog] > 0);
    let group = &shared.application_id;
    // Waiting for stable offsets is needed only to confirm the bad news.
    for stability in [Stability::Latest, Stability::Stable] {
        let mut inputs: Vec<_> = inputs_by_changelog.values().flatten().cloned().collect();
        inputs.sort();
        inputs.dedup();
        if inputs.is_empty() {
            return Ok(());
        }
        let committed = shared.client.committed_offsets(group, &inputs, stability).await?;
        inputs_by_changelog.retain(|_, inputs| !inputs.iter().any(|it| committed.contains_key(it)));
    }
    for (changelog, inputs) in &inputs_by_changelog {
        if !are_new_repartitions(shared, topics, inputs).await? {
            return Err(offsets_are_gone(group, changelog, &inputs[0]));
        }
    }
    Ok(())
}

/// A repartition that was put in front of an existing store has no offsets yet, and rightly so.
///
/// One that has been read has also been purged. And a group's offsets all expire together, so those
/// of the user's topics would be gone too.
async fn are_new_repartitions(
    shared: &Shared,
    topics: &Topics,
    inputs: &[TopicPartition],
) -> Result<bool> {
    let is_internal =
        |at: &TopicPartition| shared.plan.inputs().any(|it| it.internal && it.topic == at.topic);
    if !inputs.iter().all(is_internal) {
        return Ok(false);
    }
    let starts = shared.client.list_offsets(inputs, OffsetQuery::Earliest).await?;
    Ok(starts.values().all(|&start| start == 0)
        && has_committed_input(shared, &topics.layout).await?)
}

fn offsets_are_gone(group: &str, changelog: &TopicPartition, input: &TopicPartition) -> Error {
    let message = format!(
        "{changelog} holds state, but the group `{group}` has no offset for its input {input}. \
         Offsets expire when an application has been stopped for offsets.retention.minutes, and \
         reading from the start would count every record twice. Either set the offsets that the \
         state belongs to, with kafka-consumer-groups --group {group} --reset-offsets, or delete \
         the application's internal topics to start over"
    );
    Error::new(ErrorKind::DataLoss, message)
}

pub(super) fn input_partitions(
    topics: &Topics,
    sub: &SubTopology,
    partition: i32,
) -> Vec<TopicPartition> {
    let inputs = topics.layout.inputs_of(sub, partition);
    inputs.map(|(_, topic)| TopicPartition::new(Arc::clone(topic), partition)).collect()
}

fn choose(
    policy: Option<OffsetReset>,
    input: &InputPlan,
    partition: &TopicPartition,
    committed: Option<i64>,
    (start, end): (i64, i64),
) -> Result<i64> {
    let problem = match committed {
        Some(offset) if (start..=end).contains(&offset) => return Ok(offset),
        None if input.internal || policy.is_none() => return Ok(start),
        None => format!("{partition} has no committed offset"),
        Some(offset) if offset < start => format!(
            "{} records of {partition}, from offset {offset} to {start}, were deleted before they were read",
            start - offset
        ),
        Some(offset) => format!(
            "{partition} ends at offset {end}, {} before the committed offset {offset}, so it was \
             truncated or created again",
            offset - end
        ),
    };
    let (offset, remedy) = match policy {
        _ if input.internal => (
            None,
            "Results would be wrong without them. Start over under a new application id, or accept \
             the loss by moving the offset with kafka-consumer-groups --reset-offsets",
        ),
        Some(OffsetReset::Earliest) => (Some(start), ""),
        Some(OffsetReset::Latest) => (Some(end), ""),
        Some(OffsetReset::None) | None => {
            (None, "To carry on regardless, set auto.offset.reset to earliest or latest")
        }
    };
    let offset =
        offset.ok_or_else(|| Error::new(ErrorKind::DataLoss, format!("{problem}. {remedy}")))?;
    if committed.is_some() {
        tracing::warn!("{problem}; carrying on from offset {offset}, as auto.offset.reset allows");
    }
    Ok(offset)
}
