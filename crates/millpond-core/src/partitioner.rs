//! Which partition a key goes to.

use std::fmt;
use std::sync::Arc;

use millpond_batch::{librdkafka_partition_for_key, partition_for_key};

/// Places keys in a topic's partitions, by their bytes. The default is Java's.
///
/// On a topic that is written, it chooses. On one that is read, it says how the producers chose, so
/// that a repartition before a join can do the same.
///
/// ```
/// # use millpond_core::*;
/// let customers = Topic::<String, String>::new("customers").partitioner(Partitioner::librdkafka());
/// let by_initial = Partitioner::custom(|key, _| key.first().map_or(0, |&byte| byte.into()));
/// ```
#[derive(Clone, Default)]
pub struct Partitioner(Kind);

type Choose = dyn Fn(&[u8], i32) -> i32 + Send + Sync;

#[derive(Clone, Default)]
enum Kind {
    #[default]
    Java,
    Librdkafka,
    Custom(Arc<Choose>),
}

impl Partitioner {
    /// Murmur2, which is also what librdkafka does under `partitioner=murmur2_random`.
    pub const fn java() -> Self {
        Self(Kind::Java)
    }

    /// CRC-32, the default of librdkafka and so of most clients for Python, Go, .NET and Rust.
    pub const fn librdkafka() -> Self {
        Self(Kind::Librdkafka)
    }

    /// `choose` is given a key and the partition count. Its answer is taken modulo that count.
    pub fn custom(choose: impl Fn(&[u8], i32) -> i32 + Send + Sync + 'static) -> Self {
        Self(Kind::Custom(Arc::new(choose)))
    }

    /// The partition of a key, in a topic that has at least one.
    #[inline]
    pub fn partition(&self, key: &[u8], partitions: i32) -> i32 {
        match &self.0 {
            Kind::Java => partition_for_key(key, partitions),
            Kind::Librdkafka => librdkafka_partition_for_key(key, partitions),
            Kind::Custom(choose) => choose(key, partitions).rem_euclid(partitions),
        }
    }
}

impl fmt::Debug for Partitioner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.0 {
            Kind::Java => "Partitioner::java()",
            Kind::Librdkafka => "Partitioner::librdkafka()",
            Kind::Custom(_) => "Partitioner::custom(..)",
        })
    }
}
