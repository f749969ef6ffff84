//! Decides when rows and positions go to the worker.
//!
//! A safe point costs the worker about the same whatever it carries, so they are spaced out: the
//! first commit after a pause goes at once, and those that follow it closely go together.

use std::collections::VecDeque;
use std::time::Duration;

use tabletide_common::{Result, Timestamp};
use tabletide_connector::change::{ChangeBuffer, Transaction};
use tabletide_connector::{Output, Progress, SafePoint, SourceEvent};
use tokio::time::Instant;

use super::bookmark::Bookmark;
use super::lookout::{Finding, Target};
use crate::lsn::Lsn;
use crate::types::Decoder;

const ROWS_INTERVAL: Duration = Duration::from_millis(15);
const IDLE_INTERVAL: Duration = Duration::from_millis(100);

pub(super) struct Outbox {
    pub(super) buffer: ChangeBuffer<Decoder>,
    output: Output,
    /// The end of the complete transactions, sent or held.
    bookmark: Bookmark,
    progress: Progress,
    targets: VecDeque<Target>,
    wants_ack: bool,
    sent: Sent,
}

/// What the worker has been told.
struct Sent {
    at: Instant,
    lsn: Lsn,
    caught_up: u64,
    progress: Progress,
    /// The last position that it was asked to log soon.
    ack_wanted_at: Option<Lsn>,
    /// Whether it has rows that no safe point covers yet. None may follow until their commit.
    partial: bool,
}

impl Outbox {
    pub(super) fn new(output: Output, bookmark: Bookmark, slots: usize) -> Self {
        Self {
            buffer: ChangeBuffer::new(slots),
            output,
            sent: Sent {
                at: Instant::now(),
                lsn: bookmark.lsn(),
                caught_up: 0,
                progress: Progress::default(),
                ack_wanted_at: None,
                partial: false,
            },
            bookmark,
            progress: Progress::default(),
            targets: VecDeque::new(),
            wants_ack: false,
        }
    }

    pub(super) fn begin(&mut self, xid: u32, commit_lsn: Lsn, committed_at: Timestamp) {
        // A commit may begin exactly where the snapshot was taken, and must sort after the load.
        let after_load = self.bookmark.segment(self.bookmark.snapshot()) + 1;
        let segment = self.bookmark.segment(commit_lsn).max(after_load);
        self.buffer.begin(Transaction { id: xid.to_string().into(), segment, committed_at });
        self.progress.behind_since = Some(committed_at);
    }

    pub(super) async fn commit(&mut self, end_lsn: Lsn) -> Result<()> {
        self.buffer.commit();
        self.bookmark.advance(end_lsn);
        if std::mem::take(&mut self.sent.partial) || self.buffer.complete_is_full() {
            self.send_safe().await?;
        }
        Ok(())
    }

    pub(super) fn keepalive(&mut self, lsn: Lsn, wants_reply: bool) {
        if self.buffer.in_transaction() {
            return;
        }
        self.bookmark.advance(lsn);
        self.progress.behind_since = None;
        // A server that is shutting down asks again and again until all is acknowledged.
        self.wants_ack |= wants_reply && self.sent.ack_wanted_at != Some(self.bookmark.lsn());
    }

    pub(super) fn take_in(&mut self, finding: Finding) {
        match finding {
            Finding::Target(target) => self.targets.push_back(target),
            Finding::Shapes(shapes) => self.bookmark.shapes = shapes,
        }
    }

    /// When [`Self::send_safe`] should next be called, if nothing more arrives.
    pub(super) fn due(&self) -> Option<Instant> {
        let lsn = self.bookmark.lsn();
        let wait = if self.sent.partial {
            return None;
        } else if self.wants_ack || self.targets.front().is_some_and(|target| target.lsn <= lsn) {
            Duration::ZERO
        } else if self.buffer.has_complete() {
            ROWS_INTERVAL
        } else if lsn > self.sent.lsn || self.progress != self.sent.progress {
            IDLE_INTERVAL
        } else {
            return None;
        };
        Some(self.sent.at + wait)
    }

    /// Sends the complete transactions and their position.
    pub(super) async fn send_safe(&mut self) -> Result<()> {
        let lsn = self.bookmark.lsn();
        while let Some(target) = self.targets.pop_front_if(|target| target.lsn <= lsn) {
            self.sent.caught_up = target.request;
        }
        let wants_ack = std::mem::take(&mut self.wants_ack);
        if wants_ack {
            self.sent.ack_wanted_at = Some(lsn);
        }
        let position = self.bookmark.position();
        let point = SafePoint { position, caught_up: self.sent.caught_up, wants_ack };
        self.output.send(SourceEvent::Safe(self.buffer.take_complete()?, point)).await?;
        (self.sent.at, self.sent.lsn) = (Instant::now(), lsn);
        self.send_progress().await
    }

    /// Sends what has been read of a transaction that is too large to hold.
    pub(super) async fn send_partial(&mut self) -> Result<()> {
        if self.due().is_some() {
            self.send_safe().await?;
        }
        self.sent.partial = true;
        self.output.send(SourceEvent::Partial(self.buffer.take_open()?)).await
    }

    async fn send_progress(&mut self) -> Result<()> {
        if self.progress != self.sent.progress {
            self.sent.progress = self.progress;
            self.output.send(SourceEvent::Progress(self.progress)).await?;
        }
        Ok(())
    }
}
