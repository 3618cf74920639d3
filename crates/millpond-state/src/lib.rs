//! Stores of bytes that spill to disk, within one memory budget.
//!
//! A [`Store`] is a hash write buffer over an ordered [`Tree`]. Its owner works in epochs: it
//! writes, calls [`Store::seal`], makes the epoch durable somewhere else (a changelog), and calls
//! [`Store::commit`] with a [`Marker`] that says how far that log now goes. A buffer that is large
//! or old is frozen at a seal, and after the commit it is ingested into the tree together with the
//! marker, as one atomic run.
//!
//! So **the disk only ever holds committed state, and says how far it goes**. There is no
//! write-ahead log, and one way to recover: open the store, and replay the log from its marker.
//!
//! ```
//! use std::sync::Arc;
//! use millpond_state::{
//!     Budget, DiskEngine, Marker, Residence, StateDir, Storage, StoreId, ThreadPool,
//! };
//!
//! # let path = tempfile::tempdir()?;
//! let budget = Budget::new(176 << 20);
//! let engine = DiskEngine::new(StateDir::lock(&path)?, budget.cache_bytes());
//! let storage = Storage::new(Arc::new(engine), Arc::new(ThreadPool::new(1)?), budget.buffer_bytes());
//!
//! let id = StoreId::new("counts", 0);
//! let marker = Marker { log_id: 7, next_offset: 1, leader_epoch: 0, current_at_ms: 0 };
//! let mut store = storage.open(&id, Residence::Disk)?;
//! store.put(b"heron", b"1")?;
//! store.seal(0);
//! store.commit(marker)?;
//! pollster::block_on(store.close())?;
//!
//! let mut store = storage.open(&id, Residence::Disk)?;
//! assert_eq!(store.marker(), Some(marker));
//! assert_eq!(store.get(b"heron")?, Some(&b"1"[..]));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Rows can also die of age: see [`Storage::open_expiring`].
//!
//! Time is an argument, and threads and files sit behind [`Executor`] and [`Engine`]. With
//! deterministic ones, such as [`Inline`] and [`MemoryEngine`], the same calls have the same results.

mod backing;
mod budget;
mod buffer;
mod checked_file;
mod dir;
mod direction;
mod engine;
mod error;
mod executor;
mod expiry;
mod id;
mod key;
mod lease;
mod ledger;
mod marker;
mod scan;
mod size;
mod spill;
mod storage;
mod store;

pub use budget::Budget;
pub use buffer::PREFETCH_KEYS;
pub use dir::StateDir;
pub use engine::{Backlog, Change, DiskEngine, Engine, Entries, KeyRange, MemoryEngine, Tree};
pub use error::{Error, Result};
pub use executor::{Executor, Inline, Job, ThreadPool};
pub use expiry::{Expiry, TimeOf};
pub use id::StoreId;
pub use marker::Marker;
pub use scan::Scan;
pub use size::Size;
pub use storage::{Residence, Storage};
pub use store::{MAX_KEY_BYTES, MAX_VALUE_BYTES, Store};
