//! The steps that records pass through. They hold no state, so all tasks share one copy.

mod aggregate;
mod fork;
mod sink;
mod source;
mod split;
mod to_stream;
mod transform;

use std::sync::Arc;

pub(crate) use aggregate::Aggregate;
pub(crate) use fork::{Fork, Forker};
pub(crate) use sink::{NullKeys, RoutedSink, Sink};
pub(crate) use source::{Decode, Source};
pub(crate) use split::{Branch, FirstMatch};
pub(crate) use to_stream::ToStream;
pub(crate) use transform::Transform;

use crate::Emit;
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

/// Borrows the changed rows of a table. `None` is a deletion.
pub(crate) trait Observer<K, V>: Send + Sync {
    fn changed(&self, cx: &mut Context<'_>, key: &K, value: Option<&V>) -> Outcome;
}

/// Whatever follows a table, with the updates that it wants.
pub(crate) struct Subscriber<K, V> {
    pub(crate) emit: Emit,
    pub(crate) observer: Arc<dyn Observer<K, V>>,
}

impl<K, V> Clone for Subscriber<K, V> {
    fn clone(&self) -> Self {
        Self { emit: self.emit, observer: Arc::clone(&self.observer) }
    }
}
