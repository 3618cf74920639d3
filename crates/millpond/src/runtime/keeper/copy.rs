//! One store's changelog: whether the local copy can be trusted, and replaying it from there.

use std::slice;
use std::sync::Arc;
use std::time::Duration;

use millpond_core::RecordId;
use millpond_core::store::restore;
use millpond_kafka::{Fetched, OffsetQuery, PartitionReader, TopicPartition};
use millpond_state::{Marker, Store};

use super::Keepers;
use super::positions::log_bounds;
use super::progress::Progress;
use crate::runtime::topics::{Topics, WrittenTopic};
use crate::runtime::yield_now;
use crate::{Error, ErrorKind, Result};

/// A store on a quiet changelog is sealed this often, so that it can spill.
const QUIET_SEAL_INTERVAL: Duration = Duration::from_secs(1);

/// A quiet changelog says nothing, so a standby asks this often whether it is still at the end.
const QUIET_CHECK_INTERVAL_MS: i64 = 60_000;

/// A changelog partition as it was found.
pub(super) struct Log {
    partition: TopicPartition,
    topic: WrittenTopic,
    /// Its high watermark, which counts open transactions, and when that was asked for.
    end: i64,
    seen_at_ms: i64,
    /// Why the local copy must be wiped, if it must.
    pub(super) distrust: Option<&'static str>,
}

/// Replays a changelog into a store.
pub(super) struct LogReader<'a> {
    keepers: &'a Keepers,
    store: &'a mut Store,
    log: Log,
    marker: Marker,
    reader: Option<PartitionReader>,
    progress: &'a Progress<'a>,
}

impl<'a> LogReader<'a> {
    /// Notes where the changelog ends, and judges a copy that has `marker`.
    pub(super) async fn inspect(
        Keepers { shared, .. }: &Keepers,
        topics: &Topics,
        changelog: &Arc<str>,
        partition: i32,
        marker: Option<Marker>,
    ) -> Result<Log> {
        let partition = TopicPartition::new(Arc::clone(changelog), partition);
        let (topic, seen_at_ms) = (topics.written[changelog], shared.platform().wall_clock_ms());
        let (start, end) =
            log_bounds(&shared.client, slice::from_ref(&partition)).await?[&partition];
        let distrust = match marker {
            None => None,
            Some(marker) if marker.log_id != topic.id => {
                Some("its changelog is not the topic that it came from")
            }
            Some(marker)
                if marker.next_offset < end
                    && has_outlived_tombstones(marker, topic, seen_at_ms) =>
            {
                Some(
                    "it is older than the changelog's delete.retention.ms, and may have missed deletions",
                )
            }
            Some(Marker { next_offset, leader_epoch, .. }) => {
                let agrees_up_to = match leader_epoch {
                    ..0 => Some(end),
                    epoch => shared.client.end_of_epoch(&partition, epoch).await?,
                };
                let is_intact = agrees_up_to.is_some_and(|offset| offset.min(end) >= next_offset);
                (!is_intact).then_some("its changelog was truncated")
            }
        };
        let needed = marker.filter(|_| distrust.is_none()).map_or(0, |marker| marker.next_offset);
        if start > needed {
            // Compaction never moves a log's start, so live rows went. What is left is not wiped.
            let message = format!(
                "{} records of the changelog {partition}, from offset {needed} to {start}, were \
                 deleted, so its store cannot be restored. Copy the state directory of an instance \
                 that has the store, or start over under a new application id",
                start - needed
            );
            return Err(Error::new(ErrorKind::DataLoss, message));
        }
        Ok(Log { partition, topic, end, seen_at_ms, distrust })
    }

    pub(super) fn new(
        keepers: &'a Keepers,
        store: &'a mut Store,
        log: Log,
        progress: &'a Progress<'a>,
    ) -> Result<Self> {
        // An empty copy has missed no deletion so far.
        let empty = Marker {
            log_id: log.topic.id,
            next_offset: 0,
            leader_epoch: -1,
            current_at_ms: log.seen_at_ms,
        };
        let marker = store.marker().unwrap_or(empty);
        let mut reader = Self { keepers, store, log, marker, reader: None, progress };
        reader.mark()?;
        Ok(reader)
    }

