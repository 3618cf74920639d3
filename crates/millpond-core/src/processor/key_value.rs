//! A processor's key-value store.

use std::ops::Bound::Unbounded;
use std::ops::RangeBounds;
use std::sync::Arc;
use std::time::Duration;

use super::access::Access;
use super::entries::local_bounds;
use super::{Binder, Done, Entries, Failure, Stores};
use crate::operator::quiet_sweep;
use crate::store::{Bounds, Lifetime, Scratch, Staging, TypedStore, Write, starting_with};
use crate::topology::graph::StoreUse;
use crate::{Clock, Store, TopologyError};

/// The rows of a [`Store`] in the task's partition. A null key has no row.
///
/// ```
/// # use millpond_core::*;
/// # let readings = Topology::new().stream(Topic::<String, i64>::new("readings"));
/// const LAST: Store<String, i64> = Store::new("last");
/// readings
///     .process_values("differences", LAST, |meter, reading, last, out| {
///         let previous = last.get(meter)?;
///         last.put(meter, &reading)?;
///         previous.map_or(Ok(()), |previous| out.forward(reading - previous))
///     })
///     .to("usage");
/// ```
pub struct KeyValues<'a, K, V> {
    access: &'a Access<'a>,
    rows: &'a TypedStore<K, V>,
}

pub struct BoundStore<K, V>(Arc<TypedStore<K, V>>);

impl<K: 'static, V: 'static> Stores for Store<K, V> {
    type Open<'a> = KeyValues<'a, K, V>;
    type Bound = BoundStore<K, V>;

    fn declare(&self, uses: &mut Vec<StoreUse>) {
        uses.push(StoreUse::new(self, false));
    }

    fn bind(&self, binder: &mut Binder<'_, '_>) -> Result<Self::Bound, TopologyError> {
        let (codecs, lifetime) = (binder.wiring.bind_store(self)?, self.options.lifetime());
        let rows = binder.add(self.name(), self.options.key_value_shape(), codecs)?;
        let timeline = rows.bytes.timeline;
        if timeline.is_some() {
            binder.wiring.set_alarm(timeline, quiet_sweep(rows.step, &rows.bytes));
        }
        binder.event_clocks.extend(timeline.filter(|_| lifetime.clock() == Some(Clock::Event)));
        Ok(BoundStore(rows))
    }

    fn open<'a>(bound: &'a Self::Bound, access: &'a Access<'a>) -> Self::Open<'a> {
        KeyValues { access, rows: &bound.0 }
    }
}

impl<'a, K: 'static, V: 'static> KeyValues<'a, K, V> {
    /// The value of `key`.
    pub fn get(&self, key: &K) -> Result<Option<V>, Failure> {
        self.access.attempt(|cx| {
            let (store, partition) = (&self.rows.bytes, cx.partition);
            let Some(key) = self.rows.encode_key(cx, key)? else { return Ok(None) };
            let expired_to = self.rows.bytes.lifetime.expired_to(cx, store);
            let row = store.get(cx, &key)?.filter(|row| row.rank > expired_to);
            let Some(row) = row else { return Ok(None) };
            let value = self.rows.decode_value(partition, &key, row.value)?;
            // A use is logged like a write, so that a restored store evicts the same rows.
            if self.rows.bytes.lifetime == Lifetime::WhileUsed {
                let (bytes, timestamp) = (Scratch::of([row.value]), row.timestamp);
                let rank = self.rows.bytes.lifetime.rank_of_write(cx, store, timestamp, None);
                let write = Write::new(&key, Some(&bytes), timestamp).ranked(rank);
                store.stage(cx, &write, Staging::BLIND)?;
            }
            Ok(Some(value))
        })
    }

    /// Sets the value of `key`, and starts its time to live afresh. `None` deletes the row.
    pub fn put(&self, key: &K, value: &V) -> Done {
        self.write(key, Some(value), None)
    }

    /// Like [`put`](Self::put), with a time to live of its own.
    ///
    /// # Panics
    /// If the store was declared with neither [`Store::expiring_by`] nor [`Store::time_to_live`].
    pub fn put_for(&self, key: &K, value: &V, ttl: Duration) -> Done {
        let name = &self.rows.bytes.name;
        assert!(
            self.rows.bytes.lifetime.clock().is_some(),
            "store `{name}` needs `expiring_by` for `put_for`"
        );
        self.write(key, Some(value), Some(ttl))
    }

    /// Removes the row of `key`, if there is one.
    pub fn delete(&self, key: &K) -> Done {
        self.write(key, None, None)
    }

    /// Removes the rows in a range of keys.
    pub fn delete_range(&self, keys: impl RangeBounds<K>) -> Done {
        self.range(keys)?.delete_all()
    }

    /// Removes every row in the task's partition.
    pub fn clear(&self) -> Done {
        self.all().delete_all()
    }

    /// Every row.
    pub fn all(&self) -> Entries<'a, (K, V)> {
        self.scan((Unbounded, Unbounded))
    }

    /// The rows in a range of keys. It fails if a bound cannot be encoded.
    pub fn range(&self, keys: impl RangeBounds<K>) -> Result<Entries<'a, (K, V)>, Failure> {
        let bounds = self.access.attempt(|cx| {
            local_bounds((keys.start_bound(), keys.end_bound()), |key, is_after| {
                let local =
                    self.rows.encode_key(cx, key)?.map(|it| self.rows.bytes.format.local_key(&it));
                Ok(local.map(|local| [&local[..], if is_after { &[0] } else { &[] }].concat()))
            })
        })?;
        Ok(self.scan(bounds))
    }

    /// The rows whose encoded keys start with `prefix`.
    pub fn prefix(&self, prefix: impl AsRef<[u8]>) -> Entries<'a, (K, V)> {
        self.scan(starting_with(&self.rows.bytes.format.local_key(prefix.as_ref())))
    }

    fn scan(&self, bounds: Bounds) -> Entries<'a, (K, V)> {
        let rows = self.rows;
        let is_live = rows.bytes.liveness(&mut self.access.cx.borrow_mut());
        Entries::new((self.access, &rows.bytes), bounds, is_live, move |partition, key, value| {
            rows.decode(partition, key, value)
        })
    }

    fn write(&self, key: &K, value: Option<&V>, ttl: Option<Duration>) -> Done {
        self.access.attempt(|cx| {
            let Some(key) = self.rows.encode_key(cx, key)? else {
                cx.drop_null();
                return Ok(());
            };
            let rank = self.rows.bytes.lifetime.rank_of_write(
                cx,
                &self.rows.bytes,
                cx.origin.timestamp,
                ttl,
            );
            self.rows.put(cx, &key, value, rank)
        })
    }
}
