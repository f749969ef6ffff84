//! How a column's values are laid out in a row of the log.

use std::fmt::Write;

use super::charset::Charset;
use super::cursor::{Cursor, big_endian, little_endian, signed};
use super::json;
use crate::types::number::PackedDecimal;
use crate::types::{Decoder, MALFORMED, Moment, Span, Unfit};

/// How to tell where a value ends.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Extent {
    Fixed(usize),
    /// Its length comes first, in so many bytes.
    Prefixed(usize),
}

impl Extent {
    #[inline]
    pub(super) fn take<'a>(self, row: &mut Cursor<'a>) -> Option<&'a [u8]> {
        match self {
            Self::Fixed(size) => row.take(size),
            Self::Prefixed(size) => row.prefixed(size),
        }
    }
}

/// What a value's bytes mean.
#[derive(Clone, Debug)]
pub(crate) enum Encoding {
    Signed,
    Unsigned,
    Year,
    Bits,
    Float,
    Double,
    Decimal {
        precision: u8,
        scale: u8,
    },
    Date,
    Time,
    DateTime,
    Timestamp,
    /// The log leaves out the zeros that fill a `BINARY` up to its width.
    Bytes {
        width: u8,
    },
    Text(Charset),
    Json,
    Enum(Vec<String>),
    Set(Vec<String>),
}

impl Encoding {
    #[inline]
    pub(crate) fn decode(&self, bytes: &[u8], out: &mut Decoder) -> Result<(), Unfit> {
        match self {
            Self::Signed => out.append_integer(signed(bytes).into()),
            Self::Unsigned => out.append_integer(little_endian(bytes).into()),
            Self::Year => out.append_integer(match little_endian(bytes) {
                0 => 0,
                years => 1900 + i128::from(years),
            }),
            Self::Bits => out.append_bits(bytes),
            Self::Float => out.append_float(f32::from_bits(little_endian(bytes) as u32)),
            Self::Double => out.append_double(f64::from_bits(little_endian(bytes))),
            Self::Decimal { precision, scale } => {
                out.append_decimal(PackedDecimal::new(bytes, *precision, *scale)?)
            }
            Self::Date => {
                let fields = little_endian(bytes);
                let (year, month, day) =
                    ((fields >> 9) as u16, (fields >> 5) as u8 & 15, fields as u8 & 31);
                out.append_moment(Moment { year, month, day, ..Moment::default() })
            }
            Self::Time => out.append_span(time(bytes).ok_or(MALFORMED)?),
            Self::DateTime => {
                let (fields, micros) = with_fraction(bytes, 5).ok_or(MALFORMED)?;
                out.append_moment(Moment::unpack(fields, micros))
            }
            Self::Timestamp => {
                let (seconds, micros) = with_fraction(bytes, 4).ok_or(MALFORMED)?;
                out.append_epoch(seconds as u32, micros)
            }
            Self::Bytes { width } => out.append_bytes(bytes, *width),
            Self::Text(charset) => out.append_text(&charset.decode(bytes)?),
            Self::Json => out.append_written(|out| json::print(bytes, out)),
            // Member 0 is what MySQL stores for a label that the type lacks.
            Self::Enum(labels) => match (little_endian(bytes) as usize).checked_sub(1) {
                Some(index) => out.append_text(labels.get(index).ok_or(MALFORMED)?),
                None => out.append_text(""),
            },
            Self::Set(labels) => {
                out.append_written(|out| print_set(little_endian(bytes), labels, out))
            }
        }
    }
}

/// What one unit of a second's fraction is worth, by the number of bytes that the fraction takes.
const MICROS_PER_UNIT: [u64; 4] = [0, 10_000, 100, 1];

/// A number of `size` bytes, and the microseconds that follow it.
#[inline]
fn with_fraction(bytes: &[u8], size: usize) -> Option<(u64, u32)> {
    let (whole, fraction) = bytes.split_at_checked(size)?;
    let micros = MICROS_PER_UNIT.get(fraction.len())? * big_endian(fraction);
    (micros < 1_000_000).then(|| (big_endian(whole), micros as u32))
}

/// The clock and its fraction are one signed number, offset so that its bytes sort.
fn time(bytes: &[u8]) -> Option<Span> {
    let fraction_bytes = bytes.len().checked_sub(3)?;
    let (unit, fraction_bits) = (MICROS_PER_UNIT.get(fraction_bytes)?, 8 * fraction_bytes);
    let number = big_endian(bytes).cast_signed() - (0x80_0000 << fraction_bits);
    let size = number.unsigned_abs();
    let micros = u32::try_from((size & ((1 << fraction_bits) - 1)) * unit).ok()?;
    let clock = Span::unpack((size >> fraction_bits << 24).cast_signed());
    Some(Span { negative: number < 0, micros, ..clock })
}

fn print_set(mut members: u64, labels: &[String], out: &mut impl Write) -> Result<(), Unfit> {
    let mut separator = "";
    while members != 0 {
        let label = labels.get(members.trailing_zeros() as usize).ok_or(MALFORMED)?;
        write!(out, "{separator}{label}").map_err(|_| MALFORMED)?;
        // As in MySQL, an empty label at the start gets no comma.
        if !label.is_empty() {
            separator = ",";
        }
        members &= members - 1;
    }
    Ok(())
}
