//! How a node declares its stores and its clocks.

use std::any::Any;
use std::sync::Arc;

use millpond_batch::Record;
use millpond_state::Residence;

use super::{ChangelogPolicy, StorePlan, Wiring, names};
use crate::error::Outcome;
use crate::operator::{RowReader, Subscribers};
use crate::store::{Flush, Format, Lifetime, LoggedStore, Rank, TypedStore};
use crate::time::{Alarm, Purpose, TimelinePlan};
use crate::topology::{BoundCodecs, StoreOptions};
use crate::{Clock, RecordId, Store, TopologyError};

/// How a store's rows go by time. [`TimelinePlan`] explains the fields.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Timing {
    pub(crate) clock: Clock,
    pub(crate) purpose: Purpose,
    pub(crate) due_after: i64,
    pub(crate) lead: i64,
    pub(crate) keeps_for: Option<i64>,
    pub(crate) close_time_offset: Option<i64>,
    /// What the user knows `keeps_for` as.
    pub(crate) retention_ms: Option<i64>,
}

impl Timing {
    /// Rows are due at their time, and stay until they are deleted.
    pub(crate) fn new(clock: Clock, purpose: Purpose) -> Self {
        Self {
            clock,
            purpose,
            due_after: 0,
            lead: 0,
            keeps_for: None,
            close_time_offset: None,
            retention_ms: None,
        }
    }

    /// Rows expire when they are `retention_ms` old, with no tombstone.
    pub(crate) fn retaining(self, retention_ms: i64, keeps_for: i64) -> Self {
        Self { keeps_for: Some(keeps_for), retention_ms: Some(retention_ms), ..self }
    }
}

/// Gives a record as the table stores it, or `None` if it has no key.
type ReadRow =
    dyn for<'a> Fn(&Record<'a>, &RecordId, i64) -> Outcome<Option<Record<'a>>> + Send + Sync;

/// The topic that a source table reads.
pub struct OwnTopic {
    /// Its name.
    pub topic: Arc<str>,
    /// Whether the table needs no changelog, if the topic is only ever compacted.
    pub may_stand_in: bool,
    pub(crate) read: Box<ReadRow>,
}

impl OwnTopic {
    pub(crate) fn new<K: 'static, V: 'static>(
        topic: Arc<str>,
        may_stand_in: bool,
        reader: Arc<RowReader<K, V>>,
    ) -> Self {
        let read: Box<ReadRow> = Box::new(move |record, id, wall_ms| {
            let row = reader.read(record, || id.clone(), wall_ms)?;
            Ok(row.map(|row| Record {
                value: row.value_bytes,
                timestamp: row.timestamp,
                ..*record
            }))
        });
        Self { topic, may_stand_in, read }
    }
}

