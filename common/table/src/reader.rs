//! Decodes chosen rows and columns of one Parquet file. Everything here blocks.

use std::fs::{self, File};
use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use bytes::Bytes;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder, RowSelection,
};
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::reader::ChunkReader;
use roaring::RoaringBitmap;
use tabletide_common::{Code, Context, Result};

use crate::store::damaged;
use crate::{LocalFile, schema};

const BATCH_ROWS: i64 = 32 << 10;
const BATCH_BYTES: i64 = 2 << 20;
/// Up to this size, one read of the file is cheaper than several system calls for each page.
const SMALL_FILE_BYTES: u64 = 256 << 10;

#[derive(Clone)]
pub(crate) struct Reader {
    local: Arc<LocalFile>,
    whole: Option<Bytes>,
    footer: ArrowReaderMetadata,
}

impl Reader {
    pub(crate) fn open(local: LocalFile, bytes: u64) -> Result<Self> {
        let whole = (bytes <= SMALL_FILE_BYTES).then(|| fs::read(local.path()).map(Bytes::from));
        let whole = whole.transpose().context(Code::Storage, cannot_read(&local))?;
        let footer = match &whole {
            Some(whole) => ArrowReaderMetadata::load(whole, Default::default()),
            None => ArrowReaderMetadata::load(&open(&local)?, Default::default()),
        };
        let footer = footer.map_err(|error| damaged(&local.name, error))?;
        Ok(Self { local: Arc::new(local), whole, footer })
    }

    pub(crate) fn footer(&self) -> &ArrowReaderMetadata {
        &self.footer
    }

    /// The positions in each row group.
    pub(crate) fn groups(&self) -> impl Iterator<Item = Range<u32>> {
        self.footer.metadata().row_groups().iter().scan(0, |end, group| {
            let start = *end;
            *end += group.num_rows() as u32;
            Some(start..*end)
        })
    }

    /// The `wanted` rows under `schema`, in batches of a few megabytes.
    pub(crate) fn read(
        &self,
        schema: &SchemaRef,
        wanted: RoaringBitmap,
    ) -> impl Iterator<Item = Result<RecordBatch>> + use<> {
        self.read_groups(schema, wanted).flatten()
    }

    /// The same, with each row group apart, so that they can be decoded side by side.
    pub(crate) fn read_groups(
        &self,
        schema: &SchemaRef,
        wanted: RoaringBitmap,
    ) -> impl Iterator<Item = Group> + use<> {
        let needed = |(_, rows): &(_, Range<u32>)| wanted.range_cardinality(rows.clone()) > 0;
        let groups: Vec<_> = self.groups().enumerate().filter(needed).collect();
        let (file, schema, wanted) = (self.clone(), schema.clone(), Arc::new(wanted));
        groups.into_iter().map(move |(number, rows)| Group {
            file: file.clone(),
            schema: schema.clone(),
            wanted: wanted.clone(),
            number,
            rows,
            decoder: None,
        })
    }

    /// How many rows of the columns of `schema` make a batch: fewer where rows are large.
    pub(crate) fn batch_rows(&self, schema: &Schema) -> usize {
        let columns = self.columns(schema);
        let groups = self.footer.metadata().row_groups().iter();
        groups.map(|group| batch_rows(group, &columns)).min().unwrap_or(1)
    }

    fn columns(&self, schema: &Schema) -> ProjectionMask {
        let own = self.footer.schema().fields().iter().enumerate();
        let shared = own.filter(|(_, field)| schema.fields().find(field.name()).is_some());
        ProjectionMask::roots(self.footer.parquet_schema(), shared.map(|(index, _)| index))
    }
}

/// The wanted rows of one row group. Nothing is read before the first batch is asked for.
pub(crate) struct Group {
    file: Reader,
    schema: SchemaRef,
    wanted: Arc<RoaringBitmap>,
    number: usize,
    rows: Range<u32>,
    decoder: Option<ParquetRecordBatchReader>,
}

impl Group {
    fn decode(&mut self) -> Result<Option<RecordBatch>> {
        let local = &self.file.local;
        let decoder = match (self.decoder.take(), &self.file.whole) {
            (Some(decoder), _) => decoder,
            (None, Some(whole)) => self.start(whole.clone())?,
            (None, None) => self.start(open(local)?)?,
        };
        let rows = self.decoder.insert(decoder).next().transpose();
        let rows = rows.map_err(|error| damaged(&local.name, error))?;
        let conformed = rows.map(|rows| schema::conform(rows, &self.schema)).transpose();
        conformed.context(Code::Schema, cannot_read(local))
    }

    fn start(&self, source: impl ChunkReader + 'static) -> Result<ParquetRecordBatchReader> {
        let footer = self.file.footer.clone();
        let columns = self.file.columns(&self.schema);
        let batch_rows = batch_rows(footer.metadata().row_group(self.number), &columns);
        let mut builder = ParquetRecordBatchReaderBuilder::new_with_metadata(source, footer)
            .with_row_groups(vec![self.number])
            .with_projection(columns)
            .with_batch_size(batch_rows);
        if !self.wanted.contains_range(self.rows.clone()) {
            builder = builder.with_row_selection(self.selection());
        }
        builder.build().map_err(|error| damaged(&self.file.local.name, error))
    }

    fn selection(&self) -> RowSelection {
        let in_group = |position: &u32| (position - self.rows.start) as usize;
        let mut wanted = self.wanted.range(self.rows.clone());
        let runs = std::iter::from_fn(|| wanted.next_range());
        let runs = runs.map(|run| in_group(run.start())..in_group(run.end()) + 1);
        RowSelection::from_consecutive_ranges(runs, self.rows.len())
    }
}

impl Iterator for Group {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.decode().transpose()
    }
}

fn batch_rows(group: &RowGroupMetaData, columns: &ProjectionMask) -> usize {
    let chunks = group.columns().iter().enumerate();
    let decoded = chunks.filter(|(leaf, _)| columns.leaf_included(*leaf)).map(|(_, chunk)| {
        chunk.unencoded_byte_array_data_bytes().unwrap_or(0).max(chunk.uncompressed_size())
    });
    let row_bytes = decoded.sum::<i64>() / group.num_rows().max(1);
    (BATCH_BYTES / row_bytes.max(1)).clamp(1, BATCH_ROWS) as usize
}

fn open(local: &LocalFile) -> Result<File> {
    File::open(local.path()).context(Code::Storage, cannot_read(local))
}

fn cannot_read(local: &LocalFile) -> String {
    format!("cannot read {}", local.name)
}
