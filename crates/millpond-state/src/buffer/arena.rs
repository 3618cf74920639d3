//! Entries packed end to end in chunks.
//!
//! An entry is two varints, a key and a value. The first varint is twice the key's length, plus one
//! once the entry is dead. The second is the value's length plus one, or zero for a tombstone.

use std::sync::Arc;
use std::{iter, mem};

use super::pool::{CHUNK_BYTES, Chunks, Pool};
use crate::expiry::NEVER;
use crate::{Change, TimeOf};

/// A larger entry gets an allocation of its own, which bounds the waste at the end of a chunk.
const MAX_PACKED_BYTES: usize = CHUNK_BYTES / 4;
const DEAD: u8 = 1;

/// Where an entry starts: its chunk's number times [`CHUNK_BYTES`], plus its offset there.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Address(pub(super) u64);

impl Address {
    /// Enough for 16 GiB, whatever the sizes of the entries.
    pub(super) const MASK: u64 = (1 << 36) - 1;

    fn new(chunk: usize, offset: usize) -> Self {
        let address = chunk as u64 * CHUNK_BYTES as u64 + offset as u64;
        assert!(address <= Self::MASK, "a write buffer has outgrown its addresses");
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
    /// One for each chunk.
    notes: Vec<Note>,
    /// The chunk that small entries are being added to.
    tail: Option<usize>,
    /// The chunk that was last evacuated. Going round gives the others time to die by themselves.
    hand: usize,
    /// The entry that died last, and its size. A row is often deleted to make way for one like it.
    hole: Option<(Address, usize)>,
    dead_bytes: usize,
}

#[derive(Clone, Copy)]
struct Note {
    dead_bytes: usize,
    /// The chunk is worth a sweep once the horizon passes this.
    due: i64,
}

impl Note {
    const BLANK: Self = Self { dead_bytes: 0, due: NEVER };
}

impl Arena {
    pub(super) fn new(pool: Arc<Pool>) -> Self {
        Self {
            chunks: Chunks::new(pool),
            notes: Vec::new(),
            tail: None,
            hand: 0,
            hole: None,
            dead_bytes: 0,
        }
    }

    pub(super) fn pool(&self) -> Arc<Pool> {
        self.chunks.pool()
    }

    pub(super) fn bytes(&self) -> usize {
        self.chunks.bytes()
    }

    #[inline]
    pub(super) fn get(&self, address: Address) -> Change<'_> {
        self.entry(address).change
    }

    /// Loads the start of an entry into the processor's cache, even if it straddles two lines.
    pub(super) fn touch(&self, address: Address) {
        let entry = &self.chunks[address.chunk()][address.offset()..];
        std::hint::black_box((entry[0], entry.get(48).copied()));
    }

