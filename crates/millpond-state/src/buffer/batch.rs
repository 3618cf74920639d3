//! A few small puts, held back so that they can be inserted together.
//!
//! One at a time, each put into a large buffer waits for a cache miss of its own. Together, their
//! misses overlap.

use super::Buffer;
use crate::Change;

const MAX_PUTS: usize = 32;
const MAX_BYTES: usize = 2 << 10;

#[derive(Default)]
pub(crate) struct Batch {
    /// Keys and values, end to end.
    bytes: Vec<u8>,
    /// The lengths of each key and its value.
    lengths: Vec<(u16, u16)>,
}

impl Batch {
    pub(crate) fn is_empty(&self) -> bool {
        self.lengths.is_empty()
    }

    /// Adds a put if it fits, and says whether it did.
    #[inline]
    pub(crate) fn try_push(&mut self, key: &[u8], value: &[u8]) -> bool {
        let fits = self.lengths.len() < MAX_PUTS
            && self.bytes.len() + key.len() + value.len() <= MAX_BYTES;
        if fits {
            self.lengths.push((key.len() as u16, value.len() as u16));
            self.bytes.extend_from_slice(key);
            self.bytes.extend_from_slice(value);
        }
        fits
    }

    /// How much these puts would raise the [balance](Buffer::balance) of `buffer`.
    pub(crate) fn balance_over(&self, buffer: &Buffer) -> i64 {
        let is_repeat = |n, key| self.changes().take(n).any(|earlier| earlier.key == key);
        let keys = self.changes().map(|change| change.key).enumerate();
        let gain = |(_, key)| match buffer.get(key) {
            None => 1,
            Some(Change { value: None, .. }) => 2,
            Some(_) => 0,
        };
        keys.filter(|&(n, key)| !is_repeat(n, key)).map(gain).sum()
    }

    /// Moves the puts into `buffer`, in order.
    pub(crate) fn drain_into(&mut self, buffer: &mut Buffer) {
        let mut hashes = [0; MAX_PUTS];
        let hashes = &mut hashes[..self.lengths.len()];
        for (hash, change) in hashes.iter_mut().zip(self.changes()) {
            *hash = buffer.hash(change.key);
        }
        buffer.warm(hashes);
        for (&hash, change) in hashes.iter().zip(self.changes()) {
            buffer.insert_hashed(hash, change);
        }
        self.bytes.clear();
        self.lengths.clear();
    }

    fn changes(&self) -> impl Iterator<Item = Change<'_>> {
        let mut rest = self.bytes.as_slice();
        self.lengths.iter().map(move |&(key_len, value_len)| {
            let (key, value);
            (key, rest) = rest.split_at(key_len.into());
            (value, rest) = rest.split_at(value_len.into());
            Change { key, value: Some(value) }
        })
    }
}
