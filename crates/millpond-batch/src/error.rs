use crate::{Compression, MAX_INFLATED_BYTES};

/// Why bytes could not be read as a record batch.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum BatchError {
    /// The batch predates Kafka 0.11, or is not a batch at all.
    #[error(
        "the batch has message format {0}, and only format 2 (Kafka 0.11 and later) is read; \
         copy the records to a new topic with a current client"
    )]
    UnsupportedFormat(i8),
    /// The bytes changed after the producer wrote them.
    #[error(
        "the batch is corrupt: its checksum is {stored:#010x}, but its bytes give {found:#010x}"
    )]
    Checksum {
        /// What the batch says.
        stored: u32,
        /// What its bytes give.
        found: u32,
    },
    /// A length or a count does not fit the bytes.
    #[error("the batch is malformed: {0}")]
    Malformed(&'static str),
    /// The compressed records could not be inflated.
    #[error("the batch's {0} data is malformed: {1}")]
    Inflate(Compression, String),
    /// The compressed records are larger than [`MAX_INFLATED_BYTES`].
    #[error(
        "the batch inflates past the limit of {} MiB; lower its producer's batch.size",
        MAX_INFLATED_BYTES >> 20
    )]
    InflatesTooFar,
}
