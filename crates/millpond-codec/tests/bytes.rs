//! Default codecs give Java's bytes, and refuse what they cannot read.

use std::fmt::Debug;

use millpond_codec::*;
use serde_json::{Value, json};

fn encode<T: HasCodec<Tag> + 'static, Tag>(value: &T) -> Option<Vec<u8>> {
    let mut out = b"kept".to_vec();
    let codec = T::codec(&Site::new("topic", Part::Value)).unwrap();
    let encoded = codec.encode(value, &mut out, &mut Headers::new()).unwrap();
    (encoded == Encoded::Bytes).then(|| out.strip_prefix(b"kept").unwrap().to_vec())
}

fn decode<T: HasCodec<Tag> + 'static, Tag>(bytes: Option<&[u8]>) -> Result<T, String> {
    let codec = T::codec(&Site::new("topic", Part::Value)).unwrap();
    codec.decode(bytes, &Headers::new()).map_err(|error| error.to_string())
}

#[track_caller]
fn both_ways<T: HasCodec<Tag> + PartialEq + Debug + 'static, Tag>(value: T, bytes: Option<&[u8]>) {
    assert_eq!(encode(&value).as_deref(), bytes);
    assert_eq!(decode(bytes), Ok(value));
}

#[test]
fn plain_types_have_javas_bytes() {
    both_ways("né".to_owned(), Some(b"n\xc3\xa9"));
    both_ways(-2_i16, Some(b"\xff\xfe"));
    both_ways(258_i32, Some(b"\0\0\x01\x02"));
    both_ways(1_i64, Some(b"\0\0\0\0\0\0\0\x01"));
    both_ways(1.0_f32, Some(b"\x3f\x80\0\0"));
    both_ways(-2.0_f64, Some(b"\xc0\0\0\0\0\0\0\0"));
    both_ways(true, Some(b"\x01"));
    both_ways(uuid::Uuid::from_u128(0xab), Some(b"00000000-0000-0000-0000-0000000000ab"));
    assert_eq!(encode(&-f64::NAN).unwrap(), b"\x7f\xf8\0\0\0\0\0\0");
}

#[test]
fn null_empty_and_json_null_differ() {
    both_ways(None::<Vec<u8>>, None);
    both_ways(Some(Vec::<u8>::new()), Some(b""));
    both_ways(None::<Value>, None);
    both_ways(Some(json!(null)), Some(b"null"));
    both_ways((), None);
    assert_eq!(decode(Some(b"ignored")), Ok(()));
}

#[test]
fn another_crates_type_can_have_a_default() {
    default_codec!(Vec<f64> => Json);
    both_ways(Some(vec![0.1 + 0.2]), Some(b"[0.30000000000000004]"));
}

#[test]
fn bad_bytes_name_the_cause() {
    assert!(decode::<String, _>(None).unwrap_err().contains("`Option`"));
    assert!(decode::<String, _>(Some(b"\xff")).unwrap_err().contains("utf-8"));
    assert_eq!(decode::<i64, _>(Some(b"123")).unwrap_err(), "it has 3 bytes, and its type has 8");
    assert!(decode::<bool, _>(Some(b"\x02")).unwrap_err().contains("0 or 1"));
    assert!(decode::<Value, _>(Some(&[b'['; 10_000])).unwrap_err().contains("recursion limit"));
}

#[test]
fn windowed_keys_have_javas_bytes() {
    both_ways(Windowed::new("k".to_owned(), 258), Some(b"k\0\0\0\0\0\0\x01\x02"));
    both_ways(Windowed::new(String::new(), 0), Some(&[0; 8]));
    both_ways(Session::new("k".to_owned(), 1, 2), Some(b"k\0\0\0\0\0\0\0\x02\0\0\0\0\0\0\0\x01"));
    assert_eq!(encode(&Windowed::new(None::<String>, 1)), None);
    assert!(decode::<Windowed<String>, _>(Some(&[0; 7])).unwrap_err().contains("too short"));
    assert!(decode::<Session<String>, _>(Some(&[0; 15])).unwrap_err().contains("too short"));
}
