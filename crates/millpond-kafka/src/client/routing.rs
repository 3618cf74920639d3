//! Getting a request to the right broker, and finding that broker again when it moves.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::join_all;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{FindCoordinatorRequest, MetadataRequest};

use super::cluster::{Coordinator, Leader, Topics};
use crate::error::{Attempt, Fault, check_with, worst_of};
use crate::net::{Address, Api, Call, Connections, address, name};
use crate::retry::Retry;
use crate::{Client, Result, TopicPartition};

/// The partitions that one broker leads, each with its leader epoch.
pub(crate) type Led = BTreeMap<TopicPartition, i32>;

impl Client {
    /// Tries each broker in turn, until one answers.
    pub(crate) async fn ask_any<R: Api>(&self, call: &Call<R>) -> Attempt<R::Response> {
        let informants = self.0.cluster.lock().informants();
        let mut reported = None;
        for address in informants {
            let fault = match self.0.connections.call(&address, call).await {
                Ok(response) => return Ok(response),
                Err(fault) => fault,
            };
            self.0.cluster.lock().distrust_informant();
            // One wrong address must not turn the others' outage into a reason to stop.
            if reported.is_none() || matches!(fault, Fault::Transient(_)) {
                reported = Some(fault);
            }
        }
        Err(reported.unwrap_or_else(|| Fault::relocate("no bootstrap address is configured")))
    }

    /// Fresh metadata for `topics`.
    pub(crate) async fn describe_topics(&self, topics: &BTreeSet<&str>) -> Attempt<Topics> {
        let metadata = self.ask_any(&metadata_call(topics)).await?;
        Ok(self.0.cluster.lock().learn(&metadata, self.platform().now()))
    }

    /// Each reachable broker's own view of `topics`.
    pub(super) async fn describe_topics_everywhere(
        &self,
        topics: &BTreeSet<&str>,
    ) -> Attempt<Vec<Topics>> {
        let mut views = vec![self.describe_topics(topics).await?];
        let brokers = self.0.cluster.lock().brokers().clone();
        let call = metadata_call(topics);
        let answers = join_all(brokers.values().map(|it| self.0.connections.call(it, &call))).await;
        let (mut cluster, now) = (self.0.cluster.lock(), self.platform().now());
        views.extend(answers.iter().flatten().map(|metadata| cluster.learn(metadata, now)));
        Ok(views)
    }

    pub(super) async fn ask_controller<R: Api>(&self, call: &Call<R>) -> Attempt<R::Response> {
        let metadata = self.ask_any(&metadata_call(&BTreeSet::new())).await?;
        let controller = (metadata.brokers.iter())
            .find(|broker| broker.node_id == metadata.controller_id)
            .ok_or_else(|| Fault::relocate("the cluster has no controller"))?;
        self.0.connections.call(&address(&controller.host, controller.port), call).await
    }

    /// Sorts `partitions` by leader. The result says why any were left out.
    pub(crate) async fn find_leaders(
        &self,
        partitions: &BTreeSet<TopicPartition>,
    ) -> (BTreeMap<Address, Led>, Attempt<()>) {
        let (mut topics, mut unknown) = (Topics::new(), BTreeSet::new());
        let now = self.platform().now();
        for name in partitions.iter().map(|it| &*it.topic).collect::<BTreeSet<_>>() {
            if let Some(topic) = self.0.cluster.lock().topic(name, now) {
                topics.insert(name.to_owned(), Ok(topic));
            } else {
                unknown.insert(name);
            }
        }
        if !unknown.is_empty() {
            match self.describe_topics(&unknown).await {
                Ok(described) => topics.extend(described),
                Err(fault) => return (BTreeMap::new(), Err(fault)),
            }
        }

        let mut leaders = BTreeMap::<_, Led>::new();
        let outcome = worst_of(partitions.iter().map(|partition| {
            let missing = || Fault::relocate(format_args!("{partition} does not exist"));
            let topic = topics.get(&*partition.topic).ok_or_else(missing)?.clone()?;
            let Leader { address, epoch } = topic.leader(partition)?;
            leaders.entry(address).or_default().insert(partition.clone(), epoch);
            Ok(())
        }));
        (leaders, outcome)
    }

