//! Typed stores over the byte stores of `millpond-state`, and their changelogs.

mod cache;
mod format;
mod table;

use std::any::Any;

pub(crate) use format::progress;
pub use format::{is_current, restore, unlogged_marker};
pub(crate) use table::TableStore;

use crate::error::Outcome;
use crate::task::Context;

/// A store's decoded rows, whose type only its [`Flush`] knows.
pub(crate) type AnyCache = Box<dyn Any + Send>;

/// What a task needs of a typed store.
pub(crate) trait Flush: Any + Send + Sync {
    fn new_cache(&self) -> AnyCache;

    /// Sends the changed rows to the byte store, to the changelog and downstream, and forgets them.
    fn flush(&self, cx: &mut Context<'_>) -> Outcome;
}
