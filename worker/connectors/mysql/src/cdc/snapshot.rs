//! A view of some tables, and the place in the log that it stands for.
//!
//! MySQL does not say where a snapshot stands, and a transaction is in the log a moment before it
//! is visible. So one connection stops all commits to the tables, while another takes the snapshot
//! and the first reads where the log ends. Every change to them is then in both, or in neither.
//!
//! No lock suits every case, so they are tried in turn, each for a moment:
//!
//! - `LOCK TABLES … READ` yields to writers, so steady writing keeps it out.
//! - `FLUSH TABLES WITH READ LOCK` needs no gap between transactions and deadlocks with none. But
//!   behind a long statement it would hold up that table's users until the statement ends, even
//!   after giving up. It is left out while one can be seen.
//! - `LOCK TABLES … WRITE` goes ahead of writers, but waits for readers too.

use std::time::Duration;

use tabletide_common::{Code, Result};

use super::prerequisites::missing;
use super::server::{log_status, only};
use super::table::{LOAD_COMMENT, Table};
use super::{Reader, within};
use crate::binlog::place::Place;
use crate::endpoint::Session;
use crate::failure::Failure;

/// How long writers may have to wait for one attempt.
const LOCK_WAIT: Duration = Duration::from_secs(1);
const PAUSE: Duration = Duration::from_millis(500);
const ROUNDS: usize = 20;
/// The table has been rebuilt since the snapshot, which therefore cannot read it.
const TABLE_CHANGED: u16 = 1412;

#[derive(Clone, Copy, PartialEq)]
enum Lock {
    Read,
    Global,
    Write,
}

pub(super) struct Snapshot {
    /// Its transaction has the tables open, so none is altered until it ends.
    pub(super) session: Session,
    pub(super) place: Place,
}

impl Snapshot {
    pub(super) async fn take(reader: &Reader, slots: &[usize]) -> Result<Self> {
        let tables: Vec<_> = slots.iter().map(|slot| &reader.tables[*slot]).collect();
        let (mut locker, mut session) = (reader.connect().await?, reader.connect().await?);
        let wait = format!("SET lock_wait_timeout = {}", LOCK_WAIT.as_secs());
        reader.patiently(async { locker.run(&wait).await.and(session.run(&wait).await) }).await?;
        // Tables are locked one by one, which can deadlock with a writer that uses two of them.
        let locks = match tables.len() {
            1 => [Lock::Read, Lock::Global, Lock::Write],
            _ => [Lock::Global, Lock::Read, Lock::Write],
        };
        let patience = reader.endpoint.read_timeout + 4 * LOCK_WAIT;
        for round in 0..ROUNDS {
            for lock in locks {
                let attempt = attempt(&mut locker, &mut session, lock, &tables);
                if let Some(place) = within(patience, attempt).await? {
                    return Ok(Self { session, place });
                }
            }
            if round == 0 {
                reader.note("Waiting for a moment in which to lock the tables.".to_owned()).await?;
            }
            tokio::time::sleep(PAUSE).await;
        }
        Err(Code::SourceUnavailable.because("the tables could not be locked for a full load").fix(
            "End the long transactions that use them; information_schema.innodb_trx lists those. \
             With the FLUSH_TABLES privilege a load need not wait for idle ones.",
        ))
    }
}

async fn attempt(
    locker: &mut Session,
    session: &mut Session,
    lock: Lock,
    tables: &[&Table],
) -> Result<Option<Place>> {
    if !acquire(locker, lock, tables).await? {
        return Ok(None);
    }
    session.run("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY").await?;
    let place = log_status(locker).await?.end;
    locker.run("UNLOCK TABLES").await?;
    for table in tables {
        match session.run(&format!("SELECT 1 FROM {} LIMIT 1", table.sql())).await {
            Err(failure) if failure.is(TABLE_CHANGED) || is_busy(&failure) => {
                session.run("ROLLBACK").await?;
                return Ok(None);
            }
            Err(failure) if failure.is(Failure::NO_SUCH_TABLE) => return Err(missing(table)),
            opened => opened?,
        }
    }
    Ok(Some(place))
}

async fn acquire(locker: &mut Session, lock: Lock, tables: &[&Table]) -> Result<bool> {
    let each = |mode| tables.iter().map(|t| format!("{} {mode}", t.sql())).collect::<Vec<_>>();
    let statement = match lock {
        Lock::Read => format!("LOCK TABLES {}", each("READ").join(", ")),
        Lock::Write => format!("LOCK TABLES {}", each("WRITE").join(", ")),
        Lock::Global if has_long_statement(locker).await? => return Ok(false),
        Lock::Global => "FLUSH LOCAL TABLES WITH READ LOCK".to_owned(),
    };
    match locker.run(&statement).await {
        // A read-only server refuses a write lock.
        Err(failure) if is_busy(&failure) || failure.is_denied() || failure.is(1290) => Ok(false),
        locked => Ok(locked.map(|()| true)?),
    }
}

async fn has_long_statement(session: &mut Session) -> Result<bool> {
    let query = format!(
        "SELECT count(*) > 0 FROM information_schema.processlist WHERE id <> connection_id() \
         AND command IN ('Query', 'Execute') AND info IS NOT NULL \
         AND (time > 1 OR info LIKE '%{LOAD_COMMENT}%')"
    );
    only(session.rows(&query).await?)
}

fn is_busy(failure: &Failure) -> bool {
    failure.is(Failure::LOCK_WAIT_TIMEOUT) || failure.is(Failure::DEADLOCK)
}
