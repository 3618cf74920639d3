//! Zigzag varints, and the nullable byte strings that they prefix.

const MAX_BYTES: usize = 10;

#[inline]
fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)) as u64
}

#[inline]
fn unzigzag(bits: u64) -> i64 {
    (bits >> 1) as i64 ^ -((bits & 1) as i64)
}

#[inline]
pub(crate) fn len(value: i64) -> usize {
    (zigzag(value) | 1).ilog2() as usize / 7 + 1
}

#[inline]
pub(crate) fn write(out: &mut Vec<u8>, value: i64) {
    let mut bits = zigzag(value);
    while bits >= 0x80 {
        out.push(bits as u8 | 0x80);
        bits >>= 7;
    }
    out.push(bits as u8);
}

#[inline]
pub(crate) fn read(input: &mut &[u8]) -> Option<i64> {
    let mut bits = 0;
    for (index, &byte) in input.iter().take(MAX_BYTES).enumerate() {
        bits |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            *input = &input[index + 1..];
            return Some(unzigzag(bits));
        }
    }
    None
}

#[inline]
pub(crate) fn sized_len(bytes: Option<&[u8]>) -> usize {
    bytes.map_or(1, |bytes| len(bytes.len() as i64) + bytes.len())
}

#[inline]
pub(crate) fn write_sized(out: &mut Vec<u8>, bytes: Option<&[u8]>) {
    match bytes {
        Some(bytes) => {
            write(out, bytes.len() as i64);
            out.extend_from_slice(bytes);
        }
        None => write(out, -1),
    }
}

/// The outer `None` is malformed input, and the inner one is null.
#[inline]
pub(crate) fn read_sized<'a>(input: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    match read(input)? {
        -1 => Some(None),
        len => input.split_off(..usize::try_from(len).ok()?).map(Some),
    }
}
