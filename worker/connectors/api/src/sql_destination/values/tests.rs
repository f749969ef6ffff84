use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, BinaryArray, BooleanArray, Date32Array, Decimal128Array,
    DurationMicrosecondArray, Float32Array, Float64Array, Int64Array, ListBuilder, StringArray,
    StringBuilder, TimestampNanosecondArray,
};

use super::{Holds, Kind, Refusal, print};

const TEXT: Holds = Holds::Text { max_chars: None };

/// The first value as it would be sent, or `None` if it is refused.
fn sent(values: impl Array + 'static, holds: &Holds) -> Option<String> {
    let values: ArrayRef = Arc::new(values);
    let kind = Kind::of(values.data_type()).unwrap();
    assert!(holds.takes(&kind), "{holds:?} does not take {kind}");
    match print(&values, &kind, holds, true) {
        Ok(texts) => Some(texts.value(0).to_owned()),
        Err(Refusal::Value { .. }) => None,
        Err(other) => panic!("{other:?}"),
    }
}

fn assert_verdicts(holds: Holds, kept: &[&str], changed: &[&str]) {
    for text in kept.iter().chain(changed) {
        let is_kept = sent(StringArray::from(vec![*text]), &holds).is_some();
        assert_eq!(is_kept, kept.contains(text), "{text} in {holds:?}");
    }
}

