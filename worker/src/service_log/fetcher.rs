//! One side of the join, and what a page of it must look like.

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;
use arrow::row::Rows;
use async_trait::async_trait;
use tabletide_common::{Code, Error, Result};

use super::keys::{Key, Keys};

#[derive(Clone, Default)]
pub(super) struct Span {
    /// Not included. `None` is before every key.
    pub after: Option<Key>,
    /// Included. `None` is past every key.
    pub until: Option<Key>,
}

/// A key, with about how many rows lie just before it.
pub(super) type Landmark = (Key, f64);

/// Its rows have the key columns first.
#[async_trait]
pub(super) trait Fetcher: Send + Sync {
    /// Looks at the table afresh. `None` while nothing says what its columns are.
    async fn schema(&self) -> Result<Option<SchemaRef>>;

    /// Evenly spread, and about `wanted` of them or more.
    async fn survey(&self, keys: &Keys, wanted: usize) -> Result<Vec<Landmark>>;

    /// The first `limit` rows of the span, in key order. `TooLarge` asks for a lower limit.
    async fn page(&self, keys: &Keys, span: &Span, limit: usize) -> Result<RecordBatch>;
}

pub(super) struct Side {
    pub table: String,
    pub prefix: String,
    pub fetcher: Box<dyn Fetcher>,
}

/// Rows whose keys rise strictly.
pub(super) struct Page {
    pub rows: RecordBatch,
    /// In the shared types.
    pub key_columns: Vec<ArrayRef>,
    pub keys: Rows,
}

impl Side {
    pub(super) async fn page(&self, keys: &Keys, span: &Span, limit: usize) -> Result<Page> {
        let page = async {
            let rows = self.fetcher.page(keys, span, limit).await?;
            let key_columns = keys.columns(&rows)?;
            let page = Page { keys: keys.encode(&key_columns)?, key_columns, rows };
            page.check(keys, span).map(|()| page)
        };
        page.await.map_err(|error| self.about(error))
    }

    pub(super) fn about(&self, error: Error) -> Error {
        error.about(format_args!("scanning {}", self.table))
    }
}

impl Page {
    fn check(&self, keys: &Keys, span: &Span) -> Result<()> {
        let until = span.until.as_ref().map(Key::row);
        let mut before = span.after.as_ref().map(Key::row);
        for (row, key) in self.keys.iter().enumerate() {
            if row > 0 && before == Some(key) {
                return Err(Code::SourceSetup
                    .because(format!(
                        "duplicate keys: several rows have {}",
                        keys.spell(&self.key_columns, row)
                    ))
                    .fix("Remove the duplicates, or give keys that are unique together."));
            }
            if before >= Some(key) || until.is_some_and(|until| key > until) {
                return Err(Code::SourceProtocol.because(format!(
                    "the key {} came out of order, so the scan could miss or repeat keys",
                    keys.spell(&self.key_columns, row)
                )));
            }
            before = Some(key);
        }
        Ok(())
    }
}
