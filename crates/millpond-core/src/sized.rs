//! Java's fields: a length in four bytes, which is -1 for null, and then the bytes.

use millpond_codec::{CodecError, Encoded};

const NULL: i32 = -1;

pub(crate) fn write(out: &mut Vec<u8>, bytes: Option<&[u8]>) {
    out.extend_from_slice(&bytes.map_or(NULL, |bytes| bytes.len() as i32).to_be_bytes());
    out.extend_from_slice(bytes.unwrap_or_default());
}

/// Writes the field that `encode` appends.
pub(crate) fn encode(
    out: &mut Vec<u8>,
    encode: impl FnOnce(&mut Vec<u8>) -> Result<Encoded, CodecError>,
) -> Result<(), CodecError> {
    write(out, None);
    let start = out.len();
    if encode(out)? == Encoded::Null {
        out.truncate(start);
    } else {
        let length = i32::try_from(out.len() - start).map_err(CodecError::new)?;
        out[start - size_of::<i32>()..start].copy_from_slice(&length.to_be_bytes());
    }
    Ok(())
}

/// Takes a field from the front of `input`, unless it is cut short. Any negative length is null.
pub(crate) fn read<'a>(input: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    match usize::try_from(i32::from_be_bytes(read_fixed(input)?)) {
        Ok(length) => input.split_off(..length).map(Some),
        Err(_) => Some(None),
    }
}

pub(crate) fn read_fixed<const N: usize>(input: &mut &[u8]) -> Option<[u8; N]> {
    input.split_off(..N)?.try_into().ok()
}