    pub(crate) fn forget_leaders<'a>(&self, of: impl IntoIterator<Item = &'a TopicPartition>) {
        let mut cluster = self.0.cluster.lock();
        of.into_iter().for_each(|partition| cluster.forget_topic(&partition.topic));
        cluster.distrust_informant();
    }

    /// Asks the leaders of `partitions` in parallel, and again about those that failed.
    pub(super) async fn ask_leaders<R: Api, T>(
        &self,
        action: &'static str,
        mut partitions: BTreeSet<TopicPartition>,
        request: impl Fn(&Led) -> R,
        read: impl Fn(R::Response) -> BTreeMap<TopicPartition, Attempt<T>>,
    ) -> Result<BTreeMap<TopicPartition, T>> {
        let mut retry = Retry::new(self, action);
        let mut values = BTreeMap::new();
        loop {
            let (leaders, located) = self.find_leaders(&partitions).await;
            let calls: Vec<_> = leaders.values().map(|led| Call::new(request(led))).collect();
            let asked = leaders.keys().zip(&calls);
            let responses = join_all(asked.map(|(to, call)| self.0.connections.call(to, call)));

            let mut outcomes = vec![located];
            for (response, led) in responses.await.into_iter().zip(leaders.values()) {
                outcomes.push(response.map(&read).and_then(|mut answers| {
                    worst_of(led.keys().map(|partition| {
                        let answer = answers.remove(partition);
                        let value = answer.ok_or_else(|| Fault::omitted(partition))??;
                        partitions.remove(partition);
                        values.insert(partition.clone(), value);
                        Ok(())
                    }))
                }));
            }
            let Err(fault) = worst_of(outcomes) else { return Ok(values) };
            if fault.is_misrouted() {
                self.forget_leaders(&partitions);
            }
            retry.after(fault).await?;
        }
    }

    /// Asks a coordinator over `connections`, until `read` accepts its answer.
    pub(crate) async fn ask_coordinator<R: Api, T>(
        &self,
        action: &'static str,
        connections: &Connections,
        coordinator: &Coordinator,
        call: Call<R>,
        read: impl Fn(R::Response) -> Attempt<T>,
    ) -> Result<T> {
        let (call, read) = (&call, &read);
        let exchange = |address| async move { read(connections.call(&address, call).await?) };
        self.retrying(action, || self.at_coordinator(coordinator, exchange)).await
    }

    /// Runs one `exchange` with a coordinator, which is forgotten if it turns out to have moved.
    pub(crate) async fn at_coordinator<T, F: Future<Output = Attempt<T>>>(
        &self,
        coordinator: &Coordinator,
        exchange: impl FnOnce(Address) -> F,
    ) -> Attempt<T> {
        let known = self.0.cluster.lock().coordinators.get(coordinator).cloned();
        let outcome = async {
            let address = match known {
                Some(address) => address,
                None => self.find_coordinator(coordinator).await?,
            };
            exchange(address).await
        };
        let outcome = outcome.await;
        if outcome.as_ref().is_err_and(Fault::is_misrouted) {
            let mut cluster = self.0.cluster.lock();
            cluster.coordinators.remove(coordinator);
            cluster.distrust_informant();
        }
        outcome
    }

    async fn find_coordinator(&self, coordinator: &Coordinator) -> Attempt<Address> {
        let (key_type, key) = match coordinator {
            Coordinator::Group(group) => (0, group),
            Coordinator::Transaction(id) => (1, id),
        };
        let request = FindCoordinatorRequest::default()
            .with_key_type(key_type)
            .with_coordinator_keys(vec![name(key)]);
        let response = self.ask_any(&Call::new(request)).await?;
        let found = response.coordinators.first().ok_or_else(|| Fault::omitted(coordinator))?;
        check_with(found.error_code, found.error_message.as_deref(), coordinator)?;
        let address = address(&found.host, found.port);
        self.0.cluster.lock().coordinators.insert(coordinator.clone(), address.clone());
        Ok(address)
    }
}

fn metadata_call(topics: &BTreeSet<&str>) -> Call<MetadataRequest> {
    let topics = topics.iter().map(|it| MetadataRequestTopic::default().with_name(Some(name(it))));
    let request = MetadataRequest::default()
        .with_topics(Some(topics.collect()))
        .with_allow_auto_topic_creation(false);
    Call::new(request)
}
