use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{Date32Type, Decimal128Type, Float64Type, TimestampMicrosecondType};
use tabletide_connector::change::ColumnBuilder;

use super::*;
use crate::testing::mutations;

fn text(kind: &Kind, text: &str) -> Result<ArrayRef, Unfit> {
    let mut decoder = Decoder::new(kind);
    decoder.append_text(text.as_bytes()).map(|()| decoder.finish())
}

fn binary(kind: &Kind, bytes: &[u8]) -> Result<ArrayRef, Unfit> {
    let mut decoder = Decoder::new(kind);
    decoder.append_binary(bytes).map(|()| decoder.finish())
}

fn numeric(precision: i32, scale: i32) -> Kind {
    let modifier = (precision << 16 | scale & 0x7ff) + 4;
    scalar_kind(SourceType { oid: Type::NUMERIC.oid(), modifier })
}

fn numeric_bytes(weight: i16, sign: u16, digits: &[u16]) -> Vec<u8> {
    let header = [digits.len() as u16, weight.cast_unsigned(), sign, 0];
    header.iter().chain(digits).flat_map(|field| field.to_be_bytes()).collect()
}

fn list(element: Kind, delimiter: u8) -> Kind {
    Kind::List { element: Box::new(element), delimiter }
}

#[test]
fn numerics_widen_to_a_shape_that_parquet_takes() {
    let shape = |precision, scale| Kind::Decimal(Decimal { precision, scale });
    assert_eq!(numeric(4, -2), shape(6, 0));
    assert_eq!(numeric(2, 6), shape(6, 6));
    assert_eq!(numeric(38, 38), shape(38, 38));
    for too_wide in [numeric(39, 0), numeric(37, -2), numeric(2, 39), numeric(1000, -1000)] {
        assert_eq!(too_wide, Kind::Printed);
    }
    assert_eq!(Decimal::from_modifier(-1), None);
}

#[test]
fn numerics_are_exact_in_both_forms() {
    let nines = "9".repeat(38);
    let most = 10i128.pow(38) - 1;
    for (kind, printed, weight, sign, digits, units) in [
        (numeric(12, 2), "-1047.20", 0, 0x4000, vec![1047, 2000], -104_720),
        (numeric(9, 2), "0.00", 0, 0, vec![], 0),
        (numeric(4, -2), "123400", 1, 0, vec![12, 3400], 123_400),
        (numeric(2, 6), "0.000042", -2, 0, vec![4200], 42),
        (numeric(38, 0), &nines, 9, 0, [&[99][..], &[9999; 9]].concat(), most),
        (numeric(38, 38), &format!("0.{nines}"), -1, 0, [&[9999; 9][..], &[9900]].concat(), most),
    ] {
        let decoded = text(&kind, printed).unwrap();
        assert_eq!(decoded.as_primitive::<Decimal128Type>().value(0), units);
        assert_eq!(binary(&kind, &numeric_bytes(weight, sign, &digits)), Ok(decoded));
    }
    let nan = text(&numeric(9, 2), "NaN").unwrap_err();
    assert_eq!(binary(&numeric(9, 2), &numeric_bytes(0, 0xc000, &[])), Err(nan));
    assert!(text(&numeric(9, 2), "1.005").is_err() && text(&numeric(3, 2), "10.00").is_err());
}

#[test]
fn dates_are_exact_at_the_edges() {
    for (printed, since_2000) in [
        ("2000-01-01", 0i32),
        ("2000-03-01", 60),
        ("0044-03-15 BC", -746_117),
        ("4714-11-24 BC", -2_451_545),
        ("5874897-12-31", 2_145_031_948),
    ] {
        let decoded = text(&Kind::Date, printed).unwrap();
        assert_eq!(decoded.as_primitive::<Date32Type>().value(0), since_2000 + 10_957);
        assert_eq!(binary(&Kind::Date, &since_2000.to_be_bytes()), Ok(decoded));
    }
    let infinite = text(&Kind::Date, "-infinity").unwrap_err();
    assert_eq!(binary(&Kind::Date, &i32::MIN.to_be_bytes()), Err(infinite));
}

