//! Numbers, read from their digits so that none is rounded unnoticed.

use jiter::NumberFloat;
use tabletide_connector::decimal::{MAX_DIGITS, POWERS_OF_TEN};

use crate::decode::shape::Kind;

/// The most digits that any float needs.
const FLOAT_DIGITS: usize = 17;

/// Saturates above 10^38.
#[inline]
pub(in crate::decode) fn power_of_ten(exponent: usize) -> u128 {
    POWERS_OF_TEN.get(exponent).copied().unwrap_or(u128::MAX)
}

/// `number` times 10^`scale`, if that is a whole number of at most 38 digits.
#[inline]
pub(super) fn scaled(number: &[u8], scale: u8) -> Option<i128> {
    let magnitude = number.strip_prefix(b"-").unwrap_or(number);
    let (mut value, mut digits, mut shift) = (0, 0, i64::from(scale));
    // Zeros wait for a later digit, so that any number of them may trail.
    let (mut zeros, mut has_point, mut has_digit) = (0, false, false);
    for (index, &byte) in magnitude.iter().enumerate() {
        match byte {
            b'0' => zeros += usize::from(value != 0),
            b'1'..=b'9' => {
                digits += zeros + 1;
                if digits > MAX_DIGITS {
                    return None;
                }
                value = value * power_of_ten(zeros + 1) + u128::from(byte - b'0');
                zeros = 0;
            }
            b'.' if !has_point => {
                has_point = true;
                continue;
            }
            b'e' | b'E' => {
                let exponent: i32 = str::from_utf8(&magnitude[index + 1..]).ok()?.parse().ok()?;
                shift += i64::from(exponent);
                break;
            }
            _ => return None,
        }
        has_digit = true;
        shift -= i64::from(has_point);
    }
    if value == 0 {
        return has_digit.then_some(0);
    }
    let shift =
        usize::try_from(shift + zeros as i64).ok().filter(|shift| digits + shift <= MAX_DIGITS)?;
    let value = (value * power_of_ten(shift)).cast_signed();
    Some(if magnitude.len() < number.len() { -value } else { value })
}

/// The nearest float, unless the number is out of its range, or an integer that it would change.
#[inline]
pub(super) fn double(number: &[u8]) -> Option<f64> {
    let NumberFloat(float) = NumberFloat::from_bytes(number, false).ok()?;
    let is_plain = float != 0.0 && float.abs() < (1u64 << 53) as f64;
    (is_plain || is_faithful(number, float)).then_some(float)
}

pub(super) fn single(number: &[u8]) -> Option<f32> {
    let float: f32 = str::from_utf8(number).ok()?.parse().ok()?;
    is_faithful(number, float.into()).then_some(float)
}

fn is_faithful(number: &[u8], float: f64) -> bool {
    if is_integer(number) {
        return scaled(number, 0) == Some(float as i128);
    }
    float.is_finite() && (float != 0.0 || significant_digits(number) == 0)
}

/// The type that inference gives a number by itself.
pub(super) fn kind_of(number: &[u8]) -> Kind {
    if !is_integer(number) {
        let is_float = suits(number, Kind::Float64) && double(number).is_some();
        return if is_float { Kind::Float64 } else { Kind::Mixed };
    }
    match scaled(number, 0).map(i64::try_from) {
        Some(Ok(_)) => Kind::Int64,
        Some(Err(_)) => Kind::Decimal(MAX_DIGITS as u8, 0),
        None => Kind::Mixed,
    }
}

/// Whether the way that a number is written leaves an inferred type as it is.
#[inline]
pub(super) fn suits(number: &[u8], inferred: Kind) -> bool {
    match inferred {
        Kind::Float64 => number.len() <= FLOAT_DIGITS || significant_digits(number) <= FLOAT_DIGITS,
        _ => is_integer(number),
    }
}

fn is_integer(number: &[u8]) -> bool {
    !number.iter().any(|byte| matches!(byte, b'.' | b'e' | b'E'))
}

fn significant_digits(number: &[u8]) -> usize {
    let mantissa = number.iter().take_while(|byte| !matches!(byte, b'e' | b'E'));
    let digits = mantissa.filter(|byte| byte.is_ascii_digit()).skip_while(|digit| **digit == b'0');
    digits.zip(1..).filter(|(digit, _)| **digit != b'0').last().map_or(0, |(_, count)| count)
}
