use rand::RngExt;
use rand::rngs::StdRng;
use serde_json::{Value, json};

use super::rng;
use crate::fuzzing;

fn text(rng: &mut StdRng) -> String {
    let letters = ['a', '"', '\\', '\n', '\0', '\u{7f}', 'é', '🌊'];
    let length = [0, 3, 200][rng.random_range(0..3)];
    (0..length).map(|_| letters[rng.random_range(0..letters.len())]).collect()
}

fn document(rng: &mut StdRng, depth: u8) -> Value {
    let (count, shift) = (rng.random_range(0..4), rng.random_range(0..64));
    match rng.random_range(0..if depth == 0 { 6 } else { 10 }) {
        0 => Value::Null,
        1 => json!(rng.random::<bool>()),
        2 => json!(rng.random::<i64>() >> shift),
        3 => json!(rng.random::<u64>() >> shift),
        4 => json!(f64::from(rng.random::<i32>()) / 8.0),
        5 => json!(text(rng)),
        6 | 7 => (0..count).map(|_| document(rng, depth - 1)).collect(),
        _ => (0..count).map(|_| (text(rng), document(rng, depth - 1))).collect(),
    }
}

/// A value's tag and bytes. `word` is the size of an offset: 2 in the small form, 4 in the large.
fn encode(value: &Value, word: usize) -> (u8, Vec<u8>) {
    let large = u8::from(word == 4);
    match value {
        Value::Null => (4, vec![0]),
        Value::Bool(truth) => (4, vec![2 - u8::from(*truth)]),
        Value::Number(number) => match (number.as_i64(), number.as_u64()) {
            (Some(n), _) if i16::try_from(n).is_ok() => (5, n.to_le_bytes()[..2].into()),
            (_, Some(n @ ..=0xffff)) => (6, n.to_le_bytes()[..2].into()),
            (Some(n), _) if i32::try_from(n).is_ok() => (7, n.to_le_bytes()[..4].into()),
            (_, Some(n @ ..=0xffff_ffff)) => (8, n.to_le_bytes()[..4].into()),
            (Some(n), _) => (9, n.to_le_bytes().into()),
            (_, Some(n)) => (10, n.to_le_bytes().into()),
            _ => (11, number.as_f64().unwrap().to_le_bytes().into()),
        },
        Value::String(text) => {
            let mut bytes = Vec::new();
            prost::encoding::encode_varint(text.len() as u64, &mut bytes);
            (12, [&bytes, text.as_bytes()].concat())
        }
        Value::Array(items) => (2 + large, container(&[], items.iter().collect(), word)),
        Value::Object(map) => {
            (large, container(&map.keys().collect::<Vec<_>>(), map.values().collect(), word))
        }
    }
}

fn container(keys: &[&String], values: Vec<&Value>, word: usize) -> Vec<u8> {
    let number = |n: usize| n.to_le_bytes()[..word].to_vec();
    let start = 2 * word + keys.len() * (word + 2) + values.len() * (word + 1);
    let (mut entries, mut heap) = (Vec::new(), Vec::new());
    for key in keys {
        entries.extend(number(start + heap.len()));
        entries.extend((key.len() as u16).to_le_bytes());
        heap.extend(key.bytes());
    }
    for value in &values {
        let (tag, mut bytes) = encode(value, word);
        entries.push(tag);
        if (4..=8).contains(&tag) && bytes.len() <= word {
            bytes.resize(word, 0);
            entries.extend(bytes);
        } else {
            entries.extend(number(start + heap.len()));
            heap.extend(bytes);
        }
    }
    [number(values.len()), number(start + heap.len()), entries, heap].concat()
}

fn print(value: &Value, word: usize) -> Option<String> {
    let (tag, bytes) = encode(value, word);
    fuzzing::json(&[vec![tag], bytes].concat())
}

#[test]
fn any_document_comes_back_from_either_form() {
    let mut rng = rng();
    for _ in 0..1000 {
        let value = document(&mut rng, 3);
        for word in [2, 4] {
            let printed = print(&value, word).unwrap();
            assert_eq!(serde_json::from_str::<Value>(&printed).unwrap(), value);
        }
    }
}

#[test]
fn nesting_is_limited_above_what_mysql_allows() {
    let nested = |depth| (0..depth).fold(Value::Null, |inner, _| Value::Array(vec![inner]));
    assert!(print(&nested(100), 2).is_some());
    assert_eq!(print(&nested(129), 2), None);
}

#[test]
fn entries_that_share_their_value_cannot_multiply_it() {
    // Each array has two entries, which both point to the next array.
    let innermost = vec![0, 0, 4, 0];
    let doubling = (0..100).fold(innermost, |inner: Vec<u8>, _| {
        let [low, high] = (inner.len() as u16 + 10).to_le_bytes();
        [vec![2, 0, low, high, 2, 10, 0, 2, 10, 0], inner].concat()
    });
    assert_eq!(fuzzing::json(&[vec![2], doubling].concat()), None);
}

#[test]
fn opaque_text_is_printed_as_a_string() {
    let mut printed = String::new();
    crate::binlog::json::print(&[15, 253, 2, b'a', b'b'], &mut printed).unwrap();
    assert_eq!(printed, "\"ab\"");
}
