//! Encodes Produce requests, versions 9 to 12. The library's encoder would copy every batch.

use bytes::{BufMut, Bytes, BytesMut};

use crate::TopicPartition;
use crate::net::Chunks;
use crate::partition::by_topic;

const ACKS_FROM_ALL_REPLICAS: i16 = -1;
const NULL: u8 = 0;
const NO_TAGGED_FIELDS: u8 = 0;

pub(super) fn encode(
    transactional_id: Option<&str>,
    timeout_ms: i32,
    batches: Vec<(&TopicPartition, Bytes)>,
) -> Chunks {
    let numbered = batches.into_iter().map(|(it, batch)| (it, (it.partition, batch)));
    let topics = by_topic(numbered, |name, partitions| (name, partitions));

    let mut chunks = Chunks::default();
    let mut fields = BytesMut::with_capacity(512);
    match transactional_id {
        Some(id) => put_string(&mut fields, id),
        None => fields.put_u8(NULL),
    }
    fields.put_i16(ACKS_FROM_ALL_REPLICAS);
    fields.put_i32(timeout_ms);
    put_length(&mut fields, topics.len());
    for (name, partitions) in topics {
        put_string(&mut fields, &name);
        put_length(&mut fields, partitions.len());
        for (number, batch) in partitions {
            fields.put_i32(number);
            put_length(&mut fields, batch.len());
            chunks.push_back(fields.split().freeze());
            chunks.push_back(batch);
            fields.put_u8(NO_TAGGED_FIELDS);
        }
        fields.put_u8(NO_TAGGED_FIELDS);
    }
    fields.put_u8(NO_TAGGED_FIELDS);
    chunks.push_back(fields.freeze());
    chunks
}

fn put_string(fields: &mut BytesMut, text: &str) {
    put_length(fields, text.len());
    fields.put_slice(text.as_bytes());
}

/// A compact length is an unsigned varint, one too high so that zero can mean null.
fn put_length(fields: &mut BytesMut, length: usize) {
    let mut rest = length + 1;
    while rest >= 0x80 {
        fields.put_u8(rest as u8 | 0x80);
        rest >>= 7;
    }
    fields.put_u8(rest as u8);
}
