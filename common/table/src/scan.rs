//! The one Rust reader of file sets.

use std::fs::File;
use std::path::PathBuf;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::{Stream, stream};
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder};
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};
use tabletide_common::{Code, Context, Result};
use tabletide_proto::stored::DataFile;

use crate::store::damaged;
use crate::{Store, blocking, schema};

const BATCH_ROWS: i64 = 8192;
const BATCH_BYTES: i64 = 2 << 20;

/// The first `max_rows` rows of `files` under `schema`, in batches of a few megabytes.
///
/// Each batch is decoded when it is asked for, so a stalled consumer holds no thread.
pub(crate) fn scan(
    store: Store,
    schema: SchemaRef,
    files: Vec<DataFile>,
    max_rows: Option<u64>,
) -> impl Stream<Item = Result<RecordBatch>> {
    let rows_left = max_rows.unwrap_or(u64::MAX);
    let scan = Scan { store, schema, files: files.into_iter(), open: None, rows_left };
    stream::try_unfold(scan, |mut scan| async { Ok(scan.next().await?.map(|rows| (rows, scan))) })
}

struct Scan {
    store: Store,
    schema: SchemaRef,
    files: std::vec::IntoIter<DataFile>,
    open: Option<OpenFile>,
    rows_left: u64,
}

impl Scan {
    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        while self.rows_left > 0 {
            let Some(mut open) = self.open.take() else {
                let Some(file) = self.files.next() else { break };
                let (path, rows) = (self.store.local_path(&file).await?, self.rows_left);
                self.open = Some(blocking(move || OpenFile::new(path, rows.min(file.rows))).await?);
                continue;
            };
            let schema = self.schema.clone();
            if let (Some(rows), open) = blocking(move || Ok((open.read(&schema)?, open))).await? {
                self.rows_left -= rows.num_rows() as u64;
                self.open = Some(open);
                return Ok(Some(rows));
            }
        }
        Ok(None)
    }
}

struct OpenFile {
    path: PathBuf,
    reader: ParquetRecordBatchReader,
}

impl OpenFile {
    fn new(path: PathBuf, rows: u64) -> Result<Self> {
        let file =
            File::open(&path).context(Code::Storage, format!("cannot read {}", path.display()))?;
        let reader = ParquetRecordBatchReaderBuilder::try_new(file).and_then(|builder| {
            let batch_rows = batch_rows(builder.metadata());
            builder.with_batch_size(batch_rows).with_limit(rows as usize).build()
        });
        Ok(Self { reader: reader.map_err(|error| damaged(&path, error))?, path })
    }

    fn read(&mut self, schema: &SchemaRef) -> Result<Option<RecordBatch>> {
        let rows = self.reader.next().transpose().map_err(|error| damaged(&self.path, error))?;
        let conformed = rows.map(|rows| schema::conform(rows, schema)).transpose();
        conformed.context(Code::Schema, format!("cannot read {}", self.path.display()))
    }
}

/// Fewer rows a batch where rows are large.
fn batch_rows(footer: &ParquetMetaData) -> usize {
    let decoded_bytes = |column: &ColumnChunkMetaData| {
        column.unencoded_byte_array_data_bytes().unwrap_or(0).max(column.uncompressed_size())
    };
    let row_bytes = footer.row_groups().iter().map(|group| {
        group.columns().iter().map(decoded_bytes).sum::<i64>() / group.num_rows().max(1)
    });
    (BATCH_BYTES / row_bytes.fold(1, i64::max)).clamp(1, BATCH_ROWS) as usize
}
