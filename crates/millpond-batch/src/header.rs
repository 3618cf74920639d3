use bytes::{Buf, BufMut};

use crate::{BatchError, Compression};

/// The size of a batch that holds no records.
pub const HEADER_BYTES: usize = 61;

/// The base offset and the length, which the length does not count.
pub(crate) const FRAME_BYTES: usize = 12;
pub(crate) const MAGIC_AT: usize = 16;
pub(crate) const MAGIC: i8 = 2;
const CHECKSUM_AT: usize = 17;
const CHECKSUMMED_FROM: usize = 21;

const COMPRESSION_BITS: i16 = 0x07;
const LOG_APPEND_TIME: i16 = 0x08;
const TRANSACTIONAL: i16 = 0x10;
pub(crate) const CONTROL: i16 = 0x20;

/// The fixed fields at the start of a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// The offset of the first record that the batch held when it was written.
    pub base_offset: i64,
    /// The epoch of the leader that appended it, or -1.
    pub leader_epoch: i32,
    pub(crate) attributes: i16,
    /// The last record's distance from `base_offset`. Compaction leaves it unchanged.
    pub last_offset_delta: i32,
    pub(crate) base_timestamp: i64,
    /// The largest timestamp in the batch.
    pub max_timestamp: i64,
    /// The producer that wrote it, or -1.
    pub producer_id: i64,
    /// That producer's epoch, or -1.
    pub producer_epoch: i16,
    /// The first record's sequence number, or -1.
    pub base_sequence: i32,
    /// How many records it holds now.
    pub record_count: i32,
}

/// Who sends a batch, and where it falls among that producer's batches to a partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProducerStamp {
    /// The producer id.
    pub id: i64,
    /// The producer epoch.
    pub epoch: i16,
    /// The first record's sequence number.
    pub base_sequence: i32,
    /// Whether the batch is part of a transaction.
    pub transactional: bool,
}

impl ProducerStamp {
    /// A producer that is not idempotent.
    pub const NONE: Self = Self { id: -1, epoch: -1, base_sequence: -1, transactional: false };
}

impl Header {
    /// The offset after the batch.
    pub fn next_offset(&self) -> i64 {
        self.base_offset.saturating_add(i64::from(self.last_offset_delta) + 1)
    }

    /// Whether it was written in a transaction.
    pub fn is_transactional(&self) -> bool {
        self.attributes & TRANSACTIONAL != 0
    }

    /// Whether it holds a marker instead of records.
    pub fn is_control(&self) -> bool {
        self.attributes & CONTROL != 0
    }

    /// How its records are compressed.
    pub fn compression(&self) -> Result<Compression, BatchError> {
        Compression::from_id(self.attributes & COMPRESSION_BITS)
    }

    pub(crate) fn has_log_append_time(&self) -> bool {
        self.attributes & LOG_APPEND_TIME != 0
    }

    pub(crate) fn unstamped(base_timestamp: i64, max_timestamp: i64, record_count: i32) -> Self {
        Self {
            base_offset: 0,
            leader_epoch: -1,
            attributes: 0,
            last_offset_delta: record_count - 1,
            base_timestamp,
            max_timestamp,
            producer_id: -1,
            producer_epoch: -1,
            base_sequence: -1,
            record_count,
        }
    }

    pub(crate) fn set_producer(&mut self, stamp: ProducerStamp) {
        self.producer_id = stamp.id;
        self.producer_epoch = stamp.epoch;
        self.base_sequence = stamp.base_sequence;
        if stamp.transactional {
            self.attributes |= TRANSACTIONAL;
        }
    }

    pub(crate) fn set_compression(&mut self, compression: Compression) {
        self.attributes = self.attributes & !COMPRESSION_BITS | compression as i16;
    }

    /// Checks a whole batch of at least [`HEADER_BYTES`], and reads its header.
    pub(crate) fn read(batch: &[u8]) -> Result<Self, BatchError> {
        let mut fields = batch;
        let base_offset = fields.get_i64();
        let _length = fields.get_i32();
        let leader_epoch = fields.get_i32();
        let _magic = fields.get_i8();
        let (stored, found) = (fields.get_u32(), checksum(batch));
        if stored != found {
            return Err(BatchError::Checksum { stored, found });
        }
        let header = Self {
            base_offset,
            leader_epoch,
            attributes: fields.get_i16(),
            last_offset_delta: fields.get_i32(),
            base_timestamp: fields.get_i64(),
            max_timestamp: fields.get_i64(),
            producer_id: fields.get_i64(),
            producer_epoch: fields.get_i16(),
            base_sequence: fields.get_i32(),
            record_count: fields.get_i32(),
        };
        if header.last_offset_delta < 0 || header.record_count < 0 {
            return Err(BatchError::Malformed("it has a negative count"));
        }
        if base_offset < 0 || header.next_offset() == i64::MAX {
            return Err(BatchError::Malformed("its offsets are out of range"));
        }
        Ok(header)
    }

    /// Fills in the first [`HEADER_BYTES`] of a batch whose records are in place.
    pub(crate) fn write(&self, batch: &mut [u8]) {
        let length = i32::try_from(batch.len() - FRAME_BYTES).expect("a batch is under 2 GiB");
        let mut fields = &mut *batch;
        fields.put_i64(self.base_offset);
        fields.put_i32(length);
        fields.put_i32(self.leader_epoch);
        fields.put_i8(MAGIC);
        fields.put_u32(0);
        fields.put_i16(self.attributes);
        fields.put_i32(self.last_offset_delta);
        fields.put_i64(self.base_timestamp);
        fields.put_i64(self.max_timestamp);
        fields.put_i64(self.producer_id);
        fields.put_i16(self.producer_epoch);
        fields.put_i32(self.base_sequence);
        fields.put_i32(self.record_count);
        let checksum = checksum(batch);
        batch[CHECKSUM_AT..CHECKSUMMED_FROM].copy_from_slice(&checksum.to_be_bytes());
    }
}

fn checksum(batch: &[u8]) -> u32 {
    crc_fast::crc32_iscsi(&batch[CHECKSUMMED_FROM..])
}
