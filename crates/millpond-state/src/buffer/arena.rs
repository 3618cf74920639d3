//! Entries packed end to end in chunks.
//!
//! An entry is two varints, a key and a value. The first varint is twice the key's length, plus one
//! once the entry is dead. The second is the value's length plus one, or zero for a tombstone.

use std::iter;
use std::sync::Arc;

use super::pool::{CHUNK_BYTES, Chunks, Pool};
use crate::Change;

/// A larger entry gets an allocation of its own, which bounds the waste at the end of a chunk.
const MAX_PACKED_BYTES: usize = CHUNK_BYTES / 4;
const DEAD: u8 = 1;

/// Where an entry starts: its chunk's number times [`CHUNK_BYTES`], plus its offset there.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Address(pub(super) u64);

impl Address {
    /// Enough for 16 GiB, whatever the sizes of the entries.
    pub(super) const BITS: u32 = 36;

    fn new(chunk: usize, offset: usize) -> Self {
        let address = chunk as u64 * CHUNK_BYTES as u64 + offset as u64;
        assert!(address >> Self::BITS == 0, "a write buffer has outgrown its addresses");
        Self(address)
    }

    fn chunk(self) -> usize {
        (self.0 / CHUNK_BYTES as u64) as usize
    }

    fn offset(self) -> usize {
        (self.0 % CHUNK_BYTES as u64) as usize
    }
}

pub(super) struct Arena {
    chunks: Chunks,
    /// The chunk that small entries are being added to.
    tail: Option<usize>,
    dead_bytes: usize,
}

impl Arena {
    pub(super) fn new(pool: Arc<Pool>) -> Self {
        Self { chunks: Chunks::new(pool), tail: None, dead_bytes: 0 }
    }

    pub(super) fn pool(&self) -> Arc<Pool> {
        self.chunks.pool()
    }

    pub(super) fn bytes(&self) -> usize {
        self.chunks.bytes()
    }

    pub(super) fn dead_bytes(&self) -> usize {
        self.dead_bytes
    }

    #[inline]
    pub(super) fn get(&self, address: Address) -> Change<'_> {
        self.entry(address).change
    }

    /// Loads the start of an entry into the processor's cache.
    pub(super) fn touch(&self, address: Address) {
        std::hint::black_box(self.chunks[address.chunk()][address.offset()]);
    }

    #[inline]
    pub(super) fn push(&mut self, Change { key, value }: Change<'_>) -> Address {
        let header = [key.len() * 2, value.map_or(0, |value| value.len() + 1)];
        let value = value.unwrap_or_default();
        let size = varint_len(header[0]) + varint_len(header[1]) + key.len() + value.len();
        let number = match self.tail {
            Some(tail) if self.chunks[tail].len() + size <= CHUNK_BYTES => tail,
            _ if size > MAX_PACKED_BYTES => self.chunks.add(size),
            _ => *self.tail.insert(self.chunks.add(CHUNK_BYTES)),
        };
        let chunk = &mut self.chunks[number];
        let address = Address::new(number, chunk.len());
        header.into_iter().for_each(|field| write_varint(chunk, field));
        chunk.extend_from_slice(key);
        chunk.extend_from_slice(value);
        address
    }

    /// Replaces an entry's value if the new one has the same length, and says whether it did.
    #[inline]
    pub(super) fn overwrite(&mut self, address: Address, value: Option<&[u8]>) -> bool {
        let old = self.entry(address);
        let fits = old.change.value.map(<[u8]>::len) == value.map(<[u8]>::len);
        if fits && let Some(value) = value {
            let end = address.offset() + old.size;
            self.chunks[address.chunk()][end - value.len()..end].copy_from_slice(value);
        }
        fits
    }

    pub(super) fn kill(&mut self, address: Address) {
        self.dead_bytes += self.entry(address).size;
        self.chunks[address.chunk()][address.offset()] |= DEAD;
    }

    /// The live entries, in the order of their addresses.
    pub(super) fn iter(&self) -> impl Iterator<Item = (Address, Change<'_>)> {
        self.chunks.iter().enumerate().flat_map(|(number, chunk)| {
            live_entries(chunk).map(move |(offset, change)| (Address::new(number, offset), change))
        })
    }

    /// Shows each live entry to `visit`, giving memory back along the way.
    pub(super) fn consume(self, mut visit: impl FnMut(Change<'_>)) {
        self.chunks.consume(|chunk| live_entries(chunk).for_each(|(_, change)| visit(change)));
    }

    #[inline]
    fn entry(&self, address: Address) -> Entry<'_> {
        Entry::parse(&self.chunks[address.chunk()][address.offset()..])
    }
}

struct Entry<'a> {
    change: Change<'a>,
    size: usize,
}

impl<'a> Entry<'a> {
    #[inline]
    fn parse(bytes: &'a [u8]) -> Self {
        let (key_field, rest) = read_varint(bytes);
        let (value_field, rest) = read_varint(rest);
        let (key, rest) = rest.split_at(key_field / 2);
        let (value, rest) = rest.split_at(value_field.saturating_sub(1));
        let change = Change { key, value: (value_field > 0).then_some(value) };
        Self { change, size: bytes.len() - rest.len() }
    }
}

fn live_entries(chunk: &[u8]) -> impl Iterator<Item = (usize, Change<'_>)> {
    let mut next = 0;
    iter::from_fn(move || {
        while next < chunk.len() {
            let offset = next;
            let entry = Entry::parse(&chunk[offset..]);
            next += entry.size;
            if chunk[offset] & DEAD == 0 {
                return Some((offset, entry.change));
            }
        }
        None
    })
}

fn varint_len(number: usize) -> usize {
    (number | 1).ilog2() as usize / 7 + 1
}

#[inline]
fn write_varint(out: &mut Vec<u8>, mut number: usize) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

#[inline]
fn read_varint(bytes: &[u8]) -> (usize, &[u8]) {
    let (mut number, mut len) = (0, 0);
    loop {
        let byte = bytes[len];
        number |= usize::from(byte & 0x7f) << (7 * len);
        len += 1;
        if byte < 0x80 {
            return (number, &bytes[len..]);
        }
    }
}
