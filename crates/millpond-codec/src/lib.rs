//! Codecs turn Millpond's keys and values into bytes, and back.
//!
//! Codecs follow types. Plain types have the encodings of Java's `Serdes`:
//!
//! | Type | Codec | Bytes |
//! |---|---|---|
//! | `String` | [`Utf8`] | UTF-8 |
//! | integers, floats, `bool` | [`BigEndian`] | Fixed width, most significant byte first |
//! | `Vec<u8>`, `Bytes` | [`Raw`] | Unchanged |
//! | `Uuid` | [`UuidText`] | 36 lower-case characters |
//! | `serde_json::Value` | [`Json`] | Compact JSON |
//! | `Option<T>` | [`Nullable`] | Null for `None` |
//! | [`Windowed<K>`] | [`WindowedKey`] | The key, then the window's start |
//! | [`Session<K>`] | [`SessionKey`] | The key, then the session's end and its start |
//! | `()` | [`Ignore`] | Written as null; anything is read |
//!
//! Any other type picks its default in one line:
//!
//! ```
//! # use millpond_codec::{Json, default_codec};
//! #[derive(serde::Serialize, serde::Deserialize)]
//! struct Order {
//!     amount: i64,
//! }
//! default_codec!(Order => Json);
//! ```
//!
//! This crate is small enough to be a dependency of a crate of shared schemas.

mod codec;
mod headers;
mod json;
mod null;
mod plain;
mod window;

pub use codec::{Codec, CodecError, Encoded, HasCodec, Part, Site};
pub use headers::{Header, Headers};
pub use json::Json;
pub use null::{Ignore, Nullable};
pub use plain::{BigEndian, Raw, Utf8, UuidText};
pub use window::{Session, SessionKey, Windowed, WindowedKey};
