//! A value that is bound to a statement.

use chrono::{DateTime, FixedOffset, NaiveDate, NaiveDateTime, NaiveTime, Timelike};
use serde_json::Value;

/// A function's attribute, or a part of a table's key.
#[derive(Clone, Debug, PartialEq)]
pub enum Parameter {
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    /// An exact number of any size, as Python prints it: `-1.50`, `1E+3`, `NaN`.
    Decimal(String),
    Text(String),
    Date(NaiveDate),
    DateTime(NaiveDateTime),
    Zoned(DateTime<FixedOffset>),
    /// A time of day, or a duration.
    Time {
        micros: i64,
    },
    Bytes(Vec<u8>),
}

impl Parameter {
    /// A [`Self::Time`] as both databases read it, such as `-100:02:03.000004`.
    pub fn clock(micros: i64) -> String {
        let (sign, size) = (if micros < 0 { "-" } else { "" }, micros.unsigned_abs());
        let (secs, fraction) = (size / 1_000_000, size % 1_000_000);
        format!("{sign}{:02}:{:02}:{:02}.{fraction:06}", secs / 3600, secs / 60 % 60, secs % 60)
    }

    /// Reads the form of [`FetchRequest::attributes`](crate::FetchRequest::attributes).
    pub(super) fn from_attribute(value: &Value) -> Option<Self> {
        match value {
            Value::Null => Some(Self::Null),
            Value::Bool(value) => Some(Self::Bool(*value)),
            Value::Number(number) if number.is_f64() => number.as_f64().map(Self::Float),
            Value::Number(number) => Some(Self::whole(&number.to_string())),
            Value::String(text) => Some(Self::Text(text.clone())),
            Value::Object(tagged) if tagged.len() == 1 => {
                let (tag, text) = tagged.iter().next()?;
                Self::from_tagged(tag, text.as_str()?)
            }
            Value::Object(_) | Value::Array(_) => None,
        }
    }

    fn from_tagged(tag: &str, text: &str) -> Option<Self> {
        match tag {
            "$int" => Some(Self::whole(text)),
            "$float" => text.parse().ok().map(Self::Float),
            "$decimal" => Some(Self::Decimal(text.to_owned())),
            "$date" => text.parse().ok().map(Self::Date),
            "$datetime" => match NaiveDateTime::parse_and_remainder(text, "%FT%T%.f").ok()? {
                (local, "") => Some(Self::DateTime(local)),
                (local, zone) => local.and_local_timezone(offset(zone)?).single().map(Self::Zoned),
            },
            _ => None,
        }
    }

    pub(super) fn whole(digits: &str) -> Self {
        digits.parse().map_or_else(|_| Self::Decimal(digits.to_owned()), Self::Int)
    }
}

/// `+05:45` or `-00:14:44`. Zones have such seconds in early years, and chrono reads none.
fn offset(text: &str) -> Option<FixedOffset> {
    let (sign, size) = text.split_at_checked(1)?;
    let secs = size.parse::<NaiveTime>().ok()?.num_seconds_from_midnight().cast_signed();
    match sign {
        "+" => FixedOffset::east_opt(secs),
        "-" => FixedOffset::west_opt(secs),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(value: Value) -> Option<Parameter> {
        Parameter::from_attribute(&value)
    }

    #[test]
    fn numbers_keep_every_digit() {
        assert_eq!(read(json!(i64::MIN)), Some(Parameter::Int(i64::MIN)));
        assert_eq!(read(json!(u64::MAX)), Some(Parameter::Decimal(u64::MAX.to_string())));
        let huge = "9".repeat(50);
        assert_eq!(read(json!({"$int": huge})), Some(Parameter::Decimal(huge)));
        assert_eq!(read(json!({"$float": "-inf"})), Some(Parameter::Float(f64::NEG_INFINITY)));
    }

    #[test]
    fn a_zone_may_have_seconds() {
        for (text, utc) in [
            ("1900-01-01T00:00:00-00:14:44", "1900-01-01 00:14:44"),
            ("2031-01-01T05:45:00.000001+05:45", "2031-01-01 00:00:00.000001"),
        ] {
            let Some(Parameter::Zoned(zoned)) = read(json!({"$datetime": text})) else {
                panic!("{text} has no zone");
            };
            assert_eq!(zoned.naive_utc().to_string(), utc);
        }
    }

    #[test]
    fn anything_else_is_no_parameter() {
        for value in [json!([1]), json!({}), json!({"$date": "soon"}), json!({"$time": "1"})] {
            assert_eq!(read(value), None);
        }
    }
}
