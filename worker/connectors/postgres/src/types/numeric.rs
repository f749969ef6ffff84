//! `numeric(p, s)` as a 128-bit count of its smallest unit.

use tabletide_connector::decimal::{MAX_DIGITS, POWERS_OF_TEN};

use super::{MALFORMED, Unfit};

const NOT_FINITE: Unfit = "is NaN or infinite, which a decimal cannot be";
const INEXACT: Unfit = "has more digits than its type";

/// A shape that Parquet takes: `scale <= precision <= 38`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Decimal {
    pub(super) precision: u8,
    pub(super) scale: u8,
}

impl Decimal {
    /// The narrowest shape that holds every value of the type, if there is one.
    pub(super) fn from_modifier(modifier: i32) -> Option<Self> {
        let packed = modifier.checked_sub(4).filter(|packed| *packed >= 0)?;
        // The scale is the low 11 bits, with a sign.
        let (precision, scale) = (packed >> 16, ((packed & 0x7ff) ^ 0x400) - 0x400);
        let precision = u8::try_from((precision - scale.min(0)).max(scale)).ok()?;
        let scale = u8::try_from(scale.max(0)).ok()?;
        (1..=MAX_DIGITS).contains(&precision.into()).then_some(Self { precision, scale })
    }

    pub(super) fn read_text(self, text: &[u8]) -> Result<i128, Unfit> {
        let (negative, digits) = text.strip_prefix(b"-").map_or((false, text), |rest| (true, rest));
        if matches!(digits, b"NaN" | b"Infinity") {
            return Err(NOT_FINITE);
        }
        let mut parts = digits.splitn(2, |byte| *byte == b'.');
        let (whole, fraction) =
            (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
        let mut units = 0u128;
        for byte in whole.iter().chain(fraction) {
            let digit = char::from(*byte).to_digit(10).ok_or(MALFORMED)?;
            units =
                units.checked_mul(10).and_then(|n| n.checked_add(digit.into())).ok_or(INEXACT)?;
        }
        let exponent = i64::from(self.scale) - fraction.len() as i64;
        self.signed(negative, shift(units, exponent)?)
    }

    /// Four 16-bit fields (digit count, weight, sign, display scale), then digits in base 10,000.
    pub(super) fn read_binary(self, bytes: &[u8]) -> Result<i128, Unfit> {
        let ([_, weight, sign, _, digits @ ..], []) = bytes.as_chunks() else {
            return Err(MALFORMED);
        };
        let negative = match u16::from_be_bytes(*sign) {
            0 => false,
            0x4000 => true,
            _ => return Err(NOT_FINITE),
        };
        let mut exponent = 4 * i64::from(i16::from_be_bytes(*weight)) + i64::from(self.scale);
        let mut units = 0u128;
        for digit in digits {
            let part = shift(u16::from_be_bytes(*digit).into(), exponent)?;
            units = units.checked_add(part).ok_or(INEXACT)?;
            exponent -= 4;
        }
        self.signed(negative, units)
    }

    fn signed(self, negative: bool, units: u128) -> Result<i128, Unfit> {
        if units >= POWERS_OF_TEN[usize::from(self.precision)] {
            return Err(INEXACT);
        }
        Ok(if negative { -units.cast_signed() } else { units.cast_signed() })
    }
}

/// `value` times ten to the `exponent`, if that is a whole number.
fn shift(value: u128, exponent: i64) -> Result<u128, Unfit> {
    let power = *POWERS_OF_TEN.get(exponent.unsigned_abs() as usize).ok_or(INEXACT)?;
    let shifted = match exponent {
        0.. => value.checked_mul(power),
        _ => Some(value / power).filter(|quotient| quotient * power == value),
    };
    shifted.ok_or(INEXACT)
}
