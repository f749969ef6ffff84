//! What each MySQL type becomes in Arrow, and how its values get there.
//!
//! A result set and the binary log describe and encode a column differently. Each is reduced to a
//! [`Kind`] and to plain numbers, clock readings and text, which end in one [`Decoder`]. A column
//! that is read as text is printed there too. So neither a type nor a value can depend on how it
//! was read.

mod decoder;
pub(crate) mod number;
mod result;
mod temporal;

use std::fmt;

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, TimeUnit};
pub(crate) use decoder::Decoder;
use mysql_async::Column;
use mysql_async::consts::{ColumnFlags, ColumnType};
pub(crate) use result::{ResultDecoder, size_of_row};
pub(crate) use temporal::{Moment, Span};

/// The collation of bytes that are not text.
pub(crate) const BINARY_COLLATION: u16 = 63;

/// Why a value cannot be read. Completes "the value …".
pub(crate) type Unfit = &'static str;

pub(crate) const MALFORMED: Unfit = "is malformed";
/// The one reason that callers forgive: outside a key, such a value is null, with a warning.
pub(crate) const ZERO_DATE: Unfit = "is a zero date";

/// A column's type. `digits` are those of a second's fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// Also `YEAR`. `bytes` is 1, 2, 4 or 8.
    Integer {
        bytes: u8,
        signed: bool,
    },
    Bit {
        bits: u8,
    },
    Float,
    Double,
    Decimal {
        precision: u8,
        scale: u8,
    },
    Date,
    Time {
        digits: u8,
    },
    DateTime {
        digits: u8,
    },
    Timestamp {
        digits: u8,
    },
    /// Also geometries and vectors, which MySQL hands out as bytes.
    Bytes,
    /// Also `ENUM`, `SET` and `JSON`.
    Text,
}

impl Kind {
    pub(crate) const YEAR: Self = Self::Integer { bytes: 2, signed: false };

    /// Of a column in a result set.
    pub(crate) fn of(column: &Column) -> Self {
        use ColumnType::*;
        let signed = !column.flags().contains(ColumnFlags::UNSIGNED_FLAG);
        let integer = |bytes| Self::Integer { bytes, signed };
        let length = u8::try_from(column.column_length()).unwrap_or(u8::MAX);
        let (scale, digits) = (column.decimals(), column.decimals().min(6));
        match column.column_type() {
            MYSQL_TYPE_TINY => integer(1),
            MYSQL_TYPE_SHORT => integer(2),
            MYSQL_TYPE_INT24 | MYSQL_TYPE_LONG => integer(4),
            MYSQL_TYPE_LONGLONG => integer(8),
            MYSQL_TYPE_YEAR => Self::YEAR,
            MYSQL_TYPE_BIT => Self::Bit { bits: length },
            MYSQL_TYPE_FLOAT => Self::Float,
            MYSQL_TYPE_DOUBLE => Self::Double,
            MYSQL_TYPE_DECIMAL | MYSQL_TYPE_NEWDECIMAL => {
                // The length counts the point and the sign.
                let precision = length.saturating_sub(u8::from(scale > 0) + u8::from(signed));
                Self::Decimal { precision: precision.max(scale).max(1), scale }
            }
            MYSQL_TYPE_DATE | MYSQL_TYPE_NEWDATE => Self::Date,
            MYSQL_TYPE_TIME | MYSQL_TYPE_TIME2 => Self::Time { digits },
            MYSQL_TYPE_DATETIME | MYSQL_TYPE_DATETIME2 => Self::DateTime { digits },
            MYSQL_TYPE_TIMESTAMP | MYSQL_TYPE_TIMESTAMP2 => Self::Timestamp { digits },
            MYSQL_TYPE_JSON | MYSQL_TYPE_NULL => Self::Text,
            _ if column.character_set() == BINARY_COLLATION => Self::Bytes,
            _ => Self::Text,
        }
    }

    pub(crate) fn data_type(self) -> DataType {
        match self {
            Self::Integer { bytes: 1, signed: true } => DataType::Int8,
            Self::Integer { bytes: 2, signed: true } => DataType::Int16,
            Self::Integer { bytes: 4, signed: true } => DataType::Int32,
            Self::Integer { signed: true, .. } => DataType::Int64,
            Self::Integer { bytes: 1, .. } | Self::Bit { bits: ..=8 } => DataType::UInt8,
            Self::Integer { bytes: 2, .. } | Self::Bit { bits: ..=16 } => DataType::UInt16,
            Self::Integer { bytes: 4, .. } | Self::Bit { bits: ..=32 } => DataType::UInt32,
            Self::Integer { .. } | Self::Bit { .. } => DataType::UInt64,
            Self::Float => DataType::Float32,
            Self::Double => DataType::Float64,
            Self::Decimal { precision: precision @ ..=DECIMAL128_MAX_PRECISION, scale } => {
                DataType::Decimal128(precision, scale.cast_signed())
            }
            Self::Date => DataType::Date32,
            Self::Time { .. } => DataType::Duration(TimeUnit::Microsecond),
            Self::DateTime { .. } => DataType::Timestamp(TimeUnit::Microsecond, None),
            Self::Timestamp { .. } => {
                DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
            }
            Self::Bytes => DataType::Binary,
            Self::Decimal { .. } | Self::Text => DataType::Utf8,
        }
    }
}

/// Goes into the hash of a table's schema, so the spellings stay as they are.
impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer { bytes, signed: true } => write!(f, "int{bytes}"),
            Self::Integer { bytes, signed: false } => write!(f, "int{bytes} unsigned"),
            Self::Bit { bits } => write!(f, "bit({bits})"),
            Self::Float => f.write_str("float"),
            Self::Double => f.write_str("double"),
            Self::Decimal { precision, scale } => write!(f, "decimal({precision},{scale})"),
            Self::Date => f.write_str("date"),
            Self::Time { digits } => write!(f, "time({digits})"),
            Self::DateTime { digits } => write!(f, "datetime({digits})"),
            Self::Timestamp { digits } => write!(f, "timestamp({digits})"),
            Self::Bytes => f.write_str("blob"),
            Self::Text => f.write_str("text"),
        }
    }
}

#[inline]
pub(crate) fn utf8(bytes: &[u8]) -> Result<&str, Unfit> {
    simdutf8::basic::from_utf8(bytes).map_err(|_| "is not valid UTF-8")
}
