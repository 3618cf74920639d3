//! Ordering keys by a few of their bytes, held in an integer.

/// How many bytes of a key a [`head`] holds.
pub(crate) const HEAD_BYTES: usize = size_of::<u64>();

/// The first bytes of `key`, padded with zeros. Keys whose heads differ are ordered as those are.
#[inline]
pub(crate) fn head(key: &[u8]) -> u64 {
    u64::from_be_bytes(key.first_chunk().copied().unwrap_or_else(|| {
        let mut padded = [0; HEAD_BYTES];
        padded[..key.len()].copy_from_slice(key);
        padded
    }))
}

pub(crate) fn common_prefix_len(a: &[u8], b: &[u8]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}
