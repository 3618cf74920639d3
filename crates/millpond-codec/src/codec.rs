use std::error::Error;
use std::fmt;
use std::sync::Arc;

use crate::Headers;

/// Turns a `T` into bytes, and back.
///
/// A key's codec must give equal keys equal bytes, since the bytes choose the partition and the row.
/// Stores keep no headers, so a codec for a store must not depend on them.
///
/// ```
/// # use millpond_codec::*;
/// struct Decimal;
///
/// impl Codec<u64> for Decimal {
///     fn encode(&self, n: &u64, out: &mut Vec<u8>, _: &mut Headers) -> Result<Encoded, CodecError> {
///         out.extend_from_slice(n.to_string().as_bytes());
///         Ok(Encoded::Bytes)
///     }
///
///     fn decode(&self, bytes: Option<&[u8]>, headers: &Headers) -> Result<u64, CodecError> {
///         Utf8.decode(bytes, headers)?.parse().map_err(CodecError::new)
///     }
/// }
///
/// assert_eq!(Decimal.decode(Some(b"42"), &Headers::new())?, 42);
/// # Ok::<(), CodecError>(())
/// ```
pub trait Codec<T>: Send + Sync + 'static {
    /// Appends `value` to `out`, which may already hold other bytes. It may add headers.
    fn encode(
        &self,
        value: &T,
        out: &mut Vec<u8>,
        headers: &mut Headers,
    ) -> Result<Encoded, CodecError>;

    /// Reads a value. `None` is null, which differs from empty.
    fn decode(&self, bytes: Option<&[u8]>, headers: &Headers) -> Result<T, CodecError>;

    /// Whether `value` stands for a missing one, as `None` does.
    ///
    /// Aggregations pass over such a value, and such a result deletes its row.
    fn is_absent(&self, value: &T) -> bool {
        let _ = value;
        false
    }

    /// How many bytes at the end of a key stand for its window.
    ///
    /// They have no say in the partition of a result, so that all of a key's windows stay together.
    fn window_bytes(&self) -> usize {
        0
    }
}

/// Lets one codec wrap another that was chosen at run time.
impl<T: 'static> Codec<T> for Arc<dyn Codec<T>> {
    fn encode(
        &self,
        value: &T,
        out: &mut Vec<u8>,
        headers: &mut Headers,
    ) -> Result<Encoded, CodecError> {
        (**self).encode(value, out, headers)
    }

    fn decode(&self, bytes: Option<&[u8]>, headers: &Headers) -> Result<T, CodecError> {
        (**self).decode(bytes, headers)
    }

    fn is_absent(&self, value: &T) -> bool {
        (**self).is_absent(value)
    }

    fn window_bytes(&self) -> usize {
        (**self).window_bytes()
    }
}

/// What [`Codec::encode`] made of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoded {
    /// The bytes that it appended, which may be none.
    Bytes,
    /// Null.
    Null,
}

/// A type with a default codec. Implement it with [`default_codec!`](crate::default_codec).
///
/// `Tag` is inferred. It is there so that a crate can give a codec to another crate's type.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no default codec",
    label = "Millpond must turn this type into bytes here",
    note = "for JSON, derive serde's traits and write `default_codec!({Self} => Json);`"
)]
pub trait HasCodec<Tag = ()>: Sized {
    /// The codec to use at `site`. It is called when the application starts.
    fn codec(site: &Site<'_>) -> Result<Arc<dyn Codec<Self>>, CodecError>;
}

/// Gives a type, yours or another crate's, its default codec.
///
/// ```
/// # use millpond_codec::{Json, default_codec};
/// default_codec!(std::collections::BTreeSet<String> => Json);
/// ```
#[macro_export]
macro_rules! default_codec {
    ($type:ty => $codec:expr) => {
        const _: () = {
            #[allow(unreachable_pub, unnameable_types, missing_docs)]
            pub struct LocalTag;
            $crate::default_codec!(@tagged LocalTag, $type => $codec);
        };
    };
    (@tagged $tag:ty, $type:ty => $codec:expr) => {
        impl $crate::HasCodec<$tag> for $type {
            fn codec(
                _: &$crate::Site<'_>,
            ) -> ::std::result::Result<::std::sync::Arc<dyn $crate::Codec<Self>>, $crate::CodecError>
            {
                ::std::result::Result::Ok(::std::sync::Arc::new($codec))
            }
        }
    };
}

/// Where a codec is used.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Site<'a> {
    /// The topic's full name. For a store, it is the name of its changelog.
    pub topic: &'a str,
    /// Whether it serves keys or values.
    pub part: Part,
}

impl<'a> Site<'a> {
    /// The keys or the values of a topic.
    pub fn new(topic: &'a str, part: Part) -> Self {
        Self { topic, part }
    }
}

/// One half of a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// The key.
    Key,
    /// The value.
    Value,
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Key => "key",
            Self::Value => "value",
        })
    }
}

/// Why a value could not be encoded or decoded.
#[derive(Debug)]
pub struct CodecError(Box<dyn Error + Send + Sync>);

impl CodecError {
    /// Wraps a message or another error.
    #[cold]
    pub fn new(cause: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self(cause.into())
    }

    /// The error of a codec that was given null, and has no value for it.
    #[cold]
    pub fn null() -> Self {
        Self::new("it is null; declare its type as an `Option` to accept that")
    }
}

impl fmt::Display for CodecError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Error for CodecError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.0.source()
    }
}
