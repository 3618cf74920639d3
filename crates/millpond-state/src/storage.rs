//! All the stores of a process, under one budget.

use std::fmt;
use std::sync::Arc;

use crate::backing::Backing;
use crate::lease::Leases;
use crate::ledger::Ledger;
use crate::spill::LeasedTree;
use crate::store::Below;
use crate::{Engine, Executor, Expiry, Result, Store, StoreId, TimeOf, Tree};

/// Where a store keeps its contents.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Residence {
    /// In a write buffer that spills to the engine.
    Disk,
    /// In memory only. It always opens empty, and refuses writes once such stores fill the budget.
    Memory,
}

/// Opens stores, and shares memory and background threads among them. Clones share everything.
///
/// Writes never block. To stay within the budget, an owner waits for [`room`](Self::room) between
/// batches of work, and ends its epoch early when asked by [`wants_seal`](Self::wants_seal).
///
/// ```
/// # use std::sync::Arc;
/// # use millpond_state::*;
/// let storage = Storage::new(Arc::new(MemoryEngine::new()), Arc::new(Inline), 1 << 20);
/// let mut store = storage.open(&StoreId::new("squares", 0), Residence::Disk)?;
/// for n in 0..100_000_i64 {
///     store.put(&n.to_be_bytes(), &(n * n).to_be_bytes())?;
///     if n % 1000 == 0 && storage.wants_seal() {
///         store.seal(0);
///         store.commit(Marker { log_id: 1, next_offset: n + 1, leader_epoch: 0, current_at_ms: 0 })?;
///         pollster::block_on(storage.room());
///     }
/// }
/// assert!(storage.buffered_bytes() <= 1 << 20);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
pub struct Storage {
    engine: Arc<dyn Engine>,
    executor: Arc<dyn Executor>,
    ledger: Arc<Ledger>,
    leases: Arc<Leases>,
}

impl Storage {
    /// Keeps stores in `engine`, with `buffer_bytes` of memory for all their write buffers.
    pub fn new(engine: Arc<dyn Engine>, executor: Arc<dyn Executor>, buffer_bytes: usize) -> Self {
        let ledger = Arc::new(Ledger::new(buffer_bytes));
        Self { engine, executor, ledger, leases: Arc::default() }
    }

    /// Opens a store. One that is damaged is wiped, with a warning, and opens empty.
    ///
    /// This blocks on files, and on any job still running for a dropped store of the same id.
    /// It fails if the store is open, or was written by a newer release.
    pub fn open(&self, id: &StoreId, residence: Residence) -> Result<Store> {
        self.open_with(id, residence, None)
    }

    /// Like [`open`](Self::open), for a store whose rows are dropped once
    /// [`Store::expire_before`] has passed their time.
    ///
    /// ```
    /// # use std::sync::Arc;
    /// # use millpond_state::*;
    /// # let storage = Storage::new(Arc::new(MemoryEngine::new()), Arc::new(Inline), 1 << 20);
    /// fn seen_at(change: Change<'_>) -> i64 {
    ///     let time = change.value.and_then(<[u8]>::first_chunk);
    ///     time.copied().map_or(i64::MAX, i64::from_be_bytes)
    /// }
    /// let mut store = storage.open_expiring(&StoreId::new("seen", 0), Residence::Disk, seen_at)?;
    /// store.put(b"coot", &10_i64.to_be_bytes())?;
    /// store.put(b"heron", &20_i64.to_be_bytes())?;
    /// store.expire_before(20);
    /// assert_eq!((store.size().entries, store.size().expired), (1, 1));
    /// # Ok::<(), Error>(())
    /// ```
    pub fn open_expiring(
        &self,
        id: &StoreId,
        residence: Residence,
        time_of: TimeOf,
    ) -> Result<Store> {
        self.open_with(id, residence, Some(Expiry::new(time_of)))
    }

    /// Deletes whatever the engine has of a store that is not open. It blocks as `open` does.
    pub fn wipe(&self, id: &StoreId) -> Result<()> {
        let _lease = self.leases.acquire(id)?;
        self.engine.wipe(id)
    }

    /// The stores that the engine has, open or not, in order.
    pub fn list(&self) -> Result<Vec<StoreId>> {
        let mut ids = self.engine.list()?;
        ids.sort_unstable();
        Ok(ids)
    }

    /// Whether writers may go on. They may not while the budget is full and a frozen buffer will
    /// free some of it. That buffer may be waiting for its commit, so keep committing meanwhile.
    pub fn has_room(&self) -> bool {
        self.ledger.has_room()
    }

    /// Waits until [`has_room`](Self::has_room) is true. It needs no particular runtime.
    pub async fn room(&self) {
        self.ledger.room().await;
    }

    /// Whether some buffer ought to spill, so that owners should seal their stores, even idle ones.
    pub fn wants_seal(&self) -> bool {
        self.ledger.wants_seal()
    }

    /// The memory that write buffers hold now, frozen ones and in-memory stores included.
    pub fn buffered_bytes(&self) -> usize {
        self.ledger.used_bytes()
    }

    fn open_with(
        &self,
        id: &StoreId,
        residence: Residence,
        expiry: Option<Expiry>,
    ) -> Result<Store> {
        let lease = self.leases.acquire(id)?;
        let below = match residence {
            Residence::Disk => {
                let tree = self.open_tree(id)?;
                if let Some(expiry) = expiry {
                    tree.expire(expiry);
                }
                Below::Disk(Backing::new(LeasedTree { tree, lease }, Arc::clone(&self.executor)))
            }
            Residence::Memory => {
                lease.pass_to_owner();
                Below::Nothing { _lease: lease }
            }
        };
        let buffer = self.ledger.new_buffer(expiry.unwrap_or(Expiry::NONE).time_of);
        Ok(Store::new(id.clone(), buffer, self.ledger.open_account(residence), below, expiry))
    }

    fn open_tree(&self, id: &StoreId) -> Result<Box<dyn Tree>> {
        match self.engine.open(id) {
            Err(error) if error.is_damage() => {
                tracing::warn!(store = %id, %error, "wiping a damaged store");
                self.engine.wipe(id)?;
                self.engine.open(id)
            }
            opened => opened,
        }
    }
}

impl fmt::Debug for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Storage")
            .field("buffered_bytes", &self.buffered_bytes())
            .finish_non_exhaustive()
    }
}