#[test]
fn times_are_exact_or_refused() {
    let zoned = Kind::Timestamp { zoned: true };
    let micros = |printed| {
        text(&zoned, printed).map(|array| array.as_primitive::<TimestampMicrosecondType>().value(0))
    };
    assert_eq!(micros("1969-12-31 23:59:59.5+00"), Ok(-500_000));
    assert_eq!(micros("0001-12-31 00:00:00+00 BC"), Ok(-62_135_683_200_000_000));
    assert_eq!(micros("294247-01-10 04:00:54.775807+00"), Ok(i64::MAX));
    assert!(micros("294247-01-10 04:00:54.775808+00").is_err());
    assert!(micros("2031-01-01 00:00:00+05:30").is_err());
    assert!(binary(&zoned, &(i64::MAX - EPOCH_MICROS + 1).to_be_bytes()).is_err());
    assert_eq!(text(&Kind::Time, "00:00:01.25"), binary(&Kind::Time, &1_250_000i64.to_be_bytes()));
    assert!(text(&Kind::Time, "24:00:00").is_err());
}

#[test]
fn floats_and_bytes_pass_through() {
    let float =
        |printed| text(&Kind::Float64, printed).unwrap().as_primitive::<Float64Type>().value(0);
    assert!(float("NaN").is_nan());
    assert_eq!((float("-Infinity"), float("0.30000000000000004")), (f64::NEG_INFINITY, 0.1 + 0.2));
    let bytes: Vec<u8> = (0..=255).cycle().take(700).collect();
    let printed = format!("\\x{}", hex::encode(&bytes));
    assert_eq!(text(&Kind::Bytes, &printed), binary(&Kind::Bytes, &bytes));
}

#[test]
fn arrays_keep_every_element_or_are_refused() {
    let elements = |kind, printed| {
        let values = text(&kind, printed).unwrap().as_list::<i32>().value(0);
        values.as_string::<i32>().iter().map(|value| value.map(str::to_owned)).collect::<Vec<_>>()
    };
    assert_eq!(
        elements(list(Kind::Text, b','), r#"{"NULL",NULL,"","a,b","q\"\\"}"#),
        [Some("NULL"), None, Some(""), Some("a,b"), Some("q\"\\")].map(|e| e.map(str::to_owned)),
    );
    assert_eq!(elements(list(Kind::Printed, b';'), "{(1,1),(0,0);(2,2),(1,1)}").len(), 2);
    assert!(elements(list(Kind::Text, b','), "{}").is_empty());
    for printed in ["{{1,2},{3,4}}", "[0:1]={5,6}", "{1,x}", "{\"1\"2}"] {
        assert!(text(&list(Kind::Int32, b','), printed).is_err(), "{printed}");
    }
}

#[test]
fn no_value_panics_or_spoils_the_values_before_it() {
    let samples = [
        (Kind::Bool, "t"),
        (Kind::Int16, "-12"),
        (Kind::Float32, "1.5e-07"),
        (numeric(38, 4), "-12345678901234567890.1234"),
        (Kind::Date, "0044-03-15 BC"),
        (Kind::Time, "23:59:59.999999"),
        (Kind::Timestamp { zoned: true }, "2031-02-03 04:05:06.789+00"),
        (Kind::Bytes, "\\x005cff"),
        (Kind::Text, "ñandú"),
        (list(Kind::Bytes, b','), r#"{"\\x00",NULL}"#),
    ];
    for (kind, good) in samples {
        let expected = text(&kind, good).unwrap();
        let seeds = [good.as_bytes().to_vec(), numeric_bytes(1, 0, &[1, 2]), vec![0x7f; 8]];
        for bytes in mutations(&seeds, 1500) {
            for append in [Decoder::append_text, Decoder::append_binary] {
                let mut decoder = Decoder::new(&kind);
                decoder.append_text(good.as_bytes()).unwrap();
                let appended = append(&mut decoder, &bytes).is_ok();
                let array = decoder.finish();
                assert_eq!(array.len(), 1 + usize::from(appended));
                assert_eq!(&array.slice(0, 1), &expected);
            }
        }
    }
}
