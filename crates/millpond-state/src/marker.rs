//! How far a store's contents go in its log.

use std::path::Path;

use crate::{Error, Result};

const FORMAT_VERSION: u8 = 1;

/// The position in a log that a store's contents equal. It is kept with them, never interpreted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Marker {
    /// Tells this log from another of the same name.
    pub log_id: u128,
    /// The first offset that the contents do not include.
    pub next_offset: i64,
    /// The log's leader epoch at that offset.
    pub leader_epoch: i32,
    /// When this copy was last at the end of the log.
    pub current_at_ms: i64,
}

impl Marker {
    pub(crate) fn encode(self) -> Vec<u8> {
        [
            &[FORMAT_VERSION][..],
            &self.log_id.to_be_bytes(),
            &self.next_offset.to_be_bytes(),
            &self.leader_epoch.to_be_bytes(),
            &self.current_at_ms.to_be_bytes(),
        ]
        .concat()
    }

    /// Decodes the marker of the store at `path`.
    pub(crate) fn decode(bytes: &[u8], path: &Path) -> Result<Self> {
        match *bytes {
            [FORMAT_VERSION, ref fields @ ..] => Self::decode_fields(fields),
            [found, ..] if found > FORMAT_VERSION => {
                let (found, supported) = (found.into(), FORMAT_VERSION.into());
                return Err(Error::NewerFormat { path: path.to_owned(), found, supported });
            }
            _ => None,
        }
        .ok_or_else(|| Error::damaged(path, "its marker is malformed"))
    }

    fn decode_fields(bytes: &[u8]) -> Option<Self> {
        let (log_id, bytes) = bytes.split_first_chunk()?;
        let (next_offset, bytes) = bytes.split_first_chunk()?;
        let (leader_epoch, current_at_ms) = bytes.split_first_chunk()?;
        Some(Self {
            log_id: u128::from_be_bytes(*log_id),
            next_offset: i64::from_be_bytes(*next_offset),
            leader_epoch: i32::from_be_bytes(*leader_epoch),
            current_at_ms: i64::from_be_bytes(current_at_ms.try_into().ok()?),
        })
    }
}
