//! Typed stores over the byte stores of `millpond-state`, and their changelogs.
//!
//! | Layer | Adds |
//! |---|---|
//! | `format`, with `windows`, `ranked` and `versions` | Where a changelog's record goes in the byte store |
//! | `shelf`, with `queue` and `trim` | What one task keeps beside the bytes |
//! | `logged` | The changelog, merged writes, and the store's clock |
//! | `typed` | Codecs, and the steps that follow |
//! | `table`, or else `written` | A table whose rows stay decoded for an epoch, or are written at once |

mod cache;
mod cursor;
mod format;
pub(crate) mod global;
mod inherit;
mod lifetime;
mod logged;
mod queue;
mod ranked;
mod restore;
mod scratch;
mod shelf;
mod size;
mod table;
mod trim;
mod typed;
pub(crate) mod versions;
mod windows;
mod written;

use std::any::Any;
use std::ops::Bound::{Excluded, Included, Unbounded};

pub(crate) use cursor::{Bounds, Cursor, starting_with};
pub(crate) use format::{Format, Row, Write};
pub use global::{GlobalPlan, Globals};
pub(crate) use inherit::inherit_clock;
pub(crate) use lifetime::Lifetime;
pub(crate) use logged::{Front, LoggedStore, Staging};
use millpond_state::{Scan, Store};
pub(crate) use ranked::Rank;
pub use restore::is_current;
pub(crate) use restore::progress;
pub(crate) use scratch::Scratch;
pub(crate) use shelf::Shelf;
pub use size::StoreSize;
pub(crate) use table::CachedTable;
pub(crate) use typed::TypedStore;
pub(crate) use windows::{End, Kind, LoggedWindowKey, Order, Slot, Span, WindowFormat};
pub(crate) use written::WrittenTable;

use crate::error::Outcome;
use crate::task::Context;

/// A store's decoded rows, whose type only its [`Flush`] knows.
pub(crate) type AnyCache = Box<dyn Any + Send>;

/// What a task needs of a table.
pub(crate) trait Flush: Send + Sync {
    fn new_cache(&self) -> Option<AnyCache>;

    /// Sends the changed rows to the byte store, to the changelog and downstream, and forgets them.
    fn flush(&self, cx: &mut Context<'_>) -> Outcome;
}

/// Every row, under its local key.
pub(crate) fn scan_all(store: &mut Store, format: Format) -> Scan<'_> {
    let (start, end) = format.bounds();
    store.scan((Included(start), end.map_or(Unbounded, Excluded)))
}
