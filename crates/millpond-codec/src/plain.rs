//! Java's encodings of plain types.

use bytes::Bytes;
use uuid::Uuid;

use crate::{Codec, CodecError, Encoded, Headers, default_codec};

/// Text as UTF-8. Bytes that are not UTF-8 are an error; Java would alter them in silence.
#[derive(Clone, Copy, Debug, Default)]
pub struct Utf8;

/// Bytes as they are.
#[derive(Clone, Copy, Debug, Default)]
pub struct Raw;

/// A number in its fixed width, most significant byte first. A `bool` is one byte, 1 or 0.
#[derive(Clone, Copy, Debug, Default)]
pub struct BigEndian;

/// A UUID as its 36 lower-case characters.
#[derive(Clone, Copy, Debug, Default)]
pub struct UuidText;

/// Makes `$codec` the default of a type that is never null.
macro_rules! plain_codec {
    ($codec:ident for $type:ty, |$value:ident| $encode:expr, |$bytes:ident| $decode:expr) => {
        impl Codec<$type> for $codec {
            fn encode(
                &self,
                $value: &$type,
                out: &mut Vec<u8>,
                _: &mut Headers,
            ) -> Result<Encoded, CodecError> {
                out.extend_from_slice($encode);
                Ok(Encoded::Bytes)
            }

            fn decode(&self, bytes: Option<&[u8]>, _: &Headers) -> Result<$type, CodecError> {
                let $bytes = bytes.ok_or_else(CodecError::null)?;
                $decode
            }
        }

        default_codec!(@tagged (), $type => $codec);
    };
}

macro_rules! big_endian {
    ($($type:ty),*) => {$(
        plain_codec!(BigEndian for $type, |n| &n.to_be_bytes(), |bytes| {
            fixed_width(bytes).map(<$type>::from_be_bytes)
        });
    )*};
}

big_endian!(i8, i16, i32, i64, i128, u8, u16, u32, u64, u128, f32);

plain_codec!(BigEndian for f64, |n| &canonical_bits(*n).to_be_bytes(), |bytes| {
    fixed_width(bytes).map(f64::from_be_bytes)
});

plain_codec!(BigEndian for bool, |flag| &[u8::from(*flag)], |bytes| match fixed_width(bytes)? {
    [0] => Ok(false),
    [1] => Ok(true),
    [other] => Err(CodecError::new(format!("a boolean is 0 or 1, not {other}"))),
});

plain_codec!(Utf8 for String, |text| text.as_bytes(), |bytes| {
    str::from_utf8(bytes).map(str::to_owned).map_err(CodecError::new)
});

plain_codec!(Raw for Vec<u8>, |value| value, |bytes| Ok(bytes.to_vec()));
plain_codec!(Raw for Bytes, |value| value, |bytes| Ok(Bytes::copy_from_slice(bytes)));

plain_codec!(
    UuidText for Uuid,
    |id| id.hyphenated().encode_lower(&mut Uuid::encode_buffer()).as_bytes(),
    |bytes| Uuid::try_parse_ascii(bytes).map_err(CodecError::new)
);

fn fixed_width<const WIDTH: usize>(bytes: &[u8]) -> Result<[u8; WIDTH], CodecError> {
    bytes.try_into().map_err(|_| {
        CodecError::new(format!("it has {} bytes, and its type has {WIDTH}", bytes.len()))
    })
}

/// Java writes every double that is not a number the same way.
fn canonical_bits(number: f64) -> u64 {
    if number.is_nan() { 0x7ff8_0000_0000_0000 } else { number.to_bits() }
}
