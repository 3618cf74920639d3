use super::{Next, Observer, Update};
use crate::error::Outcome;
use crate::task::Context;

/// Copies a table's changed rows into a stream.
pub(crate) struct ToStream<K, V>(pub(crate) Next<K, Option<V>>);

impl<K: Clone, V: Clone> Observer<K, V> for ToStream<K, V> {
    fn changed(&self, cx: &mut Context<'_>, key: &K, update: Update<'_, V>) -> Outcome {
        self.0.push(cx, key.clone(), update.new.cloned())
    }
}
