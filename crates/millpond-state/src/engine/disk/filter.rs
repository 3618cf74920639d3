//! A Bloom filter whose probe touches one cache line.

use std::io::{self, Read, Write};

use xxhash_rust::xxh3::xxh3_64_with_seed;

/// About one absent key in a hundred gets through.
const BITS_PER_KEY: usize = 10;
const WORDS: usize = 8;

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
}

#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Line([u64; WORDS]);

pub(super) struct Filter {
    lines: Box<[Line]>,
}

impl Filter {
    pub(super) fn bytes_for(keys: usize) -> usize {
        (keys * BITS_PER_KEY / 8 + 1).next_multiple_of(size_of::<Line>())
    }

    pub(super) fn new(keys: usize) -> Self {
        Self { lines: vec![Line::default(); Self::bytes_for(keys) / size_of::<Line>()].into() }
    }

    pub(super) fn insert(&mut self, key: &Fingerprint) {
        let Line(words) = &mut self.lines[self.line_of(key)];
        words.iter_mut().zip(key.bits).for_each(|(word, bit)| *word |= bit);
    }

    /// Has no branch on the line's contents, so that the cache misses of several filters overlap.
    #[inline]
    pub(super) fn may_contain(&self, key: &Fingerprint) -> bool {
        let Line(words) = &self.lines[self.line_of(key)];
        words.iter().zip(key.bits).fold(0, |missing, (word, bit)| missing | (bit & !word)) == 0
    }

    pub(super) fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let mut lines = self.lines.iter();
        lines.try_for_each(|line| out.write_all(line.0.map(u64::to_le_bytes).as_flattened()))
    }

    pub(super) fn read(input: &mut impl Read, keys: usize) -> io::Result<Self> {
        let mut filter = Self::new(keys);
        let mut words = [[0; 8]; WORDS];
        for line in &mut filter.lines {
            input.read_exact(words.as_flattened_mut())?;
            *line = Line(words.map(u64::from_le_bytes));
        }
        Ok(filter)
    }

    fn line_of(&self, key: &Fingerprint) -> usize {
        ((u128::from(key.hash) * self.lines.len() as u128) >> u64::BITS) as usize
    }
}
