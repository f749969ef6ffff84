use arrow::array::{ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal128Type, DurationMicrosecondType};
use mysql_async::Value;
use rand::RngExt;
use tabletide_connector::change::ColumnBuilder;

use super::rng;
use crate::binlog::value::Encoding;
use crate::types::{Decoder, Kind};

/// A value, typed and as text. It must be the same from the log as from a result set.
fn read(kind: Kind, encoding: &Encoding, logged: &[u8], selected: &Value) -> (ArrayRef, String) {
    let [typed, text] = [false, true].map(|as_text| {
        let mut decoder = Decoder::new(kind, as_text);
        encoding.decode(logged, &mut decoder).unwrap();
        decoder.append(selected).unwrap();
        let both = decoder.finish();
        assert_eq!(&both.slice(0, 1), &both.slice(1, 1), "{kind} from {logged:02x?}");
        both
    });
    (typed, text.as_string::<i32>().value(0).to_owned())
}

#[test]
fn integers_keep_their_width_and_sign() {
    let mut rng = rng();
    for _ in 0..100 {
        for (stored, bytes) in [(1, 1), (2, 2), (3, 4), (4, 4), (8, 8)] {
            let (bits, unused) = (rng.random::<u64>(), 64 - 8 * stored);
            let (natural, whole) = (bits >> unused, bits.cast_signed() >> unused);
            for (signed, encoding, value, expected) in [
                (false, Encoding::Unsigned, Value::UInt(natural), natural.to_string()),
                (true, Encoding::Signed, Value::Int(whole), whole.to_string()),
            ] {
                let logged = &natural.to_le_bytes()[..stored];
                let (typed, text) =
                    read(Kind::Integer { bytes, signed }, &encoding, logged, &value);
                let printed = cast(&typed, &DataType::Utf8).unwrap();
                assert_eq!([printed.as_string::<i32>().value(0), &text], [&expected; 2]);
            }
        }
    }
}

fn pack_decimal(negative: bool, whole: &str, fraction: &str) -> Vec<u8> {
    let groups = whole.as_bytes().rchunks(9).rev().chain(fraction.as_bytes().chunks(9));
    let mut bytes = Vec::new();
    for group in groups {
        let size = [1, 1, 2, 2, 3, 3, 4, 4, 4][group.len() - 1];
        let value: u32 = str::from_utf8(group).unwrap().parse().unwrap();
        bytes.extend(&(if negative { !value } else { value }).to_be_bytes()[4 - size..]);
    }
    bytes[0] ^= 0x80;
    bytes
}

#[test]
fn decimals_of_every_shape_keep_every_digit() {
    let mut rng = rng();
    for (precision, scale) in (1..=65).flat_map(|p: u8| (0..=p.min(30)).map(move |s| (p, s))) {
        let digits: String = (0..precision).map(|_| rng.random_range('0'..='9')).collect();
        let (whole, fraction) = digits.split_at((precision - scale).into());
        let negative = rng.random() && digits.bytes().any(|digit| digit != b'0');
        let sign = if negative { "-" } else { "" };
        let printed = format!("{sign}{:0>1}.{fraction}", whole.trim_start_matches('0'));
        let printed = printed.trim_end_matches('.');
        let (typed, text) = read(
            Kind::Decimal { precision, scale },
            &Encoding::Decimal { precision, scale },
            &pack_decimal(negative, whole, fraction),
            &Value::from(printed),
        );
        assert_eq!(text, printed);
        if precision <= 38 {
            let unscaled = typed.as_primitive::<Decimal128Type>().value(0);
            assert_eq!(Ok(unscaled), format!("{sign}{digits}").parse());
        }
    }
}

#[test]
fn times_keep_their_sign_at_every_precision() {
    let mut rng = rng();
    for digits in (0..=6_u8).cycle().take(1400) {
        let (hours, minute, second): (u32, u8, u8) = match rng.random() {
            true => (rng.random_range(0..839), rng.random_range(0..60), rng.random_range(0..60)),
            false => (0, 0, 0),
        };
        let step = 10_u32.pow((6 - digits).into());
        let micros = rng.random_range(0..1_000_000) / step * step;
        let size = ((i64::from(hours) * 60 + i64::from(minute)) * 60 + i64::from(second))
            * 1_000_000
            + i64::from(micros);
        let negative = rng.random() && size > 0;
        let sign = if negative { -1 } else { 1 };

        // The clock is rounded down and the fraction toward zero, each on its own.
        let clock = i64::from(hours) << 12 | i64::from(minute) << 6 | i64::from(second);
        let packed = sign * (clock << 24 | i64::from(micros));
        let fraction_bytes = usize::from(digits.div_ceil(2));
        let fraction = packed % (1 << 24) / [1, 10_000, 100, 1][fraction_bytes];
        let logged = [
            &((packed >> 24) + 0x80_0000).to_be_bytes()[5..],
            &fraction.to_be_bytes()[8 - fraction_bytes..],
        ];

        let value = Value::Time(negative, hours / 24, (hours % 24) as u8, minute, second, micros);
        let (typed, _) = read(Kind::Time { digits }, &Encoding::Time, &logged.concat(), &value);
        assert_eq!(typed.as_primitive::<DurationMicrosecondType>().value(0), sign * size);
    }
}
