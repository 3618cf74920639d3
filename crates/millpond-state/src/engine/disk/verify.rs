//! Checks on the bytes that `lsm-tree` would trust while it opens a tree.
//!
//! It checksums every block. But it never checks the list of tables against the checksum that it
//! wrote for it, and it allocates for a table's sections before checking their count.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use lsm_tree::file::{CURRENT_VERSION_FILE, TABLES_FOLDER};
use xxhash_rust::xxh3::Xxh3Default;

use super::read_array;

/// Fails with [`io::ErrorKind::InvalidData`] if the tree in `dir` is not safe to open.
pub(super) fn check(dir: &Path) -> io::Result<()> {
    check_table_list(dir)?;
    for entry in fs::read_dir(dir.join(TABLES_FOLDER))? {
        let path = entry?.path();
        require(path.is_file(), "a table is not a file")?;
        check_section_count(File::open(path)?)?;
    }
    Ok(())
}

fn check_table_list(dir: &Path) -> io::Result<()> {
    let mut current = File::open(dir.join(CURRENT_VERSION_FILE))?;
    let version = u64::from_le_bytes(read_array(&mut current)?);
    let checksum = u128::from_le_bytes(read_array(&mut current)?);

    let mut list = File::open(dir.join(format!("v{version}")))?;
    let mut hasher = Xxh3Default::new();
    let mut piece = [0; 4096];
    while let len @ 1.. = list.read(&mut piece)? {
        hasher.update(&piece[..len]);
    }
    require(hasher.digest128() == checksum, "the list of tables has a wrong checksum")
}

/// A table ends with the position and length of its contents, which begin with a magic and a count.
/// Any other shape passes: a crash leaves unfinished tables, and `lsm-tree` refuses live ones.
fn check_section_count(mut table: File) -> io::Result<()> {
    const MAGIC: [u8; 4] = *b"TOC!";
    const MAX_SECTIONS: u32 = 64;

    let len = table.metadata()?.len();
    let Some(trailer) = len.checked_sub(16) else { return Ok(()) };
    table.seek(SeekFrom::Start(trailer))?;
    let contents = u64::from_le_bytes(read_array(&mut table)?);
    if contents > len - 8 {
        return Ok(());
    }
    table.seek(SeekFrom::Start(contents))?;
    let (magic, count) = (read_array(&mut table)?, u32::from_le_bytes(read_array(&mut table)?));
    require(magic != MAGIC || count <= MAX_SECTIONS, "a table has too many sections")
}

fn require(holds: bool, otherwise: &str) -> io::Result<()> {
    if holds { Ok(()) } else { Err(io::Error::new(io::ErrorKind::InvalidData, otherwise)) }
}
