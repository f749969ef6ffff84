//! One table's rows on their way to a record batch.
//!
//! A row costs only the values it has. A column that a row does not touch is padded with nulls
//! when it is next written, or made in one piece if it never is. What is the same for a whole
//! transaction is kept as a run, and spelled out once a chunk.

use std::iter::repeat_n;
use std::mem::take;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanArray, Decimal128Array, Int64Array, ListArray, RecordBatch, StringArray,
    StringBuilder, TimestampMicrosecondArray, new_null_array,
};
use arrow::buffer::{BooleanBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef, TimeUnit};
use arrow::error::ArrowError;
use tabletide_common::{Code, Context, Result};
use xxhash_rust::xxh3::Xxh3;

use super::{ColumnBuilder, Format, Op, SourceColumn, Transaction};

const RESERVED_PREFIX: &str = "@td.cdc.";
const SEGMENT_TYPE: DataType = DataType::Decimal128(38, 0);
/// About what the `meta` columns take for one row.
const META_BYTES: usize = 100;

pub(super) struct Envelope<B> {
    format: Format,
    /// The source table's.
    columns: Fields,
    schema: SchemaRef,
    schema_hash: String,
    /// The memory that a row takes even if all its values are null.
    pub(super) fixed_row_bytes: usize,
    new: Vec<Padded<B>>,
    old: Vec<Padded<B>>,
    ops: Vec<u8>,
    places: Vec<i64>,
    runs: Vec<Run>,
    unchanged_names: StringBuilder,
    unchanged_count: i32,
    /// Where each row's names end in `unchanged_names`, after a leading zero.
    unchanged_offsets: Vec<i32>,
}

/// Consecutive rows of one transaction.
struct Run {
    transaction: Transaction,
    rows: usize,
}

impl<B: ColumnBuilder> Envelope<B> {
    pub(super) fn new(columns: Vec<SourceColumn<B>>, format: Format) -> Result<Self> {
        if let Some(column) = columns.iter().find(|c| c.name.starts_with(RESERVED_PREFIX)) {
            return Err(Code::SourceSetup
                .because(format!("the column name {:?} is reserved for changes", column.name))
                .fix("Rename the column."));
        }
        let widths = columns.iter().map(|c| c.builder.data_type().primitive_width().unwrap_or(4));
        let fields: Fields =
            columns.iter().map(|c| Field::new(&c.name, c.builder.data_type(), true)).collect();
        Ok(Self {
            format,
            schema: schema(format.fields(&fields)?),
            columns: fields,
            schema_hash: schema_hash(&columns),
            fixed_row_bytes: META_BYTES + 2 * widths.sum::<usize>(),
            old: columns.iter().map(|column| Padded::new(column.builder.empty())).collect(),
            new: columns.into_iter().map(|column| Padded::new(column.builder)).collect(),
            ops: Vec::new(),
            places: Vec::new(),
            runs: Vec::new(),
            unchanged_names: StringBuilder::with_capacity(0, 0),
            unchanged_count: 0,
            unchanged_offsets: vec![0],
        })
    }

    pub(super) fn rows(&self) -> usize {
        self.ops.len()
    }

    /// How many of the last rows belong to `transaction`.
    pub(super) fn rows_of(&self, transaction: &Transaction) -> usize {
        let last = self.runs.last().filter(|run| run.transaction.segment == transaction.segment);
        last.map_or(0, |run| run.rows)
    }

    pub(super) fn new_value(&mut self, column: usize) -> &mut B {
        self.new[column].at(self.ops.len())
    }

    pub(super) fn old_value(&mut self, column: usize) -> &mut B {
        self.old[column].at(self.ops.len())
    }

    pub(super) fn mark_unchanged(&mut self, column: usize) {
        self.unchanged_names.append_value(self.columns[column].name());
        self.unchanged_count += 1;
    }

    pub(super) fn end_row(&mut self, op: Op, transaction: &Transaction, place: i64) {
        self.ops.push(op as u8);
        self.places.push(place);
        self.unchanged_offsets.push(self.unchanged_count);
        match self.runs.last_mut() {
            Some(run) if run.transaction.segment == transaction.segment => run.rows += 1,
            _ => self.runs.push(Run { transaction: transaction.clone(), rows: 1 }),
        }
    }

