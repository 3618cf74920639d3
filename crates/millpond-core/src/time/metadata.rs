//! What a task commits beside each offset.
//!
//! It is Java's format, in Base64: `02`, the partition's time, and a list of named numbers, which
//! are close times. Our clocks follow, where Java does not look, after a version byte.

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};

use super::{TimelinePlan, UNKNOWN};
use crate::sized::{self, read_fixed};

/// The default of brokers' `offset.metadata.max.bytes`.
pub(crate) const MAX_METADATA_BYTES: usize = 4096;

const JAVA_VERSION: u8 = 2;
const VERSION: u8 = 1;

/// The metadata of one committed offset.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OffsetMetadata {
    /// The largest event time that was read from the partition.
    pub(crate) input_time: i64,
    /// The same for all inputs of a task.
    pub clocks: Clocks,
}

/// A task's clocks, and what goes by them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Clocks {
    /// Counts the commits that carried clocks, since those need not move an offset.
    pub(crate) sequence: i64,
    /// By the name of the store or the processor.
    pub(crate) readings: BTreeMap<String, Reading>,
    /// The largest time written to each topic that leads to a clock.
    pub(crate) written: BTreeMap<String, i64>,
    /// The source tables whose rows are in their own topics, and not all in a changelog.
    pub(crate) unlogged: BTreeSet<String>,
    /// For each store with final results: every window that ends before this time has come out.
    #[serde(skip)]
    pub(crate) close_times: BTreeMap<String, i64>,
    /// Whether Java may have run the task since these readings were taken.
    #[serde(skip)]
    pub(crate) follow_java: bool,
}

/// The durable part of one clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Reading {
    /// The largest event time that has reached it.
    pub(crate) seen: i64,
    /// What it shows, which the floor may hold below `seen`.
    pub(crate) now: i64,
    /// The largest time of any row that was written.
    pub(crate) latest: i64,
    /// Windows before this time have been closed, and so have `done_rows` of those at it.
    pub(crate) done: i64,
    pub(crate) done_rows: u64,
    /// Rows before this time have expired.
    pub(crate) horizon: i64,
    /// The time of the oldest result that is still to come.
    pub(crate) held: Option<i64>,
    /// Whether the end of the input would leave it something to do.
    pub(crate) is_open: bool,
    /// Tells the changelog that the offsets below belong to from another of the same name.
    pub(crate) log: u64,
    /// Every record of the changelog before this offset has expired.
    pub(crate) trim: i64,
    /// The offset that follows `trim`, and the time that must expire first.
    pub(crate) next_trim: Option<(i64, i64)>,
    /// The last number given to a row, in a store that keeps duplicates.
    pub(crate) serial: i32,
}

/// What a committed clock has expired of one store.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Expired {
    /// The time before which rows have expired.
    pub horizon: i64,
    /// The offset before which the changelog holds only such rows.
    pub trim: i64,
}

/// Offset metadata with clocks that this release cannot read.
#[derive(Debug, thiserror::Error)]
pub enum MetadataError {
    /// A later release wrote them.
    #[error("its clocks have format {0}, and this release reads up to {VERSION}. Upgrade Millpond")]
    Newer(u8),
    /// They are not what any release writes.
    #[error(
        "its clocks are malformed. To start them afresh, set the same offset again with \
         kafka-consumer-groups --reset-offsets"
    )]
    Malformed,
}

impl OffsetMetadata {
    /// Text in another format, such as the nothing that Kafka's tools commit, holds no clocks.
    pub fn decode(text: &str) -> Result<Self, MetadataError> {
        let bytes = STANDARD.decode(text).unwrap_or_default();
        let Some((input_time, close_times, rest)) = split_java(&bytes) else {
            return Ok(Self::default());
        };
        let clocks = match rest {
            [] => Clocks::default(),
            [VERSION, clocks @ ..] => {
                postcard::from_bytes(clocks).map_err(|_| MetadataError::Malformed)?
            }
            &[version, ..] if version > VERSION => return Err(MetadataError::Newer(version)),
            _ => return Err(MetadataError::Malformed),
        };
        Ok(Self { input_time, clocks: Clocks { close_times, ..clocks } })
    }

    pub(crate) fn encode(input_time: i64, clocks: &Clocks) -> String {
        let mut bytes = [&[JAVA_VERSION][..], &input_time.to_be_bytes()].concat();
        if *clocks != Clocks::default() {
            bytes.extend_from_slice(&(clocks.close_times.len() as i32).to_be_bytes());
            for (store, time) in &clocks.close_times {
                bytes.extend_from_slice(&(store.len() as i32).to_be_bytes());
                bytes.extend(store.bytes().chain(time.to_be_bytes()));
            }
            bytes.push(VERSION);
            bytes = postcard::to_extend(clocks, bytes).expect("a vector takes any bytes");
        }
        STANDARD.encode(bytes)
    }
}

