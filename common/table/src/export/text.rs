//! Rows as CSV and as JSON lines.

use arrow::array::{RecordBatch, StructArray};
use arrow::datatypes::Schema;
use arrow::error::Result;

use super::value::Values;

pub(super) fn json_lines(rows: &RecordBatch) -> Result<Vec<u8>> {
    let objects = StructArray::from(rows.clone());
    let objects = Values::of(&objects)?;
    let mut out = Vec::new();
    for row in 0..rows.num_rows() {
        objects.write_json(row, &mut out)?;
        out.push(b'\n');
    }
    Ok(out)
}

pub(super) fn csv_header(schema: &Schema) -> Vec<u8> {
    let mut out = Vec::new();
    for (index, field) in schema.fields().iter().enumerate() {
        if index > 0 {
            out.push(b',');
        }
        write_csv_field(field.name().as_bytes(), &mut out);
    }
    out.push(b'\n');
    out
}

/// Appends the rows to `out`.
pub(super) fn csv(rows: &RecordBatch, mut out: Vec<u8>) -> Result<Vec<u8>> {
    let columns: Vec<_> = rows.columns().iter().map(|x| Values::of(x)).collect::<Result<_>>()?;
    let mut field = Vec::new();
    for row in 0..rows.num_rows() {
        for (index, column) in columns.iter().enumerate() {
            if index > 0 {
                out.push(b',');
            }
            if !column.is_null(row) {
                field.clear();
                column.write_plain(row, &mut field)?;
                write_csv_field(&field, &mut out);
            }
        }
        out.push(b'\n');
    }
    Ok(out)
}

/// Quotes empty text too, which tells it from null. The `csv` crate cannot.
fn write_csv_field(text: &[u8], out: &mut Vec<u8>) {
    if !text.is_empty() && !text.iter().any(|byte| matches!(byte, b',' | b'"' | b'\n' | b'\r')) {
        return out.extend_from_slice(text);
    }
    out.push(b'"');
    for &byte in text {
        if byte == b'"' {
            out.push(b'"');
        }
        out.push(byte);
    }
    out.push(b'"');
}
