//! A global table among a processor's stores.

use super::access::Access;
use super::{Binder, Failure, Stores};
use crate::join::GlobalReader;
use crate::topology::graph::StoreUse;
use crate::{GlobalTable, TopologyError};

/// The rows of a [`GlobalTable`], from all partitions. Only its topic changes them.
pub struct GlobalValues<'a, K, V> {
    access: &'a Access<'a>,
    rows: &'a GlobalReader<K, V>,
}

impl<K: 'static, V: 'static> GlobalValues<'_, K, V> {
    /// The value of `key`.
    pub fn get(&self, key: &K) -> Result<Option<V>, Failure> {
        self.access.attempt(|cx| Ok(self.rows.get(cx, key)?.flatten()))
    }
}

impl<K: 'static, V: 'static> Stores for GlobalTable<K, V> {
    type Open<'a> = GlobalValues<'a, K, V>;
    type Bound = GlobalReader<K, V>;

    fn declare(&self, _: &mut Vec<StoreUse>) {}

    fn bind(&self, binder: &mut Binder<'_, '_>) -> Result<Self::Bound, TopologyError> {
        GlobalTable::bind(self, binder.wiring)
    }

    fn open<'a>(rows: &'a Self::Bound, access: &'a Access<'a>) -> Self::Open<'a> {
        GlobalValues { access, rows }
    }
}