impl Wiring<'_> {
    pub(crate) fn changelog_name(&self, store: &str) -> String {
        names::changelog(self.application_id, store)
    }

    /// Where a store of the sub-topology is among those of a task.
    pub(crate) fn store_index(&self, name: &str) -> usize {
        self.graph.store_among(self.nodes, name).0
    }

    pub(crate) fn set_own_topic(&mut self, store: &LoggedStore, topic: OwnTopic) {
        let store = self.draft.stores.get_mut(&store.index).expect("it has been added");
        store.own_topic = store.changelog.is_some().then_some(topic);
    }

    pub(crate) fn bind_store<K, V>(
        &self,
        store: &Store<K, V>,
    ) -> Result<BoundCodecs<K, V>, TopologyError> {
        self.bind(&store.codecs, &self.changelog_name(store.name()))
    }

    /// Adds one of the stores that the node was declared with, or finds it if it is shared.
    pub(crate) fn add_store<K: 'static, V: 'static>(
        &mut self,
        name: &str,
        (format, timing): (Format, Option<Timing>),
        codecs: BoundCodecs<K, V>,
        subscribers: Subscribers<K, V>,
    ) -> Result<Arc<TypedStore<K, V>>, TopologyError> {
        let (index, options) = self.graph.store_among(self.nodes, name);
        check_options(options, format)
            .map_err(|it| self.mistake(format!("store `{name}` {it}")))?;
        if let Some(known) = self.draft.stores.get(&index) {
            let is_same = (known.store.format, known.timing) == (format, timing);
            let typed = Arc::clone(&known.typed).downcast().ok().filter(|_| is_same);
            let typed = typed.ok_or_else(|| self.mistake(super::declared_differently(name)))?;
            self.share_store(index);
            return Ok(typed);
        }

        let changelog_name = self.changelog_name(name);
        let policy = ChangelogPolicy::new(format, timing.and_then(|it| it.retention_ms), options);
        let policy = policy.map_err(|it| self.mistake(format!("store `{name}` is given {it}")))?;
        let bytes = LoggedStore {
            index,
            name: name.into(),
            changelog: options.logged.then(|| self.changelog(&changelog_name, index)),
            changelog_name: changelog_name.into(),
            format,
            timeline: timing.map(|timing| self.add_timeline(name, timing, Some(index))),
            max_rows: options.max_entries,
            lifetime: if matches!(format, Format::Ranked(Rank::Deadline { .. } | Rank::LastUse)) {
                options.lifetime()
            } else {
                Lifetime::Unlimited
            },
        };
        let typed = Arc::new(TypedStore { step: self.step(), bytes, codecs, subscribers });
        let plan = StorePlan {
            name: name.to_owned(),
            changelog: options.logged.then(|| Arc::clone(&typed.bytes.changelog_name)),
            residence: if options.on_disk { Residence::Disk } else { Residence::Memory },
            policy,
            own_topic: None,
            fed_by: self.upstream_topics(),
            store: typed.bytes.clone(),
            timing,
            typed: Arc::clone(&typed) as Arc<dyn Any + Send + Sync>,
            table: None,
            location: self.node().location,
        };
        self.draft.stores.insert(index, plan);
        Ok(typed)
    }

    /// Makes a store's merged updates go to `table` at each flush.
    pub(crate) fn set_table(&mut self, store: &LoggedStore, table: Arc<dyn Flush>) {
        self.draft.stores.get_mut(&store.index).expect("it has been added").table = Some(table);
    }

    /// Says whether the clock had no alarm so far.
    pub(crate) fn set_alarm(
        &mut self,
        timeline: Option<usize>,
        alarm: impl Alarm + 'static,
    ) -> bool {
        let timeline = &mut self.draft.timelines[timeline.expect("an alarm has a clock")];
        timeline.alarm.replace(Arc::new(alarm)).is_none()
    }

    pub(crate) fn add_timeline(
        &mut self,
        name: &str,
        timing: Timing,
        store: Option<usize>,
    ) -> usize {
        let Timing { clock, purpose, due_after, lead, keeps_for, close_time_offset, .. } = timing;
        let (name, fed_by) = (name.to_owned(), self.upstream_topics());
        let plan = TimelinePlan {
            name,
            clock,
            purpose,
            due_after,
            lead,
            keeps_for,
            close_time_offset,
            fed_by,
            store,
            alarm: None,
            waits_for_tables: false,
        };
        self.draft.timelines.push(plan);
        self.draft.timelines.len() - 1
    }

    fn share_store(&mut self, index: usize) {
        let more = self.upstream_topics();
        let store = self.draft.stores.get_mut(&index).expect("it has been added");
        store.fed_by.extend(more);
        store.fed_by.sort();
        store.fed_by.dedup();
        if let Some(timeline) = store.store.timeline {
            self.draft.timelines[timeline].fed_by.clone_from(&store.fed_by);
        }
    }
}

fn check_options(options: &StoreOptions, format: Format) -> Result<(), &'static str> {
    match (options.expiry, options.max_entries, format) {
        _ if options.history_ms.is_some() != format.has_versions() => {
            Err("cannot be `versioned`; only a table from a topic, a stream or `materialize` can")
        }
        (Some(_), _, Format::Versions) | (_, Some(_), Format::Versions) => {
            Err("is `versioned`, so it takes neither a time to live nor `max_entries`")
        }
        (Some((_, 0)), ..) => Err("has a time to live of zero; give it at least a millisecond"),
        (_, Some(0), _) => Err("may hold no entries; give `max_entries` at least one"),
        (Some(_), _, Format::Ranked(Rank::Deadline { .. })) => Ok(()),
        (Some(_), ..) => Err("has rows that go by themselves, so it takes no time to live"),
        (_, Some(_), Format::Windows(_) | Format::Ranked(Rank::Timer)) => {
            Err("cannot drop windows or timers early, so it takes no `max_entries`")
        }
        _ => Ok(()),
    }
}
