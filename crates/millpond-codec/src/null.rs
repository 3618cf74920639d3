//! The codecs that know about null.

use std::sync::Arc;

use crate::{Codec, CodecError, Encoded, HasCodec, Headers, Site, default_codec};

/// Null for `None`, and the inner codec's bytes for `Some`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Nullable<C>(pub C);

impl<T, C: Codec<T>> Codec<Option<T>> for Nullable<C> {
    fn encode(
        &self,
        value: &Option<T>,
        out: &mut Vec<u8>,
        headers: &mut Headers,
    ) -> Result<Encoded, CodecError> {
        value.as_ref().map_or(Ok(Encoded::Null), |value| self.0.encode(value, out, headers))
    }

    fn decode(&self, bytes: Option<&[u8]>, headers: &Headers) -> Result<Option<T>, CodecError> {
        bytes.map(|bytes| self.0.decode(Some(bytes), headers)).transpose()
    }

    fn is_absent(&self, value: &Option<T>) -> bool {
        value.as_ref().is_none_or(|value| self.0.is_absent(value))
    }
}

impl<T: HasCodec<Tag> + 'static, Tag> HasCodec<Tag> for Option<T> {
    fn codec(site: &Site<'_>) -> Result<Arc<dyn Codec<Self>>, CodecError> {
        Ok(Arc::new(Nullable(Shared(T::codec(site)?))))
    }
}

/// Lets [`Nullable`] wrap a default codec.
struct Shared<T>(Arc<dyn Codec<T>>);

impl<T: 'static> Codec<T> for Shared<T> {
    fn encode(
        &self,
        value: &T,
        out: &mut Vec<u8>,
        headers: &mut Headers,
    ) -> Result<Encoded, CodecError> {
        self.0.encode(value, out, headers)
    }

    fn decode(&self, bytes: Option<&[u8]>, headers: &Headers) -> Result<T, CodecError> {
        self.0.decode(bytes, headers)
    }

    fn is_absent(&self, value: &T) -> bool {
        self.0.is_absent(value)
    }
}

/// Reads anything as `()`, and writes null.
#[derive(Clone, Copy, Debug, Default)]
pub struct Ignore;

impl Codec<()> for Ignore {
    fn encode(&self, (): &(), _: &mut Vec<u8>, _: &mut Headers) -> Result<Encoded, CodecError> {
        Ok(Encoded::Null)
    }

    fn decode(&self, _: Option<&[u8]>, _: &Headers) -> Result<(), CodecError> {
        Ok(())
    }
}

default_codec!(@tagged (), () => Ignore);
