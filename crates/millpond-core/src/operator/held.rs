//! A record that waits in a store, as Java's buffers write it.
//!
//! That is its timestamp, offset, topic, partition and headers; a prior, an old and a new value; and
//! the time since which it has waited.

use millpond_codec::CodecError;

use crate::error::Outcome;
use crate::sized::{self, read_fixed};
use crate::store::{LoggedStore, Scratch};
use crate::task::Context;

/// In place of a length: the old value is the prior one.
const SAME_AS_PRIOR: i32 = -2;

#[derive(Clone, Copy, Default)]
pub(crate) struct Held<'a> {
    /// The row's value before it began to wait.
    pub(crate) prior: Option<&'a [u8]>,
    /// Its value before the last update. Only Java reads this.
    pub(crate) old: Option<&'a [u8]>,
    pub(crate) new: Option<&'a [u8]>,
}

impl<'a> Held<'a> {
    /// With the record in hand.
    pub(crate) fn write(self, cx: &Context<'_>, since: i64) -> Scratch {
        let origin = cx.origin;
        let mut entry =
            Scratch::of([&origin.timestamp.to_be_bytes(), &origin.offset.to_be_bytes()]);
        sized::write(&mut entry, Some(cx.record_id().topic.as_bytes()));
        entry.extend_from_slice(&cx.partition.to_be_bytes());
        entry.extend_from_slice(&(cx.headers.len() as i32).to_be_bytes());
        let headers = cx.headers.iter().flat_map(|header| [Some(header.name), header.value]);
        headers.chain([self.prior]).for_each(|field| sized::write(&mut entry, field));
        if self.old.is_some() && self.old == self.prior {
            entry.extend_from_slice(&SAME_AS_PRIOR.to_be_bytes());
        } else {
            sized::write(&mut entry, self.old);
        }
        sized::write(&mut entry, self.new);
        entry.extend_from_slice(&since.to_be_bytes());
        entry
    }

    /// Also gives the record in hand the timestamp and the headers of the one that waited.
    pub(crate) fn resume(
        cx: &mut Context<'_>,
        store: &LoggedStore,
        (key, entry): (&[u8], &'a [u8]),
    ) -> Outcome<Self> {
        cx.headers.truncate(0);
        let read = Self::read(entry, |name, value| cx.headers.push(name, value));
        let (timestamp, held) = read.ok_or_else(|| {
            store.undecodable(cx.partition, key, CodecError::new("it is not a record that waits"))
        })?;
        cx.origin.timestamp = timestamp;
        Ok(held)
    }

    pub(crate) fn read(
        mut entry: &'a [u8],
        mut take_header: impl FnMut(&[u8], Option<&[u8]>),
    ) -> Option<(i64, Self)> {
        let entry = &mut entry;
        let timestamp = i64::from_be_bytes(read_fixed(entry)?);
        let _place = (read_fixed::<8>(entry)?, sized::read(entry)?, read_fixed::<4>(entry)?);
        for _ in 0..i32::from_be_bytes(read_fixed(entry)?) {
            take_header(sized::read(entry)??, sized::read(entry)?);
        }
        let (prior, old, new) = (sized::read(entry)?, sized::read(entry)?, sized::read(entry)?);
        Some((timestamp, Self { prior, old, new }))
    }
}
