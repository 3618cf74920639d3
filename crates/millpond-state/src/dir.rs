//! The state directory: its lock and its layout.

use std::fs::{DirBuilder, File, TryLockError};
use std::path::{Path, PathBuf};

use crate::error::Context;
use crate::{Error, Result, checked_file};

const LAYOUT_VERSION: u32 = 1;

/// A directory for state, held by this process until the value is dropped.
///
/// | Path | Holds |
/// |---|---|
/// | `lock` | Nothing; the operating system's lock on it ends with the process |
/// | `layout` | The version of this layout |
/// | `process-id` | See [`StateDir::process_id`] |
/// | `stores/<name>/<partition>/` | See [`DiskEngine`](crate::DiskEngine) |
///
/// ```
/// # use millpond_state::StateDir;
/// # let path = tempfile::tempdir()?;
/// let dir = StateDir::lock(&path)?;
/// assert!(StateDir::lock(&path).is_err());
/// assert_eq!(dir.process_id(|| "first".to_owned())?, "first");
/// assert_eq!(dir.process_id(|| "second".to_owned())?, "first");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct StateDir {
    path: PathBuf,
    lock: File,
}

impl StateDir {
    /// Locks `path`, first creating it private to its owner if it is missing.
    ///
    /// A directory that exists keeps its permissions; the stores inside are private either way.
    pub fn lock(path: impl AsRef<Path>) -> Result<Self> {
        let path = std::path::absolute(&path).context("resolve", path.as_ref())?;
        create_private_dir(&path)?;

        let lock_path = path.join("lock");
        let lock = File::options().create(true).append(true).read(true).open(&lock_path);
        let lock = lock.context("create", &lock_path)?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Err(Error::Locked { path }),
            Err(TryLockError::Error(cause)) => return Err(Error::io("lock", &lock_path, cause)),
        }

        let dir = Self { path, lock };
        dir.check_layout()?;
        create_private_dir(&dir.stores())?;
        Ok(dir)
    }

    /// The directory's absolute path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The id kept in this directory. If it is missing or damaged, `generate` makes a new one.
    pub fn process_id(&self, generate: impl FnOnce() -> String) -> Result<String> {
        let path = self.path.join("process-id");
        if let Some(id) = checked_file::read(&path)? {
            return Ok(id);
        }
        if path.exists() {
            tracing::warn!(path = %path.display(), "replacing a damaged process id");
        }
        let id = generate();
        checked_file::write(&path, &id)?;
        Ok(id)
    }

    pub(crate) fn stores(&self) -> PathBuf {
        self.path.join("stores")
    }

    fn check_layout(&self) -> Result<()> {
        let path = self.path.join("layout");
        match checked_file::read(&path)?.and_then(|text| text.parse().ok()) {
            Some(found) => checked_file::check_version(&path, found, LAYOUT_VERSION),
            // Safe even if the file was damaged, since each store has a version of its own.
            None => checked_file::write(&path, &LAYOUT_VERSION.to_string()),
        }
    }
}

impl Drop for StateDir {
    fn drop(&mut self) {
        // Closing is not enough while a child that is being spawned shares the descriptor.
        let _ = self.lock.unlock();
    }
}

pub(crate) fn create_private_dir(path: &Path) -> Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path).context("create", path)
}