impl Default for OffsetMetadata {
    fn default() -> Self {
        Self { input_time: UNKNOWN, clocks: Clocks::default() }
    }
}

impl Clocks {
    /// The last that a task committed. An input that it did without for a while has older ones.
    pub fn newest<'a>(inputs: impl IntoIterator<Item = &'a OffsetMetadata>) -> Self {
        let inputs = Vec::from_iter(inputs);
        let clocks = inputs.iter().map(|input| &input.clocks);
        let mut newest = clocks.max_by_key(|clocks| clocks.sequence).cloned().unwrap_or_default();
        // Java commits only the inputs that moved, so the others can still have clocks of ours.
        for java in inputs.iter().filter(|it| it.input_time != UNKNOWN && it.clocks.sequence == 0) {
            newest.follow_java = true;
            for (store, &time) in &java.clocks.close_times {
                let latest = newest.close_times.entry(store.clone()).or_insert(time);
                *latest = time.max(*latest);
            }
        }
        newest
    }

    /// `None` if no clock was ever committed for this store and this changelog.
    pub fn expired(&self, store: &str, log_id: u128) -> Option<Expired> {
        let reading = self.readings.get(store).filter(|it| it.log == log_id as u64)?;
        Some(Expired { horizon: reading.horizon, trim: reading.trim })
    }

    /// Notes that the changelog of a store starts at `offset`, and that nothing live is missing.
    pub fn accept_start(&mut self, store: &str, log_id: u128, offset: i64) {
        let reading = self.readings.entry(store.to_owned()).or_default();
        reading.bind_to(log_id);
        reading.trim = reading.trim.max(offset);
    }

    /// Whether a source table must be restored from its own topic.
    pub fn is_unlogged(&self, store: &str) -> bool {
        self.unlogged.contains(store)
    }

    /// Notes that it was.
    pub fn note_unlogged(&mut self, store: &str) {
        self.unlogged.insert(store.to_owned());
    }

    /// The most that these clocks, and times for these topics, can take as metadata.
    pub(crate) fn max_bytes<'a>(
        clocks: &[TimelinePlan],
        topics: impl Iterator<Item = &'a str>,
        tables: impl Iterator<Item = &'a str>,
    ) -> usize {
        const LONG: i64 = i64::MAX;
        let longest = Reading {
            seen: LONG,
            now: LONG,
            latest: LONG,
            done: LONG,
            done_rows: u64::MAX,
            horizon: LONG,
            held: Some(LONG),
            is_open: true,
            log: u64::MAX,
            trim: LONG,
            next_trim: Some((LONG, LONG)),
            serial: i32::MAX,
        };
        let readings = clocks.iter().map(|clock| (clock.name.clone(), longest)).collect();
        let closing =
            clocks.iter().filter(|it| it.close_time_offset.is_some() && it.alarm.is_some());
        let close_times = closing.map(|clock| (clock.name.clone(), LONG)).collect();
        let written = topics.map(|topic| (topic.to_owned(), LONG)).collect();
        let unlogged = tables.map(str::to_owned).collect();
        let longest =
            Self { sequence: LONG, readings, written, unlogged, close_times, follow_java: false };
        OffsetMetadata::encode(LONG, &longest).len()
    }
}

impl Reading {
    /// Forgets offsets that belong to another changelog.
    pub(crate) fn bind_to(&mut self, log_id: u128) {
        if std::mem::replace(&mut self.log, log_id as u64) != self.log {
            (self.trim, self.next_trim) = (0, None);
        }
    }
}

impl Default for Reading {
    fn default() -> Self {
        Self {
            seen: UNKNOWN,
            now: UNKNOWN,
            latest: UNKNOWN,
            done: UNKNOWN,
            done_rows: 0,
            horizon: 0,
            held: None,
            is_open: false,
            log: 0,
            trim: 0,
            next_trim: None,
            serial: 0,
        }
    }
}

/// The partition's time, the close times, and whatever follows Java's part.
fn split_java(bytes: &[u8]) -> Option<(i64, BTreeMap<String, i64>, &[u8])> {
    let [1 | JAVA_VERSION, rest @ ..] = bytes else { return None };
    let mut rest = rest;
    let time = i64::from_be_bytes(read_fixed(&mut rest)?);
    let mut close_times = BTreeMap::new();
    for _ in 0..read_fixed(&mut rest).map_or(0, i32::from_be_bytes) {
        let store = String::from_utf8_lossy(sized::read(&mut rest)?.unwrap_or_default());
        close_times.insert(store.into_owned(), i64::from_be_bytes(read_fixed(&mut rest)?));
    }
    Some((time, close_times, rest))
}
