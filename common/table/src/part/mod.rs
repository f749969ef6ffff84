//! Encodes a stream's rows as one Parquet file in memory.
//!
//! This is most of the CPU time of a full load, so each column gets the cheapest encoding that
//! still keeps it small, and a column that repeats one value is not encoded row by row at all.

mod constant;

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::datatypes::{Field, SchemaRef};
use bytes::Bytes;
use parquet::arrow::arrow_writer::{
    ArrowColumnWriter, ArrowRowGroupWriterFactory, ArrowWriterOptions, compute_leaves,
};
use parquet::arrow::{ArrowSchemaConverter, ArrowWriter};
use parquet::basic::{Compression, Encoding, Type};
use parquet::errors::Result as ParquetResult;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::types::SchemaDescriptor;
use tabletide_common::{Code, Context, Result};
use xxhash_rust::xxh3::xxh3_64;

use self::constant::Constant;
use crate::schema;

/// As decoded, since a reader holds a few whole row groups. It is the default size of a part.
const ROW_GROUP_BYTES: usize = 32 << 20;
/// Text gives up on its dictionary at this size, so unique values waste little time on one.
const DICTIONARY_BYTES: usize = 32 << 10;
/// A page of this size is still in the CPU's cache when it is compressed.
const PAGE_BYTES: usize = 256 << 10;
const ENCODING_FAILED: &str = "cannot encode rows as Parquet";

/// An encoded Parquet file, ready for [`Store::put_part`](crate::Store::put_part).
pub struct Part {
    pub(crate) bytes: Bytes,
    pub(crate) rows: u64,
    pub(crate) checksum: u64,
    pub(crate) schema: Bytes,
}

pub struct PartWriter {
    schema: SchemaRef,
    file: SerializedFileWriter<Vec<u8>>,
    factory: ArrowRowGroupWriterFactory,
    /// The open row group. Empty until it has rows.
    columns: Vec<Column>,
    group_bytes: usize,
    rows: u64,
}

impl PartWriter {
    pub fn new(schema: SchemaRef) -> Result<Self> {
        let open = || {
            let leaves = ArrowSchemaConverter::new().convert(&schema)?;
            let options = ArrowWriterOptions::new().with_properties(properties(&leaves));
            let options = options.with_parquet_schema(leaves);
            ArrowWriter::try_new_with_options(Vec::new(), schema.clone(), options)?
                .into_serialized_writer()
        };
        let (file, factory) = open().context(Code::Schema, ENCODING_FAILED)?;
        Ok(Self { schema, file, factory, columns: Vec::new(), group_bytes: 0, rows: 0 })
    }

    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    pub(crate) fn rows(&self) -> u64 {
        self.rows
    }

    /// The size of the file so far, without the open row group.
    pub(crate) fn closed_bytes(&self) -> u64 {
        self.file.bytes_written() as u64
    }

