//! An in-memory Kafka broker for examples and tests
