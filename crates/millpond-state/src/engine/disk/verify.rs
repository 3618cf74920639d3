//! A check on the bytes that `lsm-tree` would trust while it opens a table.
//!
//! It checksums every block, but allocates for a table's sections before checking their count.

use std::fs::File;
use std::io::{self, Seek, SeekFrom};

use super::read_array;

/// Fails with [`io::ErrorKind::InvalidData`] if `table`, of `len` bytes, is not safe to open.
///
/// A table ends with the position and length of its contents, which begin with a magic and a count.
/// Any other shape passes, since `lsm-tree` refuses it.
pub(super) fn check_section_count(mut table: File, len: u64) -> io::Result<()> {
    const MAGIC: [u8; 4] = *b"TOC!";
    const MAX_SECTIONS: u32 = 64;

    let Some(trailer) = len.checked_sub(16) else { return Ok(()) };
    table.seek(SeekFrom::Start(trailer))?;
    let contents = u64::from_le_bytes(read_array(&mut table)?);
    if contents > len - 8 {
        return Ok(());
    }
    table.seek(SeekFrom::Start(contents))?;
    let (magic, count) = (read_array(&mut table)?, u32::from_le_bytes(read_array(&mut table)?));
    if magic == MAGIC && count > MAX_SECTIONS {
        return Err(io::Error::new(io::ErrorKind::InvalidData, "a table has too many sections"));
    }
    Ok(())
}
