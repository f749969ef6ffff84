use std::fmt;

use arrow::datatypes::{DataType, TimeUnit};

/// A frame's type, without the differences in layout that Arrow makes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kind {
    Null,
    Boolean,
    Integer {
        bytes: usize,
        signed: bool,
    },
    Float32,
    Float64,
    Decimal {
        precision: u8,
        scale: u8,
    },
    Text,
    Bytes,
    Date,
    Time(TimeUnit),
    Timestamp {
        unit: TimeUnit,
        zoned: bool,
    },
    Duration(TimeUnit),
    /// Of values that are not nested.
    List(Box<Kind>),
    /// A struct, a map or a list of nested values, which only JSON can hold.
    Nested,
}

impl Kind {
    pub(crate) fn of(data_type: &DataType) -> Option<Self> {
        use DataType as T;
        Some(match data_type {
            T::Null => Self::Null,
            T::Boolean => Self::Boolean,
            whole if whole.is_integer() => {
                Self::Integer { bytes: whole.primitive_width()?, signed: whole.is_signed_integer() }
            }
            T::Float16 | T::Float32 => Self::Float32,
            T::Float64 => Self::Float64,
            T::Decimal32(precision, scale)
            | T::Decimal64(precision, scale)
            | T::Decimal128(precision, scale) => {
                Self::Decimal { precision: *precision, scale: u8::try_from(*scale).ok()? }
            }
            T::Utf8 | T::LargeUtf8 | T::Utf8View => Self::Text,
            T::Binary | T::LargeBinary | T::BinaryView | T::FixedSizeBinary(_) => Self::Bytes,
            T::Date32 => Self::Date,
            T::Time32(unit) | T::Time64(unit) => Self::Time(*unit),
            T::Timestamp(unit, zone) => Self::Timestamp { unit: *unit, zoned: zone.is_some() },
            T::Duration(unit) => Self::Duration(*unit),
            T::Dictionary(_, values) if values.is_string() => Self::Text,
            T::List(item) | T::LargeList(item) | T::FixedSizeList(item, _) => {
                match Self::of(item.data_type())? {
                    Self::List(_) | Self::Nested => Self::Nested,
                    item => Self::List(Box::new(item)),
                }
            }
            T::Struct(_) | T::Map(..) => Self::Nested,
            _ => return None,
        })
    }
}

/// Its values, in the plural.
impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Null => "nulls",
            Self::Boolean => "booleans",
            Self::Integer { .. } => "integers",
            Self::Float32 | Self::Float64 => "floats",
            Self::Decimal { .. } => "decimals",
            Self::Text => "text",
            Self::Bytes => "bytes",
            Self::Date => "dates",
            Self::Time(_) => "times",
            Self::Timestamp { .. } => "timestamps",
            Self::Duration(_) => "durations",
            Self::List(item) => return write!(f, "lists of {item}"),
            Self::Nested => "nested values",
        })
    }
}
