//! Binds a value so that it acts as the same literal would.
//!
//! The driver sends neither decimals nor dates as such, and MySQL may compare text with a number as
//! two floats. So these travel as text, and their placeholder casts them back.

use std::fmt::Display;

use chrono::Datelike;
use mysql_async::Value;
use tabletide_common::{Code, Error, Result};
use tabletide_connector::sql_source::Parameter;

const MAX_PRECISION: i64 = 65;
const MAX_SCALE: i64 = 30;
/// 838:59:59.
const MAX_TIME_MICROS: u64 = 3_020_399_000_000;

pub(super) struct Argument {
    /// What stands in the statement. It has one `?`, and nothing of the value but its type.
    pub(super) placeholder: String,
    pub(super) value: Value,
}

impl Argument {
    pub(super) fn new(parameter: &Parameter) -> Result<Self> {
        Ok(match parameter {
            Parameter::Null => Self::plain(Value::NULL),
            Parameter::Bool(value) => Self::plain(*value),
            Parameter::Int(value) => Self::plain(*value),
            Parameter::Float(value) if value.is_finite() => Self::plain(*value),
            Parameter::Float(value) => return Err(unfit(value)),
            Parameter::Text(text) => Self::plain(text.as_str()),
            Parameter::Decimal(text) => {
                let (precision, scale) = decimal_shape(text).ok_or_else(|| unfit(text))?;
                Self::cast(text, &format!("DECIMAL({precision}, {scale})"))
            }
            Parameter::Date(date) => Self::dated(date, "DATE")?,
            Parameter::DateTime(moment) => Self::dated(moment, "DATETIME(6)")?,
            // The session's zone is UTC.
            Parameter::Zoned(moment) => Self::dated(&moment.naive_utc(), "DATETIME(6)")?,
            Parameter::Time { micros } if micros.unsigned_abs() <= MAX_TIME_MICROS => {
                Self::cast(Parameter::clock(*micros), "TIME(6)")
            }
            Parameter::Time { micros } => return Err(unfit(Parameter::clock(*micros))),
            Parameter::Bytes(bytes) => {
                Self { placeholder: "UNHEX(?)".to_owned(), value: hex::encode(bytes).into() }
            }
        })
    }

    fn plain(value: impl Into<Value>) -> Self {
        Self { placeholder: "?".to_owned(), value: value.into() }
    }

    fn cast(value: impl ToString, to: &str) -> Self {
        Self { placeholder: format!("CAST(? AS {to})"), value: value.to_string().into() }
    }

    fn dated(value: &(impl Datelike + Display), to: &str) -> Result<Self> {
        match value.year() {
            0..=9999 => Ok(Self::cast(value, to)),
            _ => Err(unfit(value)),
        }
    }
}

/// The smallest `DECIMAL` that holds a number such as `-1.50` or `1.5E-7`, if there is one.
fn decimal_shape(text: &str) -> Option<(i64, i64)> {
    let (mantissa, exponent) = text.split_once('E').unwrap_or((text, "0"));
    let mantissa = mantissa.trim_start_matches('-');
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = |part: &str| {
        let is_number = part.bytes().all(|byte| byte.is_ascii_digit());
        i64::try_from(part.len()).ok().filter(|_| is_number)
    };
    let exponent = i64::from(exponent.parse::<i32>().ok()?);
    let scale = (digits(fraction)? - exponent).max(0);
    let precision = (digits(whole)? + exponent).max(0) + scale;
    (precision <= MAX_PRECISION && scale <= MAX_SCALE).then_some((precision, scale))
}

fn unfit(value: impl Display) -> Error {
    Code::Value.because(format!("MySQL has no type that holds {value}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_decimal_is_cast_to_a_type_that_holds_it_or_refused() {
        for (text, shape) in [
            ("-1.50", Some((3, 2))),
            ("0", Some((1, 0))),
            ("1.5E-7", Some((8, 8))),
            ("1.5E+3", Some((4, 0))),
            ("1E+64", Some((65, 0))),
            ("1E+65", None),
            ("1E-31", None),
            ("NaN", None),
            ("-Infinity", None),
        ] {
            assert_eq!(decimal_shape(text), shape, "{text}");
        }
    }
}
