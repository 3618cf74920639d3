//! The application's topics: found, created, checked, and watched for changes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use millpond_core::epoch::TopicShape;
use millpond_core::plan::{ChangelogPolicy, Layout, OutputKind, OutputPlan, SubTopology};
use millpond_kafka::{Client, NewTopic, Recovery, Stability, TopicInfo, TopicPartition};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use super::Shared;
use crate::{Error, ErrorKind, Result};

type Settings = BTreeMap<String, String>;

const DEFAULT_TOMBSTONE_RETENTION_MS: i64 = 86_400_000;

const UNREAD: Option<&str> = Some("delete records that have not been read");

/// Each setting of a repartition topic, and what another value would do, if it would do harm.
const REPARTITION: [(&str, &str, Option<&str>); 5] = [
    ("cleanup.policy", "delete", UNREAD),
    ("retention.ms", "-1", UNREAD),
    ("retention.bytes", "-1", UNREAD),
    ("segment.bytes", "52428800", None),
    ("message.timestamp.type", "CreateTime", Some("replace the timestamps of records")),
];

/// The latest view of the topics.
#[derive(Default)]
pub(crate) struct Catalog {
    latest: watch::Sender<Option<Arc<Topics>>>,
    first: OnceLock<Arc<Topics>>,
    /// The changelogs that source tables do without. That is decided at the start, and holds until
    /// another instance creates one.
    unused: Mutex<BTreeSet<Arc<str>>>,
    refresh_now: Notify,
}

#[derive(PartialEq)]
pub(crate) struct Topics {
    pub(crate) layout: Layout,
    /// The topics that are written, and those that tables are restored from.
    pub(crate) described: BTreeMap<Arc<str>, DescribedTopic>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct DescribedTopic {
    pub(crate) id: u128,
    pub(crate) shape: TopicShape,
    /// For how long compaction keeps a deletion.
    pub(crate) tombstone_retention_ms: i64,
}

impl Catalog {
    /// The topics, for the parts that start only after they are known.
    pub(crate) fn get(&self) -> Arc<Topics> {
        self.latest.borrow().clone().expect("topics are prepared first")
    }

    /// Waits until the topics are known, and satisfy `wanted`.
    pub(crate) async fn wait_for(&self, mut wanted: impl FnMut(&Topics) -> bool) -> Arc<Topics> {
        let mut changes = self.latest.subscribe();
        let found = changes.wait_for(|topics| topics.as_deref().is_some_and(&mut wanted)).await;
        found.ok().and_then(|topics| topics.clone()).expect("the catalog holds the sender")
    }

    /// Whether the partition was added after this instance started.
    pub(crate) fn is_new(&self, at: &TopicPartition) -> bool {
        self.first.get().is_some_and(|first| at.partition >= first.layout.partitions(&at.topic))
    }