#[test]
fn numbers_are_refused_exactly_if_they_would_be_rounded() {
    let places = |scale| Holds::Number { scale: Some(scale) };
    assert_verdicts(
        places(2),
        &["1.01", "-1.0100", "1.005e1", "0.000", "NaN", "$1,000.50"],
        &["1.005", "1e-3", " 10.01e-1 ", "1e-9223372036854775808"],
    );
    assert_verdicts(places(-2), &["1200", "0", "1.2e3"], &["1210", "1200.5"]);
    assert_verdicts(Holds::Float32, &["0.1", "16777216", "NaN", "-inf"], &["16777217", "1e39"]);
    assert_verdicts(Holds::Float64, &["0.10", "1e300"], &["9007199254740993", "1e-400"]);
    let cents = |is_double| Holds::FixedFloat { scale: 2, is_double };
    assert_verdicts(cents(false), &["12345.67", "1234567.88"], &["1234567.89", "1.005"]);
    assert_verdicts(cents(true), &["1234567.89"], &["9007199254740993", "1.005"]);
    assert_verdicts(Holds::Year, &["2031", "0000"], &["31", "0", "2031.4"]);
    assert_verdicts(
        Holds::Json { has_doubles: true },
        &[r#"{"a\"1.00000000000000000001": [18446744073709551615, -1.10, true]}"#],
        &[r#"{"a": "\\", "b": 1.00000000000000000001}"#, "18446744073709551617"],
    );

    let float = |value| Float64Array::from(vec![value]);
    assert_eq!(sent(float(0.1 + 0.2), &places(2)), None);
    assert_eq!(sent(float(0.1 + 0.2), &Holds::Float32), None);
    assert!(sent(float(0.1f32.into()), &Holds::Float32).is_some());
    assert_eq!(sent(float(100.0), &Holds::INTEGER).unwrap(), "100");
    assert_eq!(sent(Int64Array::from(vec![(1 << 53) + 1]), &Holds::Float64), None);
    assert_eq!(sent(Float32Array::from(vec![0.1]), &Holds::Float64).unwrap(), "0.1");
    let decimal =
        |units| Decimal128Array::from(vec![units]).with_precision_and_scale(9, 3).unwrap();
    assert_eq!(sent(decimal(1005), &places(2)), None);
    assert_eq!(sent(decimal(-10), &places(2)).unwrap(), "-0.010");
    assert_eq!(sent(BooleanArray::from(vec![true]), &Holds::INTEGER).unwrap(), "1");
    assert_eq!(sent(Int64Array::from(vec![-1]), &Holds::Bits), None);
}

#[test]
fn times_are_refused_exactly_if_a_part_would_be_dropped() {
    assert_verdicts(
        Holds::Timestamp { digits: 3, zoned: false },
        &["2031-02-03", "2031-02-03T04:05:06.789000Z", "0044-03-15 04:05 BC", "infinity"],
        &["2031-02-03 04:05:06.7891", "2031-02-03 04:05:06+02", "03/02/2031", "now", "04:05:06"],
    );
    assert_verdicts(Holds::Date, &["2031-02-03 00:00:00"], &["2031-02-03 00:00:01", "ñ-02-03"]);
    assert_verdicts(
        Holds::Time { digits: 0, zoned: true },
        &["-700:01:02", "08:00:00-05:45"],
        &["08:00:00.5", "2031-02-03 04:05:06", ""],
    );
    let interval = |digits, fields| Holds::Interval { digits, fields };
    assert_verdicts(interval(1, 6), &["1 mon -2 days +00:00:00.1", "P1D"], &["0.25 sec"]);
    assert_verdicts(interval(6, 4), &["1 year 2 days 03:00:00"], &["03:01:00", "90 minutes"]);
    assert_verdicts(interval(6, 2), &["1 year 2 mons", "00:00:00"], &["2 days"]);

    let moment = |nanos| TimestampNanosecondArray::from(vec![nanos]).with_timezone("Asia/Tokyo");
    let micros = Holds::Timestamp { digits: 6, zoned: true };
    assert_eq!(sent(moment(-1000), &micros).unwrap(), "1969-12-31 23:59:59.999999");
    assert_eq!(sent(moment(1), &micros), None);
    assert_eq!(sent(moment(0), &TEXT).unwrap(), "1970-01-01 00:00:00+00:00");
    let date = |days| sent(Date32Array::from(vec![days]), &Holds::Date).unwrap();
    assert_eq!([date(-735_160), date(3_663_382)], ["0044-03-15 BC", "12000-01-01"]);
    let duration = |micros| sent(DurationMicrosecondArray::from(vec![micros]), &TEXT).unwrap();
    assert_eq!(duration(-250_000), "-00:00:00.25");
    assert_eq!(duration(i64::MIN), "-2562047788:00:54.775808");
}

#[test]
fn text_is_refused_if_it_would_be_cut_padded_or_respelled() {
    assert_verdicts(Holds::Text { max_chars: Some(2) }, &["ññ"], &["ab "]);
    assert_verdicts(Holds::ShortText { max_bytes: 2 }, &["ñ"], &["ññ"]);
    let labels = |many| Holds::Labels { labels: vec!["a".into(), "b".into()], many };
    assert_verdicts(labels(false), &["a"], &["A", "1", "a,b", ""]);
    assert_verdicts(labels(true), &["", "a,b"], &["a,c", "3"]);
    let pair = Holds::Bytes { length: Some(2) };
    assert_eq!(sent(BinaryArray::from_vec(vec![b"\0\xff"]), &pair).unwrap(), "\\x00ff");
    assert_eq!(sent(BinaryArray::from_vec(vec![b"\0"]), &pair), None);
}

#[test]
fn lists_become_arrays_or_json_and_their_items_are_checked() {
    let array = |element| Holds::Array { element: Box::new(element), delimiter: ',' };
    let list = |items: &[Option<&str>]| {
        let mut lists = ListBuilder::new(StringBuilder::new());
        lists.append_value([Some("sliced off")]);
        lists.append_value(items.iter().copied());
        lists.finish().slice(1, 1)
    };
    let odd = [Some("NULL"), None, Some("q\"\\")];
    assert_eq!(sent(list(&odd), &array(TEXT)).unwrap(), r#"{"NULL",NULL,"q\"\\"}"#);
    assert_eq!(sent(list(&odd), &TEXT).unwrap(), r#"["NULL",null,"q\"\\"]"#);
    assert_eq!(sent(list(&[]), &array(TEXT)).unwrap(), "{}");
    assert_eq!(sent(list(&[Some("1")]), &array(Holds::INTEGER)).unwrap(), r#"{"1"}"#);
    assert_eq!(sent(list(&[Some("1.5")]), &array(Holds::INTEGER)), None);
    assert_verdicts(array(Holds::INTEGER), &["[0:1]={5,NULL}"], &["{{1,2},{3,4.5}}"]);
}
