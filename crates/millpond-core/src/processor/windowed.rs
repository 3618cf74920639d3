//! A processor's window and session stores.

use std::ops::Bound::{self, Excluded, Included, Unbounded};
use std::ops::{RangeBounds, RangeInclusive};
use std::sync::Arc;
use std::time::Duration;

use millpond_codec::{Codec, Session, SessionKey, Windowed, WindowedKey};

use super::access::Access;
use super::entries::local_bounds;
use super::{Binder, Done, Entries, Failure, Stores};
use crate::plan::Timing;
use crate::store::{
    Bounds, Format, Kind, LoggedWindowKey, Order, Scratch, Slot, TypedStore, WindowFormat,
    starting_with,
};
use crate::time::{Purpose, span_ms};
use crate::topology::graph::StoreUse;
use crate::{Clock, Store, TopologyError};

/// A processor's store of values by key and window start, from [`Store::windows`].
#[derive(Debug)]
pub struct WindowStore<K, V>(Retained<K, V>);

/// A processor's store of values by key and session, from [`Store::sessions`].
#[derive(Debug)]
pub struct SessionStore<K, V>(Retained<K, V>);

#[derive(Debug)]
struct Retained<K, V> {
    store: Store<K, V>,
    retention_ms: i64,
    kind: Kind,
}

impl<K, V> Store<K, V> {
    /// Makes it a processor's window store. A row expires once one that starts `retention` later has
    /// been written; to write it then is to be late, which is counted.
    ///
    /// ```
    /// # use millpond_core::{*, processor::*};
    /// # let logins = Topology::new().stream(Topic::<String, String>::new("logins"));
    /// const RECENT: WindowStore<String, String> = Store::new("recent").windows(hours(1));
    /// logins
    ///     .process_values("bursts", RECENT, |user, place, recent, out| {
    ///         recent.put(user, out.timestamp(), &place)?;
    ///         out.forward(recent.fetch(user, out.timestamp() - 60_000..)?.count() as i64)
    ///     })
    ///     .to("logins-in-a-minute");
    /// ```
    pub const fn windows(self, retention: Duration) -> WindowStore<K, V> {
        WindowStore(self.retained(retention, Kind::Windows))
    }

    /// Like [`windows`](Self::windows), but a `put` adds a row beside any with its key and start.
    pub const fn windows_with_duplicates(self, retention: Duration) -> WindowStore<K, V> {
        WindowStore(self.retained(retention, Kind::Duplicates))
    }

    /// Makes it a processor's session store, whose rows expire as in [`windows`](Self::windows), by
    /// their ends.
    pub const fn sessions(self, retention: Duration) -> SessionStore<K, V> {
        SessionStore(self.retained(retention, Kind::Sessions))
    }

    const fn retained(self, retention: Duration, kind: Kind) -> Retained<K, V> {
        Retained { store: self, retention_ms: span_ms(retention), kind }
    }
}

/// The rows of a [`WindowStore`] in the task's partition, by key and then by start.
pub struct WindowValues<'a, K, V>(Open<'a, K, Windowed<K>, V>);

/// The rows of a [`SessionStore`] in the task's partition, by key and then by end.
pub struct SessionValues<'a, K, V>(Open<'a, K, Session<K>, V>);

impl<'a, K: 'static, V: 'static> WindowValues<'a, K, V> {
    /// The value of `key` in the window at `start`. Of duplicates, the last.
    pub fn get(&self, key: &K, start: i64) -> Result<Option<V>, Failure> {
        if self.0.store.format.kind != Kind::Duplicates {
            return self.0.get(key, start, |key| Slot::window(key, start, 0));
        }
        Ok(self.fetch(key, start..=start)?.next_back().transpose()?.map(|(_, value)| value))
    }

    /// Sets that value, or adds one more in a store with duplicates.
    pub fn put(&self, key: &K, start: i64, value: &V) -> Done {
        self.0.write(key, start, Some(value), |key, serial| Slot::window(key, start, serial))
    }

    /// Removes that value, with any duplicates.
    pub fn delete(&self, key: &K, start: i64) -> Done {
        self.fetch(key, start..=start)?.delete_all()
    }

    /// The windows of one key that have these starts.
    pub fn fetch(
        &self,
        key: &K,
        starts: impl RangeBounds<i64>,
    ) -> Result<Entries<'a, (Windowed<K>, V)>, Failure> {
        let starts = inclusive(starts);
        Ok(self.0.scan(self.0.bounds_of(key, &starts)?, move |slot| starts.contains(&slot.time)))
    }

    /// The same for a range of keys. It reads all windows of those keys.
    pub fn range(
        &self,
        keys: impl RangeBounds<K>,
        starts: impl RangeBounds<i64>,
    ) -> Result<Entries<'a, (Windowed<K>, V)>, Failure> {
        let starts = inclusive(starts);
        Ok(self.0.scan(self.0.bounds(keys)?, move |slot| starts.contains(&slot.time)))
    }

    /// The windows of the keys whose bytes start with `prefix`.
    pub fn prefix(&self, prefix: impl AsRef<[u8]>) -> Entries<'a, (Windowed<K>, V)> {
        self.0.scan(starting_with(&Slot::escaped(prefix.as_ref())), |_| true)
    }

    /// Every row.
    pub fn all(&self) -> Entries<'a, (Windowed<K>, V)> {
        self.prefix([])
    }

    /// Removes every row. [`Entries::delete_all`] removes those of any scan.
    pub fn clear(&self) -> Done {
        self.all().delete_all()
    }
}

