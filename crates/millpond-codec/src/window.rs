//! The keys of windowed tables, in Java's encodings.

use std::sync::Arc;

use crate::{Codec, CodecError, Encoded, HasCodec, Headers, Site};

const TIME_BYTES: usize = size_of::<i64>();

/// A key within a tumbling, hopping or sliding window.
///
/// The window ends at `start` plus its size. Java's bytes leave that out, and so does this type.
///
/// ```
/// # use millpond_codec::*;
/// let mut bytes = Vec::new();
/// WindowedKey(Utf8).encode(&Windowed::new("a".to_owned(), 258), &mut bytes, &mut Headers::new())?;
/// assert_eq!(bytes, b"a\0\0\0\0\0\0\x01\x02");
/// # Ok::<(), CodecError>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Windowed<K> {
    /// The key that the records were grouped by.
    pub key: K,
    /// The window's first millisecond.
    pub start: i64,
}

/// A key within a session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Session<K> {
    /// The key that the records were grouped by.
    pub key: K,
    /// The time of the session's earliest record.
    pub start: i64,
    /// The time of its latest record.
    pub end: i64,
}

impl<K> Windowed<K> {
    /// `key` in the window that begins at `start`.
    pub const fn new(key: K, start: i64) -> Self {
        Self { key, start }
    }
}

impl<K> Session<K> {
    /// `key` in the session from `start` to `end`.
    pub const fn new(key: K, start: i64, end: i64) -> Self {
        Self { key, start, end }
    }
}

/// The inner codec's bytes, and then the window's start.
#[derive(Clone, Copy, Debug, Default)]
pub struct WindowedKey<C>(pub C);

/// The inner codec's bytes, and then the session's end and its start.
#[derive(Clone, Copy, Debug, Default)]
pub struct SessionKey<C>(pub C);

impl<K, C: Codec<K>> Codec<Windowed<K>> for WindowedKey<C> {
    fn encode(
        &self,
        Windowed { key, start }: &Windowed<K>,
        out: &mut Vec<u8>,
        headers: &mut Headers,
    ) -> Result<Encoded, CodecError> {
        let encoded = self.0.encode(key, out, headers)?;
        out.extend_from_slice(&start.to_be_bytes());
        Ok(encoded)
    }

    fn decode(&self, bytes: Option<&[u8]>, headers: &Headers) -> Result<Windowed<K>, CodecError> {
        let (key, start) = split_time(bytes.ok_or_else(CodecError::null)?)?;
        Ok(Windowed { key: self.0.decode(Some(key), headers)?, start })
    }

    fn window_bytes(&self) -> usize {
        TIME_BYTES
    }
}

impl<K, C: Codec<K>> Codec<Session<K>> for SessionKey<C> {
    fn encode(
        &self,
        Session { key, start, end }: &Session<K>,
        out: &mut Vec<u8>,
        headers: &mut Headers,
    ) -> Result<Encoded, CodecError> {
        let encoded = self.0.encode(key, out, headers)?;
        out.extend_from_slice(&end.to_be_bytes());
        out.extend_from_slice(&start.to_be_bytes());
        Ok(encoded)
    }

    fn decode(&self, bytes: Option<&[u8]>, headers: &Headers) -> Result<Session<K>, CodecError> {
        let (rest, start) = split_time(bytes.ok_or_else(CodecError::null)?)?;
        let (key, end) = split_time(rest)?;
        Ok(Session { key: self.0.decode(Some(key), headers)?, start, end })
    }

    fn window_bytes(&self) -> usize {
        2 * TIME_BYTES
    }
}

impl<K: HasCodec<Tag> + 'static, Tag> HasCodec<Tag> for Windowed<K> {
    fn codec(site: &Site<'_>) -> Result<Arc<dyn Codec<Self>>, CodecError> {
        Ok(Arc::new(WindowedKey(K::codec(site)?)))
    }
}

impl<K: HasCodec<Tag> + 'static, Tag> HasCodec<Tag> for Session<K> {
    fn codec(site: &Site<'_>) -> Result<Arc<dyn Codec<Self>>, CodecError> {
        Ok(Arc::new(SessionKey(K::codec(site)?)))
    }
}

fn split_time(bytes: &[u8]) -> Result<(&[u8], i64), CodecError> {
    let too_short = || CodecError::new("it is too short to end in a window");
    let (rest, time) = bytes.split_last_chunk().ok_or_else(too_short)?;
    Ok((rest, i64::from_be_bytes(*time)))
}
