//! Millpond's Kafka client, which deals in whole record batches
