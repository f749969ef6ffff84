//! The rows of all CD tables between two commits, merged into the order of the log.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use tabletide_common::{Code, Result, Timestamp};
use tabletide_connector::change::Op;

use crate::control::Capture;
use crate::odbc::{Cell, Fetch, Row, Rows, Session};
use crate::sequence::Sequence;
use crate::table::Table;

/// Shared between the tables.
const BUFFER_BYTES: usize = 4 << 20;
const WITHIN: &str = "IBMSNAP_COMMITSEQ > ? AND IBMSNAP_COMMITSEQ <= ?";

#[derive(Default)]
pub(super) struct Window<'a> {
    feeds: Vec<Feed<'a>>,
    /// The current row of each feed that has one, earliest first: commit, intent, and the feed.
    heads: BinaryHeap<Reverse<(Sequence, Sequence, usize)>>,
    /// `IBMSNAP_UOW`, if there are changes.
    commits: Option<Rows<'a>>,
}

/// One CD table's rows.
struct Feed<'a> {
    slot: usize,
    rows: Rows<'a>,
    /// Where commit, intent and operation follow the table's own columns.
    meta: usize,
}

impl<'a> Window<'a> {
    /// `tables` come with their slots.
    pub(super) fn open(
        session: &'a Session<'_>,
        capture: &Capture<'_>,
        tables: Vec<(usize, &Table)>,
        after: Sequence,
        up_to: Sequence,
    ) -> Result<Self> {
        let range = [Cell::Bytes(after.bytes()), Cell::Bytes(up_to.bytes())];
        let buffer_bytes = BUFFER_BYTES / (tables.len() + 1);
        let mut window = Self::default();
        for (slot, table) in tables {
            let (list, mut columns) = table.select(true);
            let meta = columns.len();
            columns.extend([Fetch::SEQUENCE, Fetch::SEQUENCE, Fetch::Text(1)]);
            let sql = format!(
                "SELECT {list}, IBMSNAP_COMMITSEQ, IBMSNAP_INTENTSEQ, IBMSNAP_OPERATION FROM {} \
                 WHERE {WITHIN} ORDER BY IBMSNAP_COMMITSEQ, IBMSNAP_INTENTSEQ FOR READ ONLY",
                table.registration.cd.sql()
            );
            let rows = session.scan(&sql, &range, &columns, buffer_bytes)?;
            window.feeds.push(Feed { slot, rows, meta });
            window.queue(window.feeds.len() - 1)?;
        }
        if !window.heads.is_empty() {
            let sql = format!(
                "SELECT IBMSNAP_COMMITSEQ, IBMSNAP_LOGMARKER FROM {} \
                 WHERE {WITHIN} ORDER BY IBMSNAP_COMMITSEQ FOR READ ONLY",
                capture.table("IBMSNAP_UOW")
            );
            let columns = [Fetch::SEQUENCE, Fetch::PRINTED];
            window.commits = Some(session.scan(&sql, &range, &columns, buffer_bytes)?);
        }
        Ok(window)
    }

    pub(super) fn next_commit(&self) -> Option<Sequence> {
        self.heads.peek().map(|Reverse((commit, ..))| *commit)
    }

    /// By Db2's clock. Ask in the order of the commits.
    pub(super) fn commit_time(&mut self, commit: Sequence) -> Result<Option<Timestamp>> {
        let Some(commits) = &mut self.commits else { return Ok(None) };
        while let Some(row) = commits.current() {
            match row.required_sequence(0)? {
                earlier if earlier < commit => commits.advance()?,
                same if same == commit => return row.local_time(1),
                _ => break,
            }
        }
        Ok(None)
    }

    /// The current change with its slot, unless it belongs to a later commit.
    pub(super) fn change_of(&self, commit: Sequence) -> Result<Option<(usize, Op, Row<'_>)>> {
        let head = self.heads.peek().filter(|Reverse((next, ..))| *next == commit);
        let Some(feed) = head.map(|Reverse((.., index))| &self.feeds[*index]) else {
            return Ok(None);
        };
        let Some(row) = feed.rows.current() else { return Ok(None) };
        let op = match row.word(feed.meta + 2) {
            "I" => Op::Insert,
            "U" => Op::Update,
            "D" => Op::Delete,
            other => {
                return Err(Code::SourceProtocol
                    .because(format!("the commit {commit} has the unknown operation {other:?}")));
            }
        };
        Ok(Some((feed.slot, op, row)))
    }

    pub(super) fn advance(&mut self) -> Result<()> {
        let Some(Reverse((.., index))) = self.heads.pop() else { return Ok(()) };
        self.feeds[index].rows.advance()?;
        self.queue(index)
    }

    fn queue(&mut self, index: usize) -> Result<()> {
        let Feed { rows, meta, .. } = &self.feeds[index];
        if let Some(row) = rows.current() {
            let (commit, intent) =
                (row.required_sequence(*meta)?, row.required_sequence(meta + 1)?);
            self.heads.push(Reverse((commit, intent, index)));
        }
        Ok(())
    }
}
