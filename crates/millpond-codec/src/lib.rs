//! Codecs that turn Millpond's keys and values into bytes
