//! The rows of a prepared statement, as record batches.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema, SchemaRef};
use mysql_async::{Column, Row, Value};
use tabletide_common::{Code, Context, Error, Result};
use tabletide_connector::change::ColumnBuilder;

use super::{Decoder, Kind, MALFORMED, ZERO_DATE};

const FULL_ROWS: usize = 16_384;
const FULL_BYTES: usize = 4 << 20;

pub(crate) struct ResultDecoder {
    schema: SchemaRef,
    decoders: Vec<Decoder>,
    rows: usize,
    bytes: usize,
    /// For each column, how many zero dates have been read as null.
    zero_dates: Vec<u64>,
}

impl ResultDecoder {
    /// `as_text` is asked about each column's name.
    pub(crate) fn new(columns: &[Column], as_text: impl Fn(&str) -> bool) -> Self {
        let (fields, decoders): (Vec<_>, Vec<_>) = columns
            .iter()
            .map(|column| {
                let name = column.name_str();
                let decoder = Decoder::new(Kind::of(column), as_text(&name));
                (Field::new(name, decoder.data_type(), true), decoder)
            })
            .unzip();
        let zero_dates = vec![0; columns.len()];
        Self { schema: Arc::new(Schema::new(fields)), decoders, rows: 0, bytes: 0, zero_dates }
    }

    /// `bad_value` is given a column's name, and what completes "the value …".
    pub(crate) fn push(
        &mut self,
        row: &Row,
        bad_value: impl Fn(&str, &str) -> Error,
    ) -> Result<()> {
        for (index, decoder) in self.decoders.iter_mut().enumerate() {
            match row.as_ref(index).map_or(Err(MALFORMED), |value| decoder.append(value)) {
                Ok(()) => {}
                Err(ZERO_DATE) => {
                    decoder.append_null();
                    self.zero_dates[index] += 1;
                }
                Err(reason) => return Err(bad_value(self.schema.field(index).name(), reason)),
            }
        }
        self.rows += 1;
        self.bytes += size_of_row(row);
        Ok(())
    }

    pub(crate) fn is_full(&self) -> bool {
        self.rows >= FULL_ROWS || self.bytes >= FULL_BYTES
    }

    /// Takes the rows, which may be none.
    pub(crate) fn finish(&mut self) -> Result<RecordBatch> {
        (self.rows, self.bytes) = (0, 0);
        let arrays = self.decoders.iter_mut().map(Decoder::finish).collect();
        RecordBatch::try_new(self.schema.clone(), arrays)
            .context(Code::Internal, "cannot build a chunk of rows")
    }

    /// Each column that has had zero dates, and how many.
    pub(crate) fn zero_dates(&self) -> Vec<(String, u64)> {
        let counts = self.schema.fields().iter().zip(&self.zero_dates);
        counts
            .filter(|(_, count)| **count > 0)
            .map(|(f, count)| (f.name().clone(), *count))
            .collect()
    }
}

/// About how much memory a row's values take.
pub(crate) fn size_of_row(row: &Row) -> usize {
    let size = |index| match row.as_ref(index) {
        Some(Value::Bytes(bytes)) => bytes.len() + 4,
        _ => 8,
    };
    (0..row.len()).map(size).sum()
}
