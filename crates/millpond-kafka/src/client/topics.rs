//! Describing, creating, growing and deleting topics.

use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::ResponseError;
use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kafka_protocol::messages::delete_topics_request::DeleteTopicState;
use kafka_protocol::messages::{
    CreatePartitionsRequest, CreateTopicsRequest, DeleteTopicsRequest, MetadataRequest,
};
use uuid::Uuid;

use crate::error::{Attempt, Fault, check_with, worst_of};
use crate::net::{Call, name};
use crate::{Client, Result};

/// The identity and size of a topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TopicInfo {
    /// Differs from that of any earlier topic with the same name.
    pub id: Uuid,
    /// How many partitions it has.
    pub partitions: i32,
    /// How many copies each partition has.
    pub replicas: i16,
}

/// A topic to create.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NewTopic {
    /// Its name.
    pub name: String,
    /// How many partitions it gets, or -1 for the cluster's default.
    pub partitions: i32,
    /// How many copies each partition gets, or -1 for the cluster's default.
    pub replicas: i16,
    /// Settings that differ from the cluster's defaults, such as `cleanup.policy`.
    pub configs: BTreeMap<String, String>,
}

impl Client {
    /// Fresh metadata for those of `names` that exist. Asking never creates a topic.
    pub async fn topics(&self, names: &[impl AsRef<str>]) -> Result<BTreeMap<String, TopicInfo>> {
        let names = names.iter().map(AsRef::as_ref).collect();
        self.retrying("look up topics", || async {
            let mut infos = BTreeMap::new();
            for (name, topic) in self.describe_topics(&names).await? {
                let topic = topic?;
                let partitions = topic.leaders.len() as i32;
                infos
                    .insert(name, TopicInfo { id: topic.id, partitions, replicas: topic.replicas });
            }
            Ok(infos)
        })
        .await
    }

    /// The names of all topics that this client may describe.
    pub async fn topic_names(&self) -> Result<Vec<String>> {
        let call = Call::new(MetadataRequest::default().with_topics(None));
        self.retrying("list topics", || async {
            let topics = self.ask_any(&call).await?.topics.into_iter();
            Ok(topics.filter_map(|topic| Some(topic.name?.to_string())).collect())
        })
        .await
    }

    /// Creates those of `topics` that do not exist, and waits until every partition has a leader.
    pub async fn create_topics(&self, topics: &[NewTopic]) -> Result<()> {
        if topics.is_empty() {
            return Ok(());
        }
        let request = CreateTopicsRequest::default()
            .with_topics(topics.iter().map(creatable).collect())
            .with_timeout_ms(self.broker_timeout_ms());
        let call = Call::new(request);
        self.retrying("create topics", || async {
            let results = self.ask_controller(&call).await?.topics.into_iter();
            let new =
                results.filter(|it| it.error_code != ResponseError::TopicAlreadyExists.code());
            worst_of(
                new.map(|it| check_topic(it.error_code, it.error_message.as_deref(), &it.name)),
            )
        })
        .await?;
        self.await_leaders(&topics.iter().map(|topic| &*topic.name).collect(), 1).await
    }

    /// Grows `topic` to at least `total` partitions, and waits until each has a leader.
    pub async fn add_partitions(&self, topic: &str, total: i32) -> Result<()> {
        let growth = CreatePartitionsTopic::default()
            .with_name(name(topic))
            .with_count(total)
            .with_assignments(None);
        let request = CreatePartitionsRequest::default()
            .with_topics(vec![growth])
            .with_timeout_ms(self.broker_timeout_ms());
        let call = Call::new(request);
        self.retrying("add partitions", || async {
            let results = self.ask_controller(&call).await?.results.into_iter();
            // This is how a topic that is large enough answers, as it does to our own retry.
            let grown =
                results.filter(|it| it.error_code != ResponseError::InvalidPartitions.code());
            worst_of(grown.map(|it| check_topic(it.error_code, it.error_message.as_deref(), topic)))
        })
        .await?;
        self.await_leaders(&BTreeSet::from([topic]), total).await
    }

    /// Deletes those of `names` that exist, and waits until the brokers no longer list them.
    pub async fn delete_topics(&self, names: &[impl AsRef<str>]) -> Result<()> {
        let names: BTreeSet<_> = names.iter().map(AsRef::as_ref).collect();
        let doomed = names.iter().map(|it| DeleteTopicState::default().with_name(Some(name(it))));
        let request = DeleteTopicsRequest::default()
            .with_topics(doomed.collect())
            .with_timeout_ms(self.broker_timeout_ms());
        let call = Call::new(request);
        let deleted_ids = self.retrying("delete topics", || async {
            let mut ids = BTreeSet::new();
            for result in self.ask_controller(&call).await?.responses {
                if result.error_code != ResponseError::UnknownTopicOrPartition.code() {
                    let topic = result.name.unwrap_or_default();
                    check_topic(result.error_code, result.error_message.as_deref(), &topic)?;
                    ids.insert(result.topic_id);
                }
            }
            Ok(ids)
        });
        let deleted_ids = deleted_ids.await?;
        self.retrying("see topics deleted", || async {
            for (name, topic) in self.describe_topics_everywhere(&names).await?.iter().flatten() {
                // Under another id, it is a topic that somebody has created since.
                if topic.as_ref().is_ok_and(|topic| deleted_ids.contains(&topic.id)) {
                    return Err(Fault::relocate(format_args!("topic {name} is still listed")));
                }
            }
            Ok(())
        })
        .await
    }

    /// Metadata spreads to brokers one by one, and the next request may go to any of them.
    async fn await_leaders(&self, names: &BTreeSet<&str>, min_partitions: i32) -> Result<()> {
        self.retrying("see new partitions get leaders", || async {
            for view in self.describe_topics_everywhere(names).await? {
                for &name in names {
                    let is_ready = view.get(name).cloned().transpose()?.is_some_and(|topic| {
                        topic.leaders.len() as i32 >= min_partitions
                            && topic.leaders.values().all(Option::is_some)
                    });
                    if !is_ready {
                        return Err(Fault::relocate(format_args!("topic {name} lacks a leader")));
                    }
                }
            }
            Ok(())
        })
        .await
    }
}

fn creatable(topic: &NewTopic) -> CreatableTopic {
    let configs = topic.configs.iter().map(|(key, value)| {
        CreatableTopicConfig::default().with_name(name(key)).with_value(Some(name(value)))
    });
    CreatableTopic::default()
        .with_name(name(&topic.name))
        .with_num_partitions(topic.partitions)
        .with_replication_factor(topic.replicas)
        .with_configs(configs.collect())
}

pub(super) fn check_topic(code: i16, message: Option<&str>, topic: &str) -> Attempt<()> {
    check_with(code, message, format_args!("topic {topic}"))
}
