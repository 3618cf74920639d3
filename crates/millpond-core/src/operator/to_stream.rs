use super::{Next, Observer};
use crate::error::Outcome;
use crate::task::Context;

/// Copies a table's changed rows into a stream.
pub(crate) struct ToStream<K, V>(pub(crate) Next<K, Option<V>>);

impl<K: Clone, V: Clone> Observer<K, V> for ToStream<K, V> {
    fn changed(&self, cx: &mut Context<'_>, key: &K, value: Option<&V>) -> Outcome {
        self.0.push(cx, key.clone(), value.cloned())
    }
}
