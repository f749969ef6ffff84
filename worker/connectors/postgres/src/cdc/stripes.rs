//! Lets several server processes produce a large table, since one is what limits a load.
//!
//! The table is cut into stripes of pages, which connections in the load's snapshot take in turn.
//! They are read in order: while one is, the next gathers in its connection's socket. So rows come
//! as from one `COPY`, and take no more memory.

use futures::future::try_join_all;
use postgres_protocol::escape::escape_literal;
use tabletide_common::{Code, Context, Result};
use tokio::time::{Duration, Instant};

use super::Reader;
use crate::catalog::table::Table;
use crate::failure::Failure;
use crate::wire::Session;

const OLDEST_WITH_RANGE_SCANS: i32 = 14;
const LANES: usize = 2;
/// Usually a megabyte, which a socket can hold.
const STRIPE_PAGES: u64 = 128;
/// Below this, connecting costs more than it saves.
const LEAST_PAGES: u64 = 32 * STRIPE_PAGES;
/// Stripes that each lane is asked for ahead, so that a distant server never waits for a request.
const AHEAD: usize = 8;
/// So that no proxy takes the load's own connection for idle.
const PING_EVERY: Duration = Duration::from_secs(10);
const STATEMENT: &str = "stripe";

pub(super) struct Stripes<'a> {
    /// Holds the snapshot, and the locks of all tables.
    owner: &'a mut Session,
    pinged_at: Instant,
    lanes: Vec<Lane>,
    count: u64,
    asked: u64,
    given: u64,
}

pub(super) struct Lane {
    pub(super) session: Session,
    pub(super) pid: i32,
}

impl<'a> Stripes<'a> {
    /// `None` if the table is to be read over `owner` alone. `columns` is the list to select.
    pub(super) async fn open(
        reader: &Reader,
        owner: &'a mut Session,
        table: &Table,
        columns: &str,
    ) -> Result<Option<Self>> {
        let pages = pages_in_reach(owner, table).await?;
        if pages < LEAST_PAGES || reader.server.major_version < OLDEST_WITH_RANGE_SCANS {
            return Ok(None);
        }
        let [snapshot] = owner.query_row("SELECT pg_export_snapshot()").await?;
        let lanes = (0..LANES).map(|_| Lane::open(reader, &snapshot, table, columns));
        match try_join_all(lanes).await {
            Ok(lanes) => {
                let count = pages.div_ceil(STRIPE_PAGES);
                Ok(Some(Self {
                    owner,
                    pinged_at: Instant::now(),
                    lanes,
                    count,
                    asked: 0,
                    given: 0,
                }))
            }
            Err(Failure { error, .. }) => {
                let note = format!("Loading {} over one connection: {}", table.name, error.cause);
                reader.note(note).await.map(|()| None)
            }
        }
    }

    /// The lane on which the next stripe arrives. All of that must be read before the next call.
    pub(super) async fn next(&mut self) -> Result<Option<&mut Lane>> {
        if self.pinged_at.elapsed() > PING_EVERY {
            self.owner.query("SELECT").await?;
            self.pinged_at = Instant::now();
        }
        while self.asked < self.count.min(self.given + (LANES * AHEAD) as u64) {
            let bounds = [0, 1].map(|end| format!("({},0)", (self.asked + end) * STRIPE_PAGES));
            self.lane_of(self.asked).session.request(STATEMENT, &bounds).await?;
            self.asked += 1;
        }
        let stripe = self.given;
        self.given += 1;
        Ok((stripe < self.count).then(|| self.lane_of(stripe)))
    }

    fn lane_of(&mut self, stripe: u64) -> &mut Lane {
        &mut self.lanes[stripe as usize % LANES]
    }

    pub(super) async fn close(self) -> Result<()> {
        for mut lane in self.lanes {
            lane.session.query("COMMIT").await?;
        }
        Ok(())
    }
}

impl Lane {
    async fn open(
        reader: &Reader,
        snapshot: &str,
        table: &Table,
        columns: &str,
    ) -> Result<Self, Failure> {
        let (snapshot, table) = (escape_literal(snapshot), table.target());
        let mut session = Session::connect_beside(&reader.endpoint).await?;
        // Without NOWAIT, it could queue behind an ALTER TABLE that waits for the owner.
        let begin = format!(
            "BEGIN READ ONLY ISOLATION LEVEL REPEATABLE READ; SET TRANSACTION SNAPSHOT {snapshot};
             LOCK TABLE {table} IN ACCESS SHARE MODE NOWAIT;
             SET enable_seqscan = off; SET max_parallel_workers_per_gather = 0; SET jit = off"
        );
        session.query(&begin).await?;
        let stripe = format!("SELECT {columns} FROM {table} WHERE ctid >= $1 AND ctid < $2");
        session.prepare(STATEMENT, &stripe, &[]).await?;
        Ok(Self { pid: session.pid().await?, session })
    }
}

/// Zero unless another connection may scan a range of the table's pages. Pages that are added
/// later hold nothing that the snapshot shows.
async fn pages_in_reach(owner: &mut Session, table: &Table) -> Result<u64> {
    let query = format!(
        "SELECT coalesce(sum(pg_relation_size(c.oid)), 0)::bigint / current_setting('block_size')::int
         FROM pg_class c JOIN pg_am ON pg_am.oid = relam
         WHERE c.oid = {} AND amname = 'heap' AND current_setting('enable_tidscan')::bool
           AND has_function_privilege('pg_export_snapshot()', 'EXECUTE')",
        table.oid
    );
    let [pages] = owner.query_row(&query).await?;
    pages.parse().context(Code::SourceProtocol, "the size of a table")
}
