//! Rows as JSON objects, with every value exact.
//!
//! Arrow's own writer will not do: it makes NaN null, and fails on dates that databases allow.
//! What a JSON number cannot carry through a usual parser (a decimal, NaN, infinity) is text.

use std::fmt::{self, Display, Write};

use arrow::array::{Array, ArrayRef, AsArray, StringArray, StringBuilder};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{
    DataType, Date32Type, Fields, Float32Type, Float64Type, TimeUnit, TimestampMicrosecondType,
};
use arrow::error::ArrowError;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use chrono::{Datelike, NaiveDate};

const DAY_MICROS: i64 = 86_400_000_000;
/// The calendar repeats after 400 years, which have this many days.
const CYCLE_DAYS: i64 = 146_097;

/// Writes the value at an index.
type Writer<'a> = Box<dyn Fn(&mut String, usize) -> fmt::Result + 'a>;

/// An object for each row that is `present`, with a member for each column.
pub(super) fn objects(
    columns: &Fields,
    values: &[ArrayRef],
    present: &NullBuffer,
) -> Result<StringArray, ArrowError> {
    let unwritable = |_| ArrowError::JsonError("a value has no text form".to_owned());
    let mut members = Vec::new();
    for (column, values) in columns.iter().zip(values) {
        let mut key = String::from(if members.is_empty() { "" } else { "," });
        text(&mut key, column.name()).map_err(unwritable)?;
        members.push((key + ":", writer(values)?));
    }
    let (mut objects, mut object) = (StringBuilder::new(), String::new());
    for (row, is_present) in present.iter().enumerate() {
        if !is_present {
            objects.append_null();
            continue;
        }
        object.replace_range(.., "{");
        for (key, write) in &members {
            object.push_str(key);
            write(&mut object, row).map_err(unwritable)?;
        }
        object.push('}');
        if objects.values_slice().len() + object.len() > i32::MAX as usize {
            return Err(ArrowError::JsonError("a row is too large as JSON".to_owned()));
        }
        objects.append_value(&object);
    }
    Ok(objects.finish())
}

fn writer(array: &dyn Array) -> Result<Writer<'_>, ArrowError> {
    let write: Writer<'_> = match array.data_type() {
        DataType::Utf8 => Box::new(|out, at| text(out, array.as_string::<i32>().value(at))),
        DataType::Float32 => {
            let floats = array.as_primitive::<Float32Type>();
            Box::new(|out, at| float(out, floats.value(at)))
        }
        DataType::Float64 => {
            let floats = array.as_primitive::<Float64Type>();
            Box::new(|out, at| float(out, floats.value(at)))
        }
        DataType::Date32 => {
            let days = array.as_primitive::<Date32Type>();
            Box::new(|out, at| write!(out, "\"{}\"", Date(days.value(at).into())))
        }
        DataType::Timestamp(TimeUnit::Microsecond, zone) => {
            let micros = array.as_primitive::<TimestampMicrosecondType>();
            let zone = if zone.is_some() { "Z" } else { "" };
            Box::new(move |out, at| write!(out, "\"{}{zone}\"", Moment(micros.value(at))))
        }
        DataType::List(_) => {
            let lists = array.as_list::<i32>();
            let (offsets, element) = (lists.value_offsets(), writer(lists.values())?);
            Box::new(move |out, at| {
                out.push('[');
                for index in offsets[at]..offsets[at + 1] {
                    out.push_str(if index == offsets[at] { "" } else { "," });
                    element(out, index as usize)?;
                }
                out.write_char(']')
            })
        }
        other => {
            let options = FormatOptions::new().with_display_error(false);
            let printed = ArrayFormatter::try_new(array, &options)?;
            match other.is_integer() || *other == DataType::Boolean {
                true => Box::new(move |out, at| write!(out, "{}", printed.value(at))),
                false => Box::new(move |out, at| {
                    text(out, &printed.value(at).try_to_string().map_err(|_| fmt::Error)?)
                }),
            }
        }
    };
    let nulls = array.logical_nulls();
    Ok(Box::new(move |out, at| match nulls.as_ref().is_some_and(|nulls| nulls.is_null(at)) {
        true => out.write_str("null"),
        false => write(out, at),
    }))
}

fn text(out: &mut String, mut text: &str) -> fmt::Result {
    out.push('"');
    while let Some(at) = text.bytes().position(|byte| matches!(byte, b'"' | b'\\' | ..b' ')) {
        out.push_str(&text[..at]);
        match text.as_bytes()[at] {
            b'\n' => out.push_str("\\n"),
            control @ ..b' ' => write!(out, "\\u{control:04x}")?,
            other => write!(out, "\\{}", char::from(other))?,
        }
        text = &text[at + 1..];
    }
    out.push_str(text);
    out.write_char('"')
}

