//! The full outer join of a page of each side.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Int64Array, RecordBatch, UInt32Array, UInt32Builder};
use arrow::compute::{interleave, is_not_null, take};
use arrow::datatypes::{DataType, Field, Schema};
use arrow::error::ArrowError;
use tabletide_common::{Code, Context, Result};

use super::fetcher::{Page, Side};
use super::keys::{Key, Keys};

const PRESENT: &str = "ispresent";
const PASS: &str = "@td.servicelog.pass";

/// The joined rows with keys up to `through`, and how many rows of all sides went into them.
pub(super) fn join(
    sides: &[Side],
    keys: &Keys,
    pages: &[Page],
    through: Option<&Key>,
    pass: u64,
) -> Result<(RecordBatch, u64)> {
    let matches = Matches::of(pages, through);
    let columns = matches.columns(sides, keys, pages, pass);
    let (fields, columns): (Vec<_>, _) =
        columns.context(Code::Internal, "cannot join")?.into_iter().unzip();
    let mut names = HashSet::new();
    if let Some(name) = fields.iter().map(Field::name).find(|name| !names.insert(*name)) {
        return Err(Code::Schema
            .because(format!("the joined row would have two columns named {name:?}"))
            .fix("Give the fetchers different prefixes, or leave one out with value_columns."));
    }
    let rows = RecordBatch::try_new(Arc::new(Schema::new(fields)), columns);
    let consumed = matches.rows.iter().map(|rows| (rows.len() - rows.null_count()) as u64).sum();
    Ok((rows.context(Code::Internal, "cannot join")?, consumed))
}

/// For each key of the join, in order, where it is.
struct Matches {
    /// A side that has it, and the row there.
    keys: Vec<(usize, usize)>,
    /// By side: its row, or null.
    rows: Vec<UInt32Array>,
}

impl Matches {
    fn of(pages: &[Page], through: Option<&Key>) -> Self {
        let mut next = vec![0; pages.len()];
        let mut rows: Vec<_> = pages.iter().map(|_| UInt32Builder::new()).collect();
        let mut keys = Vec::new();
        let key_at = |side: usize, row| {
            (row < pages[side].keys.num_rows()).then(|| pages[side].keys.row(row))
        };
        while let Some((lowest, side)) =
            (0..pages.len()).filter_map(|side| Some((key_at(side, next[side])?, side))).min()
            && through.is_none_or(|through| lowest <= through.row())
        {
            keys.push((side, next[side]));
            for (side, (row, found)) in next.iter_mut().zip(&mut rows).enumerate() {
                let is_present = key_at(side, *row) == Some(lowest);
                found.append_option(is_present.then_some(*row as u32));
                *row += usize::from(is_present);
            }
        }
        Self { keys, rows: rows.iter_mut().map(UInt32Builder::finish).collect() }
    }

    fn columns(
        &self,
        sides: &[Side],
        keys: &Keys,
        pages: &[Page],
        pass: u64,
    ) -> Result<Vec<(Field, ArrayRef)>, ArrowError> {
        let count = self.keys.len();
        let mut columns = Vec::new();
        for (index, field) in keys.schema.fields().iter().enumerate() {
            let of_sides: Vec<_> =
                pages.iter().map(|page| page.key_columns[index].as_ref()).collect();
            columns.push((Field::clone(field), interleave(&of_sides, &self.keys)?));
        }
        for ((Side { prefix, .. }, page), rows) in sides.iter().zip(pages).zip(&self.rows) {
            let is_present = Field::new(format!("{prefix}{PRESENT}"), DataType::Boolean, true);
            columns.push((is_present, Arc::new(is_not_null(rows)?)));
            let fields = page.rows.schema_ref().fields();
            for (field, values) in fields.iter().zip(page.rows.columns()).skip(keys.len()) {
                let values = match rows.null_count() {
                    0 => values.slice(0, count),
                    _ => take(values, rows, None)?,
                };
                // A field's metadata is part of its type for Polars, as an Enum's values are.
                let field = Field::clone(field).with_name(format!("{prefix}{}", field.name()));
                columns.push((field.with_nullable(true), values));
            }
        }
        let passes = Int64Array::from_value(pass.cast_signed(), count);
        columns.push((Field::new(PASS, DataType::Int64, true), Arc::new(passes)));
        Ok(columns)
    }
}
