use serde_json::{Value, json};

use crate::decode::Format;
use crate::decode::testing::{add, decoder, rows, survives_damage, with_registry};

/// 1, "hi", [1, 2], {"k": -1.28}, the branch `long` of 3, and one more level of itself.
const SAMPLE: &[u8] =
    b"\x02\x04hi\x04\x02\x04\x00\x02\x02k\x02\x80\x00\x04\x06\x02\x00\x00\x00\x00\x00\x00";

fn record(fields: &[(&str, Value)]) -> String {
    let fields: Vec<_> =
        fields.iter().map(|(name, of)| json!({"name": name, "type": of})).collect();
    json!({"type": "record", "name": "R", "fields": fields}).to_string()
}

fn varied() -> Format {
    let decimal = json!({"type": "bytes", "logicalType": "decimal", "precision": 5, "scale": 2});
    let schema = record(&[
        ("n", json!("int")),
        ("s", json!("string")),
        ("l", json!({"type": "array", "items": "long"})),
        ("m", json!({"type": "map", "values": decimal})),
        ("u", json!(["null", "string", "long"])),
        ("next", json!(["null", "R"])),
    ]);
    Format::avro(Some(&schema)).unwrap()
}

#[test]
fn nested_types_become_columns_and_recursion_becomes_text() {
    let mut decoder = decoder(varied());
    add(&mut decoder, SAMPLE).unwrap();
    let next = r#"{"n":0,"s":"","l":[],"m":[],"u":null,"next":null}"#;
    let expected = format!(
        "n=1 s=hi l=[1, 2] m=[{{key: k, value: -1.28}}] u={{string: null, long: 3}} next={next}"
    );
    assert_eq!(rows(&mut decoder), [expected]);
    assert!(add(&mut decoder, [SAMPLE, b"\x00"].concat()).unwrap_err().contains("follow the end"));
}

#[test]
fn a_readers_schema_matches_by_name_and_fills_in_defaults() {
    let reader = json!({"type": "record", "name": "R", "fields": [
        {"name": "a", "type": "double"},
        {"name": "new", "type": "string", "aliases": ["old"], "default": "none"},
    ]});
    let first = record(&[("a", json!("long"))]);
    let second = record(&[("old", json!("string")), ("extra", json!("int")), ("a", json!("int"))]);
    let format = Format::avro(Some(&reader.to_string())).unwrap();
    let mut decoder = with_registry(format, "AVRO", &[&first, &second]);
    add(&mut decoder, b"\0\0\0\0\x01\x02").unwrap();
    add(&mut decoder, b"\0\0\0\0\x02\x02x\x08\x04").unwrap();
    for (bad, flaw) in [
        (&b"\0\0\0\0\x01\x82\x80\x80\x80\x80\x80\x80\x20"[..], "no exact form"),
        (b"\0\0\0\0\x03\x02", "no schema 3"),
        (b"\x02", "lacks the schema registry's header"),
    ] {
        assert!(add(&mut decoder, bad).unwrap_err().contains(flaw));
    }
    assert_eq!(rows(&mut decoder), ["a=1.0 new=none", "a=2.0 new=x"]);
    assert!(decoder.take_warnings()[0].contains("extra"));
}

#[test]
fn a_few_bytes_cannot_unfold_or_nest_without_bound() {
    let mut nulls = decoder(Format::avro(Some(r#"{"type": "array", "items": "null"}"#)).unwrap());
    assert!(add(&mut nulls, b"\xfe\xff\xff\xff\xff\x7f\x00").unwrap_err().contains("unfolds"));
    let mut chain =
        decoder(Format::avro(Some(&record(&[("next", json!(["null", "R"]))]))).unwrap());
    assert!(add(&mut chain, [2; 10_000]).unwrap_err().contains("nests deeper"));
}

#[test]
fn damaged_messages_do_no_harm() {
    survives_damage(decoder(varied()), SAMPLE);
}
