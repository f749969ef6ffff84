//! What a column takes, and which values it would change without an error.

use arrow::datatypes::TimeUnit;

use super::temporal::{self, Spelled};
use super::{Kind, Unfit, number};

const TOO_LONG: Unfit = "is too long";

/// A column's type, as far as it matters here. `digits` are those of a second's fraction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Holds {
    Boolean,
    /// `scale` is the number of decimal places, if that is limited.
    Number {
        scale: Option<i32>,
    },
    Float32,
    Float64,
    /// Rounds to `scale` decimal places, and then to a float.
    FixedFloat {
        scale: i32,
        is_double: bool,
    },
    /// Reads 1 to 99 as years near 2000.
    Year,
    /// An unsigned integer, which would take text for its bytes.
    Bits,
    Text {
        max_chars: Option<usize>,
    },
    ShortText {
        max_bytes: usize,
    },
    /// One of the labels, or if `many`, several between commas.
    Labels {
        labels: Vec<String>,
        many: bool,
    },
    /// With `has_doubles`, a number that is no 64-bit integer is kept as a float.
    Json {
        has_doubles: bool,
    },
    /// Pads a value that is shorter than `length`.
    Bytes {
        length: Option<usize>,
    },
    Date,
    Time {
        digits: u8,
        zoned: bool,
    },
    Timestamp {
        digits: u8,
        zoned: bool,
    },
    /// Keeps the first `fields` of years, months, days, hours, minutes and seconds.
    Interval {
        digits: u8,
        fields: usize,
    },
    Array {
        element: Box<Holds>,
        delimiter: char,
    },
    /// Takes text, and the server alone judges it.
    Other,
}

impl Holds {
    pub const INTEGER: Self = Self::Number { scale: Some(0) };

    pub(crate) fn takes(&self, kind: &Kind) -> bool {
        use Kind as K;
        let is_whole = matches!(kind, K::Boolean | K::Integer { .. });
        let is_number = is_whole || matches!(kind, K::Float32 | K::Float64 | K::Decimal { .. });
        match (self, kind) {
            (_, K::Null) => true,
            (Self::Year, _) => is_whole || *kind == K::Text,
            (Self::Bits, _) => is_whole || *kind == K::Bytes,
            (_, K::Text) => true,
            (Self::Boolean | Self::Labels { .. }, _) => is_whole,
            (Self::Number { .. } | Self::Float32 | Self::Float64 | Self::FixedFloat { .. }, _) => {
                is_number
            }
            (Self::Text { .. } | Self::ShortText { .. }, _) => *kind != K::Bytes,
            (Self::Json { .. }, _) => is_number || matches!(kind, K::List(_) | K::Nested),
            (Self::Bytes { .. }, K::Bytes)
            | (Self::Date | Self::Timestamp { .. }, K::Date | K::Timestamp { .. })
            | (Self::Time { .. } | Self::Interval { .. }, K::Time(_) | K::Duration(_)) => true,
            (Self::Array { element, .. }, K::List(item)) => element.takes(item),
            _ => false,
        }
    }

    pub(super) fn is_numeric(&self) -> bool {
        matches!(
            self,
            Self::Number { .. }
                | Self::Float32
                | Self::Float64
                | Self::FixedFloat { .. }
                | Self::Year
                | Self::Bits
        )
    }

    /// Whether [`Self::check`] would pass every value of the kind.
    pub(super) fn keeps_all(&self, kind: &Kind) -> bool {
        match (self, kind) {
            (Self::Number { scale: Some(kept) }, Kind::Integer { .. }) => *kept >= 0,
            (Self::Number { scale: Some(kept) }, Kind::Decimal { scale, .. }) => {
                *kept >= i32::from(*scale)
            }
            (Self::Timestamp { digits: 6.., .. }, Kind::Timestamp { unit, .. }) => {
                *unit != TimeUnit::Nanosecond
            }
            (Self::Float32 | Self::Float64, Kind::Float32)
            | (Self::Float64, Kind::Float64)
            | (Self::Date, Kind::Date)
            | (Self::Boolean | Self::Text { max_chars: None }, _) => true,
            _ => false,
        }
    }

    /// `text` is what was printed for a value of `kind`.
    pub(super) fn check(&self, kind: &Kind, text: &str) -> Result<(), Unfit> {
        let require = |holds: bool, why| if holds { Ok(()) } else { Err(why) };
        match self {
            Self::Number { scale: Some(scale) } => number::check_places(text, *scale),
            Self::Float32 => number::check_float32(text, *kind == Kind::Float64),
            Self::Float64 => number::check_float64(text),
            Self::FixedFloat { scale, is_double } => {
                number::check_fixed_float(text, *scale, *is_double)
            }
            Self::Year => {
                let is_zero = text == "0000" || (text == "0" && *kind != Kind::Text);
                let is_year = text.parse().is_ok_and(|year: u16| year >= 1000);
                require(is_year || is_zero, "is not a year of four digits")
            }
            Self::Bits => require(!text.starts_with('-'), "is negative"),
            Self::Text { max_chars: Some(max) } => {
                require(text.len() <= *max || text.chars().count() <= *max, TOO_LONG)
            }
            Self::ShortText { max_bytes } => require(text.len() <= *max_bytes, TOO_LONG),
            Self::Labels { labels, many } => {
                let is_label = |part: &str| labels.iter().any(|label| label == part);
                let fits = match many {
                    true => text.is_empty() || text.split(',').all(is_label),
                    false => is_label(text),
                };
                require(fits, "is not among its labels")
            }
            Self::Json { has_doubles: true } => number::check_json(text),
            Self::Bytes { length: Some(length) } => {
                let bytes = if *kind == Kind::Bytes { text.len() / 2 - 1 } else { text.len() };
                require(bytes >= *length, "is shorter, and would be padded")
            }
            Self::Date => Spelled::read(text)?.check_date(),
            Self::Time { digits, zoned } => Spelled::read(text)?.check_time(*digits, *zoned),
            Self::Timestamp { digits, zoned } => {
                Spelled::read(text)?.check_timestamp(*digits, *zoned)
            }
            Self::Interval { digits, fields } => temporal::check_interval(text, *digits, *fields),
            Self::Array { element, .. } if *kind == Kind::Text => element.check_elements(text),
            _ => Ok(()),
        }
    }

    /// Checks the numbers or times in the text of an array. They hold none of its punctuation.
    fn check_elements(&self, array: &str) -> Result<(), Unfit> {
        let has_clock =
            matches!(self, Self::Time { .. } | Self::Timestamp { .. } | Self::Interval { .. });
        if !(self.is_numeric() || has_clock || *self == Self::Date) {
            return Ok(());
        }
        // Bounds may come first, as in `[0:1]={5,6}`.
        let parts = array.split(['{', '}', ',', '"']).skip(1).map(str::trim);
        parts
            .filter(|part| !part.is_empty() && !part.eq_ignore_ascii_case("null"))
            .try_for_each(|part| self.check(&Kind::Text, part))
    }
}
