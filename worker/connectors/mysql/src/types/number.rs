//! Numbers in the forms that MySQL prints and stores.

use std::fmt::{self, LowerExp, Write};

use super::{MALFORMED, Unfit};

/// A `DECIMAL` in its stored form: groups of nine digits in four bytes each, counted outward from
/// the point. The first bit is flipped, and so are all bits of a negative number.
#[derive(Clone, Copy)]
pub(crate) struct PackedDecimal<'a> {
    bytes: &'a [u8],
    whole_digits: u8,
    scale: u8,
}

const GROUP_DIGITS: u8 = 9;
const GROUP_BYTES: [usize; 10] = [0, 1, 1, 2, 2, 3, 3, 4, 4, 4];

impl<'a> PackedDecimal<'a> {
    /// How many bytes a value takes, or `None` if there is no such type.
    pub(crate) fn size(precision: u8, scale: u8) -> Option<usize> {
        let bytes = |digits: u8| {
            usize::from(digits / GROUP_DIGITS) * 4 + GROUP_BYTES[usize::from(digits % GROUP_DIGITS)]
        };
        Some(bytes(precision.checked_sub(scale)?) + bytes(scale)).filter(|size| *size > 0)
    }

    #[inline]
    pub(crate) fn new(bytes: &'a [u8], precision: u8, scale: u8) -> Result<Self, Unfit> {
        if Self::size(precision, scale) != Some(bytes.len()) {
            return Err(MALFORMED);
        }
        Ok(Self { bytes, whole_digits: precision - scale, scale })
    }

    fn is_negative(self) -> bool {
        self.bytes.first().is_some_and(|first| first & 0x80 == 0)
    }

    /// Visits each group's value and count of digits, from the left.
    #[inline]
    fn groups(self, mut visit: impl FnMut(u32, u8) -> Option<()>) -> Result<(), Unfit> {
        let sign = if self.is_negative() { 0xff } else { 0 };
        let (mut bytes, mut flip) = (self.bytes.iter(), sign ^ 0x80);
        let full = usize::from(self.whole_digits / GROUP_DIGITS + self.scale / GROUP_DIGITS);
        let widths = std::iter::once(self.whole_digits % GROUP_DIGITS)
            .chain(std::iter::repeat_n(GROUP_DIGITS, full))
            .chain([self.scale % GROUP_DIGITS]);
        for digits in widths.filter(|digits| *digits > 0) {
            let group = bytes.by_ref().take(GROUP_BYTES[usize::from(digits)]);
            let value = group.fold(0, |sum, byte| {
                sum << 8 | u32::from(byte ^ std::mem::replace(&mut flip, sign))
            });
            if value >= 10_u32.pow(digits.into()) {
                return Err(MALFORMED);
            }
            visit(value, digits).ok_or(MALFORMED)?;
        }
        Ok(())
    }

    /// The number without its point.
    #[inline]
    pub(super) fn unscaled(self) -> Result<i128, Unfit> {
        if self.whole_digits + self.scale > 38 {
            return Err(MALFORMED);
        }
        let mut sum = 0_i128;
        self.groups(|value, digits| {
            sum = sum * i128::from(10_u32.pow(digits.into())) + i128::from(value);
            Some(())
        })?;
        Ok(if self.is_negative() { -sum } else { sum })
    }

    pub(crate) fn print(self, out: &mut impl Write) -> Result<(), Unfit> {
        let (mut digits, mut count) = ([b'0'; u8::MAX as usize], 0);
        self.groups(|mut value, width| {
            let group = digits.get_mut(count..count + usize::from(width))?;
            for digit in group.iter_mut().rev() {
                *digit += (value % 10) as u8;
                value /= 10;
            }
            count += usize::from(width);
            Some(())
        })?;
        let digits = super::utf8(&digits[..count])?;
        let (whole, fraction) =
            digits.split_at_checked(self.whole_digits.into()).ok_or(MALFORMED)?;
        PrintedDecimal { negative: self.is_negative(), whole, fraction }.print(out)
    }
}

/// A `DECIMAL` in a result set.
#[derive(Clone, Copy)]
pub(super) struct PrintedDecimal<'a> {
    negative: bool,
    whole: &'a str,
    fraction: &'a str,
}

impl<'a> PrintedDecimal<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        let digits = text.strip_prefix('-');
        let unsigned = digits.unwrap_or(text);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        Self { negative: digits.is_some(), whole, fraction }
    }

    pub(super) fn unscaled(self, precision: u8, scale: u8) -> Result<i128, Unfit> {
        let (whole, fraction) =
            (self.whole.trim_start_matches('0'), self.fraction.trim_end_matches('0'));
        let (precision, scale) = (usize::from(precision.min(38)), usize::from(scale));
        if fraction.len() > scale || whole.len() + scale > precision {
            return Err("has more digits than its type");
        }
        let padding = std::iter::repeat_n(b'0', scale - fraction.len());
        let sum =
            whole.bytes().chain(fraction.bytes()).chain(padding).try_fold(0, |sum, digit| {
                digit.is_ascii_digit().then(|| sum * 10 + i128::from(digit - b'0')).ok_or(MALFORMED)
            })?;
        Ok(if self.negative { -sum } else { sum })
    }

    /// Without the zeros of `ZEROFILL`.
    pub(super) fn print(self, out: &mut impl Write) -> Result<(), Unfit> {
        let sign = if self.negative { "-" } else { "" };
        let whole = match self.whole.trim_start_matches('0') {
            "" => "0",
            digits => digits,
        };
        let point = if self.fraction.is_empty() { "" } else { "." };
        write!(out, "{sign}{whole}{point}{}", self.fraction).map_err(|_| MALFORMED)
    }
}

/// Prints the fewest digits that give the float back, with an exponent where MySQL uses one.
/// Returns whether what it printed looks like an integer.
pub(crate) fn print_float<F: LowerExp + fmt::Display>(
    value: F,
    out: &mut impl Write,
) -> Result<bool, Unfit> {
    let mut buffer = [0; 32];
    let mut unused = &mut buffer[..];
    std::io::Write::write_fmt(&mut unused, format_args!("{value:e}")).map_err(|_| MALFORMED)?;
    let unused = unused.len();
    let scientific = super::utf8(&buffer[..buffer.len() - unused])?;
    let (mantissa, exponent) = scientific.split_once('e').ok_or(MALFORMED)?;
    let exponent: isize = exponent.parse().map_err(|_| MALFORMED)?;
    let digits = mantissa.bytes().filter(u8::is_ascii_digit).count().cast_signed();
    let has_fraction = digits > exponent + 1;
    let is_plain = exponent >= -15 && (exponent < 15 || has_fraction);
    let written = if is_plain { write!(out, "{value}") } else { out.write_str(scientific) };
    written.map_err(|_| MALFORMED)?;
    Ok(is_plain && !has_fraction)
}
