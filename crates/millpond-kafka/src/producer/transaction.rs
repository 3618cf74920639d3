//! A transactional producer's dealings with its coordinators.

use std::collections::{BTreeMap, BTreeSet};
use std::slice;

use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use kafka_protocol::messages::txn_offset_commit_request::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use kafka_protocol::messages::{
    AddOffsetsToTxnRequest, AddPartitionsToTxnRequest, EndTxnRequest, TxnOffsetCommitRequest,
    TxnOffsetCommitResponse,
};

use super::Session;
use super::identity::{self, Identity, TransactionVersion};
use crate::client::Coordinator;
use crate::error::{Attempt, answer_for, check, worst_of};
use crate::net::{Api, Call, name};
use crate::partition::{by_topic, keyed, numbers_by_topic};
use crate::{CommittedOffset, Generation, Result, Stability, TopicPartition, TransactionConfig};

pub(super) struct Transactions {
    config: TransactionConfig,
    coordinator: Coordinator,
    version: TransactionVersion,
    open: Option<Registered>,
    /// For each group, one of the partitions whose offset was last sent under version 1.
    last_offset_sent: BTreeMap<String, TopicPartition>,
}

/// What the coordinator has been told about the open transaction. Version 2 needs no telling.
#[derive(Default)]
struct Registered {
    partitions: BTreeSet<TopicPartition>,
    groups: BTreeSet<String>,
}

impl Transactions {
    pub(super) fn new(config: TransactionConfig) -> Self {
        Self {
            coordinator: Coordinator::Transaction(config.id.clone()),
            config,
            version: TransactionVersion::One,
            open: None,
            last_offset_sent: BTreeMap::new(),
        }
    }

    pub(super) fn id(&self) -> &str {
        &self.config.id
    }

    pub(super) fn version(&self) -> TransactionVersion {
        self.version
    }

    /// Moves to a new epoch, which ends whatever was open.
    pub(super) async fn restart(
        &mut self,
        session: &mut Session,
        expected: Identity,
    ) -> Result<()> {
        let Session { client, connections, .. } = session;
        let (identity, version) =
            identity::transactional(client, connections, &self.config, expected).await?;
        session.adopt(identity);
        self.version = version;
        self.open = None;
        Ok(())
    }

    /// Opens a transaction, unless one is open.
    async fn begin(&mut self, session: &mut Session) -> Result<&mut Registered> {
        if self.open.is_none()
            && self.version == TransactionVersion::One
            && session.connections.take_left_unanswered()
        {
            // The unanswered copy of a request may still arrive, and under the same epoch it would
            // join or end this transaction. Naming our epoch keeps us from fencing a successor.
            self.restart(session, session.identity).await?;
        }
        Ok(self.open.get_or_insert_default())
    }

    /// Makes it legal to write to `partitions`.
    pub(super) async fn add_partitions(
        &mut self,
        session: &mut Session,
        mut partitions: Vec<&TopicPartition>,
    ) -> Result<()> {
        if partitions.is_empty() {
            return Ok(());
        }
        let registered = self.begin(session).await?;
        partitions.retain(|&partition| registered.partitions.insert(partition.clone()));
        if self.version == TransactionVersion::Two || partitions.is_empty() {
            return Ok(());
        }

        let topics = numbers_by_topic(partitions.iter().copied(), |name, numbers| {
            AddPartitionsToTxnTopic::default().with_name(name).with_partitions(numbers)
        });
        let request = AddPartitionsToTxnRequest::default()
            .with_v3_and_below_transactional_id(name(self.id()))
            .with_v3_and_below_producer_id(session.identity.id)
            .with_v3_and_below_producer_epoch(session.identity.epoch)
            .with_v3_and_below_topics(topics);
        self.ask(session, "add partitions to a transaction", Call::new(request), |response| {
            let answers = (response.results_by_topic_v3_and_below.into_iter())
                .flat_map(|it| keyed(&it.name, it.results_by_partition, |it| it.partition_index))
                .collect();
            worst_of(partitions.iter().map(|partition| {
                let code = answer_for(&answers, partition)?.partition_error_code;
                check(code, format_args!("{partition} under {}", self.coordinator))
            }))
        })
        .await
    }

