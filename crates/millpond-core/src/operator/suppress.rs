//! Holds a key's updates back for a while, and then gives only the last.

use std::sync::Arc;

use super::{Held, Observer, Observers, Sweep, Update};
use crate::error::Outcome;
use crate::store::{Front, Scratch, Staging, TypedStore, Write};
use crate::task::Context;
use crate::time::Alarm;

pub(crate) struct Suppress<K, V>(pub(crate) Arc<TypedStore<K, V>>);

impl<K: 'static, V: 'static> Observer<K, V> for Suppress<K, V> {
    fn changed(&self, cx: &mut Context<'_>, key: &K, update: Update<'_, V>) -> Outcome {
        cx.enter(self.0.step);
        self.hold(cx, key, update).or_else(|error| cx.epoch.tolerate(error))
    }
}

impl<K: 'static, V: 'static> Suppress<K, V> {
    pub(crate) fn sweep(&self, next: Observers<K, V>) -> impl Alarm + 'static {
        let rows = Arc::clone(&self.0);
        let remove = move |cx: &mut Context<'_>, Front { key, value, timestamp, .. }, _| {
            rows.bytes.stage(cx, &Write::new(&key, None, timestamp), Staging::BLIND)?;
            let held = Held::resume(cx, &rows.bytes, (&key, &value))?;
            let new = rows.decode_some(cx, &key, held.new)?;
            let old = rows.decode_some(cx, &key, held.prior.filter(|_| next.want_old))?;
            let key = rows.decode_key(cx.partition, &key)?;
            next.show(cx, &key, Update::to(new.as_ref()).from(old.as_ref()))
        };
        Sweep { step: self.0.step, store: self.0.bytes.clone(), remove }
    }

    fn hold(&self, cx: &mut Context<'_>, key: &K, update: Update<'_, V>) -> Outcome {
        let Self(rows) = self;
        let Some(key) = rows.encode_key(cx, key)? else { return Ok(()) };
        let time = rows.bytes.observe(cx)?;
        let waiting = rows.bytes.get(cx, &key)?.map(|row| (row.rank, Scratch::of([row.value])));
        let (new, old) = (rows.encode_value(cx, update.new)?, rows.encode_value(cx, update.old)?);
        let (new, old) = (Scratch::slice(&new), Scratch::slice(&old));
        let (since, prior) = waiting.as_ref().map_or((time, old), |(since, entry)| {
            (*since, Held::read(entry, |_, _| ()).and_then(|(_, held)| held.prior))
        });
        let entry = Held { prior, old, new }.write(cx, since);
        let write = Write::new(&key, Some(&entry), time).ranked(since);
        rows.bytes.check_size(cx, &write)?;
        rows.bytes.stage(cx, &write, Staging { may_have_row: waiting.is_some(), ..Staging::BLIND })
    }
}