fn float<F: Copy + fmt::Debug + Into<f64>>(out: &mut String, value: F) -> fmt::Result {
    match value.into() {
        f64::INFINITY => out.write_str("\"Infinity\""),
        f64::NEG_INFINITY => out.write_str("\"-Infinity\""),
        wide if wide.is_nan() => out.write_str("\"NaN\""),
        _ => write!(out, "{value:?}"),
    }
}

/// Days since 1970, printed as in ISO 8601.
struct Date(i64);

impl Display for Date {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (cycles, days) = (self.0.div_euclid(CYCLE_DAYS), self.0.rem_euclid(CYCLE_DAYS));
        let date = NaiveDate::from_epoch_days(days as i32).ok_or(fmt::Error)?;
        match i64::from(date.year()) + 400 * cycles {
            year @ 0..=9999 => write!(f, "{year:04}")?,
            year => write!(f, "{year:+05}")?,
        }
        write!(f, "-{:02}-{:02}", date.month(), date.day())
    }
}

/// Microseconds since 1970, printed as in ISO 8601.
struct Moment(i64);

impl Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (date, micros) = (Date(self.0.div_euclid(DAY_MICROS)), self.0.rem_euclid(DAY_MICROS));
        let (secs, fraction) = (micros / 1_000_000, micros % 1_000_000);
        write!(f, "{date}T{:02}:{:02}:{:02}.{fraction:06}", secs / 3600, secs / 60 % 60, secs % 60)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::*;
    use arrow::datatypes::{Field, Int32Type};

    use super::*;

    fn member(values: impl Array + 'static) -> Vec<String> {
        let columns = Fields::from(vec![Field::new("a\"", values.data_type().clone(), true)]);
        let present = NullBuffer::new_valid(values.len());
        let objects = objects(&columns, &[Arc::new(values)], &present).unwrap();
        let value = |object: &str| {
            serde_json::from_str::<serde_json::Value>(object).unwrap();
            object.strip_prefix(r#"{"a\"":"#).unwrap().strip_suffix('}').unwrap().to_owned()
        };
        objects.iter().flatten().map(value).collect()
    }

    #[test]
    fn numbers_keep_every_digit() {
        assert_eq!(member(UInt64Array::from(vec![u64::MAX])), ["18446744073709551615"]);
        assert_eq!(member(Float32Array::from(vec![0.1, f32::NAN])), ["0.1", "\"NaN\""]);
        let floats = Float64Array::from(vec![0.1 + 0.2, 1e300, f64::NEG_INFINITY]);
        assert_eq!(member(floats), ["0.30000000000000004", "1e300", "\"-Infinity\""]);
        let decimals = Decimal128Array::from(vec![-150]).with_precision_and_scale(5, 2).unwrap();
        assert_eq!(member(decimals), ["\"-1.50\""]);
    }

    #[test]
    fn times_reach_as_far_as_their_types() {
        assert_eq!(
            member(Date32Array::from(vec![0, -735_160, 2_145_042_905])),
            ["\"1970-01-01\"", "\"-0043-03-15\"", "\"+5874897-12-31\""],
        );
        assert_eq!(
            member(TimestampMicrosecondArray::from(vec![-500_000, i64::MAX]).with_timezone("UTC")),
            ["\"1969-12-31T23:59:59.500000Z\"", "\"+294247-01-10T04:00:54.775807Z\""],
        );
        assert_eq!(member(Time64MicrosecondArray::from(vec![1_000_001])), ["\"00:00:01.000001\""]);
        assert_eq!(member(DurationMicrosecondArray::from(vec![-250_000])), ["\"-PT0.25S\""]);
    }

    #[test]
    fn text_bytes_and_lists_are_escaped_and_nested() {
        let texts = StringArray::from(vec![Some("ñ\"\\\n\0"), None]);
        assert_eq!(member(texts), [r#""ñ\"\\\n\u0000""#, "null"]);
        assert_eq!(member(BinaryArray::from(vec![&[0u8, 255][..]])), ["\"00ff\""]);
        let lists = [Some(vec![Some(9)]), Some(vec![Some(1), None]), Some(vec![]), None];
        let lists = ListArray::from_iter_primitive::<Int32Type, _, _>(lists).slice(1, 3);
        assert_eq!(member(lists), ["[1,null]", "[]", "null"]);
    }
}
