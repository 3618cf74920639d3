//! The seam between stores and whatever keeps their spilled contents.

mod disk;
mod memory;

use std::ops::Bound;

pub use self::disk::DiskEngine;
pub use self::memory::MemoryEngine;
use crate::{Expiry, Marker, Result, Size, StoreId};

/// The lower and upper bounds of some keys.
pub type KeyRange<'a> = (Bound<&'a [u8]>, Bound<&'a [u8]>);

/// Keys and their values, in the order of a scan.
pub type Entries<'a> = Box<dyn Iterator<Item = Result<(Vec<u8>, Vec<u8>)>> + Send + 'a>;

/// A write to one key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Change<'a> {
    /// The key, of at most [`MAX_KEY_BYTES`](crate::MAX_KEY_BYTES).
    pub key: &'a [u8],
    /// Its new value, or `None` to delete it.
    pub value: Option<&'a [u8]>,
}

/// Keeps a [`Tree`] for each store partition.
///
/// [`Storage`](crate::Storage) never opens or wipes a tree that is open.
pub trait Engine: Send + Sync {
    /// Opens a tree, creating it if need be. It reports damage, and leaves wiping to the caller.
    fn open(&self, id: &StoreId) -> Result<Box<dyn Tree>>;

    /// Deletes a tree, if it exists.
    fn wipe(&self, id: &StoreId) -> Result<()>;

    /// The trees that exist, in any order.
    fn list(&self) -> Result<Vec<StoreId>>;
}

/// A durable ordered map that is written in whole runs.
///
/// Reads, one ingestion and one compaction may all run at once.
pub trait Tree: Send + Sync {
    /// The marker of the last run ingested. Only an empty tree has none.
    fn marker(&self) -> Option<Marker>;

    /// Says whether `key` has a value, and appends that to `value`.
    fn get(&self, key: &[u8], value: &mut Vec<u8>) -> Result<bool>;

    /// The entries in `range`, whose start is not after its end. They may or may not reflect what
    /// is ingested meanwhile.
    fn scan(&self, range: KeyRange<'_>) -> Entries<'_>;

    /// Like [`scan`](Self::scan), from the last key to the first.
    fn scan_back(&self, range: KeyRange<'_>) -> Entries<'_>;

    /// Lets the tree drop what `expiry` covers, which may add to its [`backlog`](Self::backlog).
    /// From one call to the next only the horizon changes, and it rises. This must not block.
    fn expire(&self, expiry: Expiry);

    /// What the tree holds, and how many rows it has dropped since it opened. This must not block.
    fn size(&self) -> Size;

    /// Durably applies `changes`, whose keys strictly ascend, and `marker`: all, or none.
    fn ingest(&self, changes: &mut dyn Iterator<Item = Change<'_>>, marker: Marker) -> Result<()>;

    /// Makes every later [`Engine::open`] of this tree report damage, until it is wiped.
    fn condemn(&self);

    /// How much the tree needs [`compact`](Self::compact). This must not block.
    fn backlog(&self) -> Backlog {
        Backlog::None
    }

    /// Does one step of compaction. Enough steps must clear the backlog.
    fn compact(&self) -> Result<()> {
        Ok(())
    }

    /// Makes compaction return early from now on, because the tree is about to be closed.
    fn cancel_compaction(&self) {}
}

/// How far a tree's compaction is behind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backlog {
    /// There is nothing to do.
    None,
    /// The tree should be compacted.
    Due,
    /// Nothing more should be ingested until it has been.
    Critical,
}
