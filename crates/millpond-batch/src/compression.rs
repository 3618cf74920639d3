use std::fmt;
use std::io::{self, Read, Write};

use bytes::{Buf, Bytes};

use crate::BatchError;

/// The most that one compressed batch may hold: 128 MiB.
pub const MAX_INFLATED_BYTES: usize = 128 << 20;

/// Java frames snappy blocks behind this magic, a version and an oldest compatible version.
const SNAPPY_PREAMBLE: &[u8; 16] = b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01";
const SNAPPY_MAGIC_BYTES: usize = 8;
const SNAPPY_BLOCK_BYTES: usize = 32 << 10;

/// How the records of a batch are compressed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Compression {
    /// Not at all.
    #[default]
    None = 0,
    /// gzip.
    Gzip = 1,
    /// Snappy: read framed (as Java writes it) or raw (as librdkafka does), and written framed.
    Snappy = 2,
    /// LZ4 frames.
    Lz4 = 3,
    /// Zstandard.
    Zstd = 4,
}

impl Compression {
    /// Every kind.
    pub const ALL: [Self; 5] = [Self::None, Self::Gzip, Self::Snappy, Self::Lz4, Self::Zstd];

    /// Its name in Kafka's `compression.type`.
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Gzip => "gzip",
            Self::Snappy => "snappy",
            Self::Lz4 => "lz4",
            Self::Zstd => "zstd",
        }
    }

    pub(crate) fn from_id(id: i16) -> Result<Self, BatchError> {
        let known = Self::ALL.into_iter().find(|&kind| kind as i16 == id);
        known.ok_or(BatchError::Malformed("its compression type is unknown"))
    }

    pub(crate) fn inflate(self, body: Bytes) -> Result<Bytes, BatchError> {
        let mut out = Vec::new();
        let inflated = match self {
            Self::None => return Ok(body),
            Self::Gzip => read_bounded(flate2::bufread::MultiGzDecoder::new(&*body), &mut out),
            Self::Snappy => inflate_snappy(&body, &mut out),
            Self::Lz4 => read_bounded(lz4_flex::frame::FrameDecoder::new(&*body), &mut out),
            Self::Zstd => zstd::Decoder::with_buffer(&*body)
                .and_then(|decoder| read_bounded(decoder, &mut out)),
        };
        match inflated {
            Ok(()) => Ok(out.into()),
            Err(error) if error.kind() == TOO_LARGE => Err(BatchError::InflatesTooFar),
            Err(error) => Err(BatchError::Inflate(self, error.to_string())),
        }
    }

    /// Appends the compressed form of `body` to `out`.
    pub(crate) fn deflate(self, body: &[u8], out: &mut Vec<u8>) {
        let deflated = match self {
            Self::None => out.write_all(body),
            Self::Gzip => {
                let mut encoder = flate2::write::GzEncoder::new(out, Default::default());
                encoder.write_all(body).and_then(|()| encoder.try_finish())
            }
            Self::Snappy => deflate_snappy(body, out),
            Self::Lz4 => {
                let mut encoder = lz4_flex::frame::FrameEncoder::new(out);
                encoder.write_all(body).and_then(|()| Ok(encoder.try_finish()?))
            }
            Self::Zstd => zstd::stream::copy_encode(body, out, zstd::DEFAULT_COMPRESSION_LEVEL),
        };
        deflated.expect("compressing from memory to memory cannot fail");
    }
}

impl fmt::Display for Compression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

const TOO_LARGE: io::ErrorKind = io::ErrorKind::FileTooLarge;

fn read_bounded(mut decoder: impl Read, out: &mut Vec<u8>) -> io::Result<()> {
    decoder.by_ref().take(MAX_INFLATED_BYTES as u64).read_to_end(out)?;
    if out.len() == MAX_INFLATED_BYTES && decoder.read(&mut [0])? > 0 {
        return Err(TOO_LARGE.into());
    }
    Ok(())
}

fn inflate_snappy(body: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
    if !body.starts_with(&SNAPPY_PREAMBLE[..SNAPPY_MAGIC_BYTES]) {
        return inflate_snappy_block(body, out);
    }
    let mut blocks = body.get(SNAPPY_PREAMBLE.len()..).ok_or(io::ErrorKind::UnexpectedEof)?;
    while !blocks.is_empty() {
        let len = blocks.try_get_u32()? as usize;
        inflate_snappy_block(blocks.split_off(..len).ok_or(io::ErrorKind::UnexpectedEof)?, out)?;
    }
    Ok(())
}

fn inflate_snappy_block(block: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
    let (start, len) = (out.len(), snap::raw::decompress_len(block)?);
    if len > MAX_INFLATED_BYTES - start {
        return Err(TOO_LARGE.into());
    }
    out.resize(start + len, 0);
    snap::raw::Decoder::new().decompress(block, &mut out[start..])?;
    Ok(())
}

fn deflate_snappy(body: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
    out.extend_from_slice(SNAPPY_PREAMBLE);
    let mut encoder = snap::raw::Encoder::new();
    let mut block = vec![0; snap::raw::max_compress_len(SNAPPY_BLOCK_BYTES)];
    for chunk in body.chunks(SNAPPY_BLOCK_BYTES) {
        let len = encoder.compress(chunk, &mut block)?;
        out.extend_from_slice(&(len as u32).to_be_bytes());
        out.extend_from_slice(&block[..len]);
    }
    Ok(())
}
