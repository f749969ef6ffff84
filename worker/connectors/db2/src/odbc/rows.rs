//! A query's rows, fetched a block at a time and read one by one.

use std::ops::Range;

use odbc_api::buffers::{AnyColumnBufferSlice, BufferDesc, ColumnarDynBuffer};
use odbc_api::handles::StatementImpl;
use odbc_api::{BlockCursor, Cursor, CursorImpl};
use tabletide_common::{Error, Result, Timestamp};

use super::Caller;
use super::failure::{explain, unexpected};
use crate::sequence::Sequence;
use crate::types::timestamp_micros;

const MAX_BLOCK_ROWS: usize = 2048;

/// How the driver is asked to hand over a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fetch {
    Integer,
    Real,
    Double,
    /// At most so many UTF-16 units, which mean the same whatever the client's code page.
    Text(usize),
    Bytes(usize),
}

impl Fetch {
    pub(crate) const NAME: Self = Self::Text(128);
    /// Room for any number, date or time.
    pub(crate) const PRINTED: Self = Self::Text(64);
    pub(crate) const SEQUENCE: Self = Self::Bytes(16);

    fn buffer(self) -> BufferDesc {
        match self {
            Self::Integer => BufferDesc::I64 { nullable: true },
            Self::Real => BufferDesc::F32 { nullable: true },
            Self::Double => BufferDesc::F64 { nullable: true },
            Self::Text(max_str_len) => BufferDesc::WText { max_str_len },
            Self::Bytes(max_bytes) => BufferDesc::Binary { max_bytes },
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Cell<'a> {
    Null,
    Integer(i64),
    Float(f64),
    Text(&'a str),
    Bytes(&'a [u8]),
    /// Text that is not Unicode.
    Garbled,
}

pub(crate) struct Rows<'a> {
    /// `None` once it is exhausted.
    cursor: Option<BlockCursor<CursorImpl<StatementImpl<'a>>, ColumnarDynBuffer>>,
    columns: Vec<Fetch>,
    block: Block,
    index: usize,
    caller: &'a Caller,
}

impl<'a> Rows<'a> {
    pub(super) fn new(
        cursor: CursorImpl<StatementImpl<'a>>,
        columns: &[Fetch],
        buffer_bytes: usize,
        caller: &'a Caller,
    ) -> Result<Self> {
        let buffers = columns.iter().map(|column| column.buffer());
        let row_bytes: usize = buffers.clone().map(|buffer| buffer.bytes_per_row()).sum();
        let capacity = (buffer_bytes / row_bytes.max(1)).clamp(1, MAX_BLOCK_ROWS);
        let buffer = ColumnarDynBuffer::try_from_descs(capacity, buffers).map_err(explain)?;
        let cursor = Some(cursor.bind_buffer(buffer).map_err(explain)?);
        let mut rows =
            Self { cursor, columns: columns.to_vec(), block: Block::default(), index: 0, caller };
        rows.fetch()?;
        Ok(rows)
    }

    /// `None` after the last row.
    pub(crate) fn current(&self) -> Option<Row<'_>> {
        (self.index < self.block.rows).then_some(Row { block: &self.block, index: self.index })
    }

    pub(crate) fn advance(&mut self) -> Result<()> {
        self.index += 1;
        if self.index < self.block.rows { Ok(()) } else { self.fetch() }
    }

    fn fetch(&mut self) -> Result<()> {
        self.caller.is_waiting()?;
        self.block.clear();
        self.index = 0;
        let Some(cursor) = &mut self.cursor else { return Ok(()) };
        match cursor.fetch_with_truncation_check(true).map_err(explain)? {
            None => self.cursor = None,
            Some(buffer) => {
                self.block.rows = buffer.num_rows();
                for (index, fetch) in self.columns.iter().enumerate() {
                    let added = self.block.add_column(*fetch, buffer.column(index));
                    added.ok_or_else(|| unexpected("a column in another form than was bound"))?;
                }
            }
        }
        Ok(())
    }
}

/// A copy of the driver's buffers, which can be read while other cursors move.
#[derive(Default)]
struct Block {
    rows: usize,
    /// Column after column.
    cells: Vec<Stored>,
    text: String,
    bytes: Vec<u8>,
}

enum Stored {
    Plain(Cell<'static>),
    Text(Range<usize>),
    Bytes(Range<usize>),
}

impl Block {
    fn clear(&mut self) {
        self.rows = 0;
        self.cells.clear();
        self.text.clear();
        self.bytes.clear();
    }

    fn add_column(&mut self, fetch: Fetch, column: AnyColumnBufferSlice<'_>) -> Option<()> {
        let Self { cells, text, bytes, .. } = self;
        let plain = |cell: Option<Cell<'static>>| Stored::Plain(cell.unwrap_or(Cell::Null));
        match fetch {
            Fetch::Integer => {
                let values = column.as_nullable_slice::<i64>()?;
                cells.extend(values.map(|value| plain(value.map(|n| Cell::Integer(*n)))));
            }
            Fetch::Real => {
                let values = column.as_nullable_slice::<f32>()?;
                cells.extend(values.map(|value| plain(value.map(|n| Cell::Float((*n).into())))));
            }
            Fetch::Double => {
                let values = column.as_nullable_slice::<f64>()?;
                cells.extend(values.map(|value| plain(value.map(|n| Cell::Float(*n)))));
            }
            Fetch::Text(_) => {
                let values = column.as_wide_text()?;
                cells.extend((0..values.len()).map(|row| match values.get(row) {
                    Some(units) => add_text(text, units),
                    None => plain(None),
                }));
            }
            Fetch::Bytes(_) => cells.extend(column.as_binary()?.iter().map(|value| {
                let Some(value) = value else { return plain(None) };
                bytes.extend_from_slice(value);
                Stored::Bytes(bytes.len() - value.len()..bytes.len())
            })),
        }
        Some(())
    }
}

fn add_text(text: &mut String, units: &[u16]) -> Stored {
    let start = text.len();
    for decoded in char::decode_utf16(units.iter().copied()) {
        let Ok(character) = decoded else { return Stored::Plain(Cell::Garbled) };
        text.push(character);
    }
    Stored::Text(start..text.len())
}

#[derive(Clone, Copy)]
pub(crate) struct Row<'a> {
    block: &'a Block,
    index: usize,
}

impl<'a> Row<'a> {
    pub(crate) fn cell(self, column: usize) -> Cell<'a> {
        let Block { rows, cells, text, bytes } = self.block;
        match &cells[column * rows + self.index] {
            Stored::Plain(cell) => *cell,
            Stored::Text(range) => Cell::Text(&text[range.clone()]),
            Stored::Bytes(range) => Cell::Bytes(&bytes[range.clone()]),
        }
    }

    /// Without the blanks that pad it. Empty if it is null.
    pub(crate) fn word(self, column: usize) -> &'a str {
        match self.cell(column) {
            Cell::Text(text) => text.trim_end_matches(' '),
            _ => "",
        }
    }