    /// Takes the rows. The values of a row that was never ended are dropped.
    pub(super) fn finish(&mut self) -> Result<RecordBatch> {
        let rows = self.rows();
        let [new, old] = [&mut self.new, &mut self.old]
            .map(|columns| columns.iter_mut().map(|column| column.finish(rows)).collect());
        self.format
            .arrays(&self.columns, (new, old), &self.ops)
            .and_then(|mut arrays| {
                arrays.extend(self.finish_meta()?);
                RecordBatch::try_new(self.schema.clone(), arrays)
            })
            .context(Code::Internal, "cannot build a chunk of changes")
    }

    /// In the order of [`schema`].
    fn finish_meta(&mut self) -> Result<[ArrayRef; 10], ArrowError> {
        let rows = self.rows();
        let runs = take(&mut self.runs);
        let one_letter_each = OffsetBuffer::from_repeated_length(1, rows);
        let ops = StringArray::try_new(one_letter_each, take(&mut self.ops).into(), None)?;
        let places: ArrayRef = Arc::new(Int64Array::from(take(&mut self.places)));
        let times = TimestampMicrosecondArray::from(spread(&runs, rows, |tx| tx.committed_at.0));
        let segments = Decimal128Array::from(spread(&runs, rows, |tx| tx.segment));
        let offsets = std::mem::replace(&mut self.unchanged_offsets, vec![0]);
        self.unchanged_count = 0;
        let names = Arc::new(self.unchanged_names.finish());
        let unchanged =
            ListArray::try_new(name_field(), OffsetBuffer::new(offsets.into()), names, None)?;
        let flat = if self.format.flat { BooleanBuffer::new_set } else { BooleanBuffer::new_unset };
        Ok([
            Arc::new(ops),
            Arc::new(transaction_ids(&runs, rows)),
            places.clone(),
            Arc::new(times.with_timezone("UTC")),
            Arc::new(segments.with_data_type(SEGMENT_TYPE)),
            places,
            Arc::new(StringArray::new_repeated(self.format.name(), rows)),
            Arc::new(BooleanArray::new(flat(rows), None)),
            Arc::new(StringArray::new_repeated(&self.schema_hash, rows)),
            Arc::new(unchanged),
        ])
    }
}

fn schema(mut fields: Vec<Field>) -> SchemaRef {
    let meta = [
        ("op", DataType::Utf8),
        ("tx", DataType::Utf8),
        ("sq", DataType::Int64),
        ("ts", DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))),
        ("seg", SEGMENT_TYPE),
        ("ord", DataType::Int64),
        ("fmt", DataType::Utf8),
        ("flat", DataType::Boolean),
        ("sch", DataType::Utf8),
        ("unchanged", DataType::List(name_field())),
    ];
    fields.extend(meta.map(|(name, of)| Field::new(format!("@td.cdc.meta.{name}"), of, true)));
    Arc::new(Schema::new(fields))
}

fn name_field() -> FieldRef {
    Arc::new(Field::new_list_field(DataType::Utf8, true))
}

fn schema_hash<B>(columns: &[SourceColumn<B>]) -> String {
    let mut hash = Xxh3::new();
    for part in columns.iter().flat_map(|column| [&column.name, &column.source_type]) {
        hash.update(part.as_bytes());
        hash.update(&[0]);
    }
    format!("{:016x}", hash.digest())
}

fn spread<T: Clone>(runs: &[Run], rows: usize, value: impl Fn(&Transaction) -> T) -> Vec<T> {
    let mut values = Vec::with_capacity(rows);
    for run in runs {
        values.extend(repeat_n(value(&run.transaction), run.rows));
    }
    values
}

fn transaction_ids(runs: &[Run], rows: usize) -> StringArray {
    if let [run] = runs {
        return StringArray::new_repeated(&run.transaction.id, rows);
    }
    let bytes = runs.iter().map(|run| run.transaction.id.len() * run.rows).sum();
    let mut ids = StringBuilder::with_capacity(rows, bytes);
    for run in runs {
        ids.append_value_n(&run.transaction.id, run.rows);
    }
    ids.finish()
}

/// A column that is null wherever it was not written.
struct Padded<B> {
    builder: B,
    len: usize,
}

impl<B: ColumnBuilder> Padded<B> {
    fn new(builder: B) -> Self {
        Self { builder, len: 0 }
    }

    fn at(&mut self, row: usize) -> &mut B {
        if self.len < row {
            self.builder.append_nulls(row - self.len);
        }
        self.len = row + 1;
        &mut self.builder
    }

    fn finish(&mut self, rows: usize) -> ArrayRef {
        match take(&mut self.len) {
            0 => new_null_array(&self.builder.data_type(), rows),
            len if len < rows => {
                self.builder.append_nulls(rows - len);
                self.builder.finish()
            }
            _ => self.builder.finish().slice(0, rows),
        }
    }
}
