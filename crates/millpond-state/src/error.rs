//! What can go wrong, and what to do about it.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::{MAX_KEY_BYTES, MAX_VALUE_BYTES, StoreId};

/// The result of an operation on state.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure of a store or of the state directory. Each message includes its cause.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Someone else holds the state directory.
    #[error(
        "the state directory {path} is in use by another instance; \
         stop that instance, or give each one a state directory of its own"
    )]
    Locked {
        /// The state directory.
        path: PathBuf,
    },

    /// The files cannot be trusted. The store is wiped when it is next opened.
    #[error(
        "the state in {path} is damaged ({reason}); reopening the store wipes it for a restore"
    )]
    Damaged {
        /// Where the damage is.
        path: PathBuf,
        /// What was found.
        reason: String,
    },

    /// A later release wrote these files. They are left as they are.
    #[error(
        "{path} has format version {found}, but this release reads up to {supported}; \
         run the newer release, or delete the state directory to have it restored"
    )]
    NewerFormat {
        /// The file or store.
        path: PathBuf,
        /// Its version.
        found: u32,
        /// The latest version that this release knows.
        supported: u32,
    },

    /// The operating system refused an operation.
    #[error("cannot {action} {path}: {cause}; {}", remedy(cause))]
    Io {
        /// What was tried, as a verb.
        action: &'static str,
        /// What it was tried on.
        path: PathBuf,
        /// The system's answer.
        cause: Arc<io::Error>,
    },

    /// A store's name is not safe as a directory's name.
    #[error(
        "{name:?} cannot name a store; use 1 to 249 ASCII letters, digits, '.', '_' or '-', \
         other than \".\" and \"..\""
    )]
    InvalidName {
        /// The name.
        name: String,
    },

    /// A store that is open was to be opened or wiped.
    #[error("store {store} is open; close or abandon it first")]
    InUse {
        /// The store.
        store: StoreId,
    },

    /// A key is longer than [`MAX_KEY_BYTES`].
    #[error(
        "a key of {bytes} bytes is too long for store {store}; \
         shorten or hash it to at most {MAX_KEY_BYTES}"
    )]
    KeyTooLong {
        /// The store.
        store: StoreId,
        /// The key's length.
        bytes: usize,
    },

    /// A value is longer than [`MAX_VALUE_BYTES`].
    #[error(
        "a value of {bytes} bytes is too long for store {store}; \
         split it into parts of at most {MAX_VALUE_BYTES}"
    )]
    ValueTooLong {
        /// The store.
        store: StoreId,
        /// The value's length.
        bytes: usize,
    },

    /// The stores that never spill have outgrown the budget.
    #[error(
        "store {store} cannot grow: in-memory stores have used their {limit_bytes} bytes; \
         raise the memory budget, or keep the store on disk"
    )]
    OverBudget {
        /// The store whose write was refused.
        store: StoreId,
        /// What all such stores may hold together.
        limit_bytes: usize,
    },
}

impl Error {
    /// Whether local state is damaged, so that reopening the store and restoring it is the cure.
    pub fn is_damage(&self) -> bool {
        matches!(self, Self::Damaged { .. })
    }

    /// Whether a write failed for lack of space or quota.
    pub fn is_disk_full(&self) -> bool {
        matches!(self, Self::Io { cause, .. } if is_full(cause))
    }

    pub(crate) fn io(action: &'static str, path: &Path, cause: io::Error) -> Self {
        Self::Io { action, path: path.to_owned(), cause: Arc::new(cause) }
    }

    pub(crate) fn damaged(path: &Path, reason: impl ToString) -> Self {
        Self::Damaged { path: path.to_owned(), reason: reason.to_string() }
    }
}

/// Adds the action and the path to a failure from a lower layer.
pub(crate) trait Context<T> {
    fn context(self, action: &'static str, path: &Path) -> Result<T>;
}

impl<T> Context<T> for io::Result<T> {
    fn context(self, action: &'static str, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::io(action, path, cause))
    }
}

fn is_full(cause: &io::Error) -> bool {
    matches!(cause.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
}

fn remedy(cause: &io::Error) -> &'static str {
    if is_full(cause) {
        "free some space, or move the state directory to a larger volume"
    } else {
        "check the state directory's path, permissions and volume, and the limit on open files"
    }
}
