//! Kafka Streams for Rust: stateful, exactly-once stream processing
