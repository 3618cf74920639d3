//! Reading and changing topics' settings.

use std::collections::BTreeMap;

use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::incremental_alter_configs_request::{
    AlterConfigsResource, AlterableConfig,
};
use kafka_protocol::messages::{DescribeConfigsRequest, IncrementalAlterConfigsRequest};

use super::topics::check_topic;
use crate::error::Fault;
use crate::net::{Call, name};
use crate::{Client, Result};

const TOPIC_RESOURCE: i8 = 2;
const SET_OPERATION: i8 = 0;

impl Client {
    /// Every setting in force for each of `topics`, defaults included. They must exist.
    pub async fn topic_configs(
        &self,
        topics: &[impl AsRef<str>],
    ) -> Result<BTreeMap<String, BTreeMap<String, String>>> {
        let topics: Vec<&str> = topics.iter().map(AsRef::as_ref).collect();
        let resources = topics.iter().map(|topic| {
            DescribeConfigsResource::default()
                .with_resource_type(TOPIC_RESOURCE)
                .with_resource_name(name(topic))
                .with_configuration_keys(None)
        });
        let call = Call::new(DescribeConfigsRequest::default().with_resources(resources.collect()));
        self.retrying("read topic settings", || async {
            let mut configs = BTreeMap::new();
            for result in self.ask_any(&call).await?.results {
                let topic = result.resource_name.to_string();
                check_topic(result.error_code, result.error_message.as_deref(), &topic)?;
                let settings = (result.configs.into_iter()).filter_map(|config| {
                    Some((config.name.to_string(), config.value?.to_string()))
                });
                configs.insert(topic, settings.collect());
            }
            match topics.iter().find(|&&topic| !configs.contains_key(topic)) {
                Some(topic) => Err(Fault::omitted(topic)),
                None => Ok(configs),
            }
        })
        .await
    }

    /// Changes these settings of `topic`, and no others. Brokers learn of it a moment later.
    pub async fn set_topic_configs(
        &self,
        topic: &str,
        configs: &BTreeMap<String, String>,
    ) -> Result<()> {
        let changes = configs.iter().map(|(key, value)| {
            AlterableConfig::default()
                .with_config_operation(SET_OPERATION)
                .with_name(name(key))
                .with_value(Some(name(value)))
        });
        let resource = AlterConfigsResource::default()
            .with_resource_type(TOPIC_RESOURCE)
            .with_resource_name(name(topic))
            .with_configs(changes.collect());
        let request = IncrementalAlterConfigsRequest::default().with_resources(vec![resource]);
        let call = Call::new(request);
        self.retrying("change topic settings", || async {
            let response = self.ask_any(&call).await?;
            let result = response.responses.first().ok_or_else(|| Fault::omitted(topic))?;
            check_topic(result.error_code, result.error_message.as_deref(), topic)
        })
        .await
    }
}
