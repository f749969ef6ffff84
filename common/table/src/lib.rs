//! File sets: the store, Parquet files and the rules of schemas.
//!
//! A [`FileSet`](tabletide_proto::stored::FileSet) is a schema and immutable Parquet files in row
//! order. Files are never rewritten when the schema moves on; a reader conforms them instead.

mod cache;
#[cfg(test)]
mod cases;
mod deleted;
mod export;
mod incremental;
mod part;
mod reader;
mod scan;
mod schema;
mod set;
mod sorted;
mod store;
#[cfg(test)]
mod testing;

pub use deleted::write_deleted_positions;
pub use export::{Format, Values, export};
pub use incremental::{Change, Changed, Compacted, Given, Live};
pub use part::{Part, PartWriter};
pub use scan::{scan, scan_slowly};
pub use schema::decode as arrow_schema;
pub use set::{columns, concat, schema_base64};
pub use sorted::Sorted;
pub use store::{LocalFile, Store};

use tabletide_common::{Code, Context, Result};

/// Runs disk or CPU work off the async threads.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.context(Code::Internal, "work on a file ended early")?
}
