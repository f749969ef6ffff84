//! The full load: every table through binary `COPY`, in the snapshot of a new slot.
//!
//! The snapshot shows exactly the transactions that commit before the slot's LSN, so load and
//! stream meet with no gap and no overlap. It dies with the connection, and an interrupted load
//! starts again from another.
//!
//! One thing escapes a snapshot: a table that is rewritten or truncated after it looks empty. So
//! all tables are locked before any is read, and the snapshot is given up if one was quicker.

use arrow::util::display::array_value_to_string;
use tabletide_common::Result;
use tabletide_connector::change::{ChangeBuffer, ColumnBuilder, Op, Transaction};
use tabletide_connector::{SafePoint, SourceEvent};

use super::Reader;
use super::bookmark::Bookmark;
use super::layout::Layout;
use crate::catalog::table::{Table, with_parts};
use crate::failure::unexpected;
use crate::types::{Decoder, Kind, Types};
use crate::wire::{Cursor, Flow, PATIENCE, Session};

/// The signature, no flags and no extension. It comes in one message with the first row.
const HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
/// Stands in place of a row's count of fields.
const TRAILER: u16 = u16::MAX;

/// Locks the tables and returns them as they are now. If the snapshot no longer shows their rows,
/// ends its transaction and returns `None`.
pub(super) async fn lock(
    reader: &Reader,
    session: &mut Session,
    tables: &[Table],
) -> Result<Option<Vec<Table>>> {
    let targets = tables.iter().map(Table::target).collect::<Vec<_>>().join(", ");
    session.query(&format!("LOCK TABLE {targets} IN ACCESS SHARE MODE")).await?;
    // The column is read in the snapshot; the function looks at the present.
    let oids = tables.iter().map(|table| table.oid.to_string()).collect::<Vec<_>>().join(",");
    let rewritten = with_parts(&format!("ARRAY[{oids}]"))
        + " SELECT oid FROM parts JOIN pg_class USING (oid)
            WHERE nullif(relfilenode, 0) IS DISTINCT FROM pg_relation_filenode(oid)";
    let locked = Table::read(&reader.catalog, &reader.settings.tables).await?;
    let locked: Vec<_> = locked.into_iter().flatten().collect();
    let same_tables = locked.iter().map(|table| table.oid).eq(tables.iter().map(|table| table.oid));
    if same_tables && session.query(&rewritten).await?.is_empty() {
        return Ok(Some(locked));
    }
    session.query("ROLLBACK").await?;
    Ok(None)
}

/// Sends all rows of the locked tables, then the safe point, and ends the transaction.
pub(super) async fn send(
    reader: &Reader,
    session: &mut Session,
    tables: &[Table],
    published: &[bool],
    bookmark: &Bookmark,
) -> Result<()> {
    reader.output.send(SourceEvent::LoadStarted).await?;
    let mut types = Types::default();
    let mut buffer = ChangeBuffer::new(tables.len());
    buffer.begin(Transaction::load(bookmark.segment(bookmark.lsn())));
    for (slot, table) in tables.iter().enumerate() {
        let layout = Layout::new(reader, &mut types, table, table.columns.clone()).await?;
        layout.install(&mut buffer, slot)?;
        if published.get(slot) == Some(&true) {
            buffer.row(slot)?.end(Op::Truncate, 0);
        }
        session.start_copy(&copy_statement(table, &layout)).await?;
        let rows = copy(reader, session, &layout, &mut buffer, slot).await?;
        let mut chunks = buffer.take_open()?;
        if chunks.is_empty() {
            chunks.push(buffer.empty_chunk(slot)?);
        }
        reader.output.send(SourceEvent::Partial(chunks)).await?;
        reader.note(format!("Loaded {rows} rows of {}.", table.name)).await?;
    }
    let point = SafePoint { position: bookmark.position(), caught_up: 0, wants_ack: false };
    reader.output.send(SourceEvent::Safe(Vec::new(), point)).await?;
    session.query("COMMIT").await?;
    Ok(())
}

fn copy_statement(table: &Table, layout: &Layout) -> String {
    let columns = layout.columns.iter().zip(&layout.kinds);
    let list =
        columns.map(|(column, kind)| kind.select(&column.name)).collect::<Vec<_>>().join(", ");
    // Copying a table is cheaper for the server than copying a query.
    let is_plain = !table.partitioned && layout.kinds.iter().all(Kind::is_read_in_binary);
    let source = match is_plain && !list.is_empty() {
        true => format!("{} ({list})", table.name.sql()),
        false => format!("(SELECT {list} FROM {})", table.target()),
    };
    format!("COPY {source} TO STDOUT (FORMAT binary)")
}

/// Reads one `COPY` to its end, and returns how many rows it had.
async fn copy(
    reader: &Reader,
    session: &mut Session,
    layout: &Layout,
    buffer: &mut ChangeBuffer<Decoder>,
    slot: usize,
) -> Result<u64> {
    let mut rows = 0;
    loop {
        while let Some(frame) = session.frames.buffered()? {
            let mut fields = match (frame.tag, rows) {
                (b'd', 0) => Cursor(frame.body.strip_prefix(HEADER).unwrap_or(frame.body)),
                (b'd', _) => Cursor(frame.body),
                (b'Z', _) => return Ok(rows),
                _ => continue,
            };
            match fields.u16()? {
                TRAILER => continue,
                count if usize::from(count) == layout.kinds.len() => rows += 1,
                _ => return Err(unexpected("a row with the wrong number of columns")),
            }
            append_row(reader, layout, buffer, slot, fields)?;
            if buffer.open_is_full() {
                reader.output.send(SourceEvent::Partial(buffer.take_open()?)).await?;
            }
        }
        session.frames.fill(Flow::Buffered, PATIENCE).await?;
    }
}

fn append_row(
    reader: &Reader,
    layout: &Layout,
    buffer: &mut ChangeBuffer<Decoder>,
    slot: usize,
    fields: Cursor<'_>,
) -> Result<()> {
    let mut row = buffer.row(slot)?;
    let mut rest = fields;
    for column in 0..layout.kinds.len() {
        if let Some(bytes) = rest.nullable()?
            && let Err(reason) = row.new_value(column).append_binary(bytes)
        {
            return Err(
                layout.value_error(reader, (column, reason), |key| show(layout, fields, key))
            );
        }
    }
    row.end(Op::Insert, fields.0.len());
    Ok(())
}

/// One field of a row, for people.
fn show(layout: &Layout, mut fields: Cursor<'_>, column: usize) -> Option<String> {
    let bytes = std::iter::from_fn(|| fields.nullable().ok()).nth(column)??;
    let mut decoder = Decoder::new(&layout.kinds[column]);
    decoder.append_binary(bytes).ok()?;
    array_value_to_string(&decoder.finish(), 0).ok()
}
