//! Turns the changes of the followed tables into rows.

use std::collections::HashMap;
use std::iter::repeat;

use tabletide_common::Result;
use tabletide_connector::change::{ChangeBuffer, Op, Row};
use tokio_postgres::types::Oid;

use super::Reader;
use super::layout::{BadColumn, Layout};
use super::pgoutput::{Cell, Change, Relation, Tuple};
use super::start::replaced;
use crate::catalog::table::Table;
use crate::failure::unexpected;
use crate::types::{Decoder, Types};

type Buffer = ChangeBuffer<Decoder>;

/// A publication may hold more tables than the stream follows. Their changes are passed over.
pub(super) struct Changes<'a> {
    reader: &'a Reader,
    tables: Vec<Table>,
    slots: HashMap<Oid, usize>,
    /// By slot, once the stream has described the table.
    layouts: Vec<Option<Layout>>,
    types: Types,
}

impl<'a> Changes<'a> {
    pub(super) async fn new(reader: &'a Reader, tables: Vec<Table>) -> Result<Self> {
        // Learnt now, because a server that is shutting down still streams but answers no query.
        let columns: Vec<_> = tables.iter().flat_map(|table| table.columns.clone()).collect();
        let mut types = Types::default();
        types.learn(&reader.catalog, &columns).await?;
        Ok(Self {
            reader,
            slots: tables.iter().enumerate().map(|(slot, table)| (table.oid, slot)).collect(),
            layouts: tables.iter().map(|_| None).collect(),
            tables,
            types,
        })
    }

    pub(super) async fn describe(&mut self, relation: Relation, buffer: &mut Buffer) -> Result<()> {
        let Some(&slot) = self.slots.get(&relation.oid) else {
            let namesake = self.tables.iter().find(|table| table.name == relation.name);
            return namesake.map_or(Ok(()), |table| Err(replaced(self.reader, table)));
        };
        if self.layouts[slot].as_ref().is_none_or(|layout| layout.columns != relation.columns) {
            let table = &self.tables[slot];
            let layout = Layout::new(self.reader, &mut self.types, table, relation.columns).await?;
            layout.install(buffer, slot)?;
            self.layouts[slot] = Some(layout);
        }
        Ok(())
    }

    pub(super) fn truncate(&self, oids: &[Oid], buffer: &mut Buffer) -> Result<()> {
        for slot in oids.iter().filter_map(|oid| self.slots.get(oid)) {
            buffer.row(*slot)?.end(Op::Truncate, 0);
        }
        Ok(())
    }

    /// `size` is that of the change's message.
    pub(super) fn append(
        &self,
        oid: Oid,
        change: Change<'_>,
        size: usize,
        buffer: &mut Buffer,
    ) -> Result<()> {
        let Some(&slot) = self.slots.get(&oid) else { return Ok(()) };
        let (op, data, old) = match change {
            Change::Insert { new } => (Op::Insert, new, None),
            Change::Update { old, new } => (Op::Update, new, old),
            Change::Delete { old } => (Op::Delete, old, None),
        };
        let fits = |layout: &&Layout| {
            data.width == layout.columns.len() && old.is_none_or(|old| old.width == data.width)
        };
        let layout = self.layouts[slot].as_ref().filter(fits);
        let layout = layout.ok_or_else(|| unexpected("a row that does not fit its table"))?;
        let mut row = buffer.row(slot)?;
        match old {
            Some(old) => fill(&mut row, data, old.cells()),
            None => fill(&mut row, data, repeat(Cell::Null)),
        }
        .map_err(|bad| layout.value_error(self.reader, bad, |column| show(data, column)))?;
        row.end(op, size);
        Ok(())
    }
}

fn fill<'a>(
    row: &mut Row<'_, Decoder>,
    data: Tuple<'a>,
    old: impl Iterator<Item = Cell<'a>>,
) -> Result<(), BadColumn> {
    for (column, (cell, old)) in data.cells().zip(old).enumerate() {
        let bad = |reason| (column, reason);
        match (cell, old) {
            (Cell::Text(text), _) | (Cell::Unchanged, Cell::Text(text)) => {
                row.new_value(column).append_text(text).map_err(bad)?;
            }
            (Cell::Unchanged, _) => row.mark_unchanged(column),
            (Cell::Null, _) => {}
        }
        if let Cell::Text(text) = old {
            row.old_value(column).append_text(text).map_err(bad)?;
        }
    }
    Ok(())
}

fn show(tuple: Tuple<'_>, column: usize) -> Option<String> {
    match tuple.cells().nth(column)? {
        Cell::Text(text) => Some(String::from_utf8_lossy(text).into_owned()),
        Cell::Null | Cell::Unchanged => None,
    }
}
