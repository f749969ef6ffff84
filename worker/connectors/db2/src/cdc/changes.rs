//! Turns the CD tables' rows into transactions.
//!
//! Each row stays the change that Capture wrote. A `D` and an `I` that are neighbours may be one
//! update or two statements, and nothing tells which.

use futures::executor::block_on;
use tabletide_common::{Code, Result};
use tabletide_connector::SourceEvent;
use tabletide_connector::change::{Op, Transaction};

use super::Reader;
use super::window::Window;
use crate::control::Pulse;
use crate::sequence::Sequence;

const NO_COMMIT_TIME: &str = "IBMSNAP_UOW lacks some transactions, so their @td.cdc.meta.ts is \
    only the time that Capture had reached when they were read. Leave its pruning to Capture.";

impl Reader<'_> {
    /// Reads all that Capture has written.
    pub(super) fn catch_up(&mut self, pulse: &Pulse) -> Result<()> {
        self.check_log(pulse)?;
        if pulse.bound == self.outbox.bookmark().sequence {
            return Ok(());
        }
        let outcome = self.read_changes(pulse.bound, pulse);
        if outcome.is_err() && self.outbox.buffer.has_complete() {
            block_on(self.outbox.send_safe())?;
        }
        outcome.and_then(|()| self.rows.release())
    }

    /// Moves the position to `bound`, which `pulse` has reached. Leaves the transaction open.
    pub(super) fn read_changes(&mut self, bound: Sequence, pulse: &Pulse) -> Result<()> {
        let lock = format!("LOCK TABLE {} IN SHARE MODE", self.capture.table("IBMSNAP_PRUNE_LOCK"));
        self.rows.execute(&lock, &[])?;
        self.check_prune_point()?;
        self.survey()?;

        let Self { capture, rows, tables, outbox, output, stream_flags, .. } = self;
        let bookmark = outbox.bookmark();
        let followed =
            tables.iter().enumerate().filter(|(_, table)| bookmark.follows(&table.registration.cd));
        let mut window = Window::open(rows, capture, followed.collect(), bookmark.sequence, bound)?;
        let mut warned = false;
        while let Some(commit) = window.next_commit() {
            if commit <= outbox.bookmark().sequence {
                return Err(Code::SourceProtocol.because("Db2 sent changes out of order"));
            }
            let time = window.commit_time(commit)?.map(|local| pulse.in_utc(local));
            if time.is_none() && !std::mem::replace(&mut warned, true) {
                block_on(output.send(SourceEvent::Warning(NO_COMMIT_TIME.to_owned())))?;
            }
            let segment = outbox.bookmark().segment_at(commit);
            let committed_at = time.unwrap_or(pulse.reached_at());
            outbox.begin(Transaction { id: commit.to_string().into(), segment, committed_at });

            while let Some((slot, op, from)) = window.change_of(commit)? {
                let (table, is_update) = (&tables[slot], op == Op::Update);
                if is_update && table.registration.splits_updates {
                    // It was captured before that setting took effect.
                    table.check_old_keys(capture)?;
                }
                let mut row = outbox.buffer.row(slot)?;
                let bytes = table.copy(from, &mut row, is_update, stream_flags)?;
                row.end(op, bytes);
                if outbox.is_full() {
                    block_on(outbox.spill())?;
                }
                window.advance()?;
            }
            let bookmark = outbox.bookmark_mut();
            (bookmark.sequence, bookmark.segment) = (commit, segment);
            block_on(outbox.commit())?;
        }
        outbox.bookmark_mut().sequence = bound;
        Ok(())
    }
}
