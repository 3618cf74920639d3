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

    fn window_bytes(&self) -> usize {
        self.0.window_bytes()
    }
}

impl<T: HasCodec<Tag> + 'static, Tag> HasCodec<Tag> for Option<T> {
    fn codec(site: &Site<'_>) -> Result<Arc<dyn Codec<Self>>, CodecError> {
        Ok(Arc::new(Nullable(T::codec(site)?)))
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