    pub(crate) fn ask_for_refresh(&self) {
        self.refresh_now.notify_one();
    }
}

/// Checks the user's topics, and creates or checks the internal ones.
pub(super) async fn prepare(shared: &Shared) -> Result<()> {
    // Short, since a misspelt name is reported only after it.
    const PATIENCE: Duration = Duration::from_secs(2);
    let is_users = |topic: &str| {
        let mut outputs = shared.plan.outputs.iter();
        !outputs.any(|output| &*output.topic == topic && output.kind != OutputKind::Results)
    };
    let found = look_up_patiently(shared, PATIENCE, is_users).await?;
    let mut compacted = Vec::new();
    for own in shared.plan.stores().filter_map(|store| store.own_topic.as_ref()) {
        if found.contains_key(&*own.topic) {
            let settings = settings_if_allowed(&shared.client, &own.topic).await?;
            compacted.extend(
                settings.get("cleanup.policy").filter(|it| *it == "compact").map(|_| &*own.topic),
            );
        }
    }
    let layout = Layout::new(&shared.plan, &counts(&found), |topic| compacted.contains(&topic))?;
    let unused = shared.plan.stores().filter(|store| !layout.has_changelog(store));
    *shared.catalog.unused.lock() = unused.filter_map(|store| store.changelog.clone()).collect();
    let best_replicated = users_inputs(shared, &layout).map(|topic| found[&**topic].replicas).max();
    let replicas = shared.config.replication_factor.or(best_replicated).unwrap_or(-1);
    let missing = outputs(shared).filter(|output| !found.contains_key(&*output.topic));
    let new_topics: Vec<_> = missing
        .map(|output @ OutputPlan { topic, .. }| NewTopic {
            name: topic.to_string(),
            partitions: layout.partitions(topic),
            replicas,
            configs: match policy_of(shared, output) {
                Some(policy) => policy.settings(),
                None => REPARTITION
                    .iter()
                    .map(|&(name, value, _)| (name.into(), value.into()))
                    .collect(),
            },
        })
        .collect();
    warn_of_empty_stores(shared, &layout, &found).await?;
    for topic in &new_topics {
        tracing::info!(topic.name, topic.partitions, replicas, "creating an internal topic");
    }
    shared.client.create_topics(&new_topics).await?;
    // Another instance may have got there first, with other ideas.
    look_up_all(shared).await?;
    bring_settings_in_line(shared).await?;
    let topics = Arc::new(survey(shared).await?);
    shared.catalog.first.get_or_init(|| Arc::clone(&topics));
    shared.catalog.latest.send_replace(Some(topics));
    Ok(())
}

/// Gives existing changelogs the settings that their stores ask for, such as Java's our trimming.
async fn bring_settings_in_line(shared: &Shared) -> Result<()> {
    let changelogs = outputs(shared)
        .filter_map(|output| Some((Arc::clone(&output.topic), policy_of(shared, output)?)));
    let (topics, policies): (Vec<_>, Vec<_>) = changelogs.unzip();
    if topics.is_empty() {
        return Ok(());
    }
    let found = shared.client.topic_configs(&topics).await?;
    for (topic, policy) in topics.iter().zip(policies) {
        let Some(found) = found.get(&**topic) else { continue };
        let changes = policy.review(topic, found).map_err(refused)?;
        if changes.is_empty() {
            continue;
        }
        tracing::info!(%topic, ?changes, "changing the settings of a changelog");
        shared.client.set_topic_configs(topic, &changes).await.map_err(|error| {
            let changes: Vec<_> =
                changes.iter().map(|(name, it)| format!("{name}=[{it}]")).collect();
            refused(format!(
                "the settings of `{topic}` cannot be changed: {error}. Change them with: \
                 kafka-configs --alter --topic {topic} --add-config {}",
                changes.join(",")
            ))
        })?;
    }
    Ok(())
}

/// The user's topics that tasks read.
fn users_inputs<'a>(shared: &'a Shared, layout: &'a Layout) -> impl Iterator<Item = &'a Arc<str>> {
    let inputs = shared.plan.inputs().filter(|input| !input.internal);
    inputs.flat_map(|input| layout.topics_of(&input.topic))
}

fn counts(found: &BTreeMap<String, TopicInfo>) -> BTreeMap<String, i32> {
    found.iter().map(|(topic, info)| (topic.clone(), info.partitions)).collect()
}

/// Whether the group has an offset for any of the user's topics.
pub(super) async fn has_committed_input(shared: &Shared, layout: &Layout) -> Result<bool> {
    let Shared { client, application_id: group, .. } = shared;
    let mut partitions = Vec::new();
    for topic in users_inputs(shared, layout) {
        let numbers = 0..layout.partitions(topic);
        partitions.extend(numbers.map(|at| TopicPartition::new(Arc::clone(topic), at)));
    }
    Ok(!client.committed_offsets(group, &partitions, Stability::Latest).await?.is_empty())
}

/// A store that is new looks the same as one whose changelog was deleted, so this cannot refuse.
async fn warn_of_empty_stores(
    shared: &Shared,
    layout: &Layout,
    found: &BTreeMap<String, TopicInfo>,
) -> Result<()> {
    // A source table fills a new changelog from its own topic.
    let stores = shared.plan.stores().filter(|store| store.own_topic.is_none());
    let changelogs = stores.filter_map(|store| store.changelog.as_deref());
    let missing: Vec<_> = changelogs.filter(|&topic| !found.contains_key(topic)).collect();
    if missing.is_empty() || !has_committed_input(shared, layout).await? {
        return Ok(());
    }
    // Those offsets may be from an instance that has only just created the topics.
    let found = shared.client.topics(&missing).await?;
    for topic in missing.into_iter().filter(|&topic| !found.contains_key(topic)) {
        tracing::warn!(
            "`{topic}` does not exist, so its store starts empty, without the input that this \
             application has already read. That is expected only of a new store"
        );
    }
    Ok(())
}

/// Keeps the catalog current. Fails when a change would make results wrong.
pub(super) async fn keep_watching(shared: &Shared) -> Result<()> {
    let (catalog, platform) = (&shared.catalog, shared.platform());
    loop {
        platform.timeout(shared.config.metadata_max_age, catalog.refresh_now.notified()).await;
        let unused = Vec::from_iter(catalog.unused.lock().iter().cloned());
        let created = shared.persist(|| existing(shared, &unused)).await?;
        catalog.unused.lock().retain(|changelog| !created.contains_key(&**changelog));
        let (old, new) = (catalog.get(), shared.persist(|| survey(shared)).await?);
        check_change(shared, &old, &new)?;
        let has_shrunk =
            |topic: &Arc<str>| new.layout.partitions(topic) < old.layout.partitions(topic);
        // Topics never shrink, so such an answer came from a broker that is behind.
        if new != *old && !names(shared).chain(users_inputs(shared, &old.layout)).any(has_shrunk) {
            catalog.latest.send_replace(Some(Arc::new(new)));
        }
    }
}

/// Fails, for now, if another instance has given a table of `sub` a changelog that `topics` lacks.
/// Running the task without it would leave rows there that have since been deleted.
pub(super) async fn check_for_new_changelogs(
    shared: &Shared,
    topics: &Topics,
    sub: &SubTopology,
) -> Result<()> {
    let unlogged = sub.stores.iter().filter(|store| !topics.layout.has_changelog(store));
    let unused = Vec::from_iter(unlogged.filter_map(|store| store.changelog.clone()));
    let Some(topic) = existing(shared, &unused).await?.into_keys().next() else { return Ok(()) };
    shared.catalog.ask_for_refresh();
    Err(Error::passing(ErrorKind::Topology, format!("another instance has created `{topic}`")))
}

async fn existing(shared: &Shared, topics: &[Arc<str>]) -> Result<BTreeMap<String, TopicInfo>> {
    if topics.is_empty() { Ok(BTreeMap::new()) } else { Ok(shared.client.topics(topics).await?) }
}

/// Describes a topic that is not in the plan.
pub(super) async fn shape_of(client: &Client, topic: &str) -> Result<Option<TopicShape>> {
    let Some(info) = client.topics(&[topic]).await?.remove(topic) else { return Ok(None) };
    Ok(Some(describe(info, &settings_if_allowed(client, topic).await?).shape))
}

/// The topics that must exist.
fn names(shared: &Shared) -> impl Iterator<Item = &Arc<str>> {
    let read = shared.plan.inputs().filter(|input| !input.is_pattern()).map(|input| &input.topic);
    let globals = shared.plan.globals.iter().map(|global| &global.topic);
    read.chain(globals).chain(outputs(shared).map(|output| &output.topic))
}

fn outputs(shared: &Shared) -> impl Iterator<Item = &OutputPlan> {
    let is_used = |output: &&OutputPlan| !shared.catalog.unused.lock().contains(&output.topic);
    shared.plan.outputs.iter().filter(is_used)
}

async fn look_up(shared: &Shared) -> Result<BTreeMap<String, TopicInfo>> {
    let mut names: Vec<_> = names(shared).cloned().collect();
    if shared.plan.has_patterns() {
        let all = shared.client.topic_names().await?.into_iter();
        names.extend(all.filter(|topic| shared.plan.matches(topic)).map(Arc::from));
    }
    names.sort();
    names.dedup();
    Ok(shared.client.topics(&names).await?)
}

async fn survey(shared: &Shared) -> Result<Topics> {
    let found = look_up_all(shared).await?;
    // Every changelog that is in use has been found, so any other is done without.
    let layout = Layout::new(&shared.plan, &counts(&found), |_| true)?;
    let internal = outputs(shared).filter(|output| output.kind != OutputKind::Results);
    let internal: Vec<_> = internal.map(|output| &output.topic).collect();
    let mut known = BTreeMap::new();
    if !internal.is_empty() {
        known = shared.client.topic_configs(&internal).await?;
    }
    let mut described = BTreeMap::new();
    for output in outputs(shared) {
        let settings = match known.remove(&*output.topic) {
            Some(settings) => settings,
            None => settings_if_allowed(&shared.client, &output.topic).await?,
        };
        check_settings(shared, output, &settings)?;
        described.insert(Arc::clone(&output.topic), describe(found[&*output.topic], &settings));
    }
    let own_topics = shared
        .plan
        .stores()
        .filter_map(|it| Some((&it.own_topic.as_ref()?.topic, it.changelog.clone())));
    for (topic, changelog) in
        own_topics.chain(shared.plan.globals.iter().map(|it| (&it.topic, None)))
    {
        let own = describe(found[&**topic], &settings_if_allowed(&shared.client, topic).await?);
        described.insert(Arc::clone(topic), own);
        // An epoch asks about every output, also about one that it will not write.
        if let Some(changelog) = changelog {
            described.entry(changelog).or_insert(own);
        }
    }
    Ok(Topics { layout, described })
}

async fn look_up_all(shared: &Shared) -> Result<BTreeMap<String, TopicInfo>> {
    const PATIENCE: Duration = Duration::from_secs(5);
    let found = look_up_patiently(shared, PATIENCE, |_| true).await?;
    match names(shared).find(|topic| !found.contains_key(&***topic)) {
        Some(gone) => Err(deleted(gone)),
        None => Ok(found),
    }
}

/// A broker that has just started, or just heard of a topic, may not list it yet.
async fn look_up_patiently(
    shared: &Shared,
    patience: Duration,
    is_expected: impl Fn(&str) -> bool,
) -> Result<BTreeMap<String, TopicInfo>> {
    let deadline = shared.platform().now() + patience;
    loop {
        let found = look_up(shared).await?;
        let is_whole = names(shared).all(|it| found.contains_key(&**it) || !is_expected(it));
        if is_whole || shared.platform().now() > deadline {
            return Ok(found);
        }
        shared.platform().sleep(Duration::from_millis(100)).await;
    }
}

/// Writing to a topic does not need the right to read its settings.
async fn settings_if_allowed(client: &Client, topic: &str) -> Result<Settings> {
    match client.topic_configs(&[topic]).await {
        Ok(mut all) => Ok(all.remove(topic).unwrap_or_default()),
        Err(error) if error.recovery() == Recovery::Stop => Ok(Settings::new()),
        Err(error) => Err(error.into()),
    }
}

fn describe(info: TopicInfo, settings: &Settings) -> DescribedTopic {
    fn number<T: std::str::FromStr>(settings: &Settings, name: &str, default: T) -> T {
        settings.get(name).and_then(|value| value.parse().ok()).unwrap_or(default)
    }
    let max_batch_bytes =
        number(settings, "max.message.bytes", TopicShape::DEFAULT_MAX_BATCH_BYTES);
    DescribedTopic {
        id: info.id.as_u128(),
        shape: TopicShape { partitions: info.partitions.max(1), max_batch_bytes },
        tombstone_retention_ms: number(
            settings,
            "delete.retention.ms",
            DEFAULT_TOMBSTONE_RETENTION_MS,
        ),
    }
}

fn policy_of<'a>(shared: &'a Shared, output: &OutputPlan) -> Option<&'a ChangelogPolicy> {
    let store = shared.plan.stores().find(|store| store.changelog.as_ref() == Some(&output.topic));
    store.map(|store| &store.policy)
}

