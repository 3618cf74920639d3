//! Metadata.

use std::collections::BTreeSet;

use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::metadata_response::{
    MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic,
};
use kafka_protocol::messages::{BrokerId, MetadataRequest, MetadataResponse};

use super::{Call, Handler, text};
use crate::ResponseError;
use crate::state::topics::{Partition, Topics, is_legal_name};
use crate::state::{Result, State};

impl Handler for MetadataRequest {
    async fn handle(&self, call: &Call<'_>) -> Result<MetadataResponse> {
        let state = call.cluster.read();
        let mut topics = Vec::new();
        let mut names = BTreeSet::new();
        for wanted in self.topics.iter().flatten() {
            match resolve(wanted, &state.topics) {
                Ok(name) => _ = names.insert(name),
                Err(error) => topics.push(failed(wanted, error)),
            }
        }
        if self.topics.is_none() {
            names.extend(state.topics.names().map(str::to_owned));
        }
        topics.extend(names.iter().map(|name| describe_topic(&state, name)));

        let brokers = state.nodes.running().map(|node| {
            MetadataResponseBroker::default()
                .with_node_id(node.id.into())
                .with_host(text(&node.address.host))
                .with_port(node.address.port.into())
        });
        Ok(MetadataResponse::default()
            .with_brokers(brokers.collect())
            .with_cluster_id(Some(format!("millpond-{:016x}", state.settings.identity).into()))
            .with_controller_id(state.nodes.running_in_turn(0).into())
            .with_topics(topics))
    }

    fn refuse(&self, error: ResponseError, _version: i16) -> MetadataResponse {
        let topics = self.topics.iter().flatten().map(|topic| failed(topic, error));
        MetadataResponse::default().with_topics(topics.collect())
    }

    fn topics(&self, known: &Topics) -> Vec<String> {
        self.topics.iter().flatten().filter_map(|topic| resolve(topic, known).ok()).collect()
    }
}

fn resolve(wanted: &MetadataRequestTopic, known: &Topics) -> Result<String> {
    known.resolve(wanted.name.as_ref().map_or("", |name| name), wanted.topic_id)
}

fn failed(wanted: &MetadataRequestTopic, error: ResponseError) -> MetadataResponseTopic {
    MetadataResponseTopic::default()
        .with_name(wanted.name.clone())
        .with_topic_id(wanted.topic_id)
        .with_error_code(error.code())
}

fn describe_topic(state: &State, name: &str) -> MetadataResponseTopic {
    let response = MetadataResponseTopic::default().with_name(Some(text(name).into()));
    match state.topics.get(name) {
        Ok(topic) => {
            let partitions = (0..).zip(&topic.partitions).map(|(index, partition)| {
                describe_partition(state, partition, topic.replication_factor)
                    .with_partition_index(index)
            });
            response.with_topic_id(topic.id).with_partitions(partitions.collect())
        }
        Err(error) if is_legal_name(name) => response.with_error_code(error.code()),
        Err(_) => response.with_error_code(ResponseError::InvalidTopicException.code()),
    }
}

fn describe_partition(
    state: &State,
    partition: &Partition,
    replication_factor: i16,
) -> MetadataResponsePartition {
    let replicas = state.nodes.replicas(partition.leader, replication_factor);
    let replicas: Vec<_> = replicas.map(|node| BrokerId(node.id)).collect();
    let (in_sync, offline) = replicas.iter().partition(|node| state.nodes.is_running(node.0));
    MetadataResponsePartition::default()
        .with_leader_id(partition.leader.into())
        .with_leader_epoch(partition.log.leader_epoch())
        .with_replica_nodes(replicas)
        .with_isr_nodes(in_sync)
        .with_offline_replicas(offline)
}
