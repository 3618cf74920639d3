use super::{Next, Step};
use crate::error::Outcome;
use crate::task::Context;

/// Makes a [`Fork`] where the `Clone` bounds that it needs are out of sight.
pub(crate) type Forker<K, V> = fn(Vec<Next<K, V>>) -> Next<K, V>;

/// Gives each record to every branch. The last one gets the original.
pub(crate) struct Fork<K, V>(pub(crate) Vec<Next<K, V>>);

impl<K: Clone, V: Clone> Step<K, V> for Fork<K, V> {
    fn push(&self, cx: &mut Context<'_>, key: K, value: V) -> Outcome {
        let Some((last, others)) = self.0.split_last() else { return Ok(()) };
        for branch in others {
            branch.push(cx, key.clone(), value.clone())?;
        }
        last.push(cx, key, value)
    }
}
