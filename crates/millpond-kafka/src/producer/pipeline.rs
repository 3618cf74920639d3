//! Delivering outboxes: to all leaders at once, and to each with several requests in flight.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join_all;
use kafka_protocol::messages::produce_response::PartitionProduceResponse;
use kafka_protocol::messages::{ProduceRequest, ProduceResponse};
use millpond_batch::{Compression, ProducerStamp, UnsentBatch};

use super::identity::TransactionVersion;
use super::outbox::Outbox;
use super::transaction::Transactions;
use super::{Session, request};
use crate::error::{Attempt, answer_for, check_with, worst_of};
use crate::net::Address;
use crate::partition::keyed;
use crate::retry::Retry;
use crate::{LogPosition, Result, TopicPartition};

/// A broker recognises a retry only among a producer's last five batches to a partition.
const MAX_REQUESTS_IN_FLIGHT: usize = 5;
/// A single batch may be larger.
const MAX_REQUEST_BYTES: usize = 4 << 20;

pub(super) struct Pipeline<'a> {
    pub(super) session: &'a Session,
    pub(super) transactions: Option<&'a Transactions>,
    pub(super) compression: Compression,
}

/// An outbox, for the length of one attempt at one leader.
struct Lane<'a> {
    partition: &'a TopicPartition,
    leader_epoch: i32,
    outbox: &'a mut Outbox,
}

impl Pipeline<'_> {
    /// Ends when every batch is acknowledged.
    pub(super) async fn deliver(
        &self,
        mut outboxes: BTreeMap<TopicPartition, Outbox>,
    ) -> Result<BTreeMap<TopicPartition, LogPosition>> {
        let batches_left = |outboxes: &BTreeMap<_, Outbox>| -> usize {
            outboxes.values().map(Outbox::batches_left).sum()
        };
        let mut retry = Retry::new(&self.session.client, "write records");
        loop {
            let before = batches_left(&outboxes);
            let Err(fault) = self.attempt(&mut outboxes).await else { break };
            if batches_left(&outboxes) < before {
                retry.note_progress();
            }
            retry.after(fault).await?;
        }
        Ok(outboxes.into_iter().filter_map(|(key, it)| Some((key, it.position()?))).collect())
    }

    async fn attempt(&self, outboxes: &mut BTreeMap<TopicPartition, Outbox>) -> Attempt<()> {
        let client = &self.session.client;
        let mut unfinished: BTreeMap<_, _> =
            outboxes.iter_mut().filter(|(_, outbox)| outbox.batches_left() > 0).collect();
        let partitions = unfinished.keys().copied().cloned().collect();
        let (leaders, located) = client.find_leaders(&partitions).await;

        let mut deliveries = Vec::new();
        for (address, led) in &leaders {
            let lanes = led.iter().filter_map(|(partition, &leader_epoch)| {
                let outbox = unfinished.remove(partition)?;
                outbox.rewind();
                Some(Lane { partition, leader_epoch, outbox })
            });
            deliveries.push(self.deliver_to(address, lanes.collect()));
        }
        let outcome = worst_of(join_all(deliveries).await.into_iter().chain([located]));
        if outcome.as_ref().is_err_and(|fault| fault.is_misrouted()) {
            client.forget_leaders(&partitions);
        }
        outcome
    }

    /// Sends until each lane is empty or stalled.
    async fn deliver_to(&self, leader: &Address, mut lanes: Vec<Lane<'_>>) -> Attempt<()> {
        let mut connection = self.session.connections.borrow(leader).await?;
        let behaviour = self.transactions.map_or(TransactionVersion::One, Transactions::version);
        let version =
            connection.negotiate::<ProduceRequest>(&behaviour.versions_of::<ProduceRequest>())?;
        let transactional_id = self.transactions.map(Transactions::id);
        let timeout_ms = self.session.client.broker_timeout_ms();

        let mut in_flight = VecDeque::new();
        let mut outcome = Ok(());
        loop {
            while in_flight.len() < MAX_REQUESTS_IN_FLIGHT {
                let (carried, batches) = self.fill_request(&mut lanes);
                if batches.is_empty() {
                    break;
                }
                let frame = request::encode(transactional_id, timeout_ms, batches);
                in_flight.push_back((connection.send::<ProduceRequest>(version, frame)?, carried));
            }
            let Some((ticket, carried)) = in_flight.pop_front() else { return outcome };
            match connection.receive(ticket, Duration::ZERO).await {
                Ok(response) => {
                    outcome = worst_of([outcome, settle(response, carried, &mut lanes)])
                }
                Err(fault) => return worst_of([outcome, Err(fault)]),
            }
        }
    }

    /// Takes a batch from each lane that has one to send, since a request may hold no more. Gives
    /// those lanes' indexes too.
    fn fill_request<'a>(
        &self,
        lanes: &mut [Lane<'a>],
    ) -> (Vec<usize>, Vec<(&'a TopicPartition, Bytes)>) {
        let stamp = |batch: UnsentBatch, base_sequence| {
            let (identity, transactional) = (self.session.identity, self.transactions.is_some());
            let (id, epoch) = (identity.id.0, identity.epoch);
            batch.stamp(ProducerStamp { id, epoch, base_sequence, transactional }, self.compression)
        };
        let mut bytes = 0;
        let taken = lanes.iter_mut().enumerate().filter_map(|(index, lane)| {
            let room =
                if bytes == 0 { usize::MAX } else { MAX_REQUEST_BYTES.saturating_sub(bytes) };
            let batch = lane.outbox.next_batch(room, stamp)?;
            bytes += batch.len();
            Some((index, (lane.partition, batch)))
        });
        taken.unzip()
    }
}

/// Applies a response to the lanes whose batches the request `carried`.
fn settle(response: ProduceResponse, carried: Vec<usize>, lanes: &mut [Lane<'_>]) -> Attempt<()> {
    let answers = (response.responses.into_iter())
        .flat_map(|topic| keyed(&topic.name, topic.partition_responses, |it| it.index))
        .collect();
    worst_of(carried.into_iter().map(|index| {
        let Lane { partition, leader_epoch, outbox } = &mut lanes[index];
        if outbox.is_stalled() {
            return Ok(());
        }
        answer_for(&answers, partition)
            .and_then(|answer| base_offset(answer, partition))
            .map(|base_offset| outbox.acknowledge(base_offset, *leader_epoch))
            .inspect_err(|_| outbox.stall())
    }))
}

fn base_offset(answer: &PartitionProduceResponse, partition: &TopicPartition) -> Attempt<i64> {
    // A message about one record says more than the summary does.
    let culprit =
        answer.record_errors.iter().find_map(|it| it.batch_index_error_message.as_deref());
    check_with(answer.error_code, culprit.or(answer.error_message.as_deref()), partition)?;
    Ok(answer.base_offset)
}
