//! Kafka's record batch format (magic 2), read and written in place.
//!
//! Reading borrows keys and values from the batch, and writing appends to one recycled buffer, so
//! neither allocates for a record. No input, however damaged, causes a panic.
//!
//! ```
//! use millpond_batch::{Batch, BatchBuilder, BufferPool, Compression, NewRecord, ProducerStamp};
//!
//! let mut builder = BatchBuilder::new(&BufferPool::new(1 << 20), 0);
//! builder.push(&NewRecord::new(1_000, Some(b"key"), Some(b"value")));
//! let mut wire = builder.finish().stamp(ProducerStamp::NONE, Compression::Lz4).into_bytes();
//!
//! let batch = Batch::split_from(&mut wire)?.expect("one whole batch");
//! let mut records = batch.records()?;
//! assert_eq!(records.read()?.and_then(|record| record.value), Some(&b"value"[..]));
//! # Ok::<(), millpond_batch::BatchError>(())
//! ```

mod batch;
mod builder;
mod compression;
mod error;
mod header;
mod partitioner;
mod pool;
mod record;
pub mod varint;

pub use batch::{Batch, Control};
pub use builder::{BatchBuilder, NewRecord, UnsentBatch};
pub use compression::{Compression, MAX_INFLATED_BYTES};
pub use error::BatchError;
pub use header::{HEADER_BYTES, Header, ProducerStamp};
pub use partitioner::{librdkafka_partition_for_key, murmur2, partition_for_key};
pub use pool::{BufferPool, PooledBuffer};
pub use record::{Record, RecordHeaders, Records};
