//! Windows that exist wherever their contents change: one that ends at each record, and one that
//! starts just after it, if a later record falls in that. The order of updates is Java's.

use std::sync::Arc;

use millpond_codec::{Codec, Windowed};

use super::{Add, Fold, StepId};
use crate::error::Outcome;
use crate::store::{End, Scratch, Slot, Span, TypedStore, Write};
use crate::task::Context;

pub(crate) struct SlidingWindows<K, A> {
    pub(crate) rows: Arc<TypedStore<Windowed<K>, A>>,
    pub(crate) keys: Arc<dyn Codec<K>>,
    /// A window takes in both its start and the time this much later.
    pub(crate) difference: i64,
}

/// One record on its way into its windows.
struct Visit<'a, 'cx, K, A> {
    windows: &'a SlidingWindows<K, A>,
    cx: &'a mut Context<'cx>,
    key: Windowed<K>,
    key_bytes: &'a [u8],
    time: i64,
    open_from: i64,
    add: Add<'a, A>,
}

impl<K: 'static, A: 'static> Fold<K, A> for SlidingWindows<K, A> {
    fn step(&self) -> StepId {
        self.rows.step
    }

    fn fold(&self, cx: &mut Context<'_>, key: K, add: Add<'_, A>) -> Outcome<Option<K>> {
        let (store, difference) = (&self.rows.bytes, self.difference);
        let Some(key_bytes) = store.encode_key(cx, &*self.keys, &key)? else {
            cx.drop_null();
            return Ok(None);
        };
        let time = store.observe(cx)?;
        let open_from = store.open_from(cx);
        if time < open_from {
            return Ok(Some(key));
        }
        // Newest first, and as far as the first that ends before the record.
        let is_last = |span: &Span| span.time + difference < time;
        let starts = time - 2 * difference..time + 2;
        let known = store.spans(cx, &key_bytes, starts, End::Latest, is_last)?;
        let key = Windowed::new(key, 0);
        let mut visit =
            Visit { windows: self, cx, key, key_bytes: &key_bytes, time, open_from, add };
        if time >= difference { visit.enter(&known) } else { visit.enter_early(&known) }?;
        Ok(((time - difference).max(0) < open_from).then_some(visit.key.key))
    }
}

impl<K: 'static, A: 'static> Visit<'_, '_, K, A> {
    fn enter(&mut self, known: &[Span]) -> Outcome {
        let (time, own_start) = (self.time, self.time - self.windows.difference);
        let (mut own, mut earlier) = (None, None);
        for window in known.iter().filter(|window| window.time <= time) {
            if window.time >= own_start {
                self.add_to(window.time, Some(window))?;
            }
            if window.time == own_start && window.timestamp >= time {
                return Ok(());
            } else if window.time == own_start {
                own = Some(window);
            } else if window.time < own_start {
                earlier = Some(window);
            }
        }
        self.follow(known)?;
        if own.is_none() {
            let overlapping = earlier.filter(|window| window.timestamp >= own_start);
            let value = overlapping.map(|window| &window.value[..]);
            self.write(own_start, value, None, time, true)?;
        }
        let later = known.iter().find(|window| (own_start + 1..=time).contains(&window.time));
        self.precede(later, known)
    }

    /// One window from zero stands in for all that would start before it.
    fn enter_early(&mut self, known: &[Span]) -> Outcome {
        let time = self.time;
        let first = known.last().filter(|window| window.time == 0);
        let mut later = first;
        for window in known.iter().rev().filter(|window| (1..=time).contains(&window.time)) {
            later = Some(window);
            self.add_to(window.time, Some(window))?;
        }
        self.precede(later, known)?;
        self.follow(known)?;
        self.add_to(0, first)
    }

    /// Makes the window that starts just after the previous record, if this one falls in it.
    fn follow(&mut self, known: &[Span]) -> Outcome {
        // A late record has no window that ends at it, so any window may be the one to show it.
        let earlier = known.iter().map(|window| window.timestamp).filter(|&last| last < self.time);
        let Some(start) = earlier.max().map(|previous| previous + 1) else { return Ok(()) };
        let is_new = known.iter().all(|window| window.time != start);
        // The one that ends at this record is made anyway.
        if is_new && start > self.time - self.windows.difference {
            self.add_to(start, None)?;
        }
        Ok(())
    }

    /// Makes the window that starts just after this record, if `later` shows that it has others.
    fn precede(&mut self, later: Option<&Span>, known: &[Span]) -> Outcome {
        let start = self.time + 1;
        let is_new = known.first().is_none_or(|window| window.time != start);
        match later.filter(|window| is_new && window.timestamp >= start) {
            Some(later) => self.write(start, Some(&later.value), None, later.timestamp, false),
            None => Ok(()),
        }
    }

    fn add_to(&mut self, start: i64, window: Option<&Span>) -> Outcome {
        let timestamp = window.map_or(self.time, |window| window.timestamp.max(self.time));
        let old = window.map(|window| &window.value[..]);
        self.write(start, old, old, timestamp, true)
    }

    /// Gives the window at `start`, which held `old`, the value `from`, with or without the record.
    fn write(
        &mut self,
        start: i64,
        from: Option<&[u8]>,
        old: Option<&[u8]>,
        timestamp: i64,
        with_record: bool,
    ) -> Outcome {
        if start < self.open_from {
            return Ok(());
        }
        let (rows, slot) = (&self.windows.rows, Slot::window(self.key_bytes, start, 0));
        let total = rows.changed(self.cx, &slot, from, |total| {
            if with_record {
                (self.add)(total, false);
            }
        })?;
        let value = rows.encode_value(self.cx, total.as_ref())?;
        self.key.start = start;
        let write = Write::new(&slot, Scratch::slice(&value), timestamp);
        rows.update(self.cx, (&self.key, total.as_ref()), &write, old)
    }
}
