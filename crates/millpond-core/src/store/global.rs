//! Stores that hold every partition of a topic, and that all of an instance's tasks read.
//!
//! A row is under `00 key`. How far each partition has been applied is under `01 partition`, so that
//! it reaches the disk together with the rows.

use std::fmt;
use std::sync::Arc;

use millpond_batch::{Batch, Record};
use millpond_state::{Residence, Store, StoreId};
use parking_lot::RwLock;

use super::Scratch;
use super::format::{BY_KEY, BY_TIME, time_at};
use super::restore::{blame_panic, for_each_record};
use crate::error::{Outcome, state_error};
use crate::{ErrorPolicy, RecordId};

pub(crate) const MAX_KEY_BYTES: usize = millpond_state::MAX_KEY_BYTES - 1;

/// An instance's copy of each of the plan's global stores, while it is open.
///
/// A worker locks them for a stride of records, and their follower for a batch.
pub type Globals = Arc<[RwLock<Option<Store>>]>;

/// Changes the rows for one record.
pub(crate) type Apply = dyn Fn(&mut Rows<'_>, &Record<'_>, &RecordId) -> Outcome + Send + Sync;

/// A global table or store.
pub struct GlobalPlan {
    /// The name that the user gave it.
    pub name: String,
    /// The topic that it follows.
    pub topic: Arc<str>,
    /// Whether it spills to disk.
    pub residence: Residence,
    pub(crate) apply: Box<Apply>,
}

pub(crate) struct Rows<'a>(&'a mut Store);

impl Rows<'_> {
    pub(crate) fn set(&mut self, key: &[u8], value: Option<&[u8]>) -> Outcome {
        let key = Scratch::of([&[BY_KEY], key]);
        match value {
            Some(value) => self.0.put(&key, value),
            None => self.0.delete(&key),
        }
        .map_err(state_error)
    }
}

impl GlobalPlan {
    /// Names its one copy.
    pub fn id(&self) -> StoreId {
        StoreId::new(&self.name, 0)
    }

    /// The next offset that a copy needs of a partition, if it has had any.
    pub fn position(store: &mut Store, partition: i32) -> Outcome<Option<i64>> {
        Ok(store.get(&position_key(partition)).map_err(state_error)?.and_then(time_at))
    }

    /// Applies the records from `from` on, and notes that the partition has been read up to `next`.
    ///
    /// Returns how many records it skipped.
    pub fn apply(
        &self,
        store: &mut Store,
        batches: &[Batch],
        (from, next): (&RecordId, i64),
        policy: ErrorPolicy,
    ) -> Outcome<u64> {
        let mut skipped = 0;
        for batch in batches {
            skipped += for_each_record(batch, (from, next), policy, |record, id| {
                blame_panic(&self.name, id, || (self.apply)(&mut Rows(store), record, id))
            })?;
        }
        store.put(&position_key(from.partition), &next.to_be_bytes()).map_err(state_error)?;
        Ok(skipped)
    }
}

/// The value of a key, in a copy that has been sealed since it was last written.
pub(crate) fn read(store: &Store, key: &[u8]) -> Outcome<Option<Scratch>> {
    let mut value = Scratch::new();
    let is_found = store.read(&Scratch::of([&[BY_KEY], key]), &mut value).map_err(state_error)?;
    Ok(is_found.then_some(value))
}

fn position_key(partition: i32) -> Scratch {
    Scratch::of([&[BY_TIME], &partition.to_be_bytes()])
}

impl fmt::Debug for GlobalPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("GlobalPlan").field(&self.name).finish()
    }
}
