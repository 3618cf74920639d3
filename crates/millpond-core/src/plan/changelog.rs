//! The settings that a changelog must have, may have, and must not have.

use std::collections::BTreeMap;

use crate::store::{Format, Kind, Rank, WindowFormat};
use crate::topology::StoreOptions;

const POLICY: &str = "cleanup.policy";
const RETENTION_MS: &str = "retention.ms";
const RETENTION_BYTES: &str = "retention.bytes";
const TIMESTAMPS: &str = "message.timestamp.type";
const COMPACTION_LAG: &str = "min.compaction.lag.ms";
/// Compaction goes by the wall clock, which event time may be behind. This is Java's allowance.
const HISTORY_MARGIN_MS: i64 = 86_400_000;
const UNLIMITED: &str = "-1";

/// What an existing topic gets in place of no limit. Older brokers read `retention.ms` twice in one
/// check, and take every segment for expired if it has become -1 in between.
const LONGEST_RETENTION: &str = "9223372036854775807";

type Settings = BTreeMap<String, String>;

/// What a store asks of its changelog's settings.
#[derive(Clone, Debug)]
pub struct ChangelogPolicy {
    /// Ours, under those that the user gave.
    wanted: Settings,
    /// For how long rows live, if we trim the changelog.
    retention_ms: Option<i64>,
    /// For how long earlier versions live.
    history_ms: Option<i64>,
}

impl ChangelogPolicy {
    pub(super) fn new(
        format: Format,
        retention_ms: Option<i64>,
        options: &StoreOptions,
    ) -> Result<Self, String> {
        let cleanup = match format {
            Format::Windows(WindowFormat { kind: Kind::Windows | Kind::Sessions, .. }) => {
                "compact,delete"
            }
            // Their keys seldom repeat, or must not be merged.
            Format::Windows(_) | Format::Ids | Format::Ranked(Rank::Timestamp) => "delete",
            Format::Plain | Format::Ranked(_) | Format::Versions => "compact",
        };
        let mut wanted = vec![(POLICY, cleanup), (TIMESTAMPS, "CreateTime")];
        if retention_ms.is_some() {
            wanted.extend([(RETENTION_MS, UNLIMITED), (RETENTION_BYTES, UNLIMITED)]);
        }
        let wanted = wanted.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
        let mut policy = Self { wanted, retention_ms, history_ms: options.history_ms };
        if let Some(history_ms) = options.history_ms {
            policy
                .wanted
                .insert(COMPACTION_LAG.into(), (history_ms + HISTORY_MARGIN_MS).to_string());
        }
        for (name, value) in &options.topic_settings {
            let harm = match name.as_str() {
                POLICY if !policy.agrees(name, value) => Some("is not what its rows need".into()),
                COMPACTION_LAG if value.trim().parse().ok() < policy.history_ms => {
                    Some("would compact away versions that are still needed".into())
                }
                _ => policy.harm(name, value),
            };
            if let Some(harm) = harm {
                return Err(format!("{name}={value}, which {harm}"));
            }
            policy.wanted.insert(name.clone(), value.clone());
        }
        Ok(policy)
    }

    /// What a new topic is given.
    pub fn settings(&self) -> Settings {
        let mut settings = self.wanted.clone();
        // Brokers free space a segment at a time.
        if self.retention_ms.is_some() {
            settings.entry("segment.bytes".into()).or_insert_with(|| (50 << 20).to_string());
        }
        settings
    }

    /// What to change on a topic that has `found`, or else which setting is refused and why.
    pub fn review(&self, topic: &str, found: &Settings) -> Result<Settings, String> {
        let deletes = found.get(POLICY).is_some_and(|policy| policy.contains("delete"));
        for (name, value) in found {
            let harm = match (name.as_str(), self.retention_ms) {
                (POLICY, None) if deletes => self.harm(RETENTION_BYTES, ""),
                (RETENTION_MS | RETENTION_BYTES, trimmed) if !deletes || trimmed.is_none() => None,
                _ => self.harm(name, value),
            };
            if let Some(harm) = harm {
                let safe = self.wanted.get(name).map_or(UNLIMITED, String::as_str);
                return Err(format!(
                    "the internal topic `{topic}` has {name}={value}, which {harm}. Change it with: \
                     kafka-configs --alter --topic {topic} --add-config {name}={safe}"
                ));
            }
        }
        let differs = |name: &String| found.get(name).is_none_or(|it| !self.agrees(name, it));
        let mut changes: Settings =
            self.wanted.clone().into_iter().filter(|(name, _)| differs(name)).collect();
        if let Some(retention) = changes.get_mut(RETENTION_MS).filter(|it| *it == UNLIMITED) {
            *retention = LONGEST_RETENTION.to_owned();
        }
        Ok(changes)
    }

    /// Whether its oldest records are deleted once they have expired, by us or by the broker.
    pub fn is_trimmed(&self) -> bool {
        self.retention_ms.is_some()
    }

    /// The `retention.ms` that the user chose, in place of our trimming.
    pub fn broker_retention_ms(&self) -> Option<i64> {
        self.wanted.get(RETENTION_MS)?.parse().ok().filter(|&retention| retention >= 0)
    }

    fn agrees(&self, name: &str, value: &str) -> bool {
        fn words(list: &str) -> std::collections::BTreeSet<&str> {
            list.split(',').map(str::trim).collect()
        }
        let is_unlimited = name == RETENTION_MS && value == LONGEST_RETENTION;
        let agrees = |wanted| words(wanted) == words(value) || is_unlimited && wanted == UNLIMITED;
        self.wanted.get(name).map(String::as_str).is_some_and(agrees)
    }

    fn harm(&self, name: &str, value: &str) -> Option<String> {
        let number = value.trim().parse::<i64>().ok();
        match (name, self.retention_ms) {
            (TIMESTAMPS, _) if value != "CreateTime" => {
                Some("would replace the timestamps of rows".to_owned())
            }
            (RETENTION_MS | RETENTION_BYTES, _) if number.is_some_and(|number| number < 0) => None,
            (RETENTION_MS | RETENTION_BYTES, None) => Some(
                "would delete live state. To keep the store small, give it a `time_to_live` or \
                 `max_entries`"
                    .to_owned(),
            ),
            (RETENTION_BYTES, Some(_)) => Some(
                "would delete live state. Expired records are trimmed as it is; to keep fewer, \
                 shorten the window, its grace or its retention, or give a dedup store `max_entries`"
                    .to_owned(),
            ),
            (RETENTION_MS, Some(needed)) if number.is_none_or(|number| number < needed) => {
                Some(format!(
                    "would delete live state, since rows live for {needed} ms. Expired records are \
                     trimmed as it is; to keep fewer, shorten the window, its grace or its retention"
                ))
            }
            _ => None,
        }
    }
}
