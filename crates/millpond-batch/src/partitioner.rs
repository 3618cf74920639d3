//! Where producers put a key.

/// The partition that Java's default partitioner picks for `key`.
///
/// ```
/// assert_eq!(millpond_batch::partition_for_key(b"foobar", 12), 6);
/// ```
///
/// # Panics
/// If `partitions` is zero.
#[inline]
pub fn partition_for_key(key: &[u8], partitions: i32) -> i32 {
    // Java masks the sign away; an absolute value would give other partitions.
    (murmur2(key) & i32::MAX) % partitions
}

/// The partition that librdkafka's default partitioner picks for a key that is not empty.
///
/// ```
/// assert_eq!(millpond_batch::librdkafka_partition_for_key(b"123456789", 1000), 262); // 0xcbf43926
/// ```
///
/// # Panics
/// If `partitions` is zero.
pub fn librdkafka_partition_for_key(key: &[u8], partitions: i32) -> i32 {
    (crc_fast::crc32_iso_hdlc(key) % partitions.unsigned_abs()) as i32
}

/// 32-bit MurmurHash2 with Kafka's seed.
///
/// ```
/// assert_eq!(millpond_batch::murmur2(b"21"), -973_932_308);
/// assert_eq!(millpond_batch::murmur2(b"abc"), 479_470_107);
/// assert_eq!(millpond_batch::murmur2(b"foobar"), -790_332_482);
/// ```
#[inline]
pub fn murmur2(bytes: &[u8]) -> i32 {
    const SEED: u32 = 0x9747_b28c;
    const MULTIPLIER: u32 = 0x5bd1_e995;

    let (words, tail) = bytes.as_chunks();
    let mut hash = words.iter().fold(SEED ^ bytes.len() as u32, |hash, &word| {
        let word = u32::from_le_bytes(word).wrapping_mul(MULTIPLIER);
        hash.wrapping_mul(MULTIPLIER) ^ (word ^ word >> 24).wrapping_mul(MULTIPLIER)
    });
    if !tail.is_empty() {
        let word = tail.iter().rev().fold(0, |word, &byte| word << 8 | u32::from(byte));
        hash = (hash ^ word).wrapping_mul(MULTIPLIER);
    }
    hash = (hash ^ hash >> 13).wrapping_mul(MULTIPLIER);
    (hash ^ hash >> 15) as i32
}
