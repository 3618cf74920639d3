//! Asks Kafka how far all tasks have come, for floors, idle clocks and the end of the input.

use std::collections::BTreeMap;
use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};
use std::time::Duration;

use millpond_core::time::{Committed, Floors, Frontiers, OffsetMetadata, Survey, TimeHold};
use millpond_kafka::{OffsetQuery, Stability, TopicPartition};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use super::Shared;
use super::board::Stage;
use crate::Result;

const MIN_PAUSE: Duration = Duration::from_millis(10);

/// While nothing changes, only this instance's own commits bring the next survey sooner.
const QUIET_PAUSE: Duration = Duration::from_secs(1);

/// A survey that takes this long has waited for Kafka to come back.
const OUTAGE: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(crate) struct Findings {
    pub(super) frontiers: watch::Sender<Arc<Frontiers>>,
    pub(super) is_wanted: Notify,
    /// How many surveys have begun.
    pub(super) begun: AtomicI64,
    pub(crate) holds: Mutex<Vec<TimeHold>>,
}

pub(super) async fn keep_surveying(shared: &Shared) -> Result<()> {
    let Shared { plan, config, findings, is_finite, .. } = shared;
    let needs_all = *is_finite || (config.idle_timeout.is_some() && plan.uses_event_time());
    let topics: Vec<_> = match needs_all {
        true => plan.inputs().map(|input| &input.topic).collect(),
        false => Floors::topics(plan).collect(),
    };
    if topics.is_empty() {
        return pending().await;
    }
    let (platform, mut floors, mut last) =
        (shared.platform(), Floors::default(), Survey::default());
    loop {
        let (layout, began_at) = (&shared.catalog.get().layout, platform.now());
        let partitions =
            topics.iter().flat_map(|input| layout.topics_of(input)).flat_map(|topic| {
                (0..layout.partitions(topic)).map(|at| TopicPartition::new(Arc::clone(topic), at))
            });
        let partitions = Vec::from_iter(partitions);
        let survey = shared.persist(|| take(shared, &partitions)).await?;
        let took = platform.now() - began_at;
        if took >= OUTAGE {
            floors.note_outage(platform.wall_clock_ms());
        }
        floors.update(plan, layout, &survey, *is_finite);
        findings.frontiers.send_replace(Arc::new(floors.frontiers().clone()));
        *findings.holds.lock() = floors.holds().to_vec();
        if *is_finite && survey.is_finished(plan, layout) {
            tracing::info!("the input has ended, and every window has closed");
            shared.board.advance(Stage::Closing);
            return pending().await;
        }

        // A survey of very many partitions must not keep the coordinator busy.
        let pause = config.commit_interval.max(4 * took);
        platform.sleep(pause.clamp(MIN_PAUSE, QUIET_PAUSE)).await;
        if (&survey.committed, &survey.ends) == (&last.committed, &last.ends) {
            platform.timeout(QUIET_PAUSE, findings.is_wanted.notified()).await;
        }
        last = survey;
    }
}

/// The order matters: whatever the offsets stand for must lie before the ends.
async fn take(shared: &Shared, partitions: &[TopicPartition]) -> Result<Survey> {
    let Shared { client, application_id: group, .. } = shared;
    let number = shared.findings.begun.fetch_add(1, SeqCst);
    let at_ms = shared.platform().wall_clock_ms();
    let offsets = client.committed_offsets(group, partitions, Stability::Latest).await?;
    let ends = client.list_offsets(partitions, OffsetQuery::HighWatermark).await?;
    let mut committed = BTreeMap::new();
    for (at, it) in offsets {
        // A task whose clocks cannot be read holds time back, and its owner says why.
        if let Ok(metadata) = OffsetMetadata::decode(&it.metadata) {
            committed.insert((at.topic, at.partition), Committed { offset: it.offset, metadata });
        }
    }
    let ends = ends.into_iter().map(|(at, end)| ((at.topic, at.partition), end)).collect();
    Ok(Survey { number, at_ms, committed, ends })
}
