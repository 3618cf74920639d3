//! Zigzag varints, and the nullable byte strings that they prefix.

#[inline]
fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)) as u64
}

#[inline]
fn unzigzag(bits: u64) -> i64 {
    (bits >> 1) as i64 ^ -((bits & 1) as i64)
}

/// The most bytes that a varint takes.
pub(crate) const MAX_BYTES: usize = 10;

#[inline]
pub(crate) fn len(value: i64) -> usize {
    // Multiplying by 9/64 divides by 7, for every number of bits that there can be.
    ((zigzag(value) | 1).ilog2() as usize * 9 + 73) / 64
}

/// Takes `len` bytes off the front of `out`, which must have them.
#[inline(always)]
pub(crate) fn claim<'a>(out: &mut &'a mut [u8], len: usize) -> &'a mut [u8] {
    out.split_off_mut(..len).expect("room was made first")
}

#[inline(always)]
pub(crate) fn write(out: &mut &mut [u8], value: i64) {
    let mut bits = zigzag(value);
    while bits >= 0x80 {
        claim(out, 1)[0] = bits as u8 | 0x80;
        bits >>= 7;
    }
    claim(out, 1)[0] = bits as u8;
}

/// Appends a varint.
pub fn push(out: &mut Vec<u8>, value: i64) {
    append(out, len(value), |out| write(out, value));
}

/// Takes a varint off the front of `input`.
#[inline(always)]
pub fn read(input: &mut &[u8]) -> Option<i64> {
    let (bits, rest) = match **input {
        [low @ ..0x80, ref rest @ ..] => (u64::from(low), rest),
        [low, high @ ..0x80, ref rest @ ..] => (u64::from(low & 0x7f) | u64::from(high) << 7, rest),
        _ => read_long(input)?,
    };
    *input = rest;
    Some(unzigzag(bits))
}

fn read_long(input: &[u8]) -> Option<(u64, &[u8])> {
    let mut bits = 0;
    for (index, &byte) in input.iter().take(MAX_BYTES).enumerate() {
        bits |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            return Some((bits, &input[index + 1..]));
        }
    }
    None
}

#[inline]
pub(crate) fn sized_len(bytes: Option<&[u8]>) -> usize {
    bytes.map_or(1, |bytes| len(bytes.len() as i64) + bytes.len())
}

#[inline(always)]
pub(crate) fn write_sized(out: &mut &mut [u8], bytes: Option<&[u8]>) {
    match bytes {
        Some(bytes) => {
            write(out, bytes.len() as i64);
            claim(out, bytes.len()).copy_from_slice(bytes);
        }
        None => write(out, -1),
    }
}

/// The outer `None` is malformed input, and the inner one is null.
#[inline(always)]
pub(crate) fn read_sized<'a>(input: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    match read(input)? {
        -1 => Some(None),
        len => input.split_off(..usize::try_from(len).ok()?).map(Some),
    }
}

/// Appends whatever `write` writes, which is at most `bound` bytes.
pub(crate) fn append(out: &mut Vec<u8>, bound: usize, write: impl FnOnce(&mut &mut [u8])) {
    let start = out.len();
    out.resize(start + bound, 0);
    let mut room = &mut out[start..];
    write(&mut room);
    let unused = room.len();
    out.truncate(start + bound - unused);
}
