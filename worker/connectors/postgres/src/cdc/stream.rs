//! Turns the messages of the replication stream, and the lookout's findings, into rows and
//! positions.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures::future::OptionFuture;
use tabletide_common::{Code, Result, Timestamp};
use tabletide_connector::change::Transaction;
use tokio::sync::{Notify, mpsc};
use tokio::time::{Instant, sleep_until};
use tokio_postgres::types::Oid;

use super::changes::Changes;
use super::load::OpenLoad;
use super::lookout::{Look, Milestone};
use super::pgoutput::Message;
use super::{Outbox, Reader, partitions};
use crate::failure::Failure;
use crate::lsn::Lsn;
use crate::wire::{Flow, Frame, Frames, notice_field, silence};

/// Less unread log than this is no lag. The flushed log may end in the middle of a record, where no
/// stream gets until more is written.
const NEGLIGIBLE_BYTES: u64 = 1 << 20;

pub(super) struct Stream<'a> {
    pub(super) outbox: Outbox,
    reader: &'a Reader,
    changes: Changes<'a>,
    load: Option<OpenLoad>,
    /// Makes the status task answer the server.
    requested: Arc<Notify>,
    /// Of the open transaction, or the last.
    xid: u32,
    commit_lsn: Lsn,
    milestones: VecDeque<Milestone>,
    /// Where the log ended at the last look, and when that was.
    log_end: (Lsn, Timestamp),
    /// The last position that the worker was asked to log soon.
    ack_wanted_at: Option<Lsn>,
}

impl<'a> Stream<'a> {
    pub(super) fn new(
        reader: &'a Reader,
        outbox: Outbox,
        mut changes: Changes<'a>,
        load: Option<OpenLoad>,
        requested: Arc<Notify>,
    ) -> Self {
        changes.mute(load.as_ref().map_or(&[], |load| &load.slots));
        Self {
            outbox,
            reader,
            changes,
            load,
            requested,
            xid: 0,
            commit_lsn: Lsn::default(),
            milestones: VecDeque::new(),
            log_end: Default::default(),
            ack_wanted_at: None,
        }
    }

    pub(super) async fn read(
        &mut self,
        mut frames: Frames,
        mut looks: mpsc::Receiver<Result<Look>>,
        patience: Duration,
    ) -> Result<Infallible, Failure> {
        // Counted across turns of the loop, and only while waiting for the socket.
        let mut silent = Duration::ZERO;
        loop {
            while let Some(frame) = frames.buffered()? {
                self.check_notice(&frame)?;
                match frame.tag {
                    b'd' => self.handle(Message::parse(frame.body)?, frame.body.len()).await?,
                    b'c' | b'C' => {
                        let cause = "Postgres ended the stream, as it does when it shuts down";
                        return Err(Code::SourceUnavailable.because(cause).into());
                    }
                    _ => {}
                }
            }
            self.pass_milestones().await?;
            self.send_if_due().await?;
            if silent > patience {
                return Err(silence(patience));
            }
            let began = Instant::now();
            tokio::select! {
                Some(look) = looks.recv() => self.take_in(look?),
                filled = frames.fill(Flow::Unbuffered, patience) => {
                    filled?;
                    silent = Duration::ZERO;
                    continue;
                }
                Some(()) = OptionFuture::from(self.outbox.due().map(sleep_until)) => {}
            }
            silent += began.elapsed();
        }
    }

    /// Postgres 18 only warns that it passes over changes, where others fail.
    pub(super) fn check_notice(&self, frame: &Frame<'_>) -> Result<()> {
        if frame.tag == b'N' && notice_field(frame.body, b'R') == "LoadPublications" {
            let (what, why) = (notice_field(frame.body, b'M'), notice_field(frame.body, b'D'));
            return Err(self.reader.lost(format!("Postgres says: {what} ({why})")));
        }
        Ok(())
    }

    pub(super) async fn send_if_due(&mut self) -> Result<()> {
        if self.outbox.due().is_some_and(|due| due <= Instant::now()) {
            self.outbox.send_safe().await?;
        }
        Ok(())
    }

