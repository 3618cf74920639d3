//! What is kept in memory about a table, to make point reads cheap.
//!
//! A summary is derived from its table, and saved only to spare the next start from reading it all.
//! The file is a filter, fences and a checksum, whose seed ties it to this very table and store.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use lsm_tree::CompressionType;
use lsm_tree::table::block::Header;
use lsm_tree::table::{Block, DataBlock};
use xxhash_rust::xxh3::Xxh3;

use super::fences::Fences;
use super::filter::{Filter, Fingerprint};
use super::read_array;
use super::table::join_key;

const IO_BUFFER_BYTES: usize = 64 << 10;

pub(super) struct Summary {
    pub(super) filter: Filter,
    pub(super) fences: Fences,
}

impl Summary {
    pub(super) fn bytes_for(table: &lsm_tree::Table) -> usize {
        let (keys, blocks) = counts(table);
        Filter::bytes_for(keys) + Fences::bytes_for(blocks)
    }

    /// Reads all of `table`, whose data blocks lie end to end from the start of its file.
    pub(super) fn build(table: &lsm_tree::Table, seed: u64) -> lsm_tree::Result<Self> {
        let (keys, blocks) = counts(table);
        let mut filter = Filter::new(keys);
        let mut fences = Fences::new(blocks, table.metadata.key_range.max());
        let mut file = BufReader::with_capacity(IO_BUFFER_BYTES, File::open(&*table.path)?);
        let (mut key, mut end) = (Vec::new(), 0);
        for number in 0..blocks {
            let block = DataBlock::new(Block::from_reader(&mut file, CompressionType::None)?);
            // A table is cut at 32 MiB plus one value, so its offsets fit.
            end += Header::serialized_len() as u32 + block.inner.header.data_length;
            for item in block.iter() {
                join_key(&mut key, &block, &item);
                filter.insert(&Fingerprint::new(&key, seed));
            }
            fences.set(number, &key, end);
        }
        Ok(Self { filter, fences })
    }

    /// Writes without syncing: what a crash tears fails its checksum, and is built again.
    pub(super) fn save(&self, path: &Path, table: &lsm_tree::Table, seed: u64) -> io::Result<()> {
        let file = BufWriter::with_capacity(IO_BUFFER_BYTES, File::create(path)?);
        let mut out = Checksummed::new(file, table, seed);
        self.filter.write(&mut out)?;
        self.fences.write(&mut out)?;
        out.write_all(&out.hasher.digest().to_le_bytes())?;
        out.flush()
    }

    /// All sizes come from `table`, so a damaged file cannot cause a large allocation.
    pub(super) fn load(path: &Path, table: &lsm_tree::Table, seed: u64) -> io::Result<Self> {
        let (keys, blocks) = counts(table);
        let file = BufReader::with_capacity(IO_BUFFER_BYTES, File::open(path)?);
        let mut input = Checksummed::new(file, table, seed);
        let filter = Filter::read(&mut input, keys)?;
        let fences = Fences::read(&mut input, blocks, table.metadata.key_range.max())?;
        if input.hasher.digest().to_le_bytes() != read_array(&mut input.inner)? {
            return Err(io::ErrorKind::InvalidData.into());
        }
        Ok(Self { filter, fences })
    }
}

fn counts(table: &lsm_tree::Table) -> (usize, usize) {
    (table.metadata.item_count as usize, table.metadata.data_block_count as usize)
}

struct Checksummed<T> {
    inner: T,
    hasher: Xxh3,
}

impl<T> Checksummed<T> {
    fn new(inner: T, table: &lsm_tree::Table, seed: u64) -> Self {
        Self { inner, hasher: Xxh3::with_seed(seed ^ table.checksum().into_u128() as u64) }
    }
}

impl<T: Read> Read for Checksummed<T> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.inner.read(bytes).inspect(|&len| self.hasher.update(&bytes[..len]))
    }
}

impl<T: Write> Write for Checksummed<T> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.inner.write(bytes).inspect(|&len| self.hasher.update(&bytes[..len]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

/// The memory for the summaries of all trees. A table that gets none is read through `lsm-tree`'s
/// own index (and filter, once merged), which are paged through the block cache.
pub(super) struct Allowance {
    limit_bytes: usize,
    used_bytes: AtomicUsize,
}

impl Allowance {
    pub(super) fn new(limit_bytes: usize) -> Self {
        Self { limit_bytes, used_bytes: AtomicUsize::new(0) }
    }

    /// Sets `bytes` aside if they fit. Tables with a filter of their own must leave a quarter free
    /// for those without, which are many and small, and so save the most reads for each byte.
    pub(super) fn reserve(self: &Arc<Self>, bytes: usize, has_filter: bool) -> Option<Reservation> {
        let limit = if has_filter { self.limit_bytes / 4 * 3 } else { self.limit_bytes };
        let add = |used: usize| Some(used + bytes).filter(|&total| total <= limit);
        self.used_bytes.fetch_update(Relaxed, Relaxed, add).ok()?;
        Some(Reservation { allowance: Arc::clone(self), bytes })
    }
}

pub(super) struct Reservation {
    allowance: Arc<Allowance>,
    bytes: usize,
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.allowance.used_bytes.fetch_sub(self.bytes, Relaxed);
    }
}
