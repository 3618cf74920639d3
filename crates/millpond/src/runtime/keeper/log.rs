//! One store's changelog: what it still holds, and whether the local copy can be trusted.

use std::slice;
use std::sync::Arc;

use millpond_core::plan::StorePlan;
use millpond_core::time::{Clocks, Expired};
use millpond_kafka::{OffsetQuery, Stability, TopicPartition};
use millpond_state::Marker;

use super::positions::{Commits, committed, log_bounds};
use crate::runtime::Shared;
use crate::runtime::topics::{DescribedTopic, Topics};
use crate::{Error, ErrorKind, Result};

/// A changelog partition as it was found, or a source table's own topic in its place.
pub(super) struct Log<'a> {
    pub(super) plan: &'a StorePlan,
    pub(super) partition: TopicPartition,
    pub(super) topic: DescribedTopic,
    pub(super) is_own_topic: bool,
    /// Its high watermark, which counts open transactions, or the committed offset in an own topic;
    /// and when that was asked for.
    pub(super) end: i64,
    pub(super) seen_at_ms: i64,
    /// What no copy needs any more.
    pub(super) expired: Expired,
    /// Why the local copy must be wiped, if it must.
    pub(super) distrust: Option<&'static str>,
    /// Those of its task, whose offsets carry the clocks.
    inputs: Vec<TopicPartition>,
}

impl<'a> Log<'a> {
    /// Notes where the log ends, and judges a copy that has `marker`.
    ///
    /// `own_topic_end` is what [`own_topic_end`] has said.
    pub(super) async fn inspect(
        shared: &Shared,
        (plan, topics): (&'a StorePlan, &Topics),
        (inputs, own_topic_end): (&[TopicPartition], Option<i64>),
        marker: Option<Marker>,
    ) -> Result<Self> {
        let own = plan.own_topic.as_ref().filter(|_| own_topic_end.is_some()).map(|it| &it.topic);
        let name = own.or(plan.changelog.as_ref()).expect("only a logged store is inspected");
        let partition = TopicPartition::new(Arc::clone(name), inputs[0].partition);
        let seen_at_ms = shared.platform().wall_clock_ms();
        let (start, end) =
            log_bounds(&shared.client, slice::from_ref(&partition)).await?[&partition];
        let mut log = Self {
            plan,
            partition,
            topic: topics.described[name],
            is_own_topic: own.is_some(),
            // The two are asked for together, and the owner may have written and trimmed in between.
            end: own_topic_end.unwrap_or(end.max(start)),
            seen_at_ms,
            expired: Expired::default(),
            distrust: None,
            inputs: inputs.to_vec(),
        };
        if let Some(marker) = marker {
            log.distrust = log.judge(shared, marker).await?;
        }
        let copied = marker.filter(|_| log.distrust.is_none()).map_or(0, |it| it.next_offset);
        if log.is_own_topic {
            // What the user has deleted from it is no part of the table.
            log.expired.trim = start.min(log.end);
            if (1..log.expired.trim).contains(&copied) {
                log.distrust = Some("its topic starts after the copy ends");
            }
            return Ok(log);
        } else if plan.policy.is_trimmed() {
            log.find_expired(shared, start, copied).await?;
        }
        let needed = copied.max(log.expired.trim);
        if start > needed {
            // Compaction never moves a log's start, so live rows went. What is left is not wiped.
            let message = format!(
                "{} records of the changelog {}, from offset {needed} to {start}, were deleted, so \
                 its store cannot be restored. Copy the state directory of an instance that has \
                 the store, or start over under a new application id",
                start - needed,
                log.partition
            );
            return Err(Error::new(ErrorKind::DataLoss, message));
        }
        Ok(log)
    }

    /// What a copy's marker calls this log.
    pub(super) fn id(&self) -> u128 {
        self.plan.log_id(self.topic.id)
    }

    /// Makes a task commit which log it came from, and the start that was accepted, so that a later
    /// gap is noticed.
    pub(super) fn note_start(&self, clocks: &mut Clocks) {
        if self.is_own_topic {
            clocks.note_unlogged(&self.plan.name);
        } else if self.plan.policy.is_trimmed() {
            clocks.accept_start(&self.plan.name, self.id(), self.expired.trim);
        }
    }

    /// What the task's committed clock has expired, if it has one for this log.
    pub(super) async fn ask_expired(
        &self,
        shared: &Shared,
        stability: Stability,
    ) -> Result<Option<Expired>> {
        let Commits { clocks, .. } = committed(shared, &self.inputs, stability).await?;
        Ok(clocks.expired(&self.plan.name, self.id()))
    }

    /// How far a standby may now read an own topic, unless the table has a whole changelog by now.
    pub(super) async fn ask_own_topic_end(&self, shared: &Shared) -> Result<Option<i64>> {
        let commits = committed(shared, &self.inputs, Stability::Latest).await?;
        own_topic_end(
            shared,
            (self.plan, &shared.catalog.get()),
            self.partition.partition,
            &commits,
        )
        .await
    }

    /// Whether compaction may have dropped a deletion that the copy has not seen.
    pub(super) fn has_outlived_tombstones(&self, marker: Marker, now_ms: i64) -> bool {
        now_ms.saturating_sub(marker.current_at_ms) > self.topic.tombstone_retention_ms
    }

    async fn judge(&self, shared: &Shared, marker: Marker) -> Result<Option<&'static str>> {
        let Marker { log_id, next_offset, leader_epoch, .. } = marker;
        if log_id as u64 != self.id() as u64 {
            return Ok(Some("its changelog is not the topic that it came from"));
        } else if log_id != self.id() {
            return Ok(Some("the topology now needs its rows in another order"));
        } else if next_offset < self.end && self.has_outlived_tombstones(marker, self.seen_at_ms) {
            return Ok(Some(
                "it is older than the changelog's delete.retention.ms, and may have missed deletions",
            ));
        }
        let agrees_up_to = match leader_epoch {
            ..0 => Some(self.end),
            epoch => shared.client.end_of_epoch(&self.partition, epoch).await?,
        };
        let is_intact = agrees_up_to.is_some_and(|offset| offset.min(self.end) >= next_offset);
        Ok((!is_intact).then_some("its changelog was truncated"))
    }