fn check_settings(shared: &Shared, output: &OutputPlan, settings: &Settings) -> Result<()> {
    let OutputPlan { topic, kind, .. } = output;
    if let Some(policy) = policy_of(shared, output) {
        return policy.review(topic, settings).map(drop).map_err(refused);
    }
    for (name, needed, harm) in REPARTITION.iter().filter(|_| *kind == OutputKind::Repartition) {
        if let (Some(found), Some(harm)) = (settings.get(*name), harm)
            && found != needed
        {
            return Err(refused(format!(
                "the internal topic `{topic}` has {name}={found}, which would {harm}. Change it \
                 with: kafka-configs --alter --topic {topic} --add-config {name}={needed}"
            )));
        }
    }
    Ok(())
}

fn refused(message: String) -> Error {
    Error::new(ErrorKind::Topology, message)
}

fn check_change(shared: &Shared, old: &Topics, new: &Topics) -> Result<()> {
    for OutputPlan { topic, kind, .. } in outputs(shared) {
        let was_internal = *kind != OutputKind::Results && old.layout.partitions(topic) > 0;
        if was_internal && old.described[topic].id != new.described[topic].id {
            return Err(deleted(topic));
        }
    }
    let own_topics =
        shared.plan.stores().filter_map(|store| Some(&store.own_topic.as_ref()?.topic));
    let mut tables = own_topics.chain(shared.plan.globals.iter().map(|global| &global.topic));
    if let Some(topic) = tables.find(|&topic| old.described[topic].id != new.described[topic].id) {
        return Err(deleted(topic));
    }
    // The layout has refused this already for any store with a changelog.
    let has_grown =
        |store: &&_| new.layout.store_partitions(store) > old.layout.store_partitions(store);
    let Some(store) = shared.plan.stores().find(has_grown) else { return Ok(()) };
    let message = format!(
        "the input of store `{}` has gained partitions, so keys would no longer find their rows. \
         The store has no changelog, and will be empty at the next start",
        store.name
    );
    Err(Error::new(ErrorKind::Topology, message))
}

fn deleted(topic: &str) -> Error {
    let message = format!(
        "the topic `{topic}` was deleted while the application ran. Stop every instance before \
         deleting its topics; an internal one is created again, empty, at the next start"
    );
    Error::new(ErrorKind::DataLoss, message)
}
