//! Windows that last for as long as a key's records keep coming.

use std::sync::Arc;

use millpond_codec::{Codec, Session};

use super::{Add, Fold, StepId, Update};
use crate::error::Outcome;
use crate::store::{End, Scratch, Slot, Span, TypedStore, Write};
use crate::task::Context;

/// Takes the aggregate of one session into that of a longer one.
pub(crate) type Merge<A> = Arc<dyn Fn(&mut Option<A>, A) + Send + Sync>;

pub(crate) struct SessionWindows<K, A> {
    pub(crate) rows: Arc<TypedStore<Session<K>, A>>,
    pub(crate) keys: Arc<dyn Codec<K>>,
    pub(crate) gap: i64,
    pub(crate) merge: Merge<A>,
}

impl<K: 'static, A: 'static> Fold<K, A> for SessionWindows<K, A> {
    fn step(&self) -> StepId {
        self.rows.step
    }

    fn fold(&self, cx: &mut Context<'_>, key: K, add: Add<'_, A>) -> Outcome<Option<K>> {
        let (rows, store) = (&self.rows, &self.rows.bytes);
        let Some(key_bytes) = store.encode_key(cx, &*self.keys, &key)? else {
            cx.drop_null();
            return Ok(None);
        };
        let time = store.observe(cx)?;
        let open_from = store.open_from(cx);
        // Sessions are more than a gap apart, so none after one that lasts until now is in reach.
        let ends = open_from.max(time - self.gap)..i64::MAX;
        let mut near = store.spans(cx, &key_bytes, ends, End::Earliest, |it| it.time >= time)?;
        near.retain(|session| session.start <= time + self.gap);
        let start = near.iter().map(|session| session.start).fold(time, i64::min);
        let end = near.iter().map(|session| session.time).fold(time, i64::max);
        if end < open_from {
            return Ok(Some(key));
        }

        let (slot, mut total) = (Slot::session(&key_bytes, start, end), None);
        for session in &near {
            (self.merge)(&mut total, rows.decode_value(cx.partition, &slot, &session.value)?);
        }
        rows.change(&mut total, |total| add(total, true));
        let value = rows.encode_value(cx, total.as_ref())?;
        let write = Write::new(&slot, Scratch::slice(&value), end);
        // Before anything is deleted, in case the record is then skipped.
        store.check_size(cx, &write)?;

        let (mut key, mut old) = (Session::new(key, start, end), None);
        for Span { start, time: end, value, .. } in &near {
            (key.start, key.end) = (*start, *end);
            let gone = Slot::session(&key_bytes, *start, *end);
            if *gone != *slot {
                rows.update(cx, (&key, None), &Write::new(&gone, None, *end), Some(value))?;
                continue;
            }
            old = Some(&value[..]);
            // Java retracts a session even if its bounds stay, unless it is a single instant.
            if start != end && !rows.subscribers.want_old() {
                rows.subscribers.updated(cx, &key, Update::to(None), *end, false)?;
            }
        }
        (key.start, key.end) = (start, end);
        rows.update(cx, (&key, total.as_ref()), &write, old).map(|()| None)
    }

    fn takes_absent_values(&self) -> bool {
        true
    }
}