    pub(super) async fn handle(&mut self, message: Message<'_>, bytes: usize) -> Result<()> {
        match message {
            Message::Keepalive { lsn, wants_reply } => self.keepalive(lsn, wants_reply).await?,
            Message::Begin { commit_lsn, committed_at, xid } => {
                if self.load.is_some() {
                    self.end_load_before(commit_lsn).await?;
                }
                let segment = self.outbox.bookmark().commit_segment(commit_lsn);
                self.outbox.begin(Transaction {
                    id: xid.to_string().into(),
                    segment,
                    committed_at,
                });
                (self.xid, self.commit_lsn) = (xid, commit_lsn);
            }
            Message::Commit { end_lsn } => {
                self.outbox.bookmark_mut().advance(end_lsn);
                self.outbox.commit().await?;
            }
            Message::Relation(relation) => {
                self.changes.describe(relation, self.xid, &mut self.outbox.buffer).await?;
            }
            Message::Change(oid, change) => {
                self.changes.append(oid, change, bytes, &mut self.outbox.buffer)?;
            }
            Message::Truncate(oids) => self.truncate(&oids).await?,
            Message::Remark => {}
        }
        if self.outbox.is_full() {
            self.outbox.spill().await?;
        }
        Ok(())
    }

    async fn keepalive(&mut self, lsn: Lsn, wants_reply: bool) -> Result<()> {
        if wants_reply {
            self.requested.notify_one();
        }
        if self.outbox.buffer.in_transaction() {
            return Ok(());
        }
        if lsn > self.outbox.bookmark().lsn() {
            self.outbox.bookmark_mut().advance(lsn);
        }
        let lsn = self.outbox.bookmark().lsn();
        self.end_load_before(lsn).await?;
        // The server also sends keepalives in the middle of a backlog.
        match self.log_end {
            (end, seen_at) if end.0.saturating_sub(lsn.0) > NEGLIGIBLE_BYTES => {
                self.outbox.behind(seen_at);
            }
            _ => self.outbox.idle(),
        }
        // A server that is shutting down asks again and again until all is acknowledged.
        if wants_reply && self.ack_wanted_at.replace(lsn) != Some(lsn) {
            self.outbox.want_ack();
        }
        Ok(())
    }

    /// `lsn` is a place before which every commit has been read.
    async fn end_load_before(&mut self, lsn: Lsn) -> Result<()> {
        if let Some(load) = self.load.take_if(|load| load.snapshot <= lsn) {
            self.changes.mute(&[]);
            load.end(&mut self.outbox).await?;
        }
        Ok(())
    }

    async fn truncate(&mut self, oids: &[Oid]) -> Result<()> {
        // An earlier look must be judged by the truncation that came before it.
        self.pass_milestones().await?;
        for oid in oids {
            if let Some(family) = self.outbox.bookmark_mut().families.get_mut(oid) {
                family.truncated_by = self.xid;
            }
        }
        self.changes.truncate(oids, &mut self.outbox.buffer)
    }

    fn take_in(&mut self, Look { at, shapes, retained_bytes, milestone }: Look) {
        if shapes != self.outbox.bookmark().shapes {
            self.outbox.bookmark_mut().shapes = shapes;
        }
        if let Some(bytes) = retained_bytes {
            self.outbox.set_retained(bytes);
        }
        self.log_end = (milestone.lsn, at);
        let repeats = |last: &Milestone| {
            last.request == milestone.request && last.partitions == milestone.partitions
        };
        if !self.milestones.back().is_some_and(repeats) {
            self.milestones.push_back(milestone);
        }
    }

    /// Warnings go first, so that whoever waits for the stream has them too.
    async fn pass_milestones(&mut self) -> Result<()> {
        let lsn = self.outbox.bookmark().lsn().max(self.commit_lsn);
        while let Some(milestone) = self.milestones.pop_front_if(|milestone| milestone.lsn <= lsn) {
            let bookmark = self.outbox.bookmark();
            let families = partitions::judge(self.reader, bookmark, &milestone.partitions).await?;
            if families != bookmark.families {
                self.outbox.bookmark_mut().families = families;
            }
            self.outbox.caught_up(milestone.request);
        }
        Ok(())
    }
}
