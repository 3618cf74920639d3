//! Rows that belong to a window or a session.
//!
//! The changelog's key is Java's: the user's key, a time, and a tail. For a window those are its
//! start and a serial number; for a session, its end and its start.

use std::ops::Range;
use std::sync::Arc;

use millpond_codec::{Codec, CodecError, Encoded, Headers, Windowed, WindowedKey};
use millpond_state::{Change, Result, Store, TimeOf};

use super::format::{BY_KEY, BY_TIME, Write, put_row, split_time, time_at};
use super::queue::Queue;
use super::{Format, LoggedStore, Scratch};
use crate::error::{Outcome, state_error};
use crate::task::Context;

const TIME_BYTES: usize = size_of::<i64>();
const SERIAL_BYTES: usize = size_of::<i32>();

/// Follows a zero byte of a key. Another zero would end the key.
const ESCAPE: u8 = 0xff;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct WindowFormat {
    pub(crate) kind: Kind,
    pub(crate) order: Order,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Windows,
    /// Several values under one key and start, told apart by their serial numbers.
    Duplicates,
    Sessions,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Order {
    /// `01 time key tail`
    ByTime,
    /// `00 key time tail`, with the key escaped and ended so that none is a prefix of another.
    ByKey,
    /// By key, with an empty entry by time.
    Both,
}

/// The parts of a changelog's key.
#[derive(Clone, Copy)]
pub(crate) struct Slot<'a> {
    pub(crate) key: &'a [u8],
    pub(crate) time: i64,
    pub(crate) tail: &'a [u8],
}

impl Slot<'_> {
    pub(crate) fn window(key: &[u8], start: i64, serial: i32) -> Scratch {
        Scratch::of([key, &start.to_be_bytes(), &serial.to_be_bytes()])
    }

    pub(crate) fn session(key: &[u8], start: i64, end: i64) -> Scratch {
        Scratch::of([key, &end.to_be_bytes(), &start.to_be_bytes()])
    }

    pub(crate) fn session_start(&self) -> i64 {
        split_time(self.tail).0
    }

    /// How the local keys start, in the order by key, of every key that starts with these bytes.
    pub(crate) fn escaped(key: &[u8]) -> Scratch {
        let mut local = Scratch::of([&[BY_KEY]]);
        for piece in key.split_inclusive(|&byte| byte == 0) {
            local.extend_from_slice(piece);
            local.extend(piece.ends_with(&[0]).then_some(ESCAPE));
        }
        local
    }

    /// The local key before which a key's rows are earlier than `time`, in the order by key.
    pub(crate) fn bound(key: &[u8], time: i64) -> Scratch {
        let mut local = Self::escaped(key);
        local.extend_from_slice(&[0, 0]);
        local.extend_from_slice(&time.max(0).to_be_bytes());
        local
    }

    fn by_key(&self) -> Scratch {
        let mut local = Self::bound(self.key, self.time);
        local.extend_from_slice(self.tail);
        local
    }

    #[inline]
    fn by_time(&self) -> Scratch {
        Scratch::of([&[BY_TIME], &self.time.to_be_bytes(), self.key, self.tail])
    }
}

impl WindowFormat {
    pub(super) fn number(self) -> u8 {
        16 + 4 * self.kind as u8 + self.order as u8
    }

    pub(super) fn time_of(self) -> TimeOf {
        fn time_of<const TAIL_BYTES: usize>(Change { key, .. }: Change<'_>) -> i64 {
            let at = match key.first() {
                Some(&BY_TIME) => 1,
                _ => key.len().saturating_sub(TIME_BYTES + TAIL_BYTES),
            };
            time_at(&key[at..]).unwrap_or(i64::MAX)
        }
        match self.kind {
            Kind::Windows | Kind::Duplicates => time_of::<SERIAL_BYTES>,
            Kind::Sessions => time_of::<TIME_BYTES>,
        }
    }

