//! Sees who may be blocking a delivery.
//!
//! Only the Performance Schema, which may be off or closed to the user, says who waits for whom.
//! But the blocker's transaction has been open for all of the wait, and few others have.

use std::time::Duration;

use async_trait::async_trait;
use tabletide_connector::sql_destination::{self, Wait};

use crate::endpoint::{Endpoint, Session};
use crate::failure::Failure;

const SUSPECTS: &str = "
    SELECT other.id, other.user, other.host
    FROM information_schema.processlist me
    LEFT JOIN information_schema.innodb_trx mine ON mine.trx_mysql_thread_id = me.id
    JOIN information_schema.innodb_trx theirs
        ON theirs.trx_started <= coalesce(mine.trx_wait_started, now() - INTERVAL me.time SECOND)
    JOIN information_schema.processlist other ON other.id = theirs.trx_mysql_thread_id
    WHERE me.id = ? AND other.id <> me.id
    ORDER BY theirs.trx_tables_locked = 0, theirs.trx_started LIMIT 5";

pub(super) struct Lookout {
    endpoint: Endpoint,
    session: Option<Session>,
    watched: u32,
}

impl Lookout {
    pub(super) fn new(endpoint: Endpoint, watched: u32) -> Self {
        Self { endpoint, session: None, watched }
    }

    async fn suspects(&mut self) -> Result<Vec<(u64, String, String)>, Failure> {
        // Kept only after a whole exchange: this future may be dropped halfway.
        let mut session = match self.session.take() {
            Some(session) => session,
            None => {
                let mut session = self.endpoint.connect().await?;
                // InnoDB gives its times in that zone.
                session.run("SET time_zone = 'SYSTEM'").await?;
                session
            }
        };
        let suspects = session.rows_with(SUSPECTS, (self.watched,)).await;
        self.session = Some(session);
        suspects
    }
}

#[async_trait]
impl sql_destination::Lookout for Lookout {
    const PERIOD: Duration = Duration::from_secs(9);

    async fn blockers(&mut self, _wait: Wait) -> Option<String> {
        let suspects = self.suspects().await.ok()?.into_iter();
        let suspects = suspects.map(|(id, user, host)| format!("connection {id} ({user}@{host})"));
        suspects.reduce(|some, next| format!("{some} or {next}"))
    }
}
