//! The server's settings, and how far its log has come.

use std::time::Duration;

use tabletide_common::{Code, Result};
use tokio_postgres::error::SqlState;

use super::{Catalog, get, get_lsn};
use crate::lsn::Lsn;

const OLDEST_VERSION: i32 = 13;
const OLDEST_DECODING_STANDBY: i32 = 16;

/// An expression for the end of the log that a stream can read.
pub(super) const READABLE_END: &str = "
    CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_flush_lsn() END";

pub(crate) struct Server {
    pub(crate) major_version: i32,
    wal_level: String,
    is_standby: bool,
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
                   has_database_privilege(current_database(), 'CREATE'), pg_is_in_recovery()";
        let row = catalog.query_row(query, &[]).await?;
        Ok(Self {
            major_version: get(&row, 0)?,
            wal_level: get(&row, 1)?,
            sender_timeout: millis(get(&row, 2)?),
            has_free_slot: get(&row, 3)?,
            may_create: get(&row, 4)?,
            is_standby: get(&row, 5)?,
        })
    }

    pub(crate) fn check_version(&self) -> Result<()> {
        if self.is_standby && self.major_version < OLDEST_DECODING_STANDBY {
            return Err(Code::SourceSetup
                .because(format!("the server is a standby of Postgres {}", self.major_version))
                .fix(format!(
                    "Connect to the primary. A standby streams from version \
                     {OLDEST_DECODING_STANDBY} on."
                )));
        }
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

/// The end of the readable log, and how much of the log the slot keeps.
pub(crate) async fn extent(catalog: &Catalog, slot: &str) -> Result<(Lsn, Option<u64>)> {
    let query = format!(
        "SELECT ({READABLE_END})::text,
                (SELECT restart_lsn::text FROM pg_replication_slots WHERE slot_name = $1::text)"
    );
    let row = catalog.query_row(&query, &[&slot]).await?;
    let end = get_lsn(&row, 0)?.unwrap_or_default();
    Ok((end, get_lsn(&row, 1)?.map(|oldest| end.0.saturating_sub(oldest.0))))
}

/// Whether a server process exists, and waits for something other than its client.
pub(crate) async fn is_working(catalog: &Catalog, pid: i32) -> Result<bool> {
    let query = "
        SELECT FROM pg_stat_activity WHERE pid = $1 AND wait_event_type IS DISTINCT FROM 'Client'";
    Ok(!catalog.query(query, &[&pid]).await?.is_empty())
}

/// Whether other sessions may not see yet what a transaction did. It holds the lock on its own id
/// until they do.
pub(crate) async fn is_unfinished(catalog: &Catalog, xid: u32) -> Result<bool> {
    let query = "
        SELECT FROM pg_locks WHERE transactionid::text::oid = $1 AND mode = 'ExclusiveLock'";
    Ok(!catalog.query(query, &[&xid]).await?.is_empty())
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
