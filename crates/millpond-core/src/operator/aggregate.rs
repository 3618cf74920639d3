use std::sync::Arc;

use millpond_codec::Codec;

use super::Step;
use crate::error::Outcome;
use crate::store::TableStore;
use crate::task::Context;

/// Folds each record into its key's row: `count`, `reduce` and `aggregate`.
pub(crate) struct Aggregate<K, V, A, Fold> {
    /// Only asked which values are absent.
    pub(crate) values: Arc<dyn Codec<V>>,
    pub(crate) table: Arc<TableStore<K, A>>,
    pub(crate) fold: Arc<Fold>,
}

impl<K: Send + 'static, V: 'static, A: Send + 'static, Fold> Step<K, V> for Aggregate<K, V, A, Fold>
where
    Fold: Fn(&mut Option<A>, V) + Send + Sync,
{
    fn push(&self, cx: &mut Context<'_>, key: K, value: V) -> Outcome {
        if self.values.is_absent(&value) {
            cx.drop_null();
            return Ok(());
        }
        self.table.update(cx, key, |total| (self.fold)(total, value))
    }
}
