use crate::{
    Batch, BufferPool, Compression, HEADER_BYTES, Header, PooledBuffer, ProducerStamp, Record,
    RecordHeaders, varint,
};

/// A record to write.
#[derive(Clone, Copy, Debug)]
pub struct NewRecord<'a> {
    /// Milliseconds since the Unix epoch.
    pub timestamp: i64,
    /// `None` is null.
    pub key: Option<&'a [u8]>,
    /// `None` is null.
    pub value: Option<&'a [u8]>,
    /// Its headers.
    pub headers: RecordHeaders<'a>,
}

impl<'a> NewRecord<'a> {
    /// A record with no headers.
    #[inline]
    pub fn new(timestamp: i64, key: Option<&'a [u8]>, value: Option<&'a [u8]>) -> Self {
        Self { timestamp, key, value, headers: RecordHeaders::EMPTY }
    }

    /// The size of an uncompressed batch that holds only this record.
    pub fn size_alone(&self) -> usize {
        let body = self.body_len(0, 0);
        HEADER_BYTES + varint::len(body as i64) + body
    }

    /// The most that it can add to any batch.
    #[inline]
    pub fn size_bound(&self) -> usize {
        const MAX_FRAMING_BYTES: usize = 31;
        let len = |bytes: Option<&[u8]>| bytes.map_or(0, <[u8]>::len);
        MAX_FRAMING_BYTES + len(self.key) + len(self.value) + self.headers.wire().len()
    }

    #[inline]
    fn body_len(&self, timestamp_delta: i64, offset_delta: i64) -> usize {
        1 + varint::len(timestamp_delta)
            + varint::len(offset_delta)
            + varint::sized_len(self.key)
            + varint::sized_len(self.value)
            + self.headers.wire().len()
    }

    pub(crate) fn append(&self, out: &mut Vec<u8>, timestamp_delta: i64, offset_delta: i64) {
        varint::append(out, self.size_bound(), |out| {
            self.write(out, timestamp_delta, offset_delta)
        });
    }

    #[inline(always)]
    fn write(&self, out: &mut &mut [u8], timestamp_delta: i64, offset_delta: i64) {
        varint::write(out, self.body_len(timestamp_delta, offset_delta) as i64);
        varint::claim(out, 1)[0] = 0;
        varint::write(out, timestamp_delta);
        varint::write(out, offset_delta);
        varint::write_sized(out, self.key);
        varint::write_sized(out, self.value);
        match self.headers.wire() {
            &[count] => varint::claim(out, 1)[0] = count,
            wire => varint::claim(out, wire.len()).copy_from_slice(wire),
        }
    }
}

impl<'a> From<Record<'a>> for NewRecord<'a> {
    fn from(Record { timestamp, key, value, headers, .. }: Record<'a>) -> Self {
        Self { timestamp, key, value, headers }
    }
}

/// Appends records to a batch. The caller decides when it is large enough.
#[derive(Debug)]
pub struct BatchBuilder {
    /// Zeroed ahead of `len`, so that a record is written through a slice that stays in registers.
    buffer: PooledBuffer,
    len: usize,
    base_timestamp: i64,
    max_timestamp: i64,
    record_count: i32,
}

impl BatchBuilder {
    /// Starts a batch with room for `capacity` bytes. It grows when it must.
    pub fn new(pool: &BufferPool, capacity: usize) -> Self {
        let buffer = pool.take(capacity);
        Self { buffer, len: HEADER_BYTES, base_timestamp: -1, max_timestamp: -1, record_count: 0 }
    }

    /// Adds a record.
    #[inline(always)]
    pub fn push(&mut self, record: &NewRecord<'_>) {
        if self.record_count == 0 {
            self.base_timestamp = record.timestamp;
        }
        self.max_timestamp = self.max_timestamp.max(record.timestamp);
        if self.buffer.len() < self.len + record.size_bound() {
            self.make_room(self.len + record.size_bound());
        }
        let (end, mut room) = (self.buffer.len(), &mut self.buffer[self.len..]);
        let timestamp_delta = record.timestamp.wrapping_sub(self.base_timestamp);
        record.write(&mut room, timestamp_delta, self.record_count.into());
        self.len = end - room.len();
        self.record_count += 1;
    }

    #[inline(never)]
    fn make_room(&mut self, needed: usize) {
        /// Little enough to be in the CPU's cache still when it is filled.
        const STEP_BYTES: usize = 2 << 10;
        let missing = needed - self.buffer.len();
        self.buffer.reserve_pooled(missing);
        let len = (needed + STEP_BYTES).min(self.buffer.capacity());
        self.buffer.resize(len, 0);
    }

    /// The size of the batch so far, with its header.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has no records.
    pub fn is_empty(&self) -> bool {
        self.record_count == 0
    }

    /// Ends the batch.
    ///
    /// # Panics
    /// If it has no records, since the format cannot say so.
    pub fn finish(mut self) -> UnsentBatch {
        assert!(!self.is_empty(), "a new batch needs a record");
        let header = Header::unstamped(self.base_timestamp, self.max_timestamp, self.record_count);
        self.buffer.truncate(self.len);
        UnsentBatch { header, buffer: self.buffer }
    }
}

/// A finished batch that no producer has claimed yet.
#[derive(Debug)]
pub struct UnsentBatch {
    header: Header,
    buffer: PooledBuffer,
}

impl UnsentBatch {
    /// How many records it holds, at least one.
    pub fn record_count(&self) -> i32 {
        self.header.record_count
    }

    /// Its size before compression.
    #[expect(clippy::len_without_is_empty, reason = "it is never empty")]
    pub fn len(&self) -> usize {
        self.buffer.len()
    }

    /// Compresses it, unless that would not shrink it, and fills in the header and the checksum.
    pub fn stamp(self, producer: ProducerStamp, compression: Compression) -> Batch {
        let Self { mut header, mut buffer } = self;
        header.set_producer(producer);
        if compression != Compression::None {
            let mut deflated = buffer.pool().take(buffer.len());
            deflated.resize(HEADER_BYTES, 0);
            compression.deflate(&buffer[HEADER_BYTES..], &mut deflated);
            // Sizes were checked against the topic's limit before compression.
            if deflated.len() < buffer.len() {
                header.set_compression(compression);
                buffer = deflated;
            }
        }
        Batch::assemble(header, buffer)
    }
}
