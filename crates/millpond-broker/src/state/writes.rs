//! Writes of records and of offsets, where logs and groups meet transactions.

use bytes::Bytes;
use millpond_batch::{Batch, BatchError};

use super::config::TopicConfig;
use super::group::Offset;
use super::transaction::{Participant, Producer};
use super::{ResponseError, Result, State};
use crate::NodeId;

/// Kafka's default `offset.metadata.max.bytes`.
const MAX_METADATA_BYTES: usize = 4096;

/// What a request says about the transaction that it writes in.
#[derive(Clone, Copy)]
pub(crate) struct Writer<'a> {
    pub(crate) transactional_id: Option<&'a str>,
    /// Under transaction version 2, writing to something adds it to the transaction.
    pub(crate) adds_implicitly: bool,
}

/// Who commits offsets.
#[derive(Clone, Copy)]
pub(crate) struct Committer<'a> {
    pub(crate) group: &'a str,
    pub(crate) member: &'a str,
    pub(crate) generation: i32,
    /// Set if the offsets are part of that producer's transaction.
    pub(crate) producer_id: Option<i64>,
}

impl State {
    /// Appends the one batch in `records`, and returns its base offset.
    pub(crate) fn produce(
        &mut self,
        node: NodeId,
        writer: Writer<'_>,
        (topic, index): (&str, i32),
        records: Bytes,
    ) -> Result<i64> {
        let log = &self.led_by(node, topic, index, -1)?.log;
        let batch = validate(records, &self.topics.get(topic)?.config)?;
        let header = batch.header();
        let producer = Producer { id: header.producer_id, epoch: header.producer_epoch };
        // A leader asks the coordinator only about a transaction's first batch.
        if header.is_transactional() && !log.has_open_transaction(producer) {
            let participant = Participant::Partition((topic.to_owned(), index));
            self.enlist(writer, producer, participant).map_err(|error| match error {
                ResponseError::ConcurrentTransactions if !writer.adds_implicitly => {
                    ResponseError::NotEnoughReplicas
                }
                error => error,
            })?;
        }
        self.topics.partition_mut(topic, index)?.log.append(&batch)
    }

    /// Makes sure that the producer's transaction covers a group's offsets.
    pub(crate) fn enlist_group(
        &mut self,
        writer: Writer<'_>,
        producer: Producer,
        group: &str,
    ) -> Result<()> {
        self.enlist(writer, producer, Participant::Group(group.to_owned())).map_err(|error| {
            match error {
                ResponseError::ConcurrentTransactions if !writer.adds_implicitly => {
                    ResponseError::CoordinatorNotAvailable
                }
                error => error,
            }
        })
    }

    /// Checks the committer's membership. One that claims none creates the group.
    pub(crate) fn admit(&mut self, committer: Committer<'_>) -> Result<()> {
        if committer.generation < 0 {
            self.groups.entry(committer.group.to_owned()).or_default();
        }
        let group = self.groups.get_mut(committer.group).ok_or(ResponseError::IllegalGeneration)?;
        group.check_commit(committer.member, committer.generation, committer.producer_id.is_some())
    }

    /// Stores one offset for a committer that has been [admitted](Self::admit).
    pub(crate) fn commit_offset(
        &mut self,
        committer: Committer<'_>,
        (topic, index): (&str, i32),
        offset: Offset,
    ) -> Result<()> {
        self.topics.partition(topic, index)?;
        if offset.metadata.len() > MAX_METADATA_BYTES {
            return Err(ResponseError::OffsetMetadataTooLarge);
        }
        let group = self.groups.get_mut(committer.group).ok_or(ResponseError::IllegalGeneration)?;
        group.offsets.write((topic.to_owned(), index), offset, committer.producer_id);
        Ok(())
    }

    fn enlist(
        &mut self,
        writer: Writer<'_>,
        producer: Producer,
        participant: Participant,
    ) -> Result<()> {
        let id =
            writer.transactional_id.ok_or(ResponseError::TransactionalIdAuthorizationFailed)?;
        // A log knows the epoch of its last marker. A group here does not, so it always asks.
        let verify =
            self.settings.verify_transactions || matches!(participant, Participant::Group(_));
        let result = if writer.adds_implicitly {
            self.transactions.add(id, producer, [participant], self.now)
        } else if verify {
            self.transactions.verify(id, producer, &participant)
        } else {
            Ok(())
        };
        result.map_err(|error| match error {
            ResponseError::ProducerFenced => ResponseError::InvalidProducerEpoch,
            error => error,
        })
    }
}

fn validate(mut records: Bytes, config: &TopicConfig) -> Result<Batch> {
    let batch = match Batch::split_from(&mut records) {
        Ok(Some(batch)) if records.is_empty() => batch,
        Ok(_) | Err(BatchError::UnsupportedFormat(_)) => return Err(ResponseError::InvalidRecord),
        Err(_) => return Err(ResponseError::CorruptMessage),
    };
    if batch.bytes().len() > config.max_message_bytes() {
        return Err(ResponseError::MessageTooLarge);
    }
    let header = batch.header();
    let is_stamped =
        header.producer_id >= 0 && header.producer_epoch >= 0 && header.base_sequence >= 0;
    let is_anonymous = header.producer_id < 0 && !header.is_transactional();
    if header.is_control()
        || header.last_offset_delta != header.record_count - 1
        || !(is_stamped || is_anonymous)
    {
        return Err(ResponseError::InvalidRecord);
    }

    let needs_keys = config.has_policy("compact");
    let mut records = batch.records().map_err(|_| ResponseError::CorruptMessage)?;
    let mut next_offset = header.base_offset;
    while let Some(record) = records.read().map_err(|_| ResponseError::InvalidRecord)? {
        if record.offset != next_offset || needs_keys && record.key.is_none() {
            return Err(ResponseError::InvalidRecord);
        }
        next_offset += 1;
    }
    Ok(batch)
}
