//! The contract between a database and the service log, which reads a table page by page.
//!
//! Keys compare by value, and text by its UTF-8 bytes, whatever the column's collation: the service
//! log joins tables of several systems, and they must all agree. Each call is one short statement,
//! and no transaction outlasts it.

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use tabletide_common::Result;

#[derive(Clone, Debug)]
pub struct PagedTable {
    /// As the user wrote it, in the database's own syntax.
    pub table: String,
    pub keys: Vec<String>,
    /// `None` for all the other columns.
    pub values: Option<Vec<String>>,
}

/// Each end is one row of the key columns. Its types may be wider than the table's, and its values
/// may come from another table.
#[derive(Clone, Debug, Default)]
pub struct KeySpan {
    /// Not included. `None` is before every key.
    pub after: Option<RecordBatch>,
    /// Included. `None` is past every key.
    pub until: Option<RecordBatch>,
}

/// One connection to one table. It is dropped after any error.
#[async_trait]
pub trait Pager: Send {
    /// The key columns, then the value columns, as they were when it was opened.
    fn schema(&self) -> SchemaRef;

    /// Fails if a key is null in some row. Gives a warning if no index serves the order of pages.
    async fn inspect(&mut self) -> Result<Option<String>>;

    /// The first `limit` rows of the span, in key order. `TooLarge` asks for a lower limit.
    async fn page(&mut self, span: &KeySpan, limit: usize) -> Result<RecordBatch>;

    /// The key columns of the last row that [`Self::page`] would give: one row, or none.
    async fn stride(&mut self, after: Option<&RecordBatch>, limit: usize) -> Result<RecordBatch>;

    /// What the user should know of the values read since the last call.
    fn take_warnings(&mut self) -> Vec<String>;
}
