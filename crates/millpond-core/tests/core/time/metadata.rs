//! Reading what was committed beside an offset.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use millpond_core::time::{Clocks, MetadataError, OffsetMetadata};

/// Java's version 2 with the time 1000, and the named number that emit-on-close adds.
const JAVA: &[u8] = b"\x02\0\0\0\0\0\0\x03\xe8\0\0\0\x01\0\0\0\x05store\0\0\0\0\0\0\0\x07";

fn decode(parts: &[&[u8]]) -> Result<OffsetMetadata, MetadataError> {
    OffsetMetadata::decode(&STANDARD.encode(parts.concat()))
}

#[test]
fn javas_metadata_gives_a_time_and_no_clocks() {
    let bare = OffsetMetadata::decode("AgAAAAAAAAPo").unwrap();
    assert_ne!(bare, OffsetMetadata::default());
    assert_eq!(bare.clocks, Clocks::default());
    assert_eq!(decode(&[&[1], &JAVA[1..9]]).unwrap(), bare);
}

#[test]
fn one_input_that_java_committed_outweighs_our_older_clocks() {
    // Sequence 1, and no clocks, topics or tables.
    let ours = decode(&[&JAVA[..9], &[0; 4], &[1, 2, 0, 0, 0]]).unwrap();
    let (java, reset) = (decode(&[JAVA]).unwrap(), OffsetMetadata::default());
    assert_eq!(Clocks::newest([&ours, &reset]), ours.clocks);
    assert_ne!(Clocks::newest([&ours, &java]), ours.clocks);
}

#[test]
fn text_from_other_tools_holds_nothing() {
    for text in ["", "reset by hand", "Ag==", "CQAAAAAAAAPo"] {
        assert_eq!(OffsetMetadata::decode(text).unwrap(), OffsetMetadata::default(), "{text:?}");
    }
}

#[test]
fn clocks_that_cannot_be_read_are_an_error() {
    assert!(matches!(decode(&[JAVA, &[2, 0, 0, 0]]), Err(MetadataError::Newer(2))));
    for clocks in [&[0][..], &[1], &[1, 0, 0xff, 0xff, 0xff, 0xff, 0x0f]] {
        assert!(matches!(decode(&[JAVA, clocks]), Err(MetadataError::Malformed)), "{clocks:?}");
    }
}

#[test]
fn damage_gives_an_error_or_a_value() {
    // Sequence 1, a clock `s` whose fields are all zero, no topics and no tables.
    let whole = [JAVA, &[1, 2, 1, 1, b's'], &[0; 12], &[0, 0]].concat();
    assert!(decode(&[&whole]).unwrap().clocks.expired("s", 0).is_some());
    let rng = &mut fastrand::Rng::with_seed(0);
    let errors = (0..5000).filter(|_| {
        let mut bytes = whole.clone();
        (0..rng.u8(1..4)).for_each(|_| bytes[rng.usize(..whole.len())] = rng.u8(..));
        bytes.truncate(rng.usize(..3 * whole.len()));
        decode(&[&bytes]).is_err()
    });
    assert!((1..5000).contains(&errors.count()));
}
