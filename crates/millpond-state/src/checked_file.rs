//! Small text files that are replaced atomically, and end in a line with their checksum.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;

use xxhash_rust::xxh3::xxh3_64;

use crate::error::Context;
use crate::{Error, Result};

const MAX_BYTES: u64 = 64 << 10;

/// Returns the text in `path`, or `None` if the file is missing or damaged.
pub(crate) fn read(path: &Path) -> Result<Option<String>> {
    let mut bytes = Vec::new();
    match File::open(path).and_then(|file| file.take(MAX_BYTES).read_to_end(&mut bytes)) {
        Ok(_) => Ok(decode(&bytes).map(str::to_owned)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(Error::io("read", path, error)),
    }
}

/// Makes `text` the contents of `path`. A crash leaves either that or what was there before.
pub(crate) fn write(path: &Path, text: &str) -> Result<()> {
    replace(path, encode(text).as_bytes())
}

/// Like [`write()`], for `bytes` that carry their own checksum.
pub(crate) fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    let replace = || {
        let draft = path.with_extension("new");
        let mut file = File::create(&draft)?;
        file.write_all(bytes)?;
        file.sync_all()?;
        fs::rename(&draft, path)?;
        sync_parent(path)
    };
    replace().context("write", path)
}

/// Durably removes `path`, if it exists.
pub(crate) fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed.and_then(|()| sync_parent(path)).context("remove", path),
    }
}

/// Refuses the file at `path` if its version is later than the one that this release writes.
pub(crate) fn check_version(path: &Path, found: u32, supported: u32) -> Result<()> {
    if found > supported {
        return Err(Error::NewerFormat { path: path.to_owned(), found, supported });
    }
    Ok(())
}

fn encode(text: &str) -> String {
    format!("{text}\n{:016x}\n", xxh3_64(text.as_bytes()))
}

fn decode(bytes: &[u8]) -> Option<&str> {
    let contents = str::from_utf8(bytes).ok()?;
    let (text, _checksum) = contents.strip_suffix('\n')?.rsplit_once('\n')?;
    (encode(text) == contents).then_some(text)
}

fn sync_parent(path: &Path) -> io::Result<()> {
    match path.parent() {
        // Only Unix can open a directory to sync it.
        Some(parent) if cfg!(unix) => File::open(parent)?.sync_all(),
        _ => Ok(()),
    }
}
