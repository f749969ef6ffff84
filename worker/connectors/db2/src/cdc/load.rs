//! The full load.
//!
//! Db2 has no snapshot that stands for a place in its log, so the tables are made to stand still.
//! Once all are locked in share mode, every transaction that wrote to one has ended, and no other
//! can until the locks go. A mark that is committed meanwhile lies after the first kind and before
//! the second. So the rows read are exactly those at the mark, however far behind Capture is.
//!
//! Capture's own `SYNCHPOINT` would not do: a row that is committed but not yet captured would be
//! loaded, and then streamed.

use std::time::Duration;

use futures::executor::block_on;
use tabletide_common::{Code, Error, Result};
use tabletide_connector::change::{Op, Transaction};

use super::Reader;
use crate::control::Mark;
use crate::name::TableName;

/// A writer may hold one table and wait for another that we hold. Then we give way, sooner than
/// Db2 looks for deadlocks, since it might end the writer.
const LOCK_SECS: usize = 2;
const LOCK_ATTEMPTS: usize = 20;
/// Lets the writers go on that had queued behind us.
const LOCK_PAUSE: Duration = Duration::from_millis(250);
const BUFFER_BYTES: usize = 4 << 20;

impl Reader<'_> {
    /// Loads the tables in these slots. Any others reach the same place in the same batch.
    pub(super) fn load(&mut self, slots: &[usize], published: &[bool]) -> Result<()> {
        if slots.len() < self.names.len() {
            // So that writers do not wait while a backlog is read.
            self.catch_up(&self.capture.pulse()?)?;
            block_on(self.outbox.send_safe())?;
        }
        self.lock(slots)?;
        block_on(self.outbox.begin_load())?;
        let capture = &self.capture;
        let mark = Mark::send(capture, &self.subscription)?;
        let snapshot = mark.wait(capture, Some(capture.patience()?))?;
        self.read_changes(snapshot, &self.capture.pulse()?)?;

        let segment = self.outbox.bookmark().segment_at(snapshot);
        self.outbox.begin(Transaction::load(segment));
        for &slot in slots {
            block_on(self.outbox.begin_table(slot, published.get(slot) == Some(&true)))?;
            let rows = self.copy_table(slot)?;
            let registration = &self.tables[slot].registration;
            self.outbox.bookmark_mut().follow(registration);
            self.note(format!("Loaded {rows} rows of {}.", registration.source))?;
        }
        self.rows.release()?;
        self.outbox.bookmark_mut().segment = segment;
        block_on(self.outbox.commit())?;
        block_on(self.outbox.end_load())
    }

    fn lock(&self, slots: &[usize]) -> Result<()> {
        let source = |slot: &usize| &self.tables[*slot].registration.source;
        let mut order: Vec<_> = slots.iter().map(source).collect();
        let mut attempts = 1;
        while let Err((index, error)) = self.lock_in_order(&order) {
            let busy = order[index];
            if error.code != Code::Timeout {
                return Err(error.about(format!("cannot lock {busy}")));
            }
            self.rows.release()?;
            if attempts == LOCK_ATTEMPTS {
                return Err(Code::SourceUnavailable
                    .because(format!("cannot lock {busy} for the full load"))
                    .fix(
                        "The stream tries again. End the long transaction that has written to it.",
                    ));
            }
            self.note(format!("Waiting for a transaction that has written to {busy}."))?;
            // Writers seem to take this one first.
            order[..=index].rotate_right(1);
            attempts += 1;
            self.rows.pause(LOCK_PAUSE)?;
        }
        Ok(())
    }

    fn lock_in_order(&self, tables: &[&TableName]) -> Result<(), (usize, Error)> {
        tables.iter().enumerate().try_for_each(|(index, table)| {
            let sql = format!("LOCK TABLE {} IN SHARE MODE", table.sql());
            self.rows.execute_within(LOCK_SECS, &sql, &[]).map_err(|error| (index, error))
        })
    }

    /// Returns how many rows it had.
    fn copy_table(&mut self, slot: usize) -> Result<u64> {
        let table = &self.tables[slot];
        let (list, columns) = table.select(false);
        let sql = format!("SELECT {list} FROM {} FOR READ ONLY", table.registration.source.sql());
        let mut rows = self.rows.scan(&sql, &[], &columns, BUFFER_BYTES)?;
        let mut count = 0;
        while let Some(from) = rows.current() {
            let mut row = self.outbox.buffer.row(slot)?;
            let bytes = table.copy(from, &mut row, false, &self.stream_flags)?;
            row.end(Op::Insert, bytes);
            if self.outbox.is_full() {
                block_on(self.outbox.spill())?;
            }
            count += 1;
            rows.advance()?;
        }
        Ok(count)
    }
}
