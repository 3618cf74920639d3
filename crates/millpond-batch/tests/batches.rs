//! Batches survive a round trip, and damaged ones are errors.

use std::io::Write;

use bytes::Bytes;
use millpond_batch::*;

type Field = Option<Vec<u8>>;
type Owned = (i64, Field, Field, Vec<(Vec<u8>, Field)>);

fn field(rng: &mut fastrand::Rng) -> Field {
    let len = [0, 1, 63, 64, 300, 9_000][rng.usize(..6)];
    (rng.u8(..5) > 0).then(|| (0..len).map(|_| rng.u8(..4)).collect())
}

fn generate(rng: &mut fastrand::Rng) -> Vec<Owned> {
    let record = |rng: &mut fastrand::Rng| {
        let timestamp = [-1, 0, 1_700_000_000_000, i64::MAX, i64::MIN][rng.usize(..5)];
        let headers = (0..rng.u8(..3)).map(|_| (b"repeated".to_vec(), field(rng))).collect();
        (timestamp, field(rng), field(rng), headers)
    };
    (0..rng.usize(1..20)).map(|_| record(rng)).collect()
}

fn write(records: &[Owned], compression: Compression) -> Batch {
    let mut builder = BatchBuilder::new(&BufferPool::new(1 << 20), 0);
    let mut buffer = Vec::new();
    for (timestamp, key, value, headers) in records {
        let headers = headers.iter().map(|(name, value)| (&name[..], value.as_deref()));
        let record = NewRecord {
            headers: RecordHeaders::encode(headers, &mut buffer),
            ..NewRecord::new(*timestamp, key.as_deref(), value.as_deref())
        };
        let (before, first) = (builder.len(), builder.is_empty());
        builder.push(&record);
        assert!(builder.len() - before <= record.size_bound());
        assert!(!first || builder.len() == record.size_alone());
    }
    builder.finish().stamp(ProducerStamp::NONE, compression)
}

fn read(mut log: Bytes) -> Result<Vec<(i64, Owned)>, BatchError> {
    let own = |bytes: Option<&[u8]>| bytes.map(<[u8]>::to_vec);
    let mut all = Vec::new();
    while let Some(batch) = Batch::split_from(&mut log)? {
        let mut records = batch.records()?;
        while let Some(record) = records.read()? {
            let headers = record.headers.iter().map(|(name, value)| (name.to_vec(), own(value)));
            let owned = (record.timestamp, own(record.key), own(record.value), headers.collect());
            all.push((record.offset, owned));
        }
    }
    Ok(all)
}

/// Repairs the length and the checksum, as a producer that wrote these bytes would have.
fn resealed(mut batch: Vec<u8>) -> Bytes {
    let length = batch.len() as u32 - 12;
    batch[8..12].copy_from_slice(&length.to_be_bytes());
    let checksum = crc_fast::crc32_iscsi(&batch[21..]);
    batch[17..21].copy_from_slice(&checksum.to_be_bytes());
    batch.into()
}

fn with_body(batch: &Batch, compression: Compression, body: &[u8]) -> Bytes {
    let mut bytes = [&batch.bytes()[..HEADER_BYTES], body].concat();
    bytes[22] = compression as u8;
    resealed(bytes)
}

#[test]
fn records_survive_every_compression() {
    for seed in 0..40 {
        let records = generate(&mut fastrand::Rng::with_seed(seed));
        let expected: Vec<_> = (70..).zip(records.clone()).collect();
        for compression in Compression::ALL {
            let stored = write(&records, compression).with_position(70, 3);
            assert_eq!(read(stored.into_bytes()).unwrap(), expected, "seed {seed}, {compression}");
        }
    }
}

#[test]
fn raw_snappy_is_read() {
    let plain = write(&generate(&mut fastrand::Rng::with_seed(1)), Compression::None);
    let body = snap::raw::Encoder::new().compress_vec(&plain.bytes()[HEADER_BYTES..]).unwrap();
    let raw = with_body(&plain, Compression::Snappy, &body);
    assert_eq!(read(raw).unwrap(), read(plain.into_bytes()).unwrap());
}

#[test]
fn log_append_time_replaces_each_timestamp() {
    let batch = write(&[(5, None, None, vec![]), (9, None, None, vec![])], Compression::None);
    let mut bytes = batch.bytes().to_vec();
    bytes[22] |= 0x08;
    let times: Vec<_> = read(resealed(bytes)).unwrap().iter().map(|(_, record)| record.0).collect();
    assert_eq!(times, [9, 9]);
}

#[test]
fn a_partial_batch_is_left_unread() {
    let whole = write(&[(0, None, Some(vec![1; 40]), vec![])], Compression::None).into_bytes();
    for len in 0..whole.len() {
        assert_eq!(Batch::split_from(&mut whole.slice(..len)), Ok(None));
    }
}

#[test]
fn compaction_keeps_offsets() {
    let records = generate(&mut fastrand::Rng::with_seed(3));
    let batch = write(&records, Compression::Zstd).with_position(10, 0);
    let compacted = batch.retain(|record| record.offset % 2 == 1).unwrap();
    assert_eq!(compacted.header().next_offset(), batch.header().next_offset());
    let expected: Vec<_> = (10..).zip(records).filter(|(offset, _)| offset % 2 == 1).collect();
    assert_eq!(read(compacted.into_bytes()).unwrap(), expected);
}

#[test]
fn markers_say_their_outcome() {
    for control in [Control::Abort, Control::Commit] {
        let mut wire = Batch::marker(control, 7, 1, 0).into_bytes();
        assert_eq!(Batch::split_from(&mut wire).unwrap().unwrap().control(), Ok(Some(control)));
    }
}

#[test]
fn a_flipped_bit_fails_the_checksum() {
    let batch = write(&[(0, None, Some(vec![1; 40]), vec![])], Compression::None);
    for at in 17..batch.bytes().len() {
        let mut bytes = batch.bytes().to_vec();
        bytes[at] ^= 4;
        assert!(matches!(read(bytes.into()), Err(BatchError::Checksum { .. })), "byte {at}");
    }
}

#[test]
fn garbage_under_a_good_checksum_never_panics() {
    let mut rng = fastrand::Rng::with_seed(0);
    let mut refused = 0;
    for compression in Compression::ALL {
        let batch = write(&generate(&mut rng)[..1], compression);
        for _ in 0..400 {
            let mut bytes = batch.bytes().to_vec();
            let at = rng.usize(..bytes.len().min(120));
            bytes[at] = rng.u8(..);
            bytes.truncate(rng.usize(HEADER_BYTES..bytes.len() * 4));
            refused += usize::from(read(resealed(bytes)).is_err());
        }
    }
    assert!(refused > 400, "only {refused} were refused");
}

#[test]
fn a_batch_that_inflates_past_the_limit_is_refused() {
    let batch = write(&[(0, None, None, vec![])], Compression::None);
    let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
    encoder.write_all(&vec![0; 1 << 20]).unwrap();
    let frames = encoder.finish().unwrap().repeat((MAX_INFLATED_BYTES >> 20) + 1);
    let claims_two_gib = vec![0xff, 0xff, 0xff, 0xff, 0x07];
    for (compression, body) in [(Compression::Zstd, frames), (Compression::Snappy, claims_two_gib)]
    {
        assert_eq!(read(with_body(&batch, compression, &body)), Err(BatchError::InflatesTooFar));
    }
}