impl<'a, K: 'static, V: 'static> SessionValues<'a, K, V> {
    /// The value of the session of `key` with exactly these bounds.
    pub fn get(&self, key: &K, start: i64, end: i64) -> Result<Option<V>, Failure> {
        self.0.get(key, end, |key| Slot::session(key, start, end))
    }

    /// Sets that value. It merges nothing.
    pub fn put(&self, key: &K, start: i64, end: i64, value: &V) -> Done {
        if !(0..=end).contains(&start) {
            return Err(Failure::invalid(format!("no session can run from {start} to {end}")));
        }
        self.0.write(key, end, Some(value), |key, _| Slot::session(key, start, end))
    }

    /// Removes that value.
    pub fn delete(&self, key: &K, start: i64, end: i64) -> Done {
        self.0.write(key, end, None, |key, _| Slot::session(key, start, end))
    }

    /// The sessions of one key that take in any of these times.
    pub fn fetch(
        &self,
        key: &K,
        times: impl RangeBounds<i64>,
    ) -> Result<Entries<'a, (Session<K>, V)>, Failure> {
        let times = inclusive(times);
        Ok(self.0.scan(self.0.bounds_of(key, &(*times.start()..=i64::MAX))?, overlapping(times)))
    }

    /// The same for a range of keys. It reads all sessions of those keys.
    pub fn range(
        &self,
        keys: impl RangeBounds<K>,
        times: impl RangeBounds<i64>,
    ) -> Result<Entries<'a, (Session<K>, V)>, Failure> {
        Ok(self.0.scan(self.0.bounds(keys)?, overlapping(inclusive(times))))
    }

    /// The sessions of the keys whose bytes start with `prefix`.
    pub fn prefix(&self, prefix: impl AsRef<[u8]>) -> Entries<'a, (Session<K>, V)> {
        self.0.scan(starting_with(&Slot::escaped(prefix.as_ref())), |_| true)
    }

    /// Every row.
    pub fn all(&self) -> Entries<'a, (Session<K>, V)> {
        self.prefix([])
    }

    /// Removes every row. [`Entries::delete_all`] removes those of any scan.
    pub fn clear(&self) -> Done {
        self.all().delete_all()
    }
}

/// `Key` is `K` with its window.
pub struct BoundWindows<K, Key, V> {
    rows: Arc<TypedStore<Key, V>>,
    keys: Arc<dyn Codec<K>>,
    format: WindowFormat,
}

struct Open<'a, K, Key, V> {
    access: &'a Access<'a>,
    store: &'a BoundWindows<K, Key, V>,
}

impl<'a, K: 'static, Key: 'static, V: 'static> Open<'a, K, Key, V> {
    fn get(
        &self,
        key: &K,
        time: i64,
        slot: impl FnOnce(&[u8]) -> Scratch,
    ) -> Result<Option<V>, Failure> {
        let BoundWindows { rows, keys, .. } = self.store;
        self.access.attempt(|cx| {
            let key = rows.bytes.encode_key(cx, &**keys, key)?;
            let Some(key) = key.filter(|_| time >= rows.bytes.kept_from(cx)) else {
                return Ok(None);
            };
            let (slot, partition) = (slot(&key), cx.partition);
            let row = rows.bytes.get(cx, &slot)?;
            row.map(|row| rows.decode_value(partition, &slot, row.value)).transpose()
        })
    }

    /// `slot` is also given the row's serial number.
    fn write(
        &self,
        key: &K,
        time: i64,
        value: Option<&V>,
        slot: impl FnOnce(&[u8], i32) -> Scratch,
    ) -> Done {
        let BoundWindows { rows, keys, format } = self.store;
        self.access.attempt(|cx| {
            let Some(key) = rows.bytes.encode_key(cx, &**keys, key)? else {
                cx.drop_null();
                return Ok(());
            };
            if value.is_some() {
                let (time, wall_ms) = (cx.check_time(time)?, cx.wall_ms);
                rows.bytes.timeline(cx).observe(time, wall_ms);
            }
            if time < rows.bytes.kept_from(cx) {
                value.inspect(|_| cx.count_late());
                return Ok(());
            }
            let serial =
                if format.kind == Kind::Duplicates { rows.bytes.next_serial(cx) } else { 0 };
            rows.put(cx, &slot(&key, serial), value, 0)
        })
    }

    fn bounds(&self, keys: impl RangeBounds<K>) -> Result<Bounds, Failure> {
        self.between((keys.start_bound(), keys.end_bound()), 0, i64::MAX)
    }

    fn bounds_of(&self, key: &K, times: &RangeInclusive<i64>) -> Result<Bounds, Failure> {
        let kept_from = self.store.rows.bytes.kept_from(&mut self.access.cx.borrow_mut());
        let (from, before) = (kept_from.max(*times.start()), times.end().saturating_add(1));
        self.between((Included(key), Included(key)), from, before)
    }

    fn between(&self, keys: (Bound<&K>, Bound<&K>), from: i64, to: i64) -> Result<Bounds, Failure> {
        self.access.attempt(|cx| {
            local_bounds(keys, |key, is_after| {
                let key = self.store.rows.bytes.encode_key(cx, &*self.store.keys, key)?;
                Ok(key.map(|key| Slot::bound(&key, if is_after { to } else { from }).to_vec()))
            })
        })
    }

    fn scan(
        &self,
        bounds: Bounds,
        wanted: impl Fn(Slot<'_>) -> bool + 'a,
    ) -> Entries<'a, (Key, V)> {
        let BoundWindows { rows, format, .. } = self.store;
        let kept_from = rows.bytes.kept_from(&mut self.access.cx.borrow_mut());
        Entries::new(
            (self.access, &rows.bytes),
            bounds,
            move |key, _| {
                format.split(key).is_some_and(|slot| slot.time >= kept_from && wanted(slot))
            },
            move |partition, key, value| rows.decode(partition, key, value),
        )
    }
}

