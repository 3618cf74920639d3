//! Kafka's record batch format, read and written in place
