use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Codec, CodecError, Encoded, Headers, default_codec};

/// Compact JSON, through serde.
///
/// The text `null` is a JSON value like any other, and never Kafka's null. To accept Kafka's, wrap
/// the type in an `Option`, whose default codec is [`Nullable`](crate::Nullable).
#[derive(Clone, Copy, Debug, Default)]
pub struct Json;

impl<T: Serialize + DeserializeOwned> Codec<T> for Json {
    fn encode(&self, value: &T, out: &mut Vec<u8>, _: &mut Headers) -> Result<Encoded, CodecError> {
        serde_json::to_writer(out, value).map_err(CodecError::new)?;
        Ok(Encoded::Bytes)
    }

    fn decode(&self, bytes: Option<&[u8]>, _: &Headers) -> Result<T, CodecError> {
        // Checking the text once is faster than checking each of its strings.
        let text = str::from_utf8(bytes.ok_or_else(CodecError::null)?).map_err(CodecError::new)?;
        serde_json::from_str(text).map_err(CodecError::new)
    }
}

default_codec!(@tagged (), serde_json::Value => Json);
