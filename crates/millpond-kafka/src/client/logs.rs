//! Where partitions' logs start and end.

use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::messages::delete_records_request::{
    DeleteRecordsPartition, DeleteRecordsTopic,
};
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::offset_for_leader_epoch_request::{
    OffsetForLeaderPartition, OffsetForLeaderTopic,
};
use kafka_protocol::messages::{
    BrokerId, DeleteRecordsRequest, DeleteRecordsResponse, ListOffsetsRequest, ListOffsetsResponse,
    OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse,
};

use super::routing::Led;
use crate::error::{Attempt, Fault, check};
use crate::partition::{by_topic, keyed};
use crate::{Client, Result, TopicPartition};

/// The replica id of a client that is not a broker.
const CONSUMER: BrokerId = BrokerId(-1);

/// A landmark in a partition's log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OffsetQuery {
    /// The first offset that has not been deleted.
    Earliest,
    /// The end of what is fully replicated, open transactions included.
    HighWatermark,
    /// The start of the oldest open transaction, or else the high watermark.
    LastStable,
    /// The first record stamped at or after this time, or `i64::MAX` if there is none.
    Time(i64),
}

impl Client {
    /// Finds a landmark in each of `partitions`.
    pub async fn list_offsets(
        &self,
        partitions: &[TopicPartition],
        query: OffsetQuery,
    ) -> Result<BTreeMap<TopicPartition, i64>> {
        const EARLIEST: i64 = -2;
        const LATEST: i64 = -1;
        let timestamp = match query {
            OffsetQuery::Earliest => EARLIEST,
            OffsetQuery::HighWatermark | OffsetQuery::LastStable => LATEST,
            OffsetQuery::Time(time) => time.max(0),
        };
        let request = |led: &Led| {
            let entries = led.iter().map(|(partition, &leader_epoch)| {
                let entry = ListOffsetsPartition::default()
                    .with_partition_index(partition.partition)
                    .with_current_leader_epoch(leader_epoch)
                    .with_timestamp(timestamp);
                (partition, entry)
            });
            ListOffsetsRequest::default()
                .with_replica_id(CONSUMER)
                .with_isolation_level(i8::from(query == OffsetQuery::LastStable))
                .with_topics(by_topic(entries, |name, entries| {
                    ListOffsetsTopic::default().with_name(name).with_partitions(entries)
                }))
        };
        let read = |response: ListOffsetsResponse| {
            let entries = (response.topics.into_iter())
                .flat_map(|topic| keyed(&topic.name, topic.partitions, |it| it.partition_index));
            read_each(entries, |partition, entry| {
                check(entry.error_code, partition)?;
                let none = matches!(query, OffsetQuery::Time(_)).then_some(i64::MAX);
                let offset = (entry.offset >= 0).then_some(entry.offset).or(none);
                offset.ok_or_else(|| Fault::omitted(partition))
            })
        };
        self.ask_leaders("list offsets", partitions.iter().cloned().collect(), request, read).await
    }

    /// The offset after the last record that the log holds from `leader_epoch` or earlier, or
    /// `None` if the leader has never heard of that epoch.
    ///
    /// If this is below a position that was reached under that epoch, the log has been truncated.
    pub async fn end_of_epoch(
        &self,
        partition: &TopicPartition,
        leader_epoch: i32,
    ) -> Result<Option<i64>> {
        let request = |led: &Led| {
            let entries = led.iter().map(|(partition, &current_leader_epoch)| {
                let entry = OffsetForLeaderPartition::default()
                    .with_partition(partition.partition)
                    .with_current_leader_epoch(current_leader_epoch)
                    .with_leader_epoch(leader_epoch);
                (partition, entry)
            });
            let topics = by_topic(entries, |name, entries| {
                OffsetForLeaderTopic::default().with_topic(name).with_partitions(entries)
            });
            OffsetForLeaderEpochRequest::default().with_replica_id(CONSUMER).with_topics(topics)
        };
        let read = |response: OffsetForLeaderEpochResponse| {
            let entries = (response.topics.into_iter())
                .flat_map(|topic| keyed(&topic.topic, topic.partitions, |it| it.partition));
            read_each(entries, |partition, it| {
                check(it.error_code, partition).map(|()| it.end_offset)
            })
        };
        let partitions = BTreeSet::from([partition.clone()]);
        let ends = self.ask_leaders("find where an epoch ends", partitions, request, read).await?;
        Ok(ends.into_values().find(|&end| end >= 0))
    }

    /// Deletes each partition's records below the given offset.
    pub async fn delete_records(&self, below: &BTreeMap<TopicPartition, i64>) -> Result<()> {
        let request = |led: &Led| {
            let entries = led.keys().map(|partition| {
                let entry = DeleteRecordsPartition::default()
                    .with_partition_index(partition.partition)
                    .with_offset(below[partition]);
                (partition, entry)
            });
            DeleteRecordsRequest::default().with_timeout_ms(self.broker_timeout_ms()).with_topics(
                by_topic(entries, |name, entries| {
                    DeleteRecordsTopic::default().with_name(name).with_partitions(entries)
                }),
            )
        };
        let read = |response: DeleteRecordsResponse| {
            let entries = (response.topics.into_iter())
                .flat_map(|topic| keyed(&topic.name, topic.partitions, |it| it.partition_index));
            read_each(entries, |partition, entry| check(entry.error_code, partition))
        };
        self.ask_leaders("delete records", below.keys().cloned().collect(), request, read).await?;
        Ok(())
    }
}

fn read_each<Entry, T>(
    entries: impl Iterator<Item = (TopicPartition, Entry)>,
    read: impl Fn(&TopicPartition, Entry) -> Attempt<T>,
) -> BTreeMap<TopicPartition, Attempt<T>> {
    entries.map(|(partition, entry)| (partition.clone(), read(&partition, entry))).collect()
}
