//! DescribeConfigs and IncrementalAlterConfigs, for topics.

use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::describe_configs_response::{
    DescribeConfigsResourceResult, DescribeConfigsResult,
};
use kafka_protocol::messages::incremental_alter_configs_request::{
    AlterConfigsResource, AlterableConfig,
};
use kafka_protocol::messages::incremental_alter_configs_response::AlterConfigsResourceResponse;
use kafka_protocol::messages::{
    DescribeConfigsRequest, DescribeConfigsResponse, IncrementalAlterConfigsRequest,
    IncrementalAlterConfigsResponse,
};

use super::{Call, Handler, code, text};
use crate::ResponseError;
use crate::state::Result;
use crate::state::config::{Setting, TopicConfig, items};
use crate::state::topics::Topics;

const TOPIC: i8 = 2;

const SET: i8 = 0;
const DELETE: i8 = 1;
const APPEND: i8 = 2;
const SUBTRACT: i8 = 3;

/// The protocol's code for where a value comes from.
pub(super) fn source(setting: &Setting<'_>) -> i8 {
    const TOPIC_CONFIG: i8 = 1;
    const DEFAULT_CONFIG: i8 = 5;
    if setting.is_default { DEFAULT_CONFIG } else { TOPIC_CONFIG }
}

impl Handler for DescribeConfigsRequest {
    async fn handle(&self, call: &Call<'_>) -> Result<DescribeConfigsResponse> {
        let state = call.cluster.read();
        Ok(descriptions(self, |resource| {
            check_is_topic(resource.resource_type)?;
            let keys = resource.configuration_keys.as_deref().unwrap_or_default();
            let settings = state.topics.get(&resource.resource_name)?.config.iter();
            let wanted =
                settings.filter(|it| keys.is_empty() || keys.iter().any(|key| key == it.name));
            let described = wanted.map(|setting| {
                DescribeConfigsResourceResult::default()
                    .with_name(setting.name.into())
                    .with_value(Some(text(setting.value)))
                    .with_config_source(source(&setting))
            });
            Ok(described.collect())
        }))
    }

    fn refuse(&self, error: ResponseError, _version: i16) -> DescribeConfigsResponse {
        descriptions(self, |_| Err(error))
    }

    fn topics(&self, _known: &Topics) -> Vec<String> {
        let topics = self.resources.iter().filter(|resource| resource.resource_type == TOPIC);
        topics.map(|topic| topic.resource_name.to_string()).collect()
    }
}

fn descriptions(
    request: &DescribeConfigsRequest,
    describe: impl Fn(&DescribeConfigsResource) -> Result<Vec<DescribeConfigsResourceResult>>,
) -> DescribeConfigsResponse {
    let results = request.resources.iter().map(|resource| {
        let configs = describe(resource);
        DescribeConfigsResult::default()
            .with_resource_type(resource.resource_type)
            .with_resource_name(resource.resource_name.clone())
            .with_error_code(code(&configs))
            .with_configs(configs.unwrap_or_default())
    });
    DescribeConfigsResponse::default().with_results(results.collect())
}

impl Handler for IncrementalAlterConfigsRequest {
    async fn handle(&self, call: &Call<'_>) -> Result<IncrementalAlterConfigsResponse> {
        let mut state = call.cluster.write();
        Ok(alterations(self, |resource| {
            check_is_topic(resource.resource_type)?;
            let topic = state.topics.get_mut(&resource.resource_name)?;
            let mut altered = topic.config.clone();
            resource.configs.iter().try_for_each(|change| alter(&mut altered, change))?;
            if !self.validate_only {
                topic.config = altered;
            }
            Ok(())
        }))
    }

    fn refuse(&self, error: ResponseError, _version: i16) -> IncrementalAlterConfigsResponse {
        alterations(self, |_| Err(error))
    }

    fn topics(&self, _known: &Topics) -> Vec<String> {
        let topics = self.resources.iter().filter(|resource| resource.resource_type == TOPIC);
        topics.map(|topic| topic.resource_name.to_string()).collect()
    }
}

fn alter(config: &mut TopicConfig, change: &AlterableConfig) -> Result<()> {
    match (change.config_operation, change.value.as_deref()) {
        (SET, Some(value)) => config.set(&change.name, Some(value)),
        (DELETE, _) => config.set(&change.name, None),
        // The only setting that is a list.
        (operation @ (APPEND | SUBTRACT), Some(value)) if change.name == *"cleanup.policy" => {
            let others =
                config.policies().filter(|policy| !items(value).any(|item| item == *policy));
            let appended = items(value).filter(|_| operation == APPEND);
            let policies = others.chain(appended).collect::<Vec<_>>().join(",");
            config.set(&change.name, Some(&policies))
        }
        _ => Err(ResponseError::InvalidConfig),
    }
}

fn alterations(
    request: &IncrementalAlterConfigsRequest,
    mut alter: impl FnMut(&AlterConfigsResource) -> Result<()>,
) -> IncrementalAlterConfigsResponse {
    let responses = request.resources.iter().map(|resource| {
        AlterConfigsResourceResponse::default()
            .with_resource_type(resource.resource_type)
            .with_resource_name(resource.resource_name.clone())
            .with_error_code(code(&alter(resource)))
    });
    IncrementalAlterConfigsResponse::default().with_responses(responses.collect())
}

fn check_is_topic(resource_type: i8) -> Result<()> {
    if resource_type == TOPIC { Ok(()) } else { Err(ResponseError::InvalidRequest) }
}
