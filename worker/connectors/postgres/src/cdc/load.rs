//! A full load: tables through binary `COPY` or in [`Stripes`], in the snapshot of a new slot.
//!
//! The snapshot shows exactly the transactions that commit before the slot's LSN, so load and
//! stream meet with no gap and no overlap. It dies with the connection, and an interrupted load
//! starts again from another.
//!
//! A table that is added to a running stream is loaded alone, at a snapshot that is ahead of the
//! stream's position. That load stays open while the other tables are followed up to the snapshot,
//! so its batch, too, shows all tables at one moment, and a position need say nothing of it.
//!
//! Two things escape a snapshot: a table that is rewritten or truncated after it looks empty, and
//! a partition that is attached after it brings rows that are in neither it nor the stream. So all
//! tables are locked before any is read, and the snapshot is given up if such a change was quicker.

use std::time::Duration;

use arrow::util::display::array_value_to_string;
use tabletide_common::Result;
use tabletide_connector::change::{ChangeBuffer, ColumnBuilder, Op, Transaction};
use tokio_postgres::error::SqlState;

use super::layout::Layout;
use super::stripes::{Lane, Stripes};
use super::{Outbox, Reader};
use crate::catalog::server::is_working;
use crate::catalog::table::{Table, with_parts};
use crate::copy::{Fields, Rows};
use crate::lsn::Lsn;
use crate::types::{Decoder, Kind, Types};
use crate::wire::{PATIENCE, Session, silence};

/// After this long without a byte, the server is asked what it is doing.
const QUIET: Duration = Duration::from_secs(15);

pub(super) struct OpenLoad {
    pub(super) snapshot: Lsn,
    pub(super) slots: Vec<usize>,
}

impl OpenLoad {
    /// Every commit before the snapshot must have been read, and none after it.
    pub(super) async fn end(self, outbox: &mut Outbox) -> Result<()> {
        outbox.bookmark_mut().reach_snapshot(self.snapshot);
        outbox.end_load().await
    }
}

/// Locks the tables of `slots`, and brings `tables` up to date. If the snapshot no longer shows
/// their rows, ends its transaction and returns `false`.
pub(super) async fn lock(
    reader: &Reader,
    session: &mut Session,
    tables: &mut Vec<Table>,
    slots: &[usize],
) -> Result<bool> {
    let list = |item: fn(&Table) -> String| {
        slots.iter().map(|slot| item(&tables[*slot])).collect::<Vec<_>>().join(", ")
    };
    session.query(&format!("LOCK TABLE {} IN ACCESS SHARE MODE", list(Table::target))).await?;
    // The catalog's tables are read in the snapshot; its functions look at the present.
    let rewritten = with_parts(&format!("ARRAY[{}]", list(|table| table.oid.to_string())))
        + " SELECT oid FROM parts JOIN pg_class USING (oid)
            WHERE nullif(relfilenode, 0) IS DISTINCT FROM pg_relation_filenode(oid)
            UNION ALL (SELECT relid::oid FROM parts, pg_partition_tree(oid) WHERE oid = root
                       EXCEPT SELECT oid FROM parts)";
    let locked = Table::read(&reader.catalog, &reader.settings.shared.tables).await?;
    let locked: Vec<_> = locked.into_iter().flatten().collect();
    let same_tables = locked.iter().map(|table| table.oid).eq(tables.iter().map(|table| table.oid));
    if same_tables && session.query(&rewritten).await?.is_empty() {
        *tables = locked;
        return Ok(true);
    }
    session.query("ROLLBACK").await?;
    Ok(false)
}

/// Sends all rows of the locked tables, and ends the snapshot's transaction.
pub(super) async fn send(
    reader: &Reader,
    session: &mut Session,
    tables: &[Table],
    load: &OpenLoad,
    outbox: &mut Outbox,
) -> Result<()> {
    let pid = session.pid().await?;
    let mut types = Types::default();
    outbox.begin_load().await?;
    outbox.begin(Transaction::load(outbox.bookmark().segment(load.snapshot)));
    for &slot in &load.slots {
        let table = &tables[slot];
        let layout = Layout::new(reader, &mut types, table, table.columns.clone()).await?;
        layout.install(&mut outbox.buffer, slot)?;
        outbox.begin_table(slot, reader.published.get(slot) == Some(&true)).await?;
        let rows = TableLoad { reader, table, layout, slot }.run(session, pid, outbox).await?;
        reader.note(format!("Loaded {rows} rows of {}.", table.name)).await?;
    }
    session.query("COMMIT").await?;
    outbox.commit().await
}

