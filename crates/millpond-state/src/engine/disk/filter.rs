//! A Bloom filter whose probe touches one cache line.

use std::io::{self, Read, Write};

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::region::Region;

/// About one absent key in a hundred gets through.
const BITS_PER_KEY: usize = 10;
const WORDS: usize = 8;
const LINE_BYTES: usize = WORDS * size_of::<u64>();

/// A key, hashed once for all the filters of a tree: a choice of line, and a bit in each word.
pub(super) struct Fingerprint {
    hash: u64,
    bits: [u64; WORDS],
}

impl Fingerprint {
    #[inline]
    pub(super) fn new(key: &[u8], seed: u64) -> Self {
        let hash = xxh3_64_with_seed(key, seed);
        // The top of the hash picks the line, so the bits must not come from there alone.
        let mixed = hash.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        Self { hash, bits: std::array::from_fn(|word| 1 << ((mixed >> (16 + 6 * word)) % 64)) }
    }

    fn line(&self, lines: usize) -> usize {
        ((u128::from(self.hash) * lines as u128) >> u64::BITS) as usize
    }
}

pub(super) struct Filter {
    lines: Region,
}

impl Filter {
    pub(super) fn bytes_for(keys: usize) -> usize {
        (keys * BITS_PER_KEY / 8 + 1).next_multiple_of(LINE_BYTES)
    }

    pub(super) fn new(keys: usize) -> Self {
        Self { lines: Region::zeroed(Self::bytes_for(keys)) }
    }

    pub(super) fn insert(&mut self, key: &Fingerprint) {
        let (lines, _) = self.lines.as_chunks_mut::<LINE_BYTES>();
        let (words, _) = lines[key.line(lines.len())].as_chunks_mut();
        for (word, bit) in words.iter_mut().zip(key.bits) {
            *word = (u64::from_le_bytes(*word) | bit).to_le_bytes();
        }
    }

    /// Has no branch on the line's contents, so that the cache misses of several filters overlap.
    #[inline]
    pub(super) fn may_contain(&self, key: &Fingerprint) -> bool {
        let (lines, _) = self.lines.as_chunks::<LINE_BYTES>();
        let (words, _) = lines[key.line(lines.len())].as_chunks();
        let missing =
            words.iter().zip(key.bits).map(|(word, bit)| bit & !u64::from_le_bytes(*word));
        missing.fold(0, |all, bit| all | bit) == 0
    }

    pub(super) fn write(&self, out: &mut impl Write) -> io::Result<()> {
        out.write_all(&self.lines)
    }

    pub(super) fn read(input: &mut impl Read, keys: usize) -> io::Result<Self> {
        let mut filter = Self::new(keys);
        input.read_exact(&mut filter.lines)?;
        Ok(filter)
    }
}
