//! Reads the start of a large backlog through SQL, which is much quicker than streaming it.
//!
//! A stream sends each change in a write of its own, and that, not decoding, is most of the
//! server's work. `pg_logical_slot_peek_binary_changes` gives the same messages in bulk, and
//! consumes nothing: the slot still moves only when a logged position is acknowledged.
//!
//! The server gathers the whole answer, in a temporary file, before it sends any. So there is one
//! call, over a bounded stretch of the log, and if the server refuses it nothing has been read.

use postgres_protocol::escape::{escape_identifier, escape_literal};
use tabletide_common::Result;

use super::Reader;
use super::continuity::check_slot;
use super::holder::wait_for_slot;
use super::pgoutput::Message;
use super::stream::Stream;
use crate::catalog::get_lsn;
use crate::catalog::slot::Slot;
use crate::copy::Rows;
use crate::failure::{Failure, unexpected};
use crate::lsn::Lsn;
use crate::wire::{Cursor, Flow, PATIENCE, Session};

/// Of the log. Less is streamed in about a second.
const LEAST_BYTES: u64 = 32 << 20;
const MOST_BYTES: u64 = 512 << 20;

/// Where to read up to, if there is enough after `position`.
pub(super) async fn extent(reader: &Reader, position: Lsn, logged: Lsn) -> Result<Option<Lsn>> {
    let Reader { catalog, settings, .. } = reader;
    let query =
        "SELECT CASE WHEN NOT pg_is_in_recovery() THEN pg_current_wal_flush_lsn()::text END";
    let end = get_lsn(&catalog.query_row(query, &[]).await?, 0)?.unwrap_or_default();
    if end.0.saturating_sub(position.0) < LEAST_BYTES {
        return Ok(None);
    }
    // The call starts where the slot is, and only a logged position may move that.
    let starts_there = match wait_for_slot(reader).await? {
        Some(slot) if slot.confirmed < position && position == logged => {
            let advance = "SELECT pg_replication_slot_advance($1::text, $2::text::pg_lsn)::text";
            catalog.query(advance, &[&settings.slot, &position.to_string()]).await.is_ok()
        }
        slot => slot.is_some_and(|slot| slot.confirmed == position),
    };
    Ok(starts_there.then_some(Lsn(end.0.min(position.0 + MOST_BYTES))))
}

/// Ends between two transactions, unless it fails.
pub(super) async fn read(
    reader: &Reader,
    mut session: Session,
    stream: &mut Stream<'_>,
    end: Lsn,
) -> Result<(), Failure> {
    let (slot, position) = (&reader.settings.slot, stream.outbox.bookmark().lsn());
    let publication = escape_literal(&escape_identifier(&reader.settings.publication));
    let command = format!(
        "COPY (SELECT data FROM pg_logical_slot_peek_binary_changes({}, '{end}', NULL, \
         'proto_version', '1', 'publication_names', {publication})) TO STDOUT (FORMAT binary)",
        escape_literal(slot)
    );
    let mut rows = Rows::new(1);
    let copy = async {
        session.start_copy(&command).await?;
        loop {
            while let Some(frame) = session.frames.buffered()? {
                stream.check_notice(&frame)?;
                if frame.tag == b'Z' {
                    return Ok(());
                }
                let Some(row) = rows.row_in(frame)? else { continue };
                if rows.count == 1 {
                    // Someone may have moved the slot just before the call.
                    check_slot(
                        reader,
                        Slot::read(&reader.catalog, slot).await?.as_ref(),
                        position,
                    )?;
                }
                let message = row.get(0).ok_or_else(|| unexpected("a change that is null"))?;
                stream.handle(Message::parse_logical(Cursor(message))?, message.len()).await?;
            }
            stream.send_if_due().await?;
            session.frames.fill(Flow::Buffered, PATIENCE).await?;
        }
    };
    let copied: Result<(), Failure> = copy.await;
    let note = match copied {
        // The stream meets the same trouble, if it is real, and knows what to say of it.
        Err(failure) if rows.count == 0 => {
            format!("Streaming the backlog: {}", failure.error.cause)
        }
        copied => copied.map(|()| format!("Read the backlog up to {end} in bulk."))?,
    };
    Ok(reader.note(note).await?)
}
