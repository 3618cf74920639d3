//! Timers, which are a store of times in the order of those times.

use std::sync::Arc;

use millpond_codec::HasCodec;

use super::access::Access;
use super::{Binder, Done, Failure, Stores};
use crate::plan::Timing;
use crate::store::{Format, Rank, TypedStore};
use crate::time::Purpose;
use crate::topology::graph::StoreUse;
use crate::{Clock, Store, TopologyError};

/// One timer for each key `K`, kept in a store so that it survives a crash or a move.
///
/// [`Processor::on_timer`](crate::Processor::on_timer) has an example.
#[derive(Debug)]
pub struct Timers<K> {
    store: Store<K, i64>,
    pub(crate) clock: Clock,
}

impl<K> Timers<K> {
    /// Timers that go by `clock`, in the store `name`. They can be a constant.
    pub const fn new<Tag>(name: &'static str, clock: Clock) -> Self
    where
        K: HasCodec<Tag>,
    {
        Self { store: Store::new(name), clock }
    }

    /// Timers in a store that has its own key codec or options.
    pub fn in_store(store: Store<K, i64>, clock: Clock) -> Self {
        Self { store: store.value_codec(millpond_codec::BigEndian), clock }
    }
}

impl<K> Clone for Timers<K> {
    fn clone(&self) -> Self {
        Self { store: self.store.clone(), clock: self.clock }
    }
}

/// The [`Timers`] of the task's partition. A null key has none.
pub struct KeyTimers<'a, K> {
    access: &'a Access<'a>,
    rows: &'a TypedStore<K, i64>,
}

pub struct BoundTimers<K>(pub(crate) Arc<TypedStore<K, i64>>);

impl<K: 'static> Stores for Timers<K> {
    type Open<'a> = KeyTimers<'a, K>;
    type Bound = BoundTimers<K>;

    fn declare(&self, uses: &mut Vec<StoreUse>) {
        uses.push(StoreUse::new(&self.store, self.clock == Clock::Event));
    }

    fn bind(&self, binder: &mut Binder<'_, '_>) -> Result<Self::Bound, TopologyError> {
        let shape = (Format::Ranked(Rank::Timer), Some(Timing::new(self.clock, Purpose::Firing)));
        let codecs = binder.wiring.bind_store(&self.store)?;
        let rows = binder.add(self.store.name(), shape, codecs)?;
        binder.event_clocks.extend(rows.bytes.timeline.filter(|_| self.clock == Clock::Event));
        Ok(BoundTimers(rows))
    }

    fn open<'a>(bound: &'a Self::Bound, access: &'a Access<'a>) -> Self::Open<'a> {
        KeyTimers { access, rows: &bound.0 }
    }
}

impl<K: 'static> KeyTimers<'_, K> {
    /// Makes the timer of `key` fire when its clock reaches `time`, and not when it was set to.
    pub fn set(&self, key: &K, time: i64) -> Done {
        self.write(key, Some(time.max(0)))
    }

    /// Stops the timer of `key`, if it has one.
    pub fn cancel(&self, key: &K) -> Done {
        self.write(key, None)
    }

    /// The time that the timer of `key` is set to.
    pub fn get(&self, key: &K) -> Result<Option<i64>, Failure> {
        self.access.attempt(|cx| {
            let Some(key) = self.rows.encode_key(cx, key)? else { return Ok(None) };
            Ok(self.rows.bytes.get(cx, &key)?.map(|row| row.rank))
        })
    }

    fn write(&self, key: &K, time: Option<i64>) -> Done {
        self.access.attempt(|cx| match self.rows.encode_key(cx, key)? {
            Some(key) => self.rows.put(cx, &key, time.as_ref(), time.unwrap_or(0)),
            None => {
                cx.drop_null();
                Ok(())
            }
        })
    }
}
