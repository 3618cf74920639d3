//! Requests to bytes, and bytes to responses.

use std::collections::VecDeque;
use std::io::IoSlice;
use std::ops::Range;

use bytes::{Buf, Bytes};
use kafka_protocol::protocol::Decodable;
use kafka_protocol::protocol::buf::{ByteBuf, NotEnoughBytesError};

/// The most elements that any array in a response may claim.
const MAX_ARRAY_LEN: usize = 1 << 18;

/// Bytes to write, in pieces, so that record batches reach the socket without a copy.
#[derive(Debug, Default)]
pub(crate) struct Chunks {
    chunks: VecDeque<Bytes>,
    len: usize,
}

impl Chunks {
    pub(crate) fn push_back(&mut self, chunk: Bytes) {
        if !chunk.is_empty() {
            self.len += chunk.len();
            self.chunks.push_back(chunk);
        }
    }

    pub(super) fn push_front(&mut self, chunk: Bytes) {
        if !chunk.is_empty() {
            self.len += chunk.len();
            self.chunks.push_front(chunk);
        }
    }
}

impl Buf for Chunks {
    fn remaining(&self) -> usize {
        self.len
    }

    fn chunk(&self) -> &[u8] {
        self.chunks.front().map_or(&[], |chunk| chunk)
    }

    fn chunks_vectored<'a>(&'a self, slices: &mut [IoSlice<'a>]) -> usize {
        for (slice, chunk) in slices.iter_mut().zip(&self.chunks) {
            *slice = IoSlice::new(chunk);
        }
        slices.len().min(self.chunks.len())
    }

    fn advance(&mut self, mut count: usize) {
        self.len -= count;
        while let Some(written) = self.chunks.pop_front_if(|chunk| chunk.len() <= count) {
            count -= written.len();
        }
        if let Some(partly_written) = self.chunks.front_mut() {
            partly_written.advance(count);
        }
    }
}

/// Takes one message off `bytes`, which may be hostile.
pub(crate) fn decode<M: Decodable>(bytes: &mut Bytes, version: i16) -> Result<M, String> {
    M::decode(&mut ShortArrays(bytes), version).map_err(|error| error.to_string().trim().to_owned())
}

/// Bounds what decoding allocates.
///
/// `kafka-protocol` reserves room for as many elements as an array claims, if that many bytes
/// remain. An element takes hundreds of bytes in memory, so one wrong length in a large response
/// could ask for tens of gigabytes. This buffer admits to at most [`MAX_ARRAY_LEN`] bytes, yet
/// hands out byte strings of any length that it really has.
struct ShortArrays<'a>(&'a mut Bytes);

impl Buf for ShortArrays<'_> {
    fn remaining(&self) -> usize {
        self.0.len().min(MAX_ARRAY_LEN)
    }

    fn chunk(&self) -> &[u8] {
        &self.0[..self.remaining()]
    }

    fn advance(&mut self, count: usize) {
        self.0.advance(count);
    }
}

impl ByteBuf for ShortArrays<'_> {
    fn peek_bytes(&mut self, range: Range<usize>) -> Bytes {
        self.0.peek_bytes(range)
    }

    fn get_bytes(&mut self, size: usize) -> Bytes {
        self.0.get_bytes(size)
    }

    fn try_get_bytes(&mut self, size: usize) -> Result<Bytes, NotEnoughBytesError> {
        self.0.try_get_bytes(size)
    }
}