impl<K: 'static, V: 'static> Retained<K, V> {
    fn bind<Key: 'static, C: Codec<Key>>(
        &self,
        binder: &mut Binder<'_, '_>,
        wrap: impl FnOnce(Arc<dyn Codec<K>>) -> C,
    ) -> Result<BoundWindows<K, Key, V>, TopologyError> {
        let Self { store, retention_ms, kind } = self;
        if *retention_ms == 0 {
            let message = format!("store `{}` needs a retention of at least 1 ms", store.name());
            return Err(binder.wiring.mistake(message));
        }
        let timing = Timing::new(Clock::Event, Purpose::Upkeep);
        let timing = timing.retaining(*retention_ms, retention_ms - 1);
        let format = WindowFormat { kind: *kind, order: Order::ByKey };
        let codecs = binder.wiring.bind_store(store)?;
        let shape = (Format::Windows(format), Some(timing));
        let rows = binder.add(store.name(), shape, codecs.wrap_key(wrap))?;
        Ok(BoundWindows { rows, keys: codecs.key, format })
    }
}

impl<K: 'static, V: 'static> Stores for WindowStore<K, V> {
    type Open<'a> = WindowValues<'a, K, V>;
    type Bound = BoundWindows<K, Windowed<K>, V>;

    fn declare(&self, uses: &mut Vec<StoreUse>) {
        uses.push(StoreUse::new(&self.0.store, true));
    }

    fn bind(&self, binder: &mut Binder<'_, '_>) -> Result<Self::Bound, TopologyError> {
        self.0.bind(binder, |key| LoggedWindowKey(WindowedKey(key)))
    }

    fn open<'a>(store: &'a Self::Bound, access: &'a Access<'a>) -> Self::Open<'a> {
        WindowValues(Open { access, store })
    }
}

impl<K: 'static, V: 'static> Stores for SessionStore<K, V> {
    type Open<'a> = SessionValues<'a, K, V>;
    type Bound = BoundWindows<K, Session<K>, V>;

    fn declare(&self, uses: &mut Vec<StoreUse>) {
        uses.push(StoreUse::new(&self.0.store, true));
    }

    fn bind(&self, binder: &mut Binder<'_, '_>) -> Result<Self::Bound, TopologyError> {
        self.0.bind(binder, SessionKey)
    }

    fn open<'a>(store: &'a Self::Bound, access: &'a Access<'a>) -> Self::Open<'a> {
        SessionValues(Open { access, store })
    }
}

impl<K, V> Clone for WindowStore<K, V> {
    fn clone(&self) -> Self {
        Self(Retained { store: self.0.store.clone(), ..self.0 })
    }
}

impl<K, V> Clone for SessionStore<K, V> {
    fn clone(&self) -> Self {
        Self(Retained { store: self.0.store.clone(), ..self.0 })
    }
}

fn overlapping(times: RangeInclusive<i64>) -> impl Fn(Slot<'_>) -> bool {
    move |slot| slot.session_start().max(*times.start()) <= slot.time.min(*times.end())
}

fn inclusive(times: impl RangeBounds<i64>) -> RangeInclusive<i64> {
    let end = |bound: Bound<&i64>, step, open| match bound {
        Included(&time) => time,
        Excluded(time) => time.saturating_add(step),
        Unbounded => open,
    };
    end(times.start_bound(), 1, 0)..=end(times.end_bound(), -1, i64::MAX)
}