    /// Also splits a local key in the order by key, whose first part is then not the user's key.
    #[inline]
    pub(crate) fn split(self, key: &[u8]) -> Option<Slot<'_>> {
        let (key, rest) = key.split_at(key.len().checked_sub(TIME_BYTES + self.tail_bytes())?);
        let (time, tail) = split_time(rest);
        Some(Slot { key, time, tail }).filter(|_| time >= 0)
    }

    /// A key with no window in it can name no row, and is passed over.
    #[inline]
    pub(super) fn apply(
        self,
        store: &mut Store,
        write: &Write<'_>,
        queue: Option<&mut Queue>,
    ) -> Result<()> {
        let Some(slot) = self.split(write.key) else { return Ok(()) };
        if self.order != Order::ByTime {
            put_row(store, &slot.by_key(), write)?;
        }
        if self.order == Order::ByKey {
            return Ok(());
        }
        let entry = slot.by_time();
        match (self.order, write.value) {
            (Order::Both, Some(_)) => store.put(&entry, &[])?,
            _ => put_row(store, &entry, write)?,
        }
        match (queue, write.value) {
            (Some(queue), Some(_)) => queue.insert(&entry),
            (Some(queue), None) => queue.remove(&entry),
            (None, _) => {}
        }
        Ok(())
    }

    #[inline]
    pub(super) fn local_key(self, key: &[u8]) -> Scratch {
        match (self.split(key), self.order) {
            (Some(slot), Order::ByTime) => slot.by_time(),
            (Some(slot), _) => slot.by_key(),
            (None, _) => Scratch::new(),
        }
    }

    pub(super) fn logged_key(self, local: &[u8]) -> Vec<u8> {
        let Some((&order, rest)) = local.split_first() else { return Vec::new() };
        if order == BY_TIME {
            let (time, rest) = split_time(rest);
            let (key, tail) = rest.split_at(rest.len().saturating_sub(self.tail_bytes()));
            return [key, &time.to_be_bytes(), tail].concat();
        }
        let (mut logged, mut bytes) = (Vec::with_capacity(rest.len()), rest.iter());
        while let Some(&byte) = bytes.next()
            && (byte != 0 || bytes.next() == Some(&ESCAPE))
        {
            logged.push(byte);
        }
        logged.extend(bytes);
        logged
    }

    #[inline]
    fn tail_bytes(self) -> usize {
        if self.kind == Kind::Sessions { TIME_BYTES } else { SERIAL_BYTES }
    }
}

/// One of a key's windows or sessions.
pub(crate) struct Span {
    /// A window's start, or a session's end.
    pub(crate) time: i64,
    /// A session's start.
    pub(crate) start: i64,
    pub(crate) timestamp: i64,
    pub(crate) value: Vec<u8>,
}

/// Where a walk through a key's rows begins.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum End {
    Earliest,
    Latest,
}

impl LoggedStore {
    /// A key's live rows among `times`, as far as the one that `is_last` accepts.
    pub(crate) fn spans(
        &self,
        cx: &mut Context<'_>,
        key: &[u8],
        times: Range<i64>,
        from_end: End,
        is_last: impl Fn(&Span) -> bool,
    ) -> Outcome<Vec<Span>> {
        let Format::Windows(format) = self.format else { unreachable!("it has no windows") };
        let from = Slot::bound(key, times.start.max(self.kept_from(cx)));
        let (to, mut spans) = (Slot::bound(key, times.end), Vec::new());
        let (bytes, range) = (&mut self.shelf(cx).bytes, &from[..]..&to[..]);
        for entry in
            if from_end == End::Latest { bytes.scan_back(range) } else { bytes.scan(range) }
        {
            let (local, mut value) = entry.map_err(state_error)?;
            let Some(slot) = format.split(&local) else { continue };
            let timestamp = split_time(&value).0;
            value.drain(..TIME_BYTES.min(value.len()));
            spans.push(Span { time: slot.time, start: slot.session_start(), timestamp, value });
            if spans.last().is_some_and(&is_last) {
                break;
            }
        }
        Ok(spans)
    }
}

/// A windowed key as a changelog has it.
pub(crate) struct LoggedWindowKey<K>(pub(crate) WindowedKey<Arc<dyn Codec<K>>>);

impl<K: 'static> Codec<Windowed<K>> for LoggedWindowKey<K> {
    fn encode(
        &self,
        key: &Windowed<K>,
        out: &mut Vec<u8>,
        headers: &mut Headers,
    ) -> Result<Encoded, CodecError> {
        self.0.encode(key, out, headers).inspect(|_| out.extend_from_slice(&[0; SERIAL_BYTES]))
    }

    fn decode(&self, bytes: Option<&[u8]>, headers: &Headers) -> Result<Windowed<K>, CodecError> {
        self.0.decode(bytes.map(|it| &it[..it.len().saturating_sub(SERIAL_BYTES)]), headers)
    }
}
