//! CreateTopics, DeleteTopics and CreatePartitions.

use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::create_partitions_response::CreatePartitionsTopicResult;
use kafka_protocol::messages::create_topics_request::CreatableTopic;
use kafka_protocol::messages::create_topics_response::{
    CreatableTopicConfigs, CreatableTopicResult,
};
use kafka_protocol::messages::delete_topics_response::DeletableTopicResult;
use kafka_protocol::messages::{
    CreatePartitionsRequest, CreatePartitionsResponse, CreateTopicsRequest, CreateTopicsResponse,
    DeleteTopicsRequest, DeleteTopicsResponse, TopicName,
};
use uuid::Uuid;

use super::{Call, Handler, code, configs, text};
use crate::ResponseError;
use crate::state::config::TopicConfig;
use crate::state::topics::{NewTopic, Topics};
use crate::state::{Result, State};

impl Handler for CreateTopicsRequest {
    async fn handle(&self, call: &Call<'_>) -> Result<CreateTopicsResponse> {
        let State { topics, nodes, .. } = &mut *call.cluster.write();
        Ok(creations(self, |wanted| {
            let new = new_topic(wanted)?;
            topics.check_new(&new, nodes)?;
            let configs = new.config.iter().map(|setting| {
                CreatableTopicConfigs::default()
                    .with_name(setting.name.into())
                    .with_value(Some(text(setting.value)))
                    .with_config_source(configs::source(&setting))
            });
            let result = CreatableTopicResult::default()
                .with_num_partitions(new.partitions)
                .with_replication_factor(new.replication_factor)
                .with_configs(Some(configs.collect()));
            Ok(if self.validate_only {
                result
            } else {
                result.with_topic_id(topics.create(new, nodes)?)
            })
        }))
    }

    fn refuse(&self, error: ResponseError, _version: i16) -> CreateTopicsResponse {
        creations(self, |_| Err(error))
    }

    fn topics(&self, _known: &Topics) -> Vec<String> {
        self.topics.iter().map(|topic| topic.name.to_string()).collect()
    }
}

fn new_topic(wanted: &CreatableTopic) -> Result<NewTopic<'_>> {
    if !wanted.assignments.is_empty() {
        return Err(ResponseError::InvalidReplicaAssignment);
    }
    let mut config = TopicConfig::default();
    for setting in &wanted.configs {
        config.set(
            &setting.name,
            Some(setting.value.as_ref().ok_or(ResponseError::InvalidConfig)?),
        )?;
    }
    // -1 asks for the broker's default.
    let partitions = if wanted.num_partitions == -1 { 1 } else { wanted.num_partitions };
    let replication_factor =
        if wanted.replication_factor == -1 { 1 } else { wanted.replication_factor };
    Ok(NewTopic { name: &wanted.name, partitions, replication_factor, config })
}

fn creations(
    request: &CreateTopicsRequest,
    mut create: impl FnMut(&CreatableTopic) -> Result<CreatableTopicResult>,
) -> CreateTopicsResponse {
    let failed = |error: ResponseError| {
        CreatableTopicResult::default()
            .with_error_code(error.code())
            .with_error_message(Some(error.to_string().into()))
    };
    let topics = request
        .topics
        .iter()
        .map(|topic| create(topic).unwrap_or_else(failed).with_name(topic.name.clone()));
    CreateTopicsResponse::default().with_topics(topics.collect())
}

impl Handler for DeleteTopicsRequest {
    async fn handle(&self, call: &Call<'_>) -> Result<DeleteTopicsResponse> {
        let mut state = call.cluster.write();
        Ok(deletions(self, |name, id| {
            let name = resolve(&state.topics, name, id)?;
            state.delete_topic(&name)
        }))
    }

    fn refuse(&self, error: ResponseError, _version: i16) -> DeleteTopicsResponse {
        deletions(self, |_, _| Err(error))
    }

    fn topics(&self, known: &Topics) -> Vec<String> {
        doomed(self).filter_map(|(name, id)| resolve(known, name, id).ok()).collect()
    }
}

fn doomed(request: &DeleteTopicsRequest) -> impl Iterator<Item = (Option<&TopicName>, Uuid)> {
    let by_name = request.topic_names.iter().map(|name| (Some(name), Uuid::nil()));
    by_name.chain(request.topics.iter().map(|topic| (topic.name.as_ref(), topic.topic_id)))
}

fn resolve(known: &Topics, name: Option<&TopicName>, id: Uuid) -> Result<String> {
    known.resolve(name.map_or("", |name| name), id)
}

fn deletions(
    request: &DeleteTopicsRequest,
    mut delete: impl FnMut(Option<&TopicName>, Uuid) -> Result<()>,
) -> DeleteTopicsResponse {
    let results = doomed(request).map(|(name, id)| {
        DeletableTopicResult::default()
            .with_name(name.cloned())
            .with_topic_id(id)
            .with_error_code(code(&delete(name, id)))
    });
    DeleteTopicsResponse::default().with_responses(results.collect())
}

impl Handler for CreatePartitionsRequest {
    async fn handle(&self, call: &Call<'_>) -> Result<CreatePartitionsResponse> {
        let State { topics, nodes, .. } = &mut *call.cluster.write();
        Ok(growths(self, |wanted| {
            if wanted.assignments.as_ref().is_some_and(|assignments| !assignments.is_empty()) {
                Err(ResponseError::InvalidReplicaAssignment)
            } else if self.validate_only {
                topics.check_growth(&wanted.name, wanted.count)
            } else {
                topics.grow(&wanted.name, wanted.count, nodes)
            }
        }))
    }

    fn refuse(&self, error: ResponseError, _version: i16) -> CreatePartitionsResponse {
        growths(self, |_| Err(error))
    }

    fn topics(&self, _known: &Topics) -> Vec<String> {
        self.topics.iter().map(|topic| topic.name.to_string()).collect()
    }
}

fn growths(
    request: &CreatePartitionsRequest,
    mut grow: impl FnMut(&CreatePartitionsTopic) -> Result<()>,
) -> CreatePartitionsResponse {
    let results = request.topics.iter().map(|topic| {
        CreatePartitionsTopicResult::default()
            .with_name(topic.name.clone())
            .with_error_code(code(&grow(topic)))
    });
    CreatePartitionsResponse::default().with_results(results.collect())
}