    pub fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        if rows.schema_ref().fields() != self.schema.fields() {
            return Err(Code::Internal.because("rows do not have the schema of their part"));
        }
        if rows.num_rows() == 0 {
            return Ok(());
        }
        self.encode(rows).context(Code::Internal, ENCODING_FAILED)
    }

    pub fn finish(mut self) -> Result<Part> {
        let bytes = self.close_group().and_then(|()| self.file.into_inner());
        let bytes = bytes.context(Code::Internal, ENCODING_FAILED)?;
        let schema = schema::encode(&self.schema)?;
        Ok(Part { checksum: xxh3_64(&bytes), bytes: bytes.into(), rows: self.rows, schema })
    }

    fn encode(&mut self, rows: &RecordBatch) -> ParquetResult<()> {
        if self.columns.is_empty() {
            self.open_group(rows)?;
        }
        let inputs = self.schema.fields().iter().zip(rows.columns());
        for (column, (field, values)) in self.columns.iter_mut().zip(inputs) {
            column.write(field, values)?;
            self.group_bytes += values.to_data().get_slice_memory_size()?;
        }
        self.rows += rows.num_rows() as u64;
        if self.group_bytes >= ROW_GROUP_BYTES { self.close_group() } else { Ok(()) }
    }

    fn open_group(&mut self, first: &RecordBatch) -> ParquetResult<()> {
        for values in first.columns() {
            self.columns.push(Column { leaves: Vec::new(), constant: Constant::guess(values)? });
        }
        let writers = self.factory.create_column_writers(self.file.flushed_row_groups().len())?;
        for (leaf, writer) in writers.into_iter().enumerate() {
            self.columns[self.file.schema_descr().get_column_root_idx(leaf)].leaves.push(writer);
        }
        Ok(())
    }

    fn close_group(&mut self) -> ParquetResult<()> {
        if self.columns.is_empty() {
            return Ok(());
        }
        self.group_bytes = 0;
        // Growing step by step would copy the file over and over.
        let leaves = self.columns.iter().flat_map(|column| &column.leaves);
        let bytes = leaves.map(|leaf| leaf.get_estimated_total_bytes() + 1024).sum();
        self.file.inner_mut().reserve(bytes);
        let mut group = self.file.next_row_group()?;
        for (column, field) in self.columns.drain(..).zip(self.schema.fields()) {
            column.close(field, &mut group)?;
        }
        group.close().map(drop)
    }
}

/// One column of the open row group.
struct Column {
    leaves: Vec<ArrowColumnWriter>,
    /// Set while every row has had the same value. Until then `leaves` have seen no row.
    constant: Option<Constant>,
}

impl Column {
    fn write(&mut self, field: &Field, values: &ArrayRef) -> ParquetResult<()> {
        if self.constant.as_mut().is_some_and(|constant| constant.absorb(values)) {
            return Ok(());
        }
        if let Some(constant) = self.constant.take() {
            for earlier in constant.replay()? {
                self.encode(field, &earlier)?;
            }
        }
        self.encode(field, values)
    }

    fn encode(&mut self, field: &Field, values: &ArrayRef) -> ParquetResult<()> {
        let mut leaves = self.leaves.iter_mut().zip(compute_leaves(field, values)?);
        leaves.try_for_each(|(writer, leaf)| writer.write(&leaf))
    }

    fn close(
        mut self,
        field: &Field,
        group: &mut SerializedRowGroupWriter<'_, Vec<u8>>,
    ) -> ParquetResult<()> {
        if let Some(constant) = &self.constant {
            self.encode(field, &constant.value())?;
        }
        self.leaves.into_iter().try_for_each(|leaf| match &self.constant {
            Some(constant) => constant.append(&leaf.close()?.close().metadata, group),
            None => leaf.close()?.append_to_row_group(group),
        })
    }
}

