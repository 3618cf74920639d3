//! Size-prefixed frames, and the limits on what a client can make us allocate.

use std::io;
use std::ops::Range;

use bytes::{Buf, BufMut, Bytes};
use kafka_protocol::messages::{ApiKey, ResponseHeader};
use kafka_protocol::protocol::buf::{ByteBuf, NotEnoughBytesError};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion};
use tokio::io::{AsyncRead, AsyncReadExt};

/// Kafka's default `socket.request.max.bytes`.
const MAX_PRODUCE_BYTES: usize = 100 << 20;
/// Other requests hold no records, and take many times their size once decoded.
const MAX_REQUEST_BYTES: usize = 4 << 20;
const MAX_RESPONSE_BYTES: usize = 256 << 20;
const MAX_ARRAY_LENGTH: usize = 1 << 17;

/// A request, of which only the fields that say how to decode it have been read.
pub(crate) struct Frame {
    pub(crate) api: ApiKey,
    pub(crate) version: i16,
    unread: Unread,
}

impl Frame {
    pub(crate) async fn read(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<Self> {
        let size = stream.read_u32().await? as usize;
        let key = stream.read_i16().await?;
        let version = stream.read_i16().await?;
        let api = ApiKey::try_from(key).map_err(|_| violation(format!("unknown API {key}")))?;
        let limit = if api == ApiKey::Produce { MAX_PRODUCE_BYTES } else { MAX_REQUEST_BYTES };
        let mut bytes = [key.to_be_bytes(), version.to_be_bytes()].concat();
        if !(bytes.len()..=limit).contains(&size) {
            return Err(violation(format!("{api:?} request of {size} bytes")));
        }
        // The buffer grows with the bytes that arrive, not with the size that was claimed.
        stream.take((size - bytes.len()) as u64).read_to_end(&mut bytes).await?;
        if bytes.len() < size {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        // Logs keep slices of this buffer.
        bytes.shrink_to_fit();
        Ok(Self { api, version, unread: Unread(bytes.into()) })
    }

    /// Decodes the next part: first the header, then the body.
    pub(crate) fn decode<T: Decodable>(&mut self, version: i16) -> io::Result<T> {
        T::decode(&mut self.unread, version).map_err(violation)
    }
}

pub(crate) fn encode<R>(correlation_id: i32, response: &R, version: i16) -> io::Result<Vec<u8>>
where
    R: Encodable + HeaderVersion,
{
    let header = ResponseHeader::default().with_correlation_id(correlation_id);
    let header_version = R::header_version(version);
    let size = header.compute_size(header_version).map_err(violation)?
        + response.compute_size(version).map_err(violation)?;
    if size > MAX_RESPONSE_BYTES {
        return Err(violation(format!("response of {size} bytes")));
    }
    let mut frame = Vec::with_capacity(size_of::<u32>() + size);
    frame.put_u32(size as u32);
    header.encode(&mut frame, header_version).map_err(violation)?;
    response.encode(&mut frame, version).map_err(violation)?;
    Ok(frame)
}

pub(crate) fn violation(reason: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, reason.to_string())
}

/// `kafka-protocol` reserves room for as many elements as an array claims, up to one for each byte
/// that remains, which can be gigabytes. Understating what remains caps that; byte strings are
/// still checked against the true length.
struct Unread(Bytes);

impl Buf for Unread {
    fn remaining(&self) -> usize {
        self.0.len().min(MAX_ARRAY_LENGTH)
    }

    fn chunk(&self) -> &[u8] {
        &self.0[..self.remaining()]
    }

    fn advance(&mut self, count: usize) {
        self.0.advance(count);
    }
}

impl ByteBuf for Unread {
    fn peek_bytes(&mut self, range: Range<usize>) -> Bytes {
        self.0.peek_bytes(range)
    }

    fn get_bytes(&mut self, size: usize) -> Bytes {
        self.0.get_bytes(size)
    }

    fn try_get_bytes(&mut self, size: usize) -> Result<Bytes, NotEnoughBytesError> {
        self.0.try_get_bytes(size)
    }
}
