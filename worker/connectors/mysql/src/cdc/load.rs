//! The full load: every row that a snapshot shows.

use mysql_async::prelude::Queryable;
use tabletide_common::Result;
use tabletide_connector::change::{Op, Transaction};

use super::changes::Changes;
use super::layout::Layout;
use super::prerequisites::missing;
use super::snapshot::Snapshot;
use super::{Outbox, Reader};
use crate::endpoint::Session;
use crate::failure::Failure;
use crate::types::{MALFORMED, size_of_row};

/// Ends the load that `outbox` has begun. Its bookmark is at the snapshot's place.
pub(super) async fn send(
    reader: &Reader,
    Snapshot { mut session, place }: Snapshot,
    slots: &[usize],
    published: &[bool],
    changes: &mut Changes<'_>,
    outbox: &mut Outbox,
) -> Result<()> {
    outbox.begin(Transaction::load(outbox.bookmark().segment(&place)));
    for &slot in slots {
        let table = &reader.tables[slot];
        let headings = reader.patiently(table.headings(&mut session, &reader.server)).await?;
        let layout = changes.lay_out(slot, headings.ok_or_else(|| missing(table))?, outbox)?;
        outbox.begin_table(slot, published.get(slot) == Some(&true)).await?;
        let rows = copy(reader, &mut session, layout, outbox).await?;
        reader.note(format!("Loaded {rows} rows of {table}.")).await?;
    }
    outbox.commit().await?;
    changes.report_zero_dates().await?;
    outbox.end_load().await
}

/// Returns how many rows the table had.
async fn copy(
    reader: &Reader,
    session: &mut Session,
    layout: &mut Layout,
    outbox: &mut Outbox,
) -> Result<u64> {
    let select = reader.tables[layout.slot].select(layout.headings.iter().map(|h| &h.name));
    let started = async { session.exec_iter(select, ()).await.map_err(Failure::from) };
    let mut result = reader.patiently(started).await?;
    let mut count = 0;
    while let Some(values) =
        reader.patiently(async { result.next().await.map_err(Failure::from) }).await?
    {
        let mut row = outbox.buffer.row(layout.slot)?;
        for column in 0..layout.headings.len() {
            let decoder = row.new_value(column);
            let appended = values.as_ref(column).map_or(Err(MALFORMED), |v| decoder.append(v));
            appended.or_else(|why| layout.forgive(column, why, decoder)).map_err(|why| {
                layout.value_error(reader, column, why, |key, out| {
                    out.append(values.as_ref(key)?).ok()
                })
            })?;
        }
        row.end(Op::Insert, size_of_row(&values));
        count += 1;
        if outbox.is_full() {
            outbox.spill().await?;
        }
    }
    Ok(count)
}
