//! What a run writes, as bytes.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Error, Result, bail};

use crate::trial::words;

/// Everything that one side wrote in a trial.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Answer {
    /// For each input, what it sent to outputs and repartition topics: by topic, and then in order.
    pub(crate) steps: Vec<Vec<Record>>,
    /// What compaction would leave of the changelogs, by topic and then by key.
    pub(crate) state: Vec<Record>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Record {
    /// Without the application id.
    pub(crate) topic: String,
    pub(crate) key: Field,
    pub(crate) value: Field,
    pub(crate) timestamp: i64,
}

/// Written as `null`, as `'text'` where that is plain to read, and otherwise in hexadecimal.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Field(pub(crate) Option<Vec<u8>>);

impl Answer {
    /// From all that was written after each input, with each topic's records in their order.
    pub(crate) fn new(mut steps: Vec<Vec<Record>>) -> Self {
        let mut rows = BTreeMap::new();
        for step in &mut steps {
            for row in step.extract_if(.., |record| record.topic.ends_with("-changelog")) {
                rows.insert((row.topic.clone(), row.key.clone()), row);
            }
            step.sort_by(|a, b| a.topic.cmp(&b.topic));
        }
        Self { steps, state: rows.into_values().filter(|row| row.value.0.is_some()).collect() }
    }

    /// How many records and rows it has.
    pub fn size(&self) -> usize {
        self.steps.iter().map(Vec::len).sum::<usize>() + self.state.len()
    }
}

impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {} {}", self.topic, self.key, self.value, self.timestamp)
    }
}

impl FromStr for Record {
    type Err = Error;

    fn from_str(line: &str) -> Result<Self> {
        let [topic, key, value, timestamp] = words(line)[..] else {
            bail!("`{line}` is not a topic, a key, a value and a timestamp");
        };
        let (key, value, timestamp) = (key.parse()?, value.parse()?, timestamp.parse()?);
        Ok(Self { topic: topic.to_owned(), key, value, timestamp })
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            None => f.write_str("null"),
            Some(text) if text.iter().all(u8::is_ascii_graphic) => {
                write!(f, "'{}'", String::from_utf8_lossy(text))
            }
            Some(bytes) => bytes.iter().try_for_each(|byte| write!(f, "{byte:02x}")),
        }
    }
}

impl FromStr for Field {
    type Err = Error;

    fn from_str(word: &str) -> Result<Self> {
        if word == "null" {
            return Ok(Self(None));
        }
        if let Some(text) = word.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\'')) {
            return Ok(Self(Some(text.into())));
        }
        let byte_at = |at| u8::from_str_radix(word.get(at..at + 2)?, 16).ok();
        let bytes: Option<_> = (0..word.len()).step_by(2).map(byte_at).collect();
        Ok(Self(Some(bytes.with_context(|| format!("`{word}` is not hexadecimal"))?)))
    }
}
