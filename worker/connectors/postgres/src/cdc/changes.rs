//! Turns the changes of the followed tables into rows.

use std::collections::HashMap;
use std::iter::repeat;
use std::time::Duration;

use tabletide_common::{Code, Result};
use tabletide_connector::change::{ChangeBuffer, Op, Row};
use tokio::time::sleep;
use tokio_postgres::types::Oid;

use super::Reader;
use super::continuity::replaced;
use super::layout::Layout;
use super::pgoutput::{Cell, Change, Relation, Tuple};
use crate::catalog::server::is_unfinished;
use crate::catalog::table::Table;
use crate::copy::BadColumn;
use crate::failure::unexpected;
use crate::types::{Decoder, Types};

const VISIBILITY_POLL: Duration = Duration::from_millis(50);
/// A minute's worth.
const VISIBILITY_POLLS: u32 = 1200;

type Buffer = ChangeBuffer<Decoder>;

/// A publication may hold more tables than the stream follows. Their changes are passed over.
pub(super) struct Changes<'a> {
    reader: &'a Reader,
    tables: Vec<Table>,
    slots: HashMap<Oid, usize>,
    /// By slot: whether the table's changes are passed over for now, because its load has them.
    muted: Vec<bool>,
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
            muted: vec![false; tables.len()],
            layouts: tables.iter().map(|_| None).collect(),
            tables,
            types,
        })
    }

    /// Passes over the changes of these slots, and of no others.
    pub(super) fn mute(&mut self, slots: &[usize]) {
        self.muted.fill(false);
        for slot in slots {
            self.muted[*slot] = true;
        }
    }

    fn slot(&self, oid: Oid) -> Option<usize> {
        self.slots.get(&oid).copied().filter(|slot| !self.muted[*slot])
    }

    /// `xid` is that of the open transaction.
    pub(super) async fn describe(
        &mut self,
        relation: Relation,
        xid: u32,
        buffer: &mut Buffer,
    ) -> Result<()> {
        let Some(&slot) = self.slots.get(&relation.oid) else {
            let mut tables = self.tables.iter().zip(&self.muted);
            let namesake = tables.find(|(table, muted)| table.name == relation.name && !**muted);
            return namesake.map_or(Ok(()), |(table, _)| Err(replaced(self.reader, &table.name)));
        };
        if self.layouts[slot].as_ref().is_none_or(|layout| layout.columns != relation.columns) {
            if !self.types.unknown(&relation.columns).is_empty() {
                wait_until_visible(self.reader, xid).await?;
            }
            let table = &self.tables[slot];
            let layout = Layout::new(self.reader, &mut self.types, table, relation.columns).await?;
            layout.install(buffer, slot)?;
            self.layouts[slot] = Some(layout);
        }
        Ok(())
    }

    pub(super) fn truncate(&self, oids: &[Oid], buffer: &mut Buffer) -> Result<()> {
        for slot in oids.iter().filter_map(|oid| self.slot(*oid)) {
            buffer.row(slot)?.end(Op::Truncate, 0);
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
        let Some(slot) = self.slot(oid) else { return Ok(()) };
        let layout = self.layouts[slot].as_ref().filter(|layout| change.fits(layout.columns.len()));
        let layout = layout.ok_or_else(|| unexpected("a row that does not fit its table"))?;
        let bad_value = |bad| layout.value_error(self.reader, bad, |key| show(change.data(), key));
        write(buffer.row(slot)?, change, size).map_err(bad_value)
    }
}

/// Postgres streams a commit before other sessions see it: for a moment, or for as long as it waits
/// for a synchronous standby. A type that the transaction made would look like one that is gone.
async fn wait_until_visible(reader: &Reader, xid: u32) -> Result<()> {
    let cause = format!("the transaction {xid} is logged, but its types are not yet visible");
    for poll in 0..VISIBILITY_POLLS {
        if !is_unfinished(&reader.catalog, xid).await? {
            return Ok(());
        }
        if poll == 0 {
            reader.note(format!("Waiting, because {cause}.")).await?;
        }
        sleep(VISIBILITY_POLL).await;
    }
    Err(Code::SourceUnavailable
        .because(cause)
        .fix("Check that the standbys in synchronous_standby_names are running."))
}

/// The change must fit the row's table.
pub(crate) fn write(
    mut row: Row<'_, Decoder>,
    change: Change<'_>,
    size: usize,
) -> Result<(), BadColumn> {
    let (op, old) = match change {
        Change::Insert { .. } => (Op::Insert, None),
        Change::Update { old, .. } => (Op::Update, old),
        Change::Delete { .. } => (Op::Delete, None),
    };
    match old {
        Some(old) => fill(&mut row, change.data(), old.cells())?,
        None => fill(&mut row, change.data(), repeat(Cell::Null))?,
    }
    row.end(op, size);
    Ok(())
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
