//! Millpond's stores of bytes, which spill to disk
