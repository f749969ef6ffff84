//! Decides when a reader's rows and position go to the coordinator, and when a batch closes.

use std::time::Duration;

use tabletide_common::ids::Epoch;
use tabletide_common::{Name, Result};
use tabletide_connector::{Feedback, Position, SafePoint, SourceEvent};
use tabletide_proto::stored::{self, BadMessage, BatchRules};
use tabletide_proto::worker::stream_report::Kind;
use tabletide_proto::worker::{
    BatchReady, ReaderStatus, StartStream, StreamReport, StreamUpdate, report,
};
use tokio::sync::watch;
use tokio::time::Instant;

use super::policy::{Amount, closes_after};
use super::stage::{Stage, amount_of};
use crate::failpoint;
use crate::log_file::LogFile;
use crate::session::Reports;

/// So that neither a long batch nor a quiet table keeps the source from freeing its log.
const LOG_ROWS_EVERY: Duration = Duration::from_secs(60);
const LOG_POSITION_EVERY: Duration = Duration::from_secs(10);
const STATUS_EVERY: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub(super) struct Reporter {
    pub reports: Reports,
    pub name: Name,
    pub epoch: Epoch,
}

impl Reporter {
    pub(super) fn send(&self, kind: Kind) {
        let report = StreamReport { name: self.name.clone(), epoch: self.epoch, kind: Some(kind) };
        self.reports.send(report::Kind::Stream(report));
    }
}

pub(super) struct Batcher {
    rules: BatchRules,
    stage: Stage,
    feedback: watch::Sender<Feedback>,
    reporter: Reporter,
    log: LogFile,

    /// The last one from the source.
    safe: Option<SafePoint>,
    /// What the catalog has, or is about to have, of the open batch.
    open: Amount,
    opened_at: Instant,
    /// An earlier batch is unfinished.
    busy: bool,
    last: Reported,
    /// `None` until the source is reached.
    status: Option<ReaderStatus>,
    status_sent: Option<(ReaderStatus, Instant)>,
    /// Reported last, when all rows before it have been.
    bad_message: Option<BadMessage>,
    has_ended: bool,
}

/// The last `BatchReady`; before the first, the start.
struct Reported {
    sequence: u64,
    position: Option<Position>,
    caught_up: u64,
    at: Instant,
    had_rows: bool,
    /// No other is sent until it is, so a slow log slows the reports instead of queueing them.
    logged: bool,
}

impl Batcher {
    pub(super) fn new(
        start: &StartStream,
        stage: Stage,
        feedback: watch::Sender<Feedback>,
        reporter: Reporter,
        log: LogFile,
    ) -> Self {
        let (position, now) = (feedback.borrow().logged.clone(), Instant::now());
        Self {
            rules: start.definition.batch,
            stage,
            feedback,
            reporter,
            log,
            safe: None,
            open: Amount { rows: start.open_rows, bytes: start.open_bytes },
            opened_at: now,
            busy: start.update.busy,
            last: Reported {
                sequence: 0,
                position,
                caught_up: 0,
                at: now,
                had_rows: false,
                logged: true,
            },
            status: None,
            status_sent: None,
            bad_message: None,
            has_ended: false,
        }
    }

    pub(super) async fn take(&mut self, event: SourceEvent) -> Result<()> {
        if matches!(&event, SourceEvent::Partial(chunks) | SourceEvent::Safe(chunks, _) | SourceEvent::Last(chunks, _) if !chunks.is_empty())
        {
            failpoint::reach("stream-event").await;
        }
        match event {
            SourceEvent::LoadStarted => self.status.get_or_insert_default().loading = true,
            SourceEvent::Partial(chunks) => self.stage.add_partial(chunks).await?,
            SourceEvent::Safe(chunks, mut safe) => {
                self.stage.add_safe(chunks).await?;
                if let Some(before) = &self.safe {
                    safe.wants_ack |= before.wants_ack;
                    safe.caught_up = safe.caught_up.max(before.caught_up);
                }
                self.safe = Some(safe);
                if self.status.get_or_insert_default().loading {
                    self.report(true).await?;
                }
            }
            SourceEvent::Last(chunks, safe) => {
                self.stage.add_safe(chunks).await?;
                (self.safe, self.has_ended) = (Some(safe), true);
                self.report(self.open.rows + self.stage.rows() > 0).await?;
            }
            SourceEvent::Pass { number, progress } => {
                let status = self.status.get_or_insert_default();
                (status.pass, status.pass_progress) = (Some(number), Some(progress));
            }
            SourceEvent::Progress(progress) => {
                let status = self.status.get_or_insert_default();
                (status.behind_since, status.retained_bytes) =
                    (progress.behind_since, progress.retained_bytes);
            }
            SourceEvent::Warning(warning) => {
                self.log.note(format_args!("warning: {warning}"));
                self.reporter.send(Kind::Warning(warning));
            }
            SourceEvent::Skippable { past, what } => {
                self.bad_message = Some(BadMessage { what, past: to_stored(&past) });
            }
            SourceEvent::Note(note) => self.log.note(note),
        }
        Ok(())
    }

