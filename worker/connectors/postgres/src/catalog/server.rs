//! The server's settings, and how far its log has come.

use std::time::Duration;

use tabletide_common::{Code, Result};
use tokio_postgres::error::SqlState;

use super::{Catalog, get, get_lsn};
use crate::lsn::Lsn;

const OLDEST_VERSION: i32 = 13;

pub(crate) struct Server {
    pub(crate) major_version: i32,
    wal_level: String,
    /// How long the server waits for a sign of life from a stream. Zero is for ever.
    pub(crate) sender_timeout: Duration,
    pub(crate) has_free_slot: bool,
    /// Whether our role may create a publication in this database.
    pub(crate) may_create: bool,
}

impl Server {
    pub(crate) async fn read(catalog: &Catalog) -> Result<Self> {
        let query = "
            SELECT current_setting('server_version_num')::int / 10000, current_setting('wal_level'),
                   (SELECT setting::int FROM pg_settings WHERE name = 'wal_sender_timeout'),
                   (SELECT count(*) FROM pg_replication_slots)
                       < current_setting('max_replication_slots')::int,
                   has_database_privilege(current_database(), 'CREATE')";
        let row = catalog.query_row(query, &[]).await?;
        Ok(Self {
            major_version: get(&row, 0)?,
            wal_level: get(&row, 1)?,
            sender_timeout: millis(get(&row, 2)?),
            has_free_slot: get(&row, 3)?,
            may_create: get(&row, 4)?,
        })
    }

    pub(crate) fn check_version(&self) -> Result<()> {
        if self.major_version >= OLDEST_VERSION {
            return Ok(());
        }
        Err(Code::SourceSetup
            .because(format!("the server is Postgres {}", self.major_version))
            .fix(format!("Streams need Postgres {OLDEST_VERSION} or later.")))
    }

    pub(crate) fn check_wal_level(&self) -> Result<()> {
        if self.wal_level == "logical" {
            return Ok(());
        }
        Err(Code::SourceSetup
            .because(format!("wal_level is {}, and a stream needs logical", self.wal_level))
            .fix("Run: ALTER SYSTEM SET wal_level = logical; and restart Postgres."))
    }
}

/// A place that lies past every commit so far, and that a stream will reach without waiting for
/// anything else to be written.
///
/// A stream sees only the flushed log. The flushed end misses asynchronous commits. The inserted
/// end may not be flushed for many seconds, if it is an open transaction's, and at a page boundary
/// it points past a header that no record follows yet. So unless the two ends agree, this commits
/// an empty message, which flushes everything before it.
pub(crate) async fn present_end(catalog: &Catalog) -> Result<Lsn> {
    let settled = "
        SELECT CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn()
                    ELSE (SELECT flushed FROM pg_current_wal_flush_lsn() flushed
                          WHERE flushed = pg_current_wal_insert_lsn()) END::text";
    if let Some(end) = get_lsn(&catalog.query_row(settled, &[]).await?, 0)? {
        return Ok(end);
    }
    let message = "SELECT pg_logical_emit_message(true, 'tabletide', ''::text)::text";
    let row = match catalog.query_row(message, &[]).await {
        Err(failure) if failure.is(&SqlState::INSUFFICIENT_PRIVILEGE) => {
            // Postgres flushes an asynchronous commit within three of these delays.
            let delay = "SELECT setting::int FROM pg_settings WHERE name = 'wal_writer_delay'";
            tokio::time::sleep(3 * millis(get(&catalog.query_row(delay, &[]).await?, 0)?)).await;
            catalog.query_row("SELECT pg_current_wal_flush_lsn()::text", &[]).await?
        }
        row => row?,
    };
    Ok(get_lsn(&row, 0)?.unwrap_or_default())
}

fn millis(count: i32) -> Duration {
    Duration::from_millis(count.unsigned_abs().into())
}
