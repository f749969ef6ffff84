//! Sees who blocks a delivery, and ends an earlier attempt that does.
//!
//! The server's idle timeout frees what a paused worker holds, unless it paused amid a `COPY`. So
//! each session shows its attempt in its `application_name`, and the successor ends it. That is
//! safe at any moment: the ledger then says whether it had committed.

use std::time::Duration;

use async_trait::async_trait;
use tabletide_common::Result;
use tabletide_common::ids::Attempt;
use tabletide_connector::sql_destination::{self, Wait};

use crate::catalog::{Catalog, get};
use crate::endpoint::Endpoint;

const BLOCKERS: &str = "
    SELECT pid, concat(usename), concat(application_name)
    FROM pg_stat_activity WHERE pid = ANY (pg_blocking_pids($1)) ORDER BY pid";

/// The attempt comes first, as the server cuts a long name short.
pub(super) fn signed(endpoint: &Endpoint, attempt: Attempt) -> Endpoint {
    let mut signed = endpoint.clone();
    signed.application_name = format!("attempt {attempt} of {}", endpoint.application_name);
    signed
}

fn attempt_of(application_name: &str) -> Option<Attempt> {
    let (attempt, _) = application_name.strip_prefix("attempt ")?.split_once(" of ")?;
    let (term, number) = attempt.split_once('-')?;
    Some(Attempt { term: term.parse().ok()?, number: number.parse().ok()? })
}

pub(super) struct Lookout {
    catalog: Catalog,
    pid: i32,
    attempt: Attempt,
}

impl Lookout {
    pub(super) fn new(endpoint: Endpoint, pid: i32, attempt: Attempt) -> Self {
        Self { catalog: Catalog::new(endpoint.into()), pid, attempt }
    }

    async fn look(&self, wait: Wait) -> Result<Vec<String>> {
        let mut blockers = Vec::new();
        for row in self.catalog.query(BLOCKERS, &[&self.pid]).await? {
            let (pid, user, application): (i32, &str, &str) =
                (get(&row, 0)?, get(&row, 1)?, get(&row, 2)?);
            if wait == Wait::Ledger && attempt_of(application).is_some_and(|it| it < self.attempt) {
                // If the role may not, the wait ends by naming it.
                self.catalog.query("SELECT pg_terminate_backend($1)", &[&pid]).await.ok();
            }
            blockers.push(format!("process {pid} (user {user}, application {application:?})"));
        }
        Ok(blockers)
    }
}

#[async_trait]
impl sql_destination::Lookout for Lookout {
    const PERIOD: Duration = Duration::from_secs(1);

    async fn blockers(&mut self, wait: Wait) -> Option<String> {
        let blockers = self.look(wait).await.ok()?;
        (!blockers.is_empty()).then(|| blockers.join(" and "))
    }
}
