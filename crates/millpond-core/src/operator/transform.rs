use std::sync::Arc;

use super::{Next, Step, StepId};
use crate::error::Outcome;
use crate::task::Context;

/// Any stateless step with one output. The user's closure is inlined into `Logic`.
pub(crate) struct Transform<Logic, K2, V2> {
    pub(crate) step: StepId,
    pub(crate) logic: Arc<Logic>,
    pub(crate) next: Next<K2, V2>,
}

impl<Logic, K, V, K2, V2> Step<K, V> for Transform<Logic, K2, V2>
where
    Logic: Fn(&mut Context<'_>, K, V, &Next<K2, V2>) -> Outcome + Send + Sync,
{
    fn push(&self, cx: &mut Context<'_>, key: K, value: V) -> Outcome {
        cx.enter(self.step);
        (self.logic)(cx, key, value, &self.next)
    }
}
