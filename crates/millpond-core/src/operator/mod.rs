//! The steps that records pass through. They hold no state, so all tasks share one copy.

mod aggregate;
mod dedup;
mod derived;
mod expiry;
mod finals;
mod fork;
mod held;
mod hopping;
mod lookup;
mod regroup;
mod sessions;
mod sink;
mod sliding;
mod source;
mod split;
mod subscribers;
mod suppress;
mod table_source;
mod to_stream;
mod transform;

use std::sync::Arc;

pub(crate) use aggregate::{Add, Aggregate, Fold, Rows};
pub(crate) use dedup::Deduplicate;
pub(crate) use derived::{Filtered, Keep, Map, Mapped};
pub(crate) use expiry::{Sweep, expiry_sweep, quiet_sweep};
pub(crate) use finals::Finals;
pub(crate) use fork::{Fork, Forker};
pub(crate) use held::Held;
pub(crate) use hopping::HoppingWindows;
pub(crate) use lookup::{Found, Lookup, StoreLookup, View};
pub(crate) use regroup::{Delta, DeltaCodec, Regroup};
pub(crate) use sessions::{Merge, SessionWindows};
pub(crate) use sink::{NullKeys, RoutedSink, Sink};
pub(crate) use sliding::SlidingWindows;
pub(crate) use source::{Decode, Source};
pub(crate) use split::{Branch, FirstMatch};
pub(crate) use subscribers::{Observer, Observers, Subscriber, Subscribers, Update};
pub(crate) use suppress::Suppress;
pub(crate) use table_source::{ReadRow, RowReader, TableSource, Upsert};
pub(crate) use to_stream::ToStream;
pub(crate) use transform::Transform;

use crate::error::Outcome;
use crate::task::Context;

/// Tells which step is running, for the message about a panic or a hang.
pub(crate) type StepId = usize;

/// Takes the records of a stream.
pub(crate) trait Step<K, V>: Send + Sync {
    fn push(&self, cx: &mut Context<'_>, key: K, value: V) -> Outcome;
}

/// Whatever follows a step.
pub(crate) struct Next<K, V>(Arc<dyn Step<K, V>>);

impl<K: 'static, V: 'static> Next<K, V> {
    pub(crate) fn new(step: impl Step<K, V> + 'static) -> Self {
        Self(Arc::new(step))
    }

    /// Follows a step whose results nobody uses.
    pub(crate) fn nothing() -> Self {
        struct Discard;

        impl<K, V> Step<K, V> for Discard {
            fn push(&self, _: &mut Context<'_>, _: K, _: V) -> Outcome {
                Ok(())
            }
        }

        Self::new(Discard)
    }
}

impl<K, V> Next<K, V> {
    #[inline]
    pub(crate) fn push(&self, cx: &mut Context<'_>, key: K, value: V) -> Outcome {
        let caller = cx.running_step();
        self.0.push(cx, key, value)?;
        // The caller may run more of its user's code, such as an iterator.
        cx.enter(caller);
        Ok(())
    }
}

impl<K, V> Clone for Next<K, V> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}
