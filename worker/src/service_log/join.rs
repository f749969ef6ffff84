//! One step of a range: a page of each side, joined as far as all of them reach.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, BooleanArray, Int64Array, RecordBatch, UInt32Array, UInt32Builder,
};
use arrow::compute::{interleave, is_not_null, take};
use arrow::error::ArrowError;
use tabletide_common::{Code, Context, Result};

use super::fetcher::{Page, Side, Span};
use super::keys::{Key, Keys};

const PRESENT: &str = "ispresent";
const PASS: &str = "@td.servicelog.pass";

pub(super) struct Step {
    /// The join of all rows of the span up to `through`.
    pub rows: RecordBatch,
    /// `None` if that is the whole span.
    pub through: Option<Key>,
    /// How many rows of all sides went into it.
    pub consumed: u64,
    /// The side whose page ended it.
    pub densest: usize,
}

/// Reads the side `densest` first, so that the others need be read only as far as its page goes.
pub(super) async fn step(
    sides: &[Side],
    keys: &Keys,
    pass: u64,
    mut span: Span,
    limit: usize,
    mut densest: usize,
) -> Result<Step> {
    let (mut pages, mut through) = (Vec::new(), None);
    for index in (densest..sides.len()).chain(0..densest) {
        // One row more shows whether the page is full, and a duplicate of its last key.
        let page = sides[index].page(keys, &span, limit + 1).await?;
        if page.keys.num_rows() > limit {
            through = Some(page.keys.row(limit - 1).owned());
            span.until.clone_from(&through);
            densest = index;
        }
        pages.push((index, page));
    }
    pages.sort_by_key(|(index, _)| *index);
    let pages: Vec<_> = pages.into_iter().map(|(_, page)| page).collect();

    let matches = Matches::of(&pages, through.as_ref());
    let columns =
        matches.columns(sides, keys, &pages, pass).context(Code::Internal, "cannot join")?;
    let mut names = HashSet::new();
    if let Some((name, _)) = columns.iter().find(|(name, _)| !names.insert(name)) {
        return Err(Code::Schema
            .because(format!("the joined row would have two columns named {name:?}"))
            .fix("Give the fetchers different prefixes, or leave one out with value_columns."));
    }
    let columns = columns.into_iter().map(|(name, column)| (name, column, true));
    let rows =
        RecordBatch::try_from_iter_with_nullable(columns).context(Code::Internal, "cannot join")?;
    let consumed = matches.rows.iter().map(|rows| (rows.len() - rows.null_count()) as u64).sum();
    Ok(Step { rows, through, consumed, densest })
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
    ) -> Result<Vec<(String, ArrayRef)>, ArrowError> {
        let count = self.keys.len();
        let mut columns = Vec::new();
        for (index, field) in keys.schema.fields().iter().enumerate() {
            let of_sides: Vec<_> =
                pages.iter().map(|page| page.key_columns[index].as_ref()).collect();
            columns.push((field.name().clone(), interleave(&of_sides, &self.keys)?));
        }
        for ((Side { prefix, .. }, page), rows) in sides.iter().zip(pages).zip(&self.rows) {
            let is_present: BooleanArray = is_not_null(rows)?;
            columns.push((format!("{prefix}{PRESENT}"), Arc::new(is_present)));
            for (field, values) in
                page.rows.schema_ref().fields().iter().zip(page.rows.columns()).skip(keys.len())
            {
                let values = if rows.null_count() == 0 {
                    values.slice(0, count)
                } else {
                    take(values, rows, None)?
                };
                columns.push((format!("{prefix}{}", field.name()), values));
            }
        }
        columns
            .push((PASS.to_owned(), Arc::new(Int64Array::from_value(pass.cast_signed(), count))));
        Ok(columns)
    }
}
