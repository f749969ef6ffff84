//! A file set as the bytes of one file, for people and programs outside.

mod temporal;
#[cfg(test)]
mod tests;
mod text;
mod value;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryFutureExt, TryStreamExt};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use tabletide_common::{Code, Context, Result};
use tabletide_proto::stored::FileSet;
use tokio::io::AsyncReadExt;

pub use self::value::Values;
use crate::scan::scan_first;
use crate::{LocalFile, Store, blocking};

const PIECE_BYTES: usize = 1 << 20;
/// The writer holds one row group in memory.
const ROW_GROUP_BYTES: usize = 16 << 20;
const PARQUET_FAILED: &str = "cannot write Parquet";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Parquet,
    /// With a header. Null is an empty field, and empty text is `""`.
    Csv,
    /// An object on each line, with every column.
    JsonLines,
}

/// The first `max_rows` rows of `set`, in pieces of at most 1 MiB that may end anywhere in a row.
/// Nothing is done until a piece is asked for.
pub fn export(
    store: Store,
    set: FileSet,
    format: Format,
    max_rows: Option<u64>,
) -> BoxStream<'static, Result<Bytes>> {
    let start = async move {
        if let [only] = &set.files[..]
            && format == Format::Parquet
            && !only.drifted
            && only.deleted.is_none()
            && max_rows.is_none_or(|rows| rows >= only.rows)
        {
            return Ok(copy(store.local_file(only).await?).await?.boxed());
        }
        let (schema, batches) = scan_first(store, set, max_rows.unwrap_or(u64::MAX))?;
        let encoder = Encoder::new(format, &schema)?;
        Ok(encode(batches, encoder).boxed())
    };
    start.try_flatten_stream().map_ok(pieces).try_flatten().boxed()
}

async fn copy(local: LocalFile) -> Result<impl Stream<Item = Result<Bytes>>> {
    let cannot_read = |local: &LocalFile| format!("cannot read {}", local.name);
    let file = tokio::fs::File::open(local.path()).await;
    let file = file.context(Code::Storage, cannot_read(&local))?;
    Ok(stream::try_unfold((file, local), move |(mut file, local)| async move {
        let mut piece = Vec::with_capacity(PIECE_BYTES);
        let length = file.read_buf(&mut piece).await.context(Code::Storage, cannot_read(&local))?;
        Ok((length > 0).then(|| (piece.into(), (file, local))))
    }))
}

fn encode(
    batches: BoxStream<'static, Result<RecordBatch>>,
    encoder: Encoder,
) -> impl Stream<Item = Result<Bytes>> {
    stream::try_unfold(Some((batches, encoder)), |state| async {
        let Some((mut batches, mut encoder)) = state else { return Ok(None) };
        let rows = batches.try_next().await?;
        blocking(move || match rows {
            Some(rows) => Ok(Some((encoder.write(&rows)?.into(), Some((batches, encoder))))),
            None => Ok(Some((encoder.finish()?.into(), None))),
        })
        .await
    })
}

fn pieces(mut bytes: Bytes) -> impl Stream<Item = Result<Bytes>> {
    stream::iter(std::iter::from_fn(move || {
        (!bytes.is_empty()).then(|| Ok(bytes.split_to(bytes.len().min(PIECE_BYTES))))
    }))
}

enum Encoder {
    Parquet(Box<ArrowWriter<Vec<u8>>>),
    /// `header` is emptied once it is out.
    Csv {
        header: Vec<u8>,
    },
    JsonLines,
}

impl Encoder {
    fn new(format: Format, schema: &SchemaRef) -> Result<Self> {
        Ok(match format {
            Format::Parquet => {
                let properties = WriterProperties::builder()
                    .set_compression(Compression::SNAPPY)
                    .set_max_row_group_bytes(Some(ROW_GROUP_BYTES))
                    .build();
                let writer = ArrowWriter::try_new(Vec::new(), schema.clone(), Some(properties));
                Self::Parquet(Box::new(writer.context(Code::Schema, PARQUET_FAILED)?))
            }
            Format::Csv => Self::Csv { header: text::csv_header(schema) },
            Format::JsonLines => Self::JsonLines,
        })
    }

    /// The bytes that are ready after these rows.
    fn write(&mut self, rows: &RecordBatch) -> Result<Vec<u8>> {
        match self {
            Self::Parquet(writer) => {
                writer.write(rows).context(Code::Internal, PARQUET_FAILED)?;
                Ok(std::mem::take(writer.inner_mut()))
            }
            Self::Csv { header } => {
                text::csv(rows, std::mem::take(header)).context(Code::Value, "cannot write CSV")
            }
            Self::JsonLines => text::json_lines(rows).context(Code::Value, "cannot write JSON"),
        }
    }

    fn finish(self) -> Result<Vec<u8>> {
        match self {
            Self::Parquet(writer) => writer.into_inner().context(Code::Internal, PARQUET_FAILED),
            Self::Csv { header } => Ok(header),
            Self::JsonLines => Ok(Vec::new()),
        }
    }
}
