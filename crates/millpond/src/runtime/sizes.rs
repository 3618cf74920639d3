//! The sizes of the stores that this instance has, as their holders last saw them.

use std::collections::BTreeMap;

use millpond_core::store::StoreSize;
use millpond_state::StoreId;
use parking_lot::Mutex;

#[derive(Default)]
pub(crate) struct Sizes(Mutex<BTreeMap<StoreId, StoreSize>>);

impl Sizes {
    /// Replaces a partition's sizes, and adds to its counts.
    pub(super) fn note(&self, store: StoreId, size: StoreSize) {
        let mut sizes = self.0.lock();
        let known = sizes.entry(store).or_default();
        *known = known.counts();
        *known += size;
    }

    pub(crate) fn by_partition(&self) -> BTreeMap<(String, i32), StoreSize> {
        self.0.lock().iter().map(|(id, &size)| ((id.name.clone(), id.partition), size)).collect()
    }
}
