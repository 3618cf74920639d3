//! Holds a key's updates back for a while, and then gives only the last.
//!
//! A row is Java's buffer entry: the last record's timestamp, offset, topic, partition and headers;
//! the prior, the old and the new value; and the time at which the key was first held back.

use std::sync::Arc;

use millpond_codec::{CodecError, Headers};

use super::{Observer, Sweep};
use crate::error::Outcome;
use crate::sized::{self, read_fixed};
use crate::store::{Front, Scratch, Staging, TypedStore, Write};
use crate::task::Context;
use crate::time::Alarm;

pub(crate) struct Suppress<K, V>(pub(crate) Arc<TypedStore<K, V>>);

impl<K: 'static, V: 'static> Observer<K, V> for Suppress<K, V> {
    fn changed(&self, cx: &mut Context<'_>, key: &K, value: Option<&V>) -> Outcome {
        cx.enter(self.0.step);
        self.hold(cx, key, value).or_else(|error| cx.epoch.tolerate(error))
    }
}

impl<K: 'static, V: 'static> Suppress<K, V> {
    pub(crate) fn sweep(&self) -> impl Alarm + 'static {
        let rows = Arc::clone(&self.0);
        let remove = move |cx: &mut Context<'_>, front: Front, _| {
            rows.bytes.stage(cx, &Write::new(&front.key, None, front.timestamp), Staging::BLIND)?;
            let (timestamp, value) = read_entry(&front.value, cx.headers).ok_or_else(|| {
                let cause = CodecError::new("it is not an entry of a suppression buffer");
                rows.bytes.undecodable(cx.partition, &front.key, cause)
            })?;
            cx.origin.timestamp = timestamp;
            let key = rows.decode_key(cx.partition, &front.key)?;
            let value =
                value.map(|it| rows.decode_value(cx.partition, &front.key, it)).transpose()?;
            let all = &rows.subscribers;
            [&all.every, &all.latest].iter().try_for_each(|it| it.show(cx, &key, value.as_ref()))
        };
        Sweep { step: self.0.step, store: self.0.bytes.clone(), remove }
    }

    fn hold(&self, cx: &mut Context<'_>, key: &K, value: Option<&V>) -> Outcome {
        let Self(rows) = self;
        let Some(key) = rows.encode_key(cx, key)? else { return Ok(()) };
        let time = rows.bytes.observe(cx)?;
        let held_since = rows.bytes.get(cx, &key)?.map(|row| row.rank);
        let since = held_since.unwrap_or(time);
        let entry = write_entry(cx, Scratch::slice(&rows.encode_value(cx, value)?), since);
        let write = Write::new(&key, Some(&entry), time).ranked(since);
        rows.bytes.check_size(cx, &write)?;
        rows.bytes.stage(
            cx,
            &write,
            Staging { may_have_row: held_since.is_some(), ..Staging::BLIND },
        )
    }
}

fn write_entry(cx: &Context<'_>, value: Option<&[u8]>, held_since: i64) -> Scratch {
    let origin = cx.origin;
    let mut entry = Scratch::of([&origin.timestamp.to_be_bytes(), &origin.offset.to_be_bytes()]);
    sized::write(&mut entry, Some(cx.sub.inputs[origin.input as usize].topic.as_bytes()));
    entry.extend_from_slice(&cx.partition.to_be_bytes());
    entry.extend_from_slice(&(cx.headers.len() as i32).to_be_bytes());
    let headers = cx.headers.iter().flat_map(|header| [Some(header.name), header.value]);
    headers.chain([None, None, value]).for_each(|field| sized::write(&mut entry, field));
    entry.extend_from_slice(&held_since.to_be_bytes());
    entry
}

/// The timestamp and the new value. The record's headers are added to `headers`.
fn read_entry<'a>(mut entry: &'a [u8], headers: &mut Headers) -> Option<(i64, Option<&'a [u8]>)> {
    let entry = &mut entry;
    let timestamp = i64::from_be_bytes(read_fixed(entry)?);
    let (_offset, _topic, _partition) =
        (read_fixed::<8>(entry)?, sized::read(entry)?, read_fixed::<4>(entry)?);
    for _ in 0..i32::from_be_bytes(read_fixed(entry)?) {
        headers.push(sized::read(entry)??, sized::read(entry)?);
    }
    let (_prior, _old) = (sized::read(entry)?, sized::read(entry)?);
    Some((timestamp, sized::read(entry)?))
}
