//! Topic settings. All are stored and described; the broker itself acts on only a few.

use std::collections::BTreeMap;

use super::{ResponseError, Result};

/// Kafka's topic settings, with its defaults.
const DEFAULTS: &[(&str, &str)] = &[
    ("cleanup.policy", "delete"),
    ("compression.type", "producer"),
    ("delete.retention.ms", "86400000"),
    ("file.delete.delay.ms", "60000"),
    ("flush.messages", "9223372036854775807"),
    ("flush.ms", "9223372036854775807"),
    ("index.interval.bytes", "4096"),
    ("max.compaction.lag.ms", "9223372036854775807"),
    ("max.message.bytes", "1048588"),
    ("message.timestamp.after.max.ms", "9223372036854775807"),
    ("message.timestamp.before.max.ms", "9223372036854775807"),
    ("message.timestamp.type", "CreateTime"),
    ("min.cleanable.dirty.ratio", "0.5"),
    ("min.compaction.lag.ms", "0"),
    ("min.insync.replicas", "1"),
    ("preallocate", "false"),
    ("retention.bytes", "-1"),
    ("retention.ms", "604800000"),
    ("segment.bytes", "1073741824"),
    ("segment.index.bytes", "10485760"),
    ("segment.jitter.ms", "0"),
    ("segment.ms", "604800000"),
    ("unclean.leader.election.enable", "false"),
];

#[derive(Clone, Default)]
pub(crate) struct TopicConfig {
    overrides: BTreeMap<&'static str, String>,
}

pub(crate) struct Setting<'a> {
    pub(crate) name: &'static str,
    pub(crate) value: &'a str,
    pub(crate) is_default: bool,
}

impl TopicConfig {
    /// Overrides a setting, or with `None` goes back to its default.
    pub(crate) fn set(&mut self, name: &str, value: Option<&str>) -> Result<()> {
        let known = DEFAULTS.iter().find(|(known, _)| *known == name);
        let &(name, default) = known.ok_or(ResponseError::InvalidConfig)?;
        match value {
            Some(value) if is_valid(name, default, value) => {
                self.overrides.insert(name, value.into())
            }
            Some(_) => return Err(ResponseError::InvalidConfig),
            None => self.overrides.remove(name),
        };
        Ok(())
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Setting<'_>> {
        DEFAULTS.iter().map(|&(name, default)| match self.overrides.get(name) {
            Some(value) => Setting { name, value, is_default: false },
            None => Setting { name, value: default, is_default: true },
        })
    }

    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.iter().find(|setting| setting.name == name).map(|setting| setting.value)
    }

    pub(crate) fn policies(&self) -> impl Iterator<Item = &str> {
        self.get("cleanup.policy").into_iter().flat_map(items)
    }

    pub(crate) fn has_policy(&self, policy: &str) -> bool {
        self.policies().any(|listed| listed == policy)
    }

    pub(crate) fn max_message_bytes(&self) -> usize {
        self.get("max.message.bytes").and_then(|value| value.parse().ok()).unwrap_or(usize::MAX)
    }
}

/// The items of a list setting.
pub(crate) fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim)
}

fn is_valid(name: &str, default: &str, value: &str) -> bool {
    match name {
        "cleanup.policy" => items(value).all(|policy| matches!(policy, "compact" | "delete")),
        "max.message.bytes" => value.parse::<i32>().is_ok_and(|bytes| bytes >= 0),
        "message.timestamp.type" => matches!(value, "CreateTime" | "LogAppendTime"),
        _ if default.parse::<i64>().is_ok() => value.parse::<i64>().is_ok(),
        _ if default.parse::<f64>().is_ok() => value.parse::<f64>().is_ok(),
        _ if default.parse::<bool>().is_ok() => value.parse::<bool>().is_ok(),
        _ => true,
    }
}
