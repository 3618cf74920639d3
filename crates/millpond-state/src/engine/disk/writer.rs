//! Writing one table.

use std::sync::Arc;

use lsm_tree::InternalValue;
use lsm_tree::config::BloomConstructionPolicy::BitsPerKey;

use super::folder::Folder;
use super::sample::Sampler;
use super::table::Table;

/// A hit copies and checksums a whole block, so they are small; each costs a fence, so not tiny.
const BLOCK_BYTES: u32 = 1 << 10;
const RESTART_INTERVAL: u8 = 8;
/// About what a block takes to frame an entry.
const ENTRY_OVERHEAD_BYTES: usize = 6;

#[derive(Clone, Copy)]
pub(super) enum Origin {
    Ingestion,
    Merge,
}

/// Writes entries, which come with their times, until they end or fill about `max_bytes`.
pub(super) fn write_table(
    folder: &Arc<Folder>,
    origin: Origin,
    max_bytes: usize,
    entries: &mut impl Iterator<Item = lsm_tree::Result<(InternalValue, i64)>>,
) -> lsm_tree::Result<Option<Arc<Table>>> {
    let mut entries = entries.peekable();
    if entries.peek().is_none() {
        return Ok(None);
    }
    // An ingested table needs no filter of its own, as it has first claim to a summary.
    let filter_bits = match origin {
        Origin::Ingestion => 0.0,
        Origin::Merge => 10.0,
    };
    let number = folder.new_number();
    let mut writer = lsm_tree::table::Writer::new(folder.table_path(number), number, 0)?
        // Paged through the block cache, so that memory does not grow with the tree.
        .use_partitioned_index()
        .use_partitioned_filter()
        .use_bloom_policy(BitsPerKey(filter_bits))
        .use_data_block_size(BLOCK_BYTES)
        .use_data_block_restart_interval(RESTART_INTERVAL);

    let (mut sampler, mut bytes) = (Sampler::new(folder.seed), 0);
    while bytes < max_bytes
        && let Some((entry, time)) = entries.next().transpose()?
    {
        bytes += ENTRY_OVERHEAD_BYTES + entry.key.user_key.len() + entry.value.len();
        sampler.offer(&entry.key.user_key, time, entry.is_tombstone());
        writer.write(entry)?;
    }
    let (_, checksum) = writer.finish()?.expect("an entry was written");
    let table = Table::open(folder, number, checksum, sampler.finish())?;
    // Before any read meets it. If there is no memory now, there may be once it is installed.
    table.summarize()?;
    Ok(Some(Arc::new(table)))
}
