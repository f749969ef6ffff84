//! Types and values as IBM's driver gives them, which the stand-in of the end-to-end tests cannot.

use arrow::util::display::array_value_to_string;
use tabletide_connector::change::ColumnBuilder;

use super::*;
use crate::odbc::Cell;

const MONEY: Kind = Kind::Decimal { precision: 6, scale: 2 };

fn kind(type_code: i16, size: usize, scale: i16) -> Option<Kind> {
    Kind::of(&Described { name: String::new(), type_code, type_name: String::new(), size, scale })
}

fn read(kind: Kind, as_text: bool, cell: Cell<'_>) -> Result<String, Reason> {
    let mut decoder = Decoder::new(kind, as_text).empty();
    let appended = decoder.append(cell);
    let array = decoder.finish();
    assert_eq!((array.len(), array.data_type()), (appended.is_ok().into(), &decoder.data_type()));
    appended.map(|()| array_value_to_string(&array, 0).unwrap())
}

#[test]
fn ibms_own_types_are_known() {
    assert_eq!(kind(16, 1, 0), Some(Kind::Boolean));
    assert_eq!([kind(-95, 4, 0), kind(-96, 4, 0)], [Some(Kind::Text); 2]);
    assert_eq!([kind(-2, 4, 0), kind(-3, 4, 0)], [Some(Kind::Binary); 2]);
    assert_eq!(kind(-360, 34, 0), Some(Kind::DecFloat));
    assert_eq!(kind(3, 31, 31), Some(Kind::Decimal { precision: 31, scale: 31 }));
    assert_eq!(kind(93, 32, 12), Some(Kind::Timestamp));
    // BLOB, CLOB, DBCLOB, XML, and the long types that the driver may report in their place.
    for code in [-98, -99, -350, -370, -1, -4, -10, -97] {
        assert_eq!(kind(code, 1 << 20, 0), None);
    }
}

#[test]
fn a_decfloat_keeps_every_digit_and_its_special_values() {
    for text in ["-1.234567890123456789012345678901234E-6143", "1.500", "NaN", "-Infinity"] {
        assert_eq!(read(Kind::DecFloat, false, Cell::Text(text)).unwrap(), text);
        assert!(matches!(Kind::DecFloat.fetch(34), Fetch::Text(room) if room >= text.len()));
    }
}

#[test]
fn each_spelling_of_the_driver_is_read_exactly() {
    let widest = Kind::Decimal { precision: 31, scale: 0 };
    for (kind, text, expected) in [
        (MONEY, "-.05", "-0.05"),
        (MONEY, "9999,99", "9999.99"),
        (MONEY, "0012.", "12.00"),
        (widest, "9999999999999999999999999999999", "9999999999999999999999999999999"),
        (Kind::Date, "0001-01-01", "0001-01-01"),
        (Kind::Time, "23.59.59", "23:59:59"),
        (Kind::Timestamp, "1969-12-31-23.59.59.999999", "1969-12-31T23:59:59.999999"),
        (Kind::Timestamp, "9999-12-31 23:59:59", "9999-12-31T23:59:59"),
        (Kind::Timestamp, "2031-02-03 04:05:06.123456000000", "2031-02-03T04:05:06.123456"),
    ] {
        assert_eq!(read(kind, false, Cell::Text(text)).unwrap(), expected);
    }
}

#[test]
fn a_value_without_an_exact_form_is_refused_and_whole_as_text() {
    for (kind, text, reason) in [
        (Kind::Timestamp, "2031-02-03 04:05:06.123456789012", "finer than a microsecond"),
        (Kind::Timestamp, "2031-02-03-24.00.00.000000", "24:00:00"),
        (Kind::Time, "24:00:00", "24:00:00"),
        (Kind::Time, "01:30 PM", "not in the form"),
        (Kind::Date, "02/03/2031", "not in the form"),
        (MONEY, "1.005", "more decimals"),
        (MONEY, "10000", "more digits"),
        (MONEY, "-", "not in the form"),
    ] {
        assert!(read(kind, false, Cell::Text(text)).unwrap_err().contains(reason), "{text}");
        assert_eq!(read(kind, true, Cell::Text(text)).unwrap(), text);
    }
    assert!(read(Kind::SmallInt, false, Cell::Integer(32_768)).is_err());
    assert!(read(Kind::Text, false, Cell::Garbled).is_err());
}

#[test]
fn every_type_can_be_read_as_text() {
    for (kind, cell, expected) in [
        (Kind::Boolean, Cell::Integer(1), "true"),
        (Kind::BigInt, Cell::Integer(i64::MIN), "-9223372036854775808"),
        (Kind::Real, Cell::Float(0.1_f32.into()), "0.1"),
        (Kind::Double, Cell::Float(0.1 + 0.2), "0.30000000000000004"),
        (Kind::Binary, Cell::Bytes(&[0, 0x5C, 0xFF]), "005CFF"),
    ] {
        assert_eq!(read(kind, true, cell).unwrap(), expected);
    }
}

#[test]
fn no_damaged_text_panics() {
    let widest = Kind::Decimal { precision: 38, scale: 38 };
    let nines = "9".repeat(60);
    for sound in ["2031-02-03 04:05:06.123456789012", "23:59:59", "2031-02-03", "-9999.99"] {
        for at in 0..sound.len() {
            for damage in ["", "-", ".", ":", "é", "😀", "65535", &nines] {
                let (before, after) = (&sound[..at], &sound[at + 1..]);
                for text in [format!("{before}{damage}{after}"), format!("{before}{damage}")] {
                    for kind in [MONEY, widest, Kind::Date, Kind::Time, Kind::Timestamp] {
                        read(kind, false, Cell::Text(&text)).ok();
                    }
                }
            }
        }
    }
}