    pub(super) async fn add_offsets(
        &mut self,
        session: &mut Session,
        generation: &Generation,
        offsets: &BTreeMap<TopicPartition, CommittedOffset>,
    ) -> Result<()> {
        let group = &generation.group;
        let is_new = self.begin(session).await?.groups.insert(group.clone());
        if self.version == TransactionVersion::One && is_new {
            self.add_group(session, group).await?;
            self.await_earlier_offsets(session, group).await?;
            if let Some(partition) = offsets.keys().next() {
                self.last_offset_sent.insert(group.clone(), partition.clone());
            }
        }
        self.send_offsets(session, generation, offsets).await
    }

    async fn add_group(&self, session: &Session, group: &str) -> Result<()> {
        let request = AddOffsetsToTxnRequest::default()
            .with_transactional_id(name(self.id()))
            .with_producer_id(session.identity.id)
            .with_producer_epoch(session.identity.epoch)
            .with_group_id(name(group));
        self.ask(session, "add a group to a transaction", Call::new(request), |response| {
            check(response.error_code, format_args!("group {group} under {}", self.coordinator))
        })
        .await
    }

    /// Before Kafka 4.0, a group coordinator applies a transaction's outcome some time after it
    /// acknowledges the marker, and applies it also to offsets that the producer has sent since
    /// (KAFKA-17507). It settles them all at once, so one stable offset shows that it is done.
    ///
    /// Only version 2 proves that every broker is newer than that.
    async fn await_earlier_offsets(&self, session: &Session, group: &str) -> Result<()> {
        if let Some(partition) = self.last_offset_sent.get(group) {
            let partitions = slice::from_ref(partition);
            session.client.committed_offsets(group, partitions, Stability::Stable).await?;
        }
        Ok(())
    }

    async fn send_offsets(
        &self,
        session: &Session,
        generation: &Generation,
        offsets: &BTreeMap<TopicPartition, CommittedOffset>,
    ) -> Result<()> {
        let entries = offsets.iter().map(|(partition, committed)| {
            let entry = TxnOffsetCommitRequestPartition::default()
                .with_partition_index(partition.partition)
                .with_committed_offset(committed.offset)
                .with_committed_metadata(Some(name(&committed.metadata)));
            (partition, entry)
        });
        let request = TxnOffsetCommitRequest::default()
            .with_transactional_id(name(self.id()))
            .with_producer_id(session.identity.id)
            .with_producer_epoch(session.identity.epoch)
            .with_group_id(name(&generation.group))
            .with_member_id(name(&generation.member_id))
            .with_generation_id_or_member_epoch(generation.id)
            .with_topics(by_topic(entries, |name, entries| {
                TxnOffsetCommitRequestTopic::default().with_name(name).with_partitions(entries)
            }));

        let group = Coordinator::Group(generation.group.clone());
        let read = |response: TxnOffsetCommitResponse| {
            let answers = (response.topics.into_iter())
                .flat_map(|topic| keyed(&topic.name, topic.partitions, |it| it.partition_index))
                .collect();
            worst_of(offsets.keys().map(|partition| {
                let code = answer_for(&answers, partition)?.error_code;
                check(code, format_args!("{partition} in {group} under {}", self.coordinator))
            }))
        };
        let Session { client, connections, .. } = session;
        let call = self.versioned(request);
        client
            .ask_coordinator("add offsets to a transaction", connections, &group, call, read)
            .await
    }

    pub(super) async fn commit(&mut self, session: &mut Session) -> Result<()> {
        if self.open.is_none() {
            return Ok(());
        }
        let request = EndTxnRequest::default()
            .with_transactional_id(name(self.id()))
            .with_producer_id(session.identity.id)
            .with_producer_epoch(session.identity.epoch)
            .with_committed(true);
        let next = self.ask(session, "commit a transaction", self.versioned(request), |response| {
            check(response.error_code, &self.coordinator)?;
            Ok(Identity { id: response.producer_id, epoch: response.producer_epoch })
        });
        let next = next.await?;
        if self.version == TransactionVersion::Two {
            session.adopt(next);
        }
        self.open = None;
        Ok(())
    }

    fn versioned<R: Api>(&self, request: R) -> Call<R> {
        Call::new(request).in_versions(self.version.versions_of::<R>())
    }

    async fn ask<R: Api, T>(
        &self,
        session: &Session,
        action: &'static str,
        call: Call<R>,
        read: impl Fn(R::Response) -> Attempt<T>,
    ) -> Result<T> {
        let Session { client, connections, .. } = session;
        client.ask_coordinator(action, connections, &self.coordinator, call, read).await
    }
}
