use crate::decode::Format;
use crate::decode::testing::{add, decoder, rows, survives_damage, with_registry};

const SCHEMA: &str = r#"
    syntax = "proto3";
    package shop;
    import "google/protobuf/timestamp.proto";
    import "google/protobuf/struct.proto";
    message Other { message Inner { bool yes = 1; } }
    message Order {
        enum State { NEW = 0; PAID = 1; }
        sint32 n = 1;
        optional string note = 2;
        repeated uint32 sizes = 3;
        State state = 4;
        map<string, bool> flags = 5;
        google.protobuf.Timestamp at = 6;
        oneof payer { string name = 7; uint64 account = 8; }
        google.protobuf.Struct extra = 9;
    }"#;
/// `sizes` comes packed and then singly, and `account` replaces `name`.
const SAMPLE: &[u8] =
    b"\x08\x03\x1a\x02\x01\x02\x20\x01\x18\x03\x2a\x05\x0a\x01k\x10\x01\x32\x04\x08\x01\x10\x05\
    \x3a\x01x\x40\x07\x4a\x09\x0a\x07\x0a\x01a\x12\x02\x20\x01";

fn orders() -> Format {
    Format::protobuf("Order".into(), Some(SCHEMA)).unwrap()
}

#[test]
fn fields_are_read_as_protobuf_defines() {
    let mut decoder = decoder(orders());
    for message in [SAMPLE, b"", b"\x12\x00\x20\x09\x78\x01"] {
        add(&mut decoder, message).unwrap();
    }
    assert!(add(&mut decoder, b"\x18\x80\x80\x80\x80\x10").unwrap_err().contains("32 bits"));
    assert!(add(&mut decoder, b"\x12\x01\xff").unwrap_err().contains("UTF-8"));
    let expected = [
        "n=-2 note=null sizes=[1, 2, 3] state=PAID flags=[{key: k, value: true}] \
         at=1970-01-01T00:00:01.000000005Z name=null account=7 extra={\"a\":true}",
        "n=0 note=null sizes=[] state=NEW flags=[] at=null name=null account=null extra=null",
        "n=0 note= sizes=[] state=9 flags=[] at=null name=null account=null extra=null",
    ];
    assert_eq!(rows(&mut decoder), expected);
    assert!(decoder.take_warnings()[0].contains("number 15"));
}

#[test]
fn the_header_names_a_type_within_the_schema() {
    let format = Format::protobuf("Other.Inner".into(), None).unwrap();
    let mut decoder = with_registry(format, "PROTOBUF", &[SCHEMA]);
    add(&mut decoder, b"\0\0\0\0\x01\x04\0\0\x08\x01").unwrap();
    assert!(add(&mut decoder, b"\0\0\0\0\x01\0").unwrap_err().contains("it is a shop.Other,"));
    assert!(add(&mut decoder, b"\0\0\0\0\x01\x02\x08").unwrap_err().contains("lacks the message"));
    assert_eq!(rows(&mut decoder), ["yes=true"]);
}

#[test]
fn a_schema_imports_no_file() {
    let schema = r#"syntax = "proto3"; import "Cargo.toml"; message A {}"#;
    let flaw = Format::protobuf("A".into(), Some(schema)).err().unwrap();
    assert!(flaw.to_string().contains("not found"), "{flaw}");
}

#[test]
fn damaged_messages_do_no_harm() {
    survives_damage(decoder(orders()), SAMPLE);
}
