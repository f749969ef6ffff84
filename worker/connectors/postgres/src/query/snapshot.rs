//! Makes sure that the snapshot shows the rows of the tables that are read.
//!
//! A table that is truncated or rewritten after a snapshot was taken looks empty in it. A job that
//! truncates and refills a table would cause just that: we take the snapshot, wait for the job's
//! lock, and see neither the old rows nor the new. So every query is planned, which locks its
//! tables, before any is read, and the snapshot is given up if a table was quicker. A table that
//! only a function reads is locked later, so the same test is made again at the end.

use tabletide_common::{Code, Error, Result};

use super::client::Client;

pub(super) const BEGIN: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";
const ATTEMPTS: u32 = 5;

/// A relation that we have locked, and whose file is not the one that the snapshot knows. The
/// catalog is read in the snapshot; the function looks at the present.
const REWRITTEN: &str = "
    SELECT relation::pg_catalog.regclass
    FROM pg_catalog.pg_locks LEFT JOIN pg_catalog.pg_class ON pg_class.oid = relation
    WHERE locktype = 'relation' AND pid = pg_catalog.pg_backend_pid()
      AND (relkind IS NULL OR relkind IN ('r', 'm') AND relfilenode <> 0
                              AND relfilenode <> pg_catalog.pg_relation_filenode(relation))
    LIMIT 1";

/// Whether the snapshot can be used, once the queries have been opened.
pub(super) async fn keep_or_roll_back(client: &mut Client, attempt: u32) -> Result<bool> {
    match rewritten(client).await? {
        None => Ok(true),
        Some(table) if attempt >= ATTEMPTS => Err(overtaken(&table)),
        Some(_) => Ok(client.run("ROLLBACK").await.map(|_| false)?),
    }
}

pub(super) async fn end(client: &mut Client) -> Result<()> {
    match rewritten(client).await? {
        None => Ok(client.run("COMMIT").await.map(drop)?),
        Some(table) => Err(overtaken(&table)),
    }
}

async fn rewritten(client: &mut Client) -> Result<Option<String>> {
    Ok(client.run(REWRITTEN).await?.into_iter().flatten().next())
}

fn overtaken(table: &str) -> Error {
    Code::SourceUnavailable
        .because(format!("{table} was truncated or rewritten while the queries ran"))
        .fix("Run the function again.")
}