struct TableLoad<'a> {
    reader: &'a Reader,
    table: &'a Table,
    layout: Layout,
    slot: usize,
}

impl TableLoad<'_> {
    /// Returns how many rows the table has.
    async fn run(&self, session: &mut Session, pid: i32, outbox: &mut Outbox) -> Result<u64> {
        let columns = self.layout.columns.iter().zip(&self.layout.kinds);
        let list: Vec<_> = columns.map(|(column, kind)| kind.select(&column.name)).collect();
        let list = list.join(", ");
        if let Some(mut stripes) = Stripes::open(self.reader, session, self.table, &list).await? {
            let mut rows = 0;
            while let Some(Lane { session, pid }) = stripes.next().await? {
                rows += self.read(session, *pid, outbox).await?;
            }
            return stripes.close().await.map(|()| rows);
        }
        session.start_copy(&self.copy_statement(&list)).await?;
        self.read(session, pid, outbox).await
    }

    fn copy_statement(&self, list: &str) -> String {
        let Self { table, layout, .. } = self;
        // Copying a table is cheaper for the server than copying a query.
        let is_plain = !table.partitioned && layout.kinds.iter().all(Kind::is_read_in_binary);
        let source = match is_plain && !list.is_empty() {
            true => format!("{} ({list})", table.name.sql()),
            false => format!("(SELECT {list} FROM {})", table.target()),
        };
        format!("COPY {source} TO STDOUT (FORMAT binary)")
    }

    /// Takes the rows of a command that the server process `pid` has been given, and counts them.
    ///
    /// A scan of dead rows may be silent for long, and a broken connection is for ever. They are
    /// told apart by asking the server, and then waiting once more for rows that were on their way.
    async fn read(&self, session: &mut Session, pid: i32, outbox: &mut Outbox) -> Result<u64> {
        let mut rows = Rows::new(self.layout.kinds.len());
        let (mut silent, mut suspect) = (Duration::ZERO, false);
        loop {
            let before = rows.count;
            match rows.read(session, QUIET, |row| self.append(&mut outbox.buffer, row)).await {
                Ok(true) => {
                    (silent, suspect) = (Duration::ZERO, false);
                    outbox.spill().await?;
                }
                Ok(false) => return Ok(rows.count),
                Err(failure) if failure.is(&SqlState::CONNECTION_FAILURE) => {
                    let stuck = rows.count == before;
                    silent = if stuck { silent + QUIET } else { QUIET };
                    if stuck && suspect || silent >= PATIENCE {
                        return Err(silence(silent).into());
                    }
                    suspect = is_working(&self.reader.catalog, pid).await != Ok(true);
                }
                Err(failure) => return Err(failure.into()),
            }
        }
    }

    /// Returns whether the buffer is full.
    fn append(&self, buffer: &mut ChangeBuffer<Decoder>, fields: Fields<'_>) -> Result<bool> {
        let mut row = buffer.row(self.slot)?;
        fields.decode(
            |column, value| {
                value.map_or(Ok(()), |bytes| row.new_value(column).append_binary(bytes))
            },
            |bad| self.layout.value_error(self.reader, bad, |key| self.show(fields, key)),
        )?;
        row.end(Op::Insert, fields.size());
        Ok(buffer.open_is_full())
    }

    /// One field of a row, for people.
    fn show(&self, fields: Fields<'_>, column: usize) -> Option<String> {
        let mut decoder = Decoder::new(&self.layout.kinds[column]);
        decoder.append_binary(fields.get(column)?).ok()?;
        array_value_to_string(&decoder.finish(), 0).ok()
    }
}
