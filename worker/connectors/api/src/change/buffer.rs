//! Keeps the rows of complete transactions apart from those of the open one.
//!
//! Many small transactions share a table's builders, so that chunks are large. The open
//! transaction's rows are always the last ones, and are sliced off when the builders are emptied.
//! So the complete transactions can be taken at any moment, even after a row has failed half way.

use std::mem::take;

use tabletide_common::{Code, Result};

use super::envelope::Envelope;
use super::{ColumnBuilder, Format, Op, SourceColumn, Transaction};
use crate::Chunk;

/// Large enough that the cost of a chunk vanishes, small enough to stay near the processor.
const FULL: Size = Size { rows: 16_384, bytes: 4 << 20 };

#[derive(Clone, Copy, Default)]
struct Size {
    rows: usize,
    bytes: usize,
}

impl Size {
    fn is_full(self) -> bool {
        self.rows >= FULL.rows || self.bytes >= FULL.bytes
    }
}

/// Some transactions' rows: those already in chunks, and the size of all.
#[derive(Default)]
struct Held {
    chunks: Vec<Chunk>,
    size: Size,
}

/// The changes that a source has read and not yet sent.
pub struct ChangeBuffer<B> {
    slots: Vec<Option<Envelope<B>>>,
    format: Format,
    transaction: Option<Transaction>,
    next_place: i64,
    complete: Held,
    open: Held,
}

impl<B: ColumnBuilder> ChangeBuffer<B> {
    pub fn new(slots: usize, format: Format) -> Self {
        Self {
            slots: (0..slots).map(|_| None).collect(),
            format,
            transaction: None,
            next_place: 0,
            complete: Held::default(),
            open: Held::default(),
        }
    }

    /// Gives the slot's later rows these columns. Its earlier rows keep theirs.
    pub fn set_columns(&mut self, slot: usize, columns: Vec<SourceColumn<B>>) -> Result<()> {
        self.seal(slot)?;
        self.slots[slot] = Some(Envelope::new(columns, self.format)?);
        Ok(())
    }

    pub fn begin(&mut self, transaction: Transaction) {
        self.transaction = Some(transaction);
        self.next_place = 0;
    }

    pub fn in_transaction(&self) -> bool {
        self.transaction.is_some()
    }

    /// Starts a row of the open transaction. After a row that is not ended, only
    /// [`Self::take_complete`] may follow.
    pub fn row(&mut self, slot: usize) -> Result<Row<'_, B>> {
        match (&mut self.slots[slot], &self.transaction) {
            (Some(envelope), Some(transaction)) => Ok(Row {
                envelope,
                transaction,
                place: &mut self.next_place,
                size: &mut self.open.size,
            }),
            _ => Err(Code::SourceProtocol
                .because("a change came outside a transaction, or before its table's columns")),
        }
    }

    pub fn commit(&mut self) {
        self.transaction = None;
        self.complete.chunks.append(&mut self.open.chunks);
        let size = take(&mut self.open.size);
        self.complete.size.rows += size.rows;
        self.complete.size.bytes += size.bytes;
    }

    pub fn has_complete(&self) -> bool {
        self.complete.size.rows > 0
    }

    pub(super) fn complete_is_full(&self) -> bool {
        self.complete.size.is_full()
    }

    pub fn open_is_full(&self) -> bool {
        self.open.size.is_full()
    }

    /// The rows of committed transactions.
    pub fn take_complete(&mut self) -> Result<Vec<Chunk>> {
        self.seal_all()?;
        Ok(take(&mut self.complete).chunks)
    }

    /// The open transaction's rows so far. Send the complete ones first.
    pub fn take_open(&mut self) -> Result<Vec<Chunk>> {
        self.seal_all()?;
        Ok(take(&mut self.open).chunks)
    }

    /// A chunk with the slot's columns and no rows.
    pub(super) fn empty_chunk(&mut self, slot: usize) -> Result<Chunk> {
        self.seal(slot)?;
        Ok(Chunk { slot, rows: self.row(slot)?.envelope.finish()? })
    }

    fn seal_all(&mut self) -> Result<()> {
        (0..self.slots.len()).try_for_each(|slot| self.seal(slot))
    }

    /// Moves the slot's rows from its builders into chunks.
    fn seal(&mut self, slot: usize) -> Result<()> {
        let Some(envelope) = self.slots[slot].as_mut().filter(|envelope| envelope.rows() > 0)
        else {
            return Ok(());
        };
        let open = self.transaction.as_ref().map_or(0, |open| envelope.rows_of(open));
        let complete = envelope.rows() - open;
        let rows = envelope.finish()?;
        if complete > 0 {
            self.complete.chunks.push(Chunk { slot, rows: rows.slice(0, complete) });
        }
        if open > 0 {
            self.open.chunks.push(Chunk { slot, rows: rows.slice(complete, open) });
        }
        Ok(())
    }
}

/// A row being written. Append one value to each builder asked for; all other columns are null.
pub struct Row<'a, B> {
    envelope: &'a mut Envelope<B>,
    transaction: &'a Transaction,
    place: &'a mut i64,
    size: &'a mut Size,
}

impl<B: ColumnBuilder> Row<'_, B> {
    pub fn new_value(&mut self, column: usize) -> &mut B {
        self.envelope.new_value(column)
    }

    pub fn old_value(&mut self, column: usize) -> &mut B {
        self.envelope.old_value(column)
    }

    /// Says that the column is null only because the source left it out.
    pub fn mark_unchanged(&mut self, column: usize) {
        self.envelope.mark_unchanged(column);
    }

    /// `source_bytes` is the row's size as the source sent it.
    pub fn end(self, op: Op, source_bytes: usize) {
        self.envelope.end_row(op, self.transaction, *self.place);
        *self.place += 1;
        self.size.rows += 1;
        self.size.bytes += source_bytes + self.envelope.fixed_row_bytes;
    }
}
