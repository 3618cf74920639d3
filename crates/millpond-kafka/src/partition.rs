use std::fmt;
use std::sync::Arc;

use kafka_protocol::messages::TopicName;

use crate::net::name;

/// One partition of a topic. It sorts by topic and then by number, and prints as `topic-3`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TopicPartition {
    /// The topic's name.
    pub topic: Arc<str>,
    /// The partition's number, from 0.
    pub partition: i32,
}

impl TopicPartition {
    /// Partition number `partition` of `topic`.
    pub fn new(topic: impl Into<Arc<str>>, partition: i32) -> Self {
        Self { topic: topic.into(), partition }
    }
}

impl fmt::Display for TopicPartition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.topic, self.partition)
    }
}

/// Nests entries under their topics, as requests do. Order is kept, so a topic repeats unless its
/// partitions are neighbours.
pub(crate) fn by_topic<'a, Entry, Topic>(
    entries: impl IntoIterator<Item = (&'a TopicPartition, Entry)>,
    nest: impl Fn(TopicName, Vec<Entry>) -> Topic,
) -> Vec<Topic> {
    let mut topics: Vec<(&str, Vec<Entry>)> = Vec::new();
    for (partition, entry) in entries {
        match topics.last_mut() {
            Some((topic, entries)) if **topic == *partition.topic => entries.push(entry),
            _ => topics.push((&partition.topic, vec![entry])),
        }
    }
    topics.into_iter().map(|(topic, entries)| nest(name(topic), entries)).collect()
}

/// [`by_topic`], for requests that give nothing but each partition's number.
pub(crate) fn numbers_by_topic<'a, Topic>(
    partitions: impl IntoIterator<Item = &'a TopicPartition>,
    nest: impl Fn(TopicName, Vec<i32>) -> Topic,
) -> Vec<Topic> {
    by_topic(partitions.into_iter().map(|partition| (partition, partition.partition)), nest)
}

/// The reverse of [`by_topic`], for the entries of one topic in a response.
pub(crate) fn keyed<Entry>(
    topic: &str,
    entries: Vec<Entry>,
    number: fn(&Entry) -> i32,
) -> impl Iterator<Item = (TopicPartition, Entry)> + use<Entry> {
    let topic = Arc::<str>::from(topic);
    entries.into_iter().map(move |it| (TopicPartition::new(topic.clone(), number(&it)), it))
}
