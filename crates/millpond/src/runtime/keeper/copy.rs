//! Replaying a changelog into the local copy of its store.

use std::slice;
use std::time::Duration;

use millpond_core::RecordId;
use millpond_kafka::{Fetched, OffsetQuery, PartitionReader, Stability, TopicPartition};
use millpond_state::{Marker, Store};

use super::Keepers;
use super::log::Log;
use super::progress::Progress;
use crate::runtime::yield_now;
use crate::{Error, ErrorKind, Result};

/// A store on a quiet changelog is sealed this often, so that it can spill.
const QUIET_SEAL_INTERVAL: Duration = Duration::from_secs(1);

/// A quiet changelog says nothing, so a standby asks this often whether it is still at the end.
const QUIET_CHECK_INTERVAL_MS: i64 = 60_000;

/// How often a standby asks what has expired, while its changelog grows.
const EXPIRY_CHECK_INTERVAL_MS: u64 = 1000;

/// Replays a changelog into a store.
pub(super) struct LogReader<'a> {
    keepers: &'a Keepers,
    store: &'a mut Store,
    log: Log<'a>,
    marker: Marker,
    reader: Option<PartitionReader>,
    progress: &'a Progress<'a>,
}

impl<'a> LogReader<'a> {
    pub(super) fn new(
        keepers: &'a Keepers,
        store: &'a mut Store,
        log: Log<'a>,
        progress: &'a Progress<'a>,
    ) -> Result<Self> {
        // An empty copy has missed no deletion so far.
        let empty = Marker {
            log_id: log.id(),
            next_offset: 0,
            leader_epoch: -1,
            current_at_ms: log.seen_at_ms,
        };
        let mut marker = store.marker().unwrap_or(empty);
        if marker.next_offset < log.expired.trim {
            (marker.next_offset, marker.leader_epoch) = (log.expired.trim, -1);
        }
        store.expire_before(log.expired.horizon);
        let mut reader = Self { keepers, store, log, marker, reader: None, progress };
        reader.mark()?;
        Ok(reader)
    }

    pub(super) fn log(&self) -> &Log<'a> {
        &self.log
    }

    /// Reads until its position, which also passes markers and aborted records, reaches the end
    /// that was noted. That waits out any transaction that was open then.
    pub(super) async fn reach_end(&mut self) -> Result<()> {
        while self.marker.next_offset < self.log.end {
            self.advance().await?;
        }
        Ok(())
    }

    /// Reads for ever.
    pub(super) async fn follow(mut self) -> Result<()> {
        if self.log.is_own_topic {
            return self.follow_own_topic().await;
        }
        let shared = &self.keepers.shared;
        // When the first fetch came that no look at the owner's clock has followed yet.
        let (mut has_been_at_end, mut grew_at_ms) = (false, None::<i64>);
        loop {
            has_been_at_end |= self.marker.next_offset >= self.log.end;
            let before = self.marker;
            let now_ms = shared.platform().wall_clock_ms();
            if now_ms.saturating_sub(self.log.seen_at_ms) >= QUIET_CHECK_INTERVAL_MS {
                let partitions = slice::from_ref(&self.log.partition);
                let ends = shared.client.list_offsets(partitions, OffsetQuery::LastStable).await?;
                (self.log.end, self.log.seen_at_ms) = (ends[&self.log.partition], now_ms);
                self.expire().await?;
                self.mark()?;
            }
            if grew_at_ms.take_if(|at| now_ms.abs_diff(*at) >= EXPIRY_CHECK_INTERVAL_MS).is_some() {
                self.expire().await?;
                self.mark()?;
            }
            let Some(fetched) = self.next().await? else { continue };
            let now_ms = shared.platform().wall_clock_ms();
            // The grace keeps a short retention from wiping a standby that is merely quiet.
            let allowed_at_ms = now_ms - 2 * QUIET_CHECK_INTERVAL_MS;
            if has_been_at_end && self.log.has_outlived_tombstones(before, allowed_at_ms) {
                return Err(Error::passing(
                    ErrorKind::State,
                    "a standby fell too far behind its changelog",
                ));
            }
            (self.log.end, self.log.seen_at_ms) = (fetched.last_stable_offset, now_ms);
            self.apply(fetched).await?;
            grew_at_ms.get_or_insert(now_ms);
        }
    }

    /// The topic also has records that the table's owner has not come to, so a copy keeps asking.
    async fn follow_own_topic(mut self) -> Result<()> {
        let shared = &self.keepers.shared;
        loop {
            self.reach_end().await?;
            shared.platform().sleep(QUIET_SEAL_INTERVAL).await;
            let now_ms = shared.platform().wall_clock_ms();
            let end = self
                .log
                .ask_own_topic_end(shared)
                .await?
                .filter(|&end| end >= self.marker.next_offset);
            let changed =
                || Error::passing(ErrorKind::State, "a standby's table now restores another way");
            (self.log.end, self.log.seen_at_ms) = (end.ok_or_else(changed)?, now_ms);
            self.mark()?;
            self.progress.publish();
        }
    }

    /// Rows that go with no tombstone go by the clock that the task's owner has committed.
    async fn expire(&mut self) -> Result<()> {
        if self.log.plan.has_horizon()
            && let Some(expired) =
                self.log.ask_expired(&self.keepers.shared, Stability::Latest).await?
        {
            self.log.expired = expired;
            self.store.expire_before(expired.horizon);
        }
        Ok(())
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
        let (Log { plan, end, .. }, shared) = (&self.log, &self.keepers.shared);
        if self.log.is_own_topic {
            let how = (shared.config.error_policy, shared.platform().wall_clock_ms());
            for batch in &fetched.batches {
                plan.restore_from_own_topic(self.store, batch, (&from, *end), how)?;
            }
            self.marker.next_offset = fetched.next_offset.min(*end);
            // It has passed records that the copy will need later.
            self.reader.take_if(|_| fetched.next_offset > *end);
        } else {
            fetched.batches.iter().try_for_each(|batch| plan.restore(self.store, batch, &from))?;
            self.marker.next_offset = fetched.next_offset;
            self.marker.leader_epoch = fetched.leader_epoch.unwrap_or(self.marker.leader_epoch);
        }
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
        let size = self.log.plan.size(self.store, self.log.expired.trim);
        self.keepers.shared.sizes.note(self.store.id().clone(), size);
        self.progress.note(self.store.id(), self.marker.next_offset, self.log.end);
        Ok(())
    }
}
