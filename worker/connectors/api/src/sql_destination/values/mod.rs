//! From Arrow values to the text that a database reads, without loss.
//!
//! Text is the one form that every type of every database takes. Servers refuse most of what does
//! not fit a column, but they round digits, trim spaces and drop zones without a word. So each
//! value is printed exactly, and the *text* is held against the column. That makes one rule per
//! kind of column, which serves as well for a number or a time that the frame has as text.

mod holds;
mod kind;
mod number;
mod print;
mod temporal;
#[cfg(test)]
mod tests;

use arrow::error::ArrowError;
pub use holds::Holds;
pub use kind::Kind;
pub(super) use print::print;

const SHOWN_CHARS: usize = 60;

/// Why a column would change a value. Completes "the value …".
pub type Unfit = &'static str;

/// How a dialect must treat a value's text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// Digits, maybe after a sign, for a column of numbers.
    Integer,
    /// Needs no escapes.
    Plain,
    /// `\x`, then hex digits.
    Bytes,
    Text,
}

impl Form {
    pub(super) fn of(kind: &Kind, holds: &Holds) -> Self {
        match kind {
            Kind::Boolean | Kind::Integer { .. } if holds.is_numeric() => Self::Integer,
            Kind::Bytes => Self::Bytes,
            Kind::Text | Kind::List(_) | Kind::Nested => Self::Text,
            _ => Self::Plain,
        }
    }
}

#[derive(Debug)]
pub(super) enum Refusal {
    Value { shown: String, why: Unfit },
    Arrow(ArrowError),
}

impl Refusal {
    #[cold]
    pub(super) fn value(text: &str, why: Unfit) -> Self {
        let shown = match text.char_indices().nth(SHOWN_CHARS) {
            Some((end, _)) => format!("{:?}...", &text[..end]),
            None => format!("{text:?}"),
        };
        Self::Value { shown, why }
    }
}

impl From<ArrowError> for Refusal {
    fn from(error: ArrowError) -> Self {
        Self::Arrow(error)
    }
}
