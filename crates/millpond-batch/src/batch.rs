use std::fmt;

use bytes::{Buf, Bytes};

use crate::header::{CONTROL, FRAME_BYTES, MAGIC, MAGIC_AT};
use crate::{
    BatchError, Compression, HEADER_BYTES, Header, NewRecord, ProducerStamp, Record, Records,
};

/// One whole record batch whose checksum holds. Cloning it shares the bytes.
#[derive(Clone, PartialEq, Eq)]
pub struct Batch {
    header: Header,
    bytes: Bytes,
}

/// What a control batch says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Control {
    /// The producer's transaction was aborted.
    Abort,
    /// The producer's transaction was committed.
    Commit,
}

impl Batch {
    /// Takes the first batch off `log`, without copying it.
    ///
    /// Gives `None` if less than a whole batch is left, which is how a fetch may end.
    pub fn split_from(log: &mut Bytes) -> Result<Option<Self>, BatchError> {
        let Some(&magic) = log.get(MAGIC_AT) else { return Ok(None) };
        if magic as i8 != MAGIC {
            return Err(BatchError::UnsupportedFormat(magic as i8));
        }
        let size = usize::try_from((&log[FRAME_BYTES - 4..]).get_i32())
            .map(|length| length + FRAME_BYTES)
            .ok()
            .filter(|&size| size >= HEADER_BYTES)
            .ok_or(BatchError::Malformed("it is shorter than its header"))?;
        let Some(batch) = log.get(..size) else { return Ok(None) };
        let header = Header::read(batch)?;
        Ok(Some(Self { header, bytes: log.split_to(size) }))
    }

    /// The marker that a broker writes to end a producer's transaction.
    pub fn marker(control: Control, producer_id: i64, producer_epoch: i16, timestamp: i64) -> Self {
        // The key is a version and a type; the value is a version and the coordinator's epoch.
        let key = [0, 0, 0, control as u8];
        let mut bytes = vec![0; HEADER_BYTES];
        NewRecord::new(timestamp, Some(&key), Some(&[0; 6])).append(&mut bytes, 0, 0);
        let mut header = Header::unstamped(timestamp, timestamp, 1);
        header.attributes = CONTROL;
        header.set_producer(ProducerStamp {
            id: producer_id,
            epoch: producer_epoch,
            base_sequence: -1,
            transactional: true,
        });
        Self::assemble(header, bytes)
    }

    /// Its fixed fields.
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// The batch as it goes over the wire.
    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    /// The batch as it goes over the wire.
    pub fn into_bytes(self) -> Bytes {
        self.bytes
    }

    /// Its records, which are inflated now if they are compressed.
    pub fn records(&self) -> Result<Records, BatchError> {
        let body = self.header.compression()?.inflate(self.bytes.slice(HEADER_BYTES..))?;
        Ok(Records::new(self.header, body))
    }

    /// The transaction marker in this batch, if it has one.
    pub fn control(&self) -> Result<Option<Control>, BatchError> {
        if !self.header.is_control() {
            return Ok(None);
        }
        Ok(match self.records()?.read()?.and_then(|record| record.key) {
            Some([_, _, 0, 0, ..]) => Some(Control::Abort),
            Some([_, _, 0, 1, ..]) => Some(Control::Commit),
            // Compaction emptied it, or it is a kind that readers are meant to ignore.
            _ => None,
        })
    }

    /// A copy as a broker stores it, at an offset and under a leader epoch.
    pub fn with_position(&self, base_offset: i64, leader_epoch: i32) -> Self {
        Self::assemble(Header { base_offset, leader_epoch, ..self.header }, self.bytes.to_vec())
    }

    /// An uncompressed copy that holds only some records, at their old offsets, as compaction
    /// leaves it. It may be empty.
    pub fn retain(&self, mut keep: impl FnMut(&Record<'_>) -> bool) -> Result<Self, BatchError> {
        let mut header = Header { record_count: 0, ..self.header };
        header.set_compression(Compression::None);
        let mut bytes = vec![0; HEADER_BYTES];
        let mut records = self.records()?;
        while let Some(record) = records.read()? {
            if keep(&record) {
                let timestamp_delta = record.timestamp.wrapping_sub(header.base_timestamp);
                let offset_delta = record.offset - header.base_offset;
                NewRecord::from(record).append(&mut bytes, timestamp_delta, offset_delta);
                header.record_count += 1;
            }
        }
        Ok(Self::assemble(header, bytes))
    }

    /// Writes `header` over the room left for it at the start of `bytes`.
    pub(crate) fn assemble<B>(header: Header, mut bytes: B) -> Self
    where
        B: AsRef<[u8]> + AsMut<[u8]> + Send + 'static,
    {
        header.write(bytes.as_mut());
        Self { header, bytes: Bytes::from_owner(bytes) }
    }
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch")
            .field("header", &self.header)
            .field("len", &self.bytes.len())
            .finish()
    }
}
