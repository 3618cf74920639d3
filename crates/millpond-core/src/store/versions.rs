//! Rows with a history.
//!
//! A key's latest value is an ordinary row under `00 key`, and never expires. Each earlier one is
//! under `01 key until`, with the time that it was valid from, and so expires by its key alone.
//! A deletion is the gap after an earlier value; one with no value before it gets an empty span.

use millpond_state::{Change, Result, Store};

use super::format::{BY_KEY, BY_TIME, Write, put_row, split_time};
use super::{Scratch, Slot};

/// A value, or the lack of one, from some time on.
pub(crate) struct Version {
    pub(crate) from: i64,
    pub(crate) value: Option<Vec<u8>>,
}

pub(super) fn time_of(Change { key, .. }: Change<'_>) -> i64 {
    let until = key.last_chunk().filter(|_| key.first() == Some(&BY_TIME));
    until.map_or(i64::MAX, |until| i64::from_be_bytes(*until))
}

pub(super) fn apply(store: &mut Store, write: &Write<'_>) -> Result<()> {
    let Write { key, value, timestamp: time, .. } = *write;
    let latest = latest(store, key)?;
    if let Some(latest) = latest.as_ref().filter(|latest| time < latest.from) {
        return insert_earlier(store, write, latest.from);
    }
    let ended = latest.filter(|latest| latest.from < time && latest.value.is_some());
    match ended {
        Some(ended) => put_span(store, key, (ended.from, time), ended.value.as_deref())?,
        None if value.is_none() && store.get(&span_key(key, time))?.is_none() => {
            put_span(store, key, (time, time), None)?;
        }
        None => {}
    }
    put_row(store, &Scratch::of([&[BY_KEY], key]), write)
}

/// A key's latest version, which may be a deletion.
pub(crate) fn latest(store: &mut Store, key: &[u8]) -> Result<Option<Version>> {
    if let Some((from, value)) = store.get(&Scratch::of([&[BY_KEY], key]))?.map(split_time) {
        return Ok(Some(Version { from, value: Some(value.to_vec()) }));
    }
    let last = store.scan_back(&span_key(key, 0)[..]..=&span_key(key, i64::MAX)[..]).next();
    Ok(last.transpose()?.map(|(key, _)| Version { from: until(&key), value: None }))
}

/// The earlier version that was valid at `time`.
pub(crate) fn earlier(store: &mut Store, key: &[u8], time: i64) -> Result<Option<Version>> {
    Ok(first_past(store, key, time)?.map(|(span, _)| span).filter(|span| span.from <= time))
}

fn insert_earlier(store: &mut Store, write: &Write<'_>, latest_from: i64) -> Result<()> {
    let Write { key, value, timestamp: time, .. } = *write;
    let until = match first_past(store, key, time)? {
        Some((next, _)) if next.from > time => next.from,
        Some((cut, until)) => {
            if cut.from < time {
                put_span(store, key, (cut.from, time), cut.value.as_deref())?;
            }
            until
        }
        None => latest_from,
    };
    put_span(store, key, (time, until), value)
}

/// The first span that ends after `time`, and its end.
fn first_past(store: &mut Store, key: &[u8], time: i64) -> Result<Option<(Version, i64)>> {
    let (from, to) = (span_key(key, time.saturating_add(1)), span_key(key, i64::MAX));
    Ok(store.scan(&from[..]..=&to[..]).next().transpose()?.map(|(key, stored)| {
        let (from, rest) = split_time(&stored);
        (Version { from, value: rest.strip_prefix(&[1]).map(<[u8]>::to_vec) }, until(&key))
    }))
}

fn put_span(store: &mut Store, key: &[u8], span: (i64, i64), value: Option<&[u8]>) -> Result<()> {
    let has_value = [u8::from(value.is_some())];
    let stored = Scratch::of([&span.0.to_be_bytes(), &has_value, value.unwrap_or_default()]);
    store.put(&span_key(key, span.1), &stored)
}

fn span_key(key: &[u8], until: i64) -> Scratch {
    let mut local = Slot::bound(key, until);
    local[0] = BY_TIME;
    local
}

fn until(span_key: &[u8]) -> i64 {
    time_of(Change { key: span_key, value: None })
}
