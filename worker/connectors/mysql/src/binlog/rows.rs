//! The events that hold a statement's rows.

use super::cursor::Cursor;
use super::table_map::Column;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verb {
    Insert,
    /// Each row comes twice: as it was, and as it is.
    Update,
    Delete,
    /// An update that holds edits to JSON values in place of the values.
    PartialUpdate,
}

pub(crate) struct Rows<'a> {
    pub(crate) verb: Verb,
    pub(crate) table_id: u64,
    pub(crate) width: usize,
    /// Whether every image has every column. Only then can they be read.
    pub(crate) is_full: bool,
    pub(crate) images: Images<'a>,
}

impl<'a> Rows<'a> {
    /// The second version of these events has a field for extras, such as the partition.
    pub(crate) fn parse(verb: Verb, has_extras: bool, body: &'a [u8]) -> Option<Self> {
        let mut body = Cursor(body);
        let (table_id, _flags) = (body.number(6)?, body.take(2)?);
        if has_extras {
            let length = body.length(2)?;
            body.take(length.checked_sub(2)?)?;
        }
        let width = body.packed()?;
        let mut is_full = true;
        for _ in 0..if matches!(verb, Verb::Insert | Verb::Delete) { 1 } else { 2 } {
            let present = body.take(width.div_ceil(8))?;
            is_full &= (0..width).all(|column| is_set(present, column));
        }
        Some(Self { verb, table_id, width, is_full, images: Images(body) })
    }
}

/// Rows, one after another. Only their columns' types tell where one ends.
#[derive(Clone, Copy)]
pub(crate) struct Images<'a>(Cursor<'a>);

/// Why an image was not read to its end.
pub(crate) enum Stop<E> {
    CutShort,
    /// At the column with this index.
    Refused(usize, E),
}

impl<'a> Images<'a> {
    pub(crate) fn bytes_left(self) -> usize {
        self.0.0.len()
    }

    /// Visits each value of the next image that is not null.
    #[inline]
    pub(crate) fn read<E>(
        &mut self,
        columns: &[Column],
        mut visit: impl FnMut(usize, &Column, &'a [u8]) -> Result<(), E>,
    ) -> Result<(), Stop<E>> {
        let nulls = self.0.take(columns.len().div_ceil(8)).ok_or(Stop::CutShort)?;
        for (index, column) in columns.iter().enumerate() {
            if !is_set(nulls, index) {
                let bytes = column.extent.take(&mut self.0).ok_or(Stop::CutShort)?;
                visit(index, column, bytes).map_err(|why| Stop::Refused(index, why))?;
            }
        }
        Ok(())
    }
}

#[inline]
fn is_set(bitmap: &[u8], index: usize) -> bool {
    bitmap.get(index / 8).is_some_and(|byte| byte & (1 << (index % 8)) != 0)
}