    /// Reads until its position, which also passes markers and aborted records, reaches the end
    /// that was noted. That waits out any transaction that was open then.
    pub(super) async fn reach_end(mut self) -> Result<()> {
        while self.marker.next_offset < self.log.end {
            self.advance().await?;
        }
        Ok(())
    }

    /// Reads for ever.
    pub(super) async fn follow(mut self) -> Result<()> {
        let shared = &self.keepers.shared;
        let mut has_been_at_end = false;
        loop {
            has_been_at_end |= self.marker.next_offset >= self.log.end;
            let before = self.marker;
            let now_ms = shared.platform().wall_clock_ms();
            if now_ms.saturating_sub(self.log.seen_at_ms) >= QUIET_CHECK_INTERVAL_MS {
                let partitions = slice::from_ref(&self.log.partition);
                let ends = shared.client.list_offsets(partitions, OffsetQuery::LastStable).await?;
                (self.log.end, self.log.seen_at_ms) = (ends[&self.log.partition], now_ms);
                self.mark()?;
            }
            let Some(fetched) = self.next().await? else { continue };
            let now_ms = shared.platform().wall_clock_ms();
            // The grace keeps a short retention from wiping a standby that is merely quiet.
            let allowed_at_ms = now_ms - 2 * QUIET_CHECK_INTERVAL_MS;
            if has_been_at_end && has_outlived_tombstones(before, self.log.topic, allowed_at_ms) {
                return Err(Error::passing(
                    ErrorKind::State,
                    "a standby fell too far behind its changelog",
                ));
            }
            (self.log.end, self.log.seen_at_ms) = (fetched.last_stable_offset, now_ms);
            self.apply(fetched).await?;
        }
    }

    async fn advance(&mut self) -> Result<()> {
        match self.next().await? {
            Some(fetched) => self.apply(fetched).await,
            None => Ok(()),
        }
    }

    /// Gives `None` after a quiet spell.
    async fn next(&mut self) -> Result<Option<Fetched>> {
        let Keepers { shared, fetcher, .. } = self.keepers;
        let open = || fetcher.open(self.log.partition.clone(), self.marker.next_offset);
        let reader = self.reader.get_or_insert_with(open);
        match shared.platform().timeout(QUIET_SEAL_INTERVAL, reader.next()).await {
            Some(Ok(fetched)) => Ok(Some(fetched)),
            // Opening the store again finds out what the copy is still worth.
            Some(Err(
                error @ (millpond_kafka::Error::OffsetOutOfRange { .. }
                | millpond_kafka::Error::LogTruncated { .. }),
            )) => Err(Error::passing(ErrorKind::DataLoss, error.to_string())),
            Some(Err(error)) => Err(error.into()),
            None => self.mark().map(|()| None),
        }
    }

    async fn apply(&mut self, fetched: Fetched) -> Result<()> {
        self.keepers.storage.room().await;
        let TopicPartition { topic, partition } = self.log.partition.clone();
        let from = RecordId { topic, partition, offset: self.marker.next_offset };
        for batch in fetched.batches {
            restore(self.store, &batch, &from)?;
        }
        self.marker.next_offset = fetched.next_offset;
        self.marker.leader_epoch = fetched.leader_epoch.unwrap_or(self.marker.leader_epoch);
        self.mark()?;
        self.progress.publish();
        yield_now().await;
        Ok(())
    }

    /// Tells the store that everything applied so far is committed.
    fn mark(&mut self) -> Result<()> {
        if self.marker.next_offset >= self.log.end {
            self.marker.current_at_ms = self.log.seen_at_ms;
        }
        self.store.seal(self.keepers.shared.platform().wall_clock_ms());
        self.store.commit(self.marker)?;
        self.progress.note(self.store.id(), self.marker.next_offset, self.log.end);
        Ok(())
    }
}

/// Whether compaction may have dropped a deletion that the copy has not seen.
fn has_outlived_tombstones(marker: Marker, topic: WrittenTopic, now_ms: i64) -> bool {
    now_ms.saturating_sub(marker.current_at_ms) > topic.tombstone_retention_ms
}
