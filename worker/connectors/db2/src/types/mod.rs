//! Db2's types, and their values on the way into Arrow.

mod decoder;
mod printed;
#[cfg(test)]
mod tests;

pub(crate) use decoder::Decoder;
use odbc_api::sys::SqlDataType;
pub(crate) use printed::timestamp_micros;

use crate::odbc::{Described, Fetch};

/// The numbers that IBM's driver adds to ODBC's.
mod ibm {
    use super::SqlDataType;

    pub(super) const BOOLEAN: SqlDataType = SqlDataType(16);
    pub(super) const GRAPHIC: SqlDataType = SqlDataType(-95);
    pub(super) const VARGRAPHIC: SqlDataType = SqlDataType(-96);
    pub(super) const DECFLOAT: SqlDataType = SqlDataType(-360);
}

/// No `VARCHAR` or `VARBINARY` is longer.
const LONGEST: usize = 32_672;

/// Why a value has no Arrow form. Completes "the value …".
pub(crate) type Reason = &'static str;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Boolean,
    SmallInt,
    Integer,
    BigInt,
    Real,
    Double,
    Decimal {
        precision: u8,
        scale: i8,
    },
    /// A number that is read as Db2 prints it.
    DecFloat,
    Text,
    Binary,
    Date,
    Time,
    Timestamp,
}

impl Kind {
    /// `None` for a type whose values a CD table does not hold: a large object, or XML.
    pub(crate) fn of(column: &Described) -> Option<Self> {
        use SqlDataType as Odbc;
        Some(match Odbc(column.type_code) {
            Odbc::EXT_BIT | ibm::BOOLEAN => Self::Boolean,
            Odbc::SMALLINT => Self::SmallInt,
            Odbc::INTEGER => Self::Integer,
            Odbc::EXT_BIG_INT => Self::BigInt,
            Odbc::REAL => Self::Real,
            Odbc::FLOAT | Odbc::DOUBLE => Self::Double,
            Odbc::DECIMAL | Odbc::NUMERIC => {
                match (column.size.try_into(), column.scale.try_into()) {
                    (Ok(precision @ 1..=38), Ok(scale @ 0..)) if scale <= precision as i8 => {
                        Self::Decimal { precision, scale }
                    }
                    _ => Self::DecFloat,
                }
            }
            ibm::DECFLOAT => Self::DecFloat,
            Odbc::CHAR | Odbc::VARCHAR | Odbc::EXT_W_CHAR | Odbc::EXT_W_VARCHAR => Self::Text,
            ibm::GRAPHIC | ibm::VARGRAPHIC => Self::Text,
            Odbc::EXT_BINARY | Odbc::EXT_VAR_BINARY => Self::Binary,
            Odbc::DATE => Self::Date,
            Odbc::TIME => Self::Time,
            Odbc::TIMESTAMP => Self::Timestamp,
            _ => return None,
        })
    }

    /// `size` is the column's declared length.
    pub(crate) fn fetch(self, size: usize) -> Fetch {
        let size = if size == 0 { LONGEST } else { size.min(LONGEST) };
        match self {
            Self::Boolean | Self::SmallInt | Self::Integer | Self::BigInt => Fetch::Integer,
            Self::Real => Fetch::Real,
            Self::Double => Fetch::Double,
            // A length may count characters, each of up to two units.
            Self::Text => Fetch::Text(2 * size),
            Self::Binary => Fetch::Bytes(size),
            // ODBC's structs would cut a fraction at nanoseconds, and have no room for `NaN`.
            Self::Decimal { .. } | Self::DecFloat | Self::Date | Self::Time | Self::Timestamp => {
                Fetch::PRINTED
            }
        }
    }
}
