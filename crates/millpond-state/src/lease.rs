//! Keeps two users of one store's files from overlapping.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::{Condvar, Mutex};

use crate::{Error, Result, StoreId};

#[derive(Default)]
pub(crate) struct Leases {
    held: Mutex<BTreeMap<StoreId, Holder>>,
    released: Condvar,
}

enum Holder {
    /// A store that its owner may keep for ever.
    Owner,
    /// Work that is running now, and will end by itself.
    Work,
}

impl Leases {
    /// Takes the lease on `id`, waiting for any work that outlived the last store.
    pub(crate) fn acquire(self: &Arc<Self>, id: &StoreId) -> Result<Lease> {
        id.validate()?;
        let mut held = self.held.lock();
        while let Some(holder) = held.get(id) {
            match holder {
                Holder::Owner => return Err(Error::InUse { store: id.clone() }),
                Holder::Work => self.released.wait(&mut held),
            }
        }
        held.insert(id.clone(), Holder::Work);
        Ok(Lease { leases: Arc::clone(self), id: id.clone() })
    }
}

/// The sole right to a store's files.
pub(crate) struct Lease {
    leases: Arc<Leases>,
    id: StoreId,
}

impl Lease {
    pub(crate) fn id(&self) -> &StoreId {
        &self.id
    }

    /// From now on others are refused, since waiting might never end.
    pub(crate) fn pass_to_owner(&self) {
        self.leases.held.lock().insert(self.id.clone(), Holder::Owner);
        self.leases.released.notify_all();
    }

    /// From now on others wait for the lease to be dropped.
    pub(crate) fn pass_to_work(&self) {
        self.leases.held.lock().insert(self.id.clone(), Holder::Work);
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.leases.held.lock().remove(&self.id);
        self.leases.released.notify_all();
    }
}