    #[inline]
    pub(super) fn push(&mut self, Change { key, value }: Change<'_>, time: i64) -> Address {
        let header = [key.len() * 2, value.map_or(0, |value| value.len() + 1)];
        let value = value.unwrap_or_default();
        let size = varint_len(header[0]) + varint_len(header[1]) + key.len() + value.len();
        let address = match self.hole.take_if(|&mut (_, hole_size)| hole_size == size) {
            Some((hole, _)) => {
                self.dead_bytes -= size;
                self.notes[hole.chunk()].dead_bytes -= size;
                hole
            }
            None => self.extend(size),
        };
        let note = &mut self.notes[address.chunk()];
        note.due = note.due.min(time);
        let space = &mut self.chunks[address.chunk()][address.offset()..][..size];
        let (key_space, value_space) =
            header.into_iter().fold(space, write_varint).split_at_mut(key.len());
        key_space.copy_from_slice(key);
        value_space.copy_from_slice(value);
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

    /// Marks an entry as dead, and frees its chunk if it was the last one there.
    pub(super) fn kill(&mut self, address: Address) {
        let (number, size) = (address.chunk(), self.entry(address).size);
        self.chunks[number][address.offset()] |= DEAD;
        self.dead_bytes += size;
        self.notes[number].dead_bytes += size;
        self.hole = Some((address, size));
        if self.notes[number].dead_bytes == self.chunks[number].len() && self.tail != Some(number) {
            self.free_chunk(number);
        }
    }

    /// The live entries, in the order of their addresses.
    pub(super) fn iter(&self) -> impl Iterator<Item = (Address, Change<'_>)> {
        (0..self.chunks.len()).flat_map(|number| self.entries_in(number))
    }

    pub(super) fn entries_in(&self, number: usize) -> impl Iterator<Item = (Address, Change<'_>)> {
        live_entries(number, &self.chunks[number])
    }

    /// The first chunk, of those numbered `from` or more, that is worth a sweep at `horizon`.
    pub(super) fn first_due(&self, from: usize, horizon: i64) -> Option<usize> {
        (from..self.notes.len()).find(|&number| self.notes[number].due < horizon)
    }

    pub(super) fn set_due(&mut self, number: usize, due: i64) {
        self.notes[number].due = due;
    }

    /// A chunk to [`evacuate`](Self::evacuate), if a fifth of the arena is dead. At least a sixth
    /// of that chunk is dead too, so the copying takes constant time per write overall.
    #[inline]
    pub(super) fn wasteful_chunk(&self) -> Option<usize> {
        if self.dead_bytes <= CHUNK_BYTES.max(self.bytes() / 5) {
            return None;
        }
        let mut round = (self.hand + 1..self.chunks.len()).chain(0..=self.hand);
        round.find(|&number| self.notes[number].dead_bytes * 6 > self.chunks[number].len())
    }

    /// Frees a chunk by moving its live entries, and tells `moved` each one's key, from and to.
    pub(super) fn evacuate(
        &mut self,
        number: usize,
        time_of: TimeOf,
        mut moved: impl FnMut(&[u8], Address, Address),
    ) {
        (self.hand, self.hole) = (number, None);
        self.tail.take_if(|tail| *tail == number);
        let chunk = mem::take(&mut self.chunks[number]);
        for (from, change) in live_entries(number, &chunk) {
            moved(change.key, from, self.push(change, time_of(change)));
        }
        self.chunks[number] = chunk;
        self.free_chunk(number);
    }

    /// Makes room for an entry at the end of a chunk.
    #[inline]
    fn extend(&mut self, size: usize) -> Address {
        let number = match self.tail {
            Some(tail) if self.chunks[tail].len() + size <= CHUNK_BYTES => tail,
            _ if size > MAX_PACKED_BYTES => self.add_chunk(size),
            _ => {
                let tail = self.add_chunk(CHUNK_BYTES);
                *self.tail.insert(tail)
            }
        };
        let offset = self.chunks[number].len();
        self.chunks[number].resize(offset + size, 0);
        Address::new(number, offset)
    }

    fn add_chunk(&mut self, capacity: usize) -> usize {
        let number = self.chunks.add(capacity);
        self.notes.resize(self.chunks.len(), Note::BLANK);
        number
    }

    fn free_chunk(&mut self, number: usize) {
        self.dead_bytes -= mem::replace(&mut self.notes[number], Note::BLANK).dead_bytes;
        self.hole = None;
        self.chunks.remove(number);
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

fn live_entries(number: usize, chunk: &[u8]) -> impl Iterator<Item = (Address, Change<'_>)> {
    let mut next = 0;
    iter::from_fn(move || {
        while next < chunk.len() {
            let offset = next;
            let entry = Entry::parse(&chunk[offset..]);
            next += entry.size;
            if chunk[offset] & DEAD == 0 {
                return Some((Address::new(number, offset), entry.change));
            }
        }
        None
    })
}

fn varint_len(number: usize) -> usize {
    (number | 1).ilog2() as usize / 7 + 1
}

/// Returns the rest of `out`.
#[inline]
fn write_varint(out: &mut [u8], mut number: usize) -> &mut [u8] {
    let mut len = 0;
    while number >= 0x80 {
        out[len] = number as u8 | 0x80;
        number >>= 7;
        len += 1;
    }
    out[len] = number as u8;
    &mut out[len + 1..]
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
