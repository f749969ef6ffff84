use serde_json::{Value, json};

use crate::decode::testing::{add, decoder, rows, survives_damage};
use crate::decode::{Decoder, Format};

const SCHEMA: &str = r##"{
    "type": "object", "required": ["id"], "additionalProperties": false,
    "properties": {
        "id": {"type": "integer"},
        "at": {"type": "string", "format": "date-time"},
        "tags": {"type": "array", "items": {"type": ["string", "null"]}},
        "place": {"$ref": "#/$defs/place"},
        "any": {}
    },
    "$defs": {"place": {"properties": {"x": {"type": "number"}, "in": {"$ref": "#/$defs/place"}}}}
}"##;
const SAMPLE: &str = r#"{"id":1,"at":"2030-01-02T03:04:05.5+01:00","tags":["é",null],"place":{"x":1.5,"in":{"x":2}},"any":[1,{}]}"#;

fn typed(kind: Value) -> Decoder {
    let columns = serde_json::from_value(json!([{"name": "v", "kind": kind}])).unwrap();
    decoder(Format::json_columns(columns).unwrap())
}

fn inferring() -> Decoder {
    decoder(Format::json(None).unwrap())
}

#[test]
fn a_value_is_exact_or_the_message_is_bad() {
    let (decimal, millis) = (json!({"Decimal": [6, 2]}), json!({"Datetime": "ms"}));
    for (kind, value, expected) in [
        (json!("Int64"), "9007199254740993", Some("9007199254740993")),
        (json!("Int64"), "-1.20e2", Some("-120")),
        (json!("Int64"), "2.5", None),
        (json!("Int64"), "1e30", None),
        (json!("Int64"), "1e99999999999", None),
        (json!("Int64"), "\"1\"", None),
        (json!("Int8"), "128", None),
        (json!("UInt64"), "18446744073709551615", Some("18446744073709551615")),
        (json!("UInt64"), "-1", None),
        (json!("Float64"), "0.1", Some("0.1")),
        (json!("Float64"), "9007199254740993", None),
        (json!("Float64"), "1e999", None),
        (json!("Float64"), "NaN", None),
        (decimal.clone(), "9999.990", Some("9999.99")),
        (decimal.clone(), "\"-0.05\"", Some("-0.05")),
        (decimal.clone(), "1.005", None),
        (decimal, "10000", None),
        (millis.clone(), "\"1969-12-31 23:59:59.999\"", Some("1969-12-31T23:59:59.999")),
        (millis.clone(), "\"2030-01-01T00:00:00.0001\"", None),
        (millis, "\"2030-01-01T00:00:00+02:00\"", None),
        (json!("Date"), "\"2030-02-30\"", None),
        (json!("Binary"), "\"/wA=\"", Some("ff00")),
        (json!("String"), "\"\\ud800\"", None),
        (json!("String"), "5", None),
    ] {
        let mut decoder = typed(kind.clone());
        let added = add(&mut decoder, format!("{{\"v\":{value}}}"));
        let expected = Vec::from_iter(expected.map(|shown| format!("v={shown}")));
        assert_eq!(rows(&mut decoder), expected, "{value} as {kind}: {added:?}");
    }
}

#[test]
fn a_message_is_one_whole_object() {
    let nested = |levels| format!("{{\"w\":{}{}}}", "[".repeat(levels), "]".repeat(levels));
    for mut decoder in [typed(json!("Int64")), inferring()] {
        for bad in
            ["", "[]", "1", r#"{"v":1}{"v":2}"#, r#"{"v":"#, r#"{"v":1,"v":2}"#, &nested(128)]
        {
            assert!(add(&mut decoder, bad).is_err(), "{bad}");
        }
        add(&mut decoder, "\u{feff} {\"v\": 7}\n").unwrap();
        assert_eq!(rows(&mut decoder), ["v=7"]);
        add(&mut decoder, nested(127)).unwrap();
    }
}

#[test]
fn a_json_schema_gives_types_and_rules() {
    let mut decoder = decoder(Format::json(Some(SCHEMA)).unwrap());
    add(&mut decoder, SAMPLE).unwrap();
    assert!(add(&mut decoder, "{}").unwrap_err().contains("required"));
    assert!(add(&mut decoder, r#"{"id":1,"x":1}"#).unwrap_err().contains("does not allow"));
    assert!(add(&mut decoder, r#"{"id":1,"place":{"x":"a"}}"#).unwrap_err().contains("place.x"));
    let expected =
        r#"id=1 at=2030-01-02T02:04:05.500Z tags=[é, null] place={x: 1.5, in: {"x":2}} any=[1,{}]"#;
    assert_eq!(rows(&mut decoder), [expected]);
}

#[test]
fn inference_widens_and_changes_no_value() {
    let mut decoder = inferring();
    for message in [r#"{"a":1,"b":null}"#, r#"{"c":[],"a":1.5}"#, r#"{"b":true,"c":[2]}"#] {
        add(&mut decoder, message).unwrap();
    }
    assert_eq!(
        rows(&mut decoder),
        ["a=1.0 b=null c=null", "a=1.5 b=null c=[]", "a=null b=true c=[2]"]
    );
    assert!(decoder.take_warnings().is_empty());

    add(&mut decoder, r#"{"a":9007199254740993}"#).unwrap();
    assert_eq!(rows(&mut decoder), ["a=9007199254740993 b=null c=null"]);
    assert_eq!(decoder.take_warnings().len(), 1);

    let stored = serde_json::to_string(decoder.inferred()).unwrap();
    let mut next =
        Decoder::new(Format::json(None).unwrap(), None, serde_json::from_str(&stored).unwrap());
    add(&mut next, r#"{"a":"x"}"#).unwrap();
    assert_eq!(rows(&mut next), ["a=x b=null c=null"]);
}

#[test]
fn a_wide_message_does_not_multiply_the_values_before_it() {
    let mut decoder = inferring();
    add(&mut decoder, json!({"l": vec![json!({"a": 1}); 10_000]}).to_string()).unwrap();
    let wide: serde_json::Map<String, Value> =
        (0..200).map(|n| (format!("f{n}"), json!(n))).collect();
    add(&mut decoder, json!({"l": [wide]}).to_string()).unwrap();
    let chunks = decoder.take_rows().unwrap();
    let counts: Vec<usize> = chunks.iter().map(|chunk| chunk.num_rows()).collect();
    assert_eq!(counts, [1, 1]);
}

#[test]
fn damaged_messages_do_no_harm() {
    survives_damage(decoder(Format::json(Some(SCHEMA)).unwrap()), SAMPLE.as_bytes());
    survives_damage(inferring(), br#"{"a":[1.5,null],"b":{"c":"x"}}"#);
}
