use std::sync::Arc;

use super::{Next, Step, StepId};
use crate::error::Outcome;
use crate::task::Context;

type Predicate<K, V> = dyn Fn(&K, &V) -> bool + Send + Sync;

/// Gives each record to the first branch that accepts it.
pub(crate) struct FirstMatch<K, V>(pub(crate) Vec<Branch<K, V>>);

pub(crate) struct Branch<K, V> {
    pub(crate) step: StepId,
    pub(crate) accepts: Arc<Predicate<K, V>>,
    pub(crate) next: Next<K, V>,
}

impl<K, V> Step<K, V> for FirstMatch<K, V> {
    fn push(&self, cx: &mut Context<'_>, key: K, value: V) -> Outcome {
        for branch in &self.0 {
            cx.enter(branch.step);
            if (branch.accepts)(&key, &value) {
                return branch.next.push(cx, key, value);
            }
        }
        Ok(())
    }
}

impl<K, V> Clone for Branch<K, V> {
    fn clone(&self) -> Self {
        Self { step: self.step, accepts: Arc::clone(&self.accepts), next: self.next.clone() }
    }
}