/// Integers, with the times and small decimals stored as such, are bit-packed deltas: faster than
/// a dictionary or a codec, and next to nothing for counters. Floats gain from neither. Only text,
/// binary and wide decimals are compressed.
fn properties(leaves: &SchemaDescriptor) -> WriterProperties {
    let common = WriterProperties::builder()
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true)
        .set_dictionary_enabled(false)
        .set_dictionary_page_size_limit(DICTIONARY_BYTES)
        .set_data_page_size_limit(PAGE_BYTES);
    let tuned = leaves.columns().iter().fold(common, |properties, leaf| {
        let path = || leaf.path().clone();
        match leaf.physical_type() {
            Type::INT32 | Type::INT64 => {
                properties.set_column_encoding(path(), Encoding::DELTA_BINARY_PACKED)
            }
            Type::BYTE_ARRAY => properties
                .set_column_dictionary_enabled(path(), true)
                .set_column_compression(path(), Compression::SNAPPY),
            Type::FIXED_LEN_BYTE_ARRAY => {
                properties.set_column_compression(path(), Compression::SNAPPY)
            }
            Type::BOOLEAN | Type::FLOAT | Type::DOUBLE | Type::INT96 => properties,
        }
    });
    tuned.build()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{Decimal128Array, StringArray, TimestampMicrosecondArray};
    use arrow::compute::concat_batches;
    use parquet::file::metadata::ParquetMetaDataReader;

    use super::*;
    use crate::testing::{Scratch, batch, ints, part, texts};

    /// Constant columns of each stored type, and one column that is up to the test.
    fn chunk(last: ArrayRef) -> RecordBatch {
        let rows = last.len();
        let decimal = |precision| {
            let values = Decimal128Array::from_value(-1234, rows);
            Arc::new(values.with_precision_and_scale(precision, 0).unwrap()) as ArrayRef
        };
        batch([
            ("text", texts(vec!["initial-load"; rows])),
            ("empty", texts(vec![""; rows])),
            ("long", texts(vec!["é".repeat(100).as_str(); rows])),
            ("null", Arc::new(StringArray::new_null(rows))),
            ("time", Arc::new(TimestampMicrosecondArray::from_value(-7, rows))),
            ("small", decimal(5)),
            ("medium", decimal(20)),
            ("wide", decimal(38)),
            ("last", last),
        ])
    }

    async fn assert_round_trip(chunks: &[RecordBatch]) {
        let store = Scratch::new();
        let set = store.write(chunks).await;
        let expected = concat_batches(chunks[0].schema_ref(), chunks).unwrap();
        assert_eq!(set.rows(), expected.num_rows() as u64);
        assert_eq!(store.read(&set).await, expected);
    }

    #[tokio::test]
    async fn rows_read_back_whether_or_not_a_column_stays_constant() {
        let same = |rows| chunk(texts(vec!["ab"; rows]));
        assert_round_trip(&[same(0)]).await;
        assert_round_trip(&[same(1)]).await;
        assert_round_trip(&[same(200), same(0), same(300).slice(7, 100)]).await;
        for other in [vec!["cd", "cd"], vec!["ab", "ac"], vec!["ab", "a", "bab"], vec!["abab", ""]]
        {
            assert_round_trip(&[same(9000), chunk(texts(other)), same(2)]).await;
        }
        let null = Arc::new(StringArray::from(vec![Some(""), None]));
        assert_round_trip(&[chunk(texts([""])), chunk(null)]).await;
        assert_round_trip(&[chunk(ints([5, 5])), chunk(ints([5, i64::MIN, i64::MAX]))]).await;
    }

    #[tokio::test]
    async fn a_large_part_has_several_row_groups() {
        let half =
            |letter: &str| batch([("t", texts(vec![&*letter.repeat(64); ROW_GROUP_BYTES / 128]))]);
        let chunks = [half("a"), half("a"), batch([("t", texts(["c"]))])];
        let footer = ParquetMetaDataReader::new().parse_and_finish(&part(&chunks).bytes).unwrap();
        assert_eq!(footer.num_row_groups(), 2);
        assert_round_trip(&chunks).await;
    }

    #[test]
    fn constants_and_counters_are_tiny_and_keep_their_statistics() {
        let part = part(&[chunk(ints(0..10_000))]);
        let footer = ParquetMetaDataReader::new().parse_and_finish(&part.bytes).unwrap();
        let columns = footer.row_group(0).columns();
        assert!(columns.iter().all(|column| column.compressed_size() < 600));
        let text = columns[0].statistics().unwrap();
        assert_eq!(text.max_bytes_opt(), Some(&b"initial-load"[..]));
        assert_eq!(text.null_count_opt(), Some(0));
        assert_eq!(columns[3].statistics().unwrap().null_count_opt(), Some(10_000));
    }

    #[test]
    fn rows_of_another_schema_are_refused() {
        let mut writer = PartWriter::new(batch([("a", ints([1]))]).schema()).unwrap();
        assert!(writer.write(&batch([("a", texts(["1"]))])).is_err());
    }
}
