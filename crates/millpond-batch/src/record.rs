use std::fmt;

use bytes::Bytes;

use crate::{BatchError, Header, varint};

/// A record, borrowed from its batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record<'a> {
    /// Its position in the partition.
    pub offset: i64,
    /// Milliseconds since the Unix epoch, or -1.
    pub timestamp: i64,
    /// `None` is null, which differs from empty.
    pub key: Option<&'a [u8]>,
    /// `None` is null, which differs from empty.
    pub value: Option<&'a [u8]>,
    /// Its headers.
    pub headers: RecordHeaders<'a>,
}

/// A cursor over the records of one batch.
pub struct Records {
    header: Header,
    body: Bytes,
    read_bytes: usize,
    remaining: i32,
}

impl Records {
    pub(crate) fn new(header: Header, body: Bytes) -> Self {
        Self { header, body, read_bytes: 0, remaining: header.record_count }
    }

    /// Whether every record has been read.
    #[inline]
    pub fn is_finished(&self) -> bool {
        self.remaining == 0
    }

    /// Reads the next record.
    #[inline(always)]
    pub fn read(&mut self) -> Result<Option<Record<'_>>, BatchError> {
        if self.is_finished() {
            return Ok(None);
        }
        let mut rest = &self.body[self.read_bytes..];
        let record = parse(&self.header, &mut rest).ok_or(MALFORMED_RECORD)?;
        self.remaining -= 1;
        if self.remaining == 0 && !rest.is_empty() {
            return Err(BatchError::Malformed("it holds more records than it counts"));
        }
        self.read_bytes = self.body.len() - rest.len();
        Ok(Some(record))
    }

    /// The keys of the records that are left, as far as those are well-formed.
    #[inline]
    pub fn keys_ahead(&self) -> impl Iterator<Item = Option<&[u8]>> {
        let mut rest = &self.body[self.read_bytes..];
        (0..self.remaining).map_while(move |_| Some(parse(&self.header, &mut rest)?.key))
    }

    /// The next record, without moving past it.
    #[inline]
    pub fn peek(&self) -> Result<Option<Record<'_>>, BatchError> {
        if self.is_finished() {
            return Ok(None);
        }
        parse(&self.header, &mut &self.body[self.read_bytes..]).map(Some).ok_or(MALFORMED_RECORD)
    }
}

impl fmt::Debug for Records {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Records").field("remaining", &self.remaining).finish_non_exhaustive()
    }
}

const MALFORMED_RECORD: BatchError = BatchError::Malformed("a record's fields do not fit it");

#[inline(always)]
fn parse<'a>(header: &Header, body: &mut &'a [u8]) -> Option<Record<'a>> {
    let (_attributes, mut fields) = varint::read_sized(body)??.split_first()?;
    let timestamp_delta = varint::read(&mut fields)?;
    let offset_delta = varint::read(&mut fields)?;
    if !(0..=i64::from(header.last_offset_delta)).contains(&offset_delta) {
        return None;
    }
    let timestamp = if header.has_log_append_time() {
        header.max_timestamp
    } else {
        header.base_timestamp.wrapping_add(timestamp_delta)
    };
    Some(Record {
        offset: header.base_offset + offset_delta,
        timestamp,
        key: varint::read_sized(&mut fields)?,
        value: varint::read_sized(&mut fields)?,
        headers: RecordHeaders::parse(fields)?,
    })
}

/// A record's headers in their wire form, which is known to be well formed.
///
/// They are ordered, and a name can repeat.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RecordHeaders<'a>(&'a [u8]);

impl<'a> RecordHeaders<'a> {
    /// No headers.
    pub const EMPTY: Self = Self(&[0]);

    /// Encodes names and values into `buffer`, replacing what it held.
    pub fn encode<'h>(
        headers: impl ExactSizeIterator<Item = (&'h [u8], Option<&'h [u8]>)>,
        buffer: &'a mut Vec<u8>,
    ) -> Self {
        buffer.clear();
        varint::append(buffer, varint::MAX_BYTES, |out| varint::write(out, headers.len() as i64));
        for field in headers.flat_map(|(name, value)| [Some(name), value]) {
            varint::append(buffer, varint::sized_len(field), |out| varint::write_sized(out, field));
        }
        Self(buffer)
    }

    /// Whether there are none.
    #[inline]
    pub fn is_empty(&self) -> bool {
        matches!(self.0, [0])
    }

    /// Each name with its value, which can be null.
    pub fn iter(&self) -> impl Iterator<Item = (&'a [u8], Option<&'a [u8]>)> + use<'a> {
        let mut rest = self.0;
        varint::read(&mut rest);
        std::iter::from_fn(move || read_header(&mut rest))
    }

    #[inline]
    pub(crate) fn wire(&self) -> &'a [u8] {
        self.0
    }

    #[inline]
    fn parse(wire: &'a [u8]) -> Option<Self> {
        if Self(wire).is_empty() { Some(Self(wire)) } else { Self::parse_some(wire) }
    }

    fn parse_some(wire: &'a [u8]) -> Option<Self> {
        let mut rest = wire;
        for _ in 0..u32::try_from(varint::read(&mut rest)?).ok()? {
            read_header(&mut rest)?;
        }
        rest.is_empty().then_some(Self(wire))
    }
}

fn read_header<'a>(rest: &mut &'a [u8]) -> Option<(&'a [u8], Option<&'a [u8]>)> {
    Some((varint::read_sized(rest)??, varint::read_sized(rest)?))
}