    /// The trim point is committed before anything is deleted, so it is read after `start` was.
    async fn find_expired(&mut self, shared: &Shared, start: i64, copied: i64) -> Result<()> {
        let mut found = self.ask_expired(shared, Stability::Latest).await?;
        // The commit that allowed the deletion may still be waiting for its markers.
        if start > found.map_or(0, |it| it.trim) {
            found = self.ask_expired(shared, Stability::Stable).await?;
        }
        self.expired = found.unwrap_or_default();
        self.expired.trim = self.expired.trim.min(self.end);
        let retention_ms = self.plan.policy.broker_retention_ms();
        let broker_kept_from = retention_ms.map(|it| self.seen_at_ms.saturating_sub(it));
        // With no clock of ours, the log is Java's, or its offsets were reset on purpose.
        if found.is_none() || broker_kept_from.is_some_and(|time| time <= self.expired.horizon) {
            self.expired.trim = self.expired.trim.max(start);
        }
        if found.is_none() && (1..start).contains(&copied) {
            self.distrust = Some("its changelog starts after the copy ends");
        }
        Ok(())
    }
}

/// If a source table must be restored from its own topic: the offset to go up to.
///
/// It must if it has no changelog, or one that has not been given the rows that it already had.
pub(super) async fn own_topic_end(
    shared: &Shared,
    (plan, topics): (&StorePlan, &Topics),
    partition: i32,
    Commits { clocks, offsets }: &Commits,
) -> Result<Option<i64>> {
    let Some((own, changelog)) = plan.own_topic.as_ref().zip(plan.changelog.clone()) else {
        return Ok(None);
    };
    let end = offsets.get(&own.topic).copied().unwrap_or(0);
    if !topics.layout.has_changelog(plan) || clocks.is_unlogged(&plan.name) {
        return Ok(Some(end));
    }
    let changelog = TopicPartition::new(changelog, partition);
    let logged =
        shared.client.list_offsets(slice::from_ref(&changelog), OffsetQuery::HighWatermark).await?;
    Ok((end > 0 && logged[&changelog] == 0).then_some(end))
}