    pub(crate) fn integer(self, column: usize) -> Option<i64> {
        match self.cell(column) {
            Cell::Integer(number) => Some(number),
            _ => None,
        }
    }

    pub(crate) fn sequence(self, column: usize) -> Result<Option<Sequence>> {
        let Cell::Bytes(bytes) = self.cell(column) else { return Ok(None) };
        let odd = || unexpected(&format!("a log sequence of {} bytes, not 10 or 16", bytes.len()));
        Sequence::new(bytes).map(Some).ok_or_else(odd)
    }

    pub(crate) fn required_sequence(self, column: usize) -> Result<Sequence> {
        self.sequence(column)?.ok_or_else(|| unexpected("a null for a log sequence"))
    }

    /// A time by Db2's own clock, in its zone.
    pub(crate) fn local_time(self, column: usize) -> Result<Option<Timestamp>> {
        let Cell::Text(text) = self.cell(column) else { return Ok(None) };
        let odd = |_| -> Error { unexpected(&format!("{text:?} for a time")) };
        timestamp_micros(text).map(|micros| Some(Timestamp(micros))).map_err(odd)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn half_a_surrogate_pair_is_not_replaced() {
        let mut text = String::new();
        assert!(matches!(add_text(&mut text, &[0x61, 0xD83D]), Stored::Plain(Cell::Garbled)));
        let Stored::Text(range) = add_text(&mut text, &[0xF1, 0xD83D, 0xDE00]) else { panic!() };
        assert_eq!(&text[range], "ñ😀");
    }
}