    pub(super) async fn hear(&mut self, update: StreamUpdate) {
        self.busy = update.busy;
        if !self.last.logged && update.sequence >= self.last.sequence {
            if self.last.had_rows {
                failpoint::reach("after-batch-logged").await;
            }
            self.last.logged = true;
            self.feedback.send_modify(|feedback| feedback.logged.clone_from(&self.last.position));
        }
        self.feedback.send_if_modified(|feedback| {
            let rises = update.catch_up > feedback.catch_up;
            feedback.catch_up = feedback.catch_up.max(update.catch_up);
            rises
        });
    }

    /// Does what is due, and returns when something next will be.
    pub(super) async fn act(&mut self) -> Result<Option<Instant>> {
        let now = Instant::now();
        let is_due = |at: Option<Instant>| at.is_some_and(|at| at <= now);
        if is_due(self.stage.spill_at()) {
            self.stage.spill().await?;
        }
        if is_due(self.close_at()) {
            self.report(true).await?;
        } else if is_due(self.log_at()) {
            self.report(false).await?;
        }
        if let Some(status) = &mut self.status {
            status.unlogged_rows = self.stage.rows();
        }
        if let Some(status) = self.status.filter(|_| is_due(self.status_at())) {
            self.status_sent = Some((status, now));
            self.reporter.send(Kind::Status(status));
        }
        Ok([self.stage.spill_at(), self.close_at(), self.log_at(), self.status_at()]
            .into_iter()
            .flatten()
            .min())
    }

    /// The safe point that could be reported now.
    fn reportable(&self) -> Option<&SafePoint> {
        let loading = self.status.is_some_and(|status| status.loading);
        self.safe.as_ref().filter(|_| self.last.logged && !loading)
    }

    fn close_at(&self) -> Option<Instant> {
        let awaited = self.reportable()?.caught_up > self.last.caught_up;
        let waiting = self.open + self.stage.safe_amount();
        if awaited && waiting.rows > 0 {
            return Some(self.opened_at);
        }
        self.opened_at.checked_add(closes_after(&self.rules, waiting, self.busy)?)
    }

    /// When to log parts and position without closing the batch.
    fn log_at(&self) -> Option<Instant> {
        let safe = self.reportable()?;
        let moved = self.last.position.as_ref() != Some(&safe.position);
        let after = if self.last.position.is_none()
            || safe.caught_up > self.last.caught_up
            || (moved && safe.wants_ack)
        {
            Duration::ZERO
        } else if self.stage.safe_amount().rows > 0 {
            LOG_ROWS_EVERY
        } else if moved || self.last.sequence == 0 {
            // Once even on a silent source: having lasted this long clears earlier failures.
            LOG_POSITION_EVERY
        } else {
            return None;
        };
        Some(self.last.at + after)
    }

    fn status_at(&self) -> Option<Instant> {
        match (self.status?, self.status_sent) {
            (status, Some((sent, at))) => (status != sent).then(|| at + STATUS_EVERY),
            (_, None) => Some(self.opened_at),
        }
    }

    async fn report(&mut self, closes: bool) -> Result<()> {
        let Some(safe) = &mut self.safe else { return Ok(()) };
        // Taken before the upload, so that its time does not stretch the next batch.
        let at = Instant::now();
        let rows = self.stage.take_safe().await?;
        let is_load =
            self.status.as_mut().is_some_and(|status| std::mem::take(&mut status.loading));
        let (position, caught_up) = (safe.position.clone(), safe.caught_up);
        safe.wants_ack = false;

        self.open = self.open + amount_of(&rows);
        if closes {
            let batch = std::mem::take(&mut self.open);
            self.opened_at = at;
            // Ten lines a second would bury all else, and rewrite the log without end.
            if is_load || !self.rules.low_latency {
                let kind = if is_load { "full load" } else { "batch" };
                self.log.note(format_args!(
                    "{kind} of {} row(s) ends at {}",
                    batch.rows, position.text
                ));
            }
        }
        let (sequence, had_rows) = (self.last.sequence + 1, !rows.is_empty());
        if had_rows {
            failpoint::reach("before-batch-ready").await;
        }
        self.reporter.send(Kind::Ready(BatchReady {
            sequence,
            rows,
            position: to_stored(&position),
            closes,
            is_load,
            caught_up,
            is_last: self.has_ended,
        }));
        self.last =
            Reported { sequence, position: Some(position), caught_up, at, had_rows, logged: false };
        Ok(())
    }

    /// Logs the whole transactions that were read before the source failed.
    pub(super) async fn salvage(&mut self) -> Result<()> {
        if self.status.is_some_and(|status| status.loading) {
            return Ok(());
        }
        let moved = self.safe.as_ref().map(|safe| &safe.position) != self.last.position.as_ref();
        if self.stage.safe_amount().rows > 0 || (moved && self.last.position.is_none()) {
            self.report(false).await?;
        }
        if let Some(message) = self.bad_message.take() {
            self.reporter.send(Kind::BadMessage(message));
        }
        Ok(())
    }
}

fn to_stored(position: &Position) -> stored::Position {
    stored::Position { encoded: position.encoded.clone().into(), text: position.text.clone() }
}
