//! What all sources of changes share: their settings, and the envelope of a change, which is a
//! source table's columns, their old values, and `@td.cdc.meta.*`.
//!
//! A connector brings a [`ColumnBuilder`] that decodes its own values, and writes rows into the
//! [`ChangeBuffer`] of an [`Outbox`], which sends them on as chunks.

mod buffer;
mod envelope;
mod format;
mod json;
mod outbox;
mod settings;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
pub use buffer::{ChangeBuffer, Row};
pub use format::Format;
pub use outbox::{Bookmark, Outbox};
pub use settings::{ChangeSettings, NoArguments, Start};
use tabletide_common::{Code, Error, Timestamp};

/// Collects one column's values. How a value is appended is the connector's own affair.
pub trait ColumnBuilder {
    fn data_type(&self) -> DataType;

    /// An empty builder of the same type.
    #[must_use]
    fn empty(&self) -> Self;

    fn append_nulls(&mut self, count: usize);

    /// Takes the values, and leaves the builder empty.
    fn finish(&mut self) -> ArrayRef;
}

pub struct SourceColumn<B> {
    pub name: String,
    /// The type in the source's own terms. It goes into the schema's hash.
    pub source_type: String,
    pub builder: B,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Op {
    Insert = b'i',
    Update = b'u',
    Delete = b'd',
    Truncate = b't',
}

#[derive(Clone, Debug, Default)]
pub struct Transaction {
    pub id: Arc<str>,
    /// Rises strictly from one commit to the next.
    pub segment: i128,
    pub committed_at: Timestamp,
}

impl Transaction {
    /// What the rows of a full load belong to.
    pub fn load(segment: i128) -> Self {
        Self { id: "initial-load".into(), segment, committed_at: Timestamp::now() }
    }
}

/// A value that its column's type cannot hold.
pub struct BadValue<'a> {
    pub table: &'a str,
    pub column: &'a str,
    /// The row's key, such as `id=7`. Empty if the table has none.
    pub key: &'a str,
    /// Completes "the value …".
    pub reason: &'a str,
}

impl BadValue<'_> {
    pub fn error(&self, stream_flags: &str) -> Error {
        let Self { table, column, key, reason } = self;
        let row = if key.is_empty() { String::new() } else { format!(", key {key}") };
        Code::Value
            .because(format!("table {table}, column {column}{row}: the value {reason}"))
            .fix(format!(
                "Read the column as text: add types={{{column:?}: \"string\"}} to the source and run \
                 `tdk fn update {stream_flags} --path FILE`. The stream then goes on from where it \
                 stopped; the source keeps its log meanwhile."
            ))
    }
}

/// The source no longer has the changes that follow the stored position.
pub fn lost_position(cause: impl Into<String>, stream_flags: &str) -> Error {
    Code::LostPosition.because(cause).fix(format!(
        "Start the stream anew with `tdk fn update --reset-stage {stream_flags}`. Nothing more is \
         acknowledged, so the source keeps its log meanwhile."
    ))
}
