//! Decides when rows and positions go to the worker.
//!
//! A safe point costs the worker about the same whatever it carries, so they are spaced out: the
//! first commit after a pause goes at once, and those that follow it closely go together.
//!
//! No safe point may follow rows that it does not cover. So none is sent between the first spill of
//! a large transaction and its commit, or during a load.

use std::mem::take;
use std::time::Duration;

use tabletide_common::{Result, Timestamp};
use tokio::time::Instant;

use super::{ChangeBuffer, ColumnBuilder, Format, Op, Transaction};
use crate::{Chunk, Output, Position, Progress, SafePoint, SourceEvent};

const ROWS_INTERVAL: Duration = Duration::from_millis(15);
const IDLE_INTERVAL: Duration = Duration::from_millis(100);

/// A connector's own form of a position, which is encoded only when it is sent.
pub trait Bookmark {
    fn position(&self) -> Position;

    /// Runs before a safe point that covers new rows, and so before any batch can end there. For a
    /// source whose log does not show every way of losing changes.
    fn verify(&mut self) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }
}

pub struct Outbox<B, M> {
    pub buffer: ChangeBuffer<B>,
    output: Output,
    /// The end of the complete transactions, sent or held.
    bookmark: M,
    progress: Progress,
    caught_up: u64,
    wants_ack: bool,
    loading: bool,
    /// Whether the worker has rows of the open transaction.
    spilled: bool,
    /// Whether it has rows that no safe point covers.
    uncovered: bool,
    /// Whether the bookmark has changed since it was sent.
    moved: bool,
    sent: Sent,
}

/// What the worker has been told.
struct Sent {
    at: Instant,
    caught_up: u64,
    progress: Progress,
}

impl<B: ColumnBuilder, M: Bookmark> Outbox<B, M> {
    pub fn new(output: Output, bookmark: M, slots: usize, format: Format) -> Self {
        Self {
            buffer: ChangeBuffer::new(slots, format),
            output,
            bookmark,
            progress: Progress::default(),
            caught_up: 0,
            wants_ack: false,
            loading: false,
            spilled: false,
            uncovered: false,
            moved: true,
            sent: Sent { at: Instant::now(), caught_up: 0, progress: Progress::default() },
        }
    }

    pub fn bookmark(&self) -> &M {
        &self.bookmark
    }

    /// Move it only just before [`Self::commit`], or between transactions.
    pub fn bookmark_mut(&mut self) -> &mut M {
        self.moved = true;
        &mut self.bookmark
    }

    pub fn begin(&mut self, transaction: Transaction) {
        self.progress.behind_since = Some(transaction.committed_at);
        self.buffer.begin(transaction);
    }

    /// Whether it is time to [`Self::spill`].
    pub fn is_full(&self) -> bool {
        self.buffer.open_is_full()
    }

    /// Sends what has been read of the open transaction, after all that is complete.
    pub async fn spill(&mut self) -> Result<()> {
        if self.loading {
            self.send_complete_as_partial().await?;
        } else if self.due().is_some() {
            self.send_safe().await?;
        }
        self.spilled = true;
        let rows = self.buffer.take_open()?;
        self.send_partial(rows).await
    }

    /// Ends the open transaction. The bookmark must be past it by now.
    pub async fn commit(&mut self) -> Result<()> {
        self.buffer.commit();
        match (take(&mut self.spilled) || self.buffer.complete_is_full(), self.loading) {
            (false, _) => Ok(()),
            (true, true) => self.send_complete_as_partial().await,
            (true, false) => self.send_safe().await,
        }
    }

    /// Says that nothing is left to read.
    pub fn idle(&mut self) {
        self.progress.behind_since = None;
    }

    /// Says that more is left to read, which the source held at that time already.
    pub fn behind(&mut self, since: Timestamp) {
        self.progress.behind_since.get_or_insert(since);
    }

    /// Says how much log the source keeps for this reader's sake.
    pub fn set_retained(&mut self, bytes: u64) {
        self.progress.retained_bytes = Some(bytes);
    }

    /// Says that the bookmark has reached all that the source held at that request to catch up.
    pub fn caught_up(&mut self, request: u64) {
        self.caught_up = self.caught_up.max(request);
    }

    /// Says that the source waits for an acknowledgement of the bookmark.
    pub fn want_ack(&mut self) {
        self.wants_ack = true;
    }

    /// When [`Self::send_safe`] should next be called, if nothing more arrives.
    pub fn due(&self) -> Option<Instant> {
        let wait = if self.spilled || self.loading {
            return None;
        } else if self.wants_ack || self.caught_up > self.sent.caught_up {
            Duration::ZERO
        } else if self.buffer.has_complete() {
            ROWS_INTERVAL
        } else if self.moved || self.progress != self.sent.progress {
            IDLE_INTERVAL
        } else {
            return None;
        };
        Some(self.sent.at + wait)
    }

    /// Sends the complete transactions and their position, unless no safe point may be sent now.
    pub async fn send_safe(&mut self) -> Result<()> {
        if self.spilled || self.loading {
            return Ok(());
        }
        if self.uncovered || self.buffer.has_complete() {
            self.bookmark.verify().await?;
            self.uncovered = false;
        }
        let point = SafePoint {
            position: self.bookmark.position(),
            caught_up: self.caught_up,
            wants_ack: take(&mut self.wants_ack),
        };
        self.output.send(SourceEvent::Safe(self.buffer.take_complete()?, point)).await?;
        (self.sent.at, self.sent.caught_up, self.moved) = (Instant::now(), self.caught_up, false);
        self.send_progress().await
    }

    /// All that follows is one batch, until [`Self::end_load`]: the rows of the snapshot, as a
    /// [`Transaction::load`], and any transactions that other tables need to reach that snapshot.
    pub async fn begin_load(&mut self) -> Result<()> {
        self.loading = true;
        self.output.send(SourceEvent::LoadStarted).await
    }

    /// Comes between a table's columns and its loaded rows. `published` is the slot's entry in
    /// [`crate::ReadRequest::published`].
    pub async fn begin_table(&mut self, slot: usize, published: bool) -> Result<()> {
        self.spill().await?;
        // A table without rows still gives a frame.
        let empty = self.buffer.empty_chunk(slot)?;
        self.send_partial(vec![empty]).await?;
        if published {
            self.buffer.row(slot)?.end(Op::Truncate, 0);
        }
        Ok(())
    }

    /// Comes between transactions, once the bookmark has reached the snapshot.
    pub async fn end_load(&mut self) -> Result<()> {
        self.send_complete_as_partial().await?;
        self.loading = false;
        self.send_safe().await
    }

    async fn send_complete_as_partial(&mut self) -> Result<()> {
        let rows = self.buffer.take_complete()?;
        self.send_partial(rows).await
    }

    async fn send_partial(&mut self, rows: Vec<Chunk>) -> Result<()> {
        if !rows.is_empty() {
            self.uncovered = true;
            self.output.send(SourceEvent::Partial(rows)).await?;
        }
        self.send_progress().await
    }

    async fn send_progress(&mut self) -> Result<()> {
        if self.progress != self.sent.progress {
            self.sent.progress = self.progress;
            self.output.send(SourceEvent::Progress(self.progress)).await?;
        }
        Ok(())
    }
}
