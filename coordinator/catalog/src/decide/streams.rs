//! Streams: who may read, and what has been read.
//!
//! A reader's reports carry its epoch, and every stop, update and reset moves the stream to a new
//! one. So a report that was in flight, or comes from a worker that was given up for lost, is
//! refused here, in the same decision that would have logged it. Its rows are not lost: the next
//! reader starts from the logged position, which moves only together with the rows before it.

use tabletide_common::ids::{BatchId, Epoch};
use tabletide_common::{Code, Name, Result};
use tabletide_proto::stored::stream_event::Change;
use tabletide_proto::stored::{
    BadMessage, Failure, Nothing, ReaderStarted, RowsStaged, Stream, function_event,
};
use tabletide_proto::worker::BatchReady;

use super::Decision;

/// Keeps a source that warns without end from growing the catalog. The stream's log has them all.
const MAX_SOURCE_WARNINGS: usize = 100;

impl<'a> Decision<'a> {
    pub(super) fn set_stream_enabled(&mut self, name: &Name, enabled: bool) -> Result<()> {
        let stream = self.catalog.stream(name)?;
        if stream.enabled != enabled {
            self.change_stream(name, Change::Enabled(enabled));
        }
        // Stopping a reader that is backing off ends its wait.
        if !enabled || stream.worker.is_none() {
            self.stop_reader(name);
        }
        if enabled {
            self.release(stream);
            if stream.finished {
                self.change_stream(name, Change::Finished(false));
            }
            if !self.catalog.function(name)?.enabled {
                self.change_function(name, function_event::Change::Enabled(true));
            }
        }
        Ok(())
    }

    pub(super) fn start_reader(&mut self, name: &Name, worker: String) -> Result<()> {
        if !self.catalog.wants_reader(self.catalog.stream(name)?) {
            return Err(Code::Conflict.because(format!("{name} is disabled")));
        }
        let epoch = Epoch(self.next_id());
        self.change_stream(name, Change::Started(ReaderStarted { epoch, worker }));
        Ok(())
    }

    /// The scheduler starts another if the stream is enabled.
    pub(super) fn stop_reader(&mut self, name: &Name) {
        let epoch = Epoch(self.next_id());
        self.change_stream(name, Change::Stopped(epoch));
    }

    pub(super) fn stage_rows(
        &mut self,
        name: &Name,
        epoch: Epoch,
        ready: BatchReady,
    ) -> Result<()> {
        let stream = self.stream_in_epoch(name, epoch)?;
        let BatchReady { sequence, rows, position, closes, is_load, is_last, .. } = ready;
        if sequence <= stream.sequence {
            return Ok(());
        }
        if sequence > stream.sequence + 1 {
            let cause = format!("report {sequence} follows report {}", stream.sequence);
            return self.fail_reader(name, epoch, Code::Internal.because(cause).into());
        }
        let closes = closes.then(|| BatchId(self.next_id()));
        self.change_stream(
            name,
            Change::Staged(RowsStaged { sequence, rows, position, closes, is_load }),
        );
        if is_last {
            self.change_stream(name, Change::Finished(true));
            self.stop_reader(name);
        }
        Ok(())
    }

    pub(super) fn close_open_batch(&mut self, stream: &Stream) {
        if let Some(position) = stream.position.clone().filter(|_| !stream.open.is_empty()) {
            let (sequence, closes) = (stream.sequence, Some(BatchId(self.next_id())));
            let staged = RowsStaged { sequence, position, closes, ..RowsStaged::default() };
            self.change_stream(&stream.name, Change::Staged(staged));
        }
    }

    pub(super) fn warn(&mut self, name: &Name, epoch: Epoch, warning: String) -> Result<()> {
        let warnings = &self.stream_in_epoch(name, epoch)?.warnings;
        if warnings.len() < MAX_SOURCE_WARNINGS && !warnings.contains(&warning) {
            self.change_stream(name, Change::Warned(warning));
        }
        Ok(())
    }

    pub(super) fn fail_reader(
        &mut self,
        name: &Name,
        epoch: Epoch,
        failure: Failure,
    ) -> Result<()> {
        let stream = self.stream_in_epoch(name, epoch)?;
        // The rows before it would wait for ever, and a reset would drop them.
        if is_dead_end(&failure) {
            self.close_open_batch(stream);
        }
        self.back_off(stream, failure);
        Ok(())
    }

    pub(super) fn back_off(&mut self, stream: &Stream, failure: Failure) {
        let setback = self.setback(stream.reader_setback.as_ref(), failure, None);
        self.stop_reader(&stream.name);
        self.change_stream(&stream.name, Change::ReaderFailed(setback));
    }

    /// Lets the blocking batch, if there is one, be tried again now.
    pub(super) fn release(&mut self, stream: &Stream) {
        if stream.batch_setback.as_ref().is_some_and(|setback| setback.retry_at.is_some()) {
            self.change_stream(&stream.name, Change::Released(Nothing {}));
        }
    }

    pub(super) fn meet_bad_message(
        &mut self,
        name: &Name,
        epoch: Epoch,
        message: BadMessage,
    ) -> Result<()> {
        if self.stream_in_epoch(name, epoch)?.bad_message.as_ref() != Some(&message) {
            self.change_stream(name, Change::BadMessageMet(message));
        }
        Ok(())
    }

    pub(super) fn skip(&mut self, name: &Name) -> Result<()> {
        let stream = self.catalog.stream(name)?;
        let Some(BadMessage { what, .. }) = &stream.bad_message else {
            return self.skip_batch(stream);
        };
        self.stop_reader(name);
        self.change_stream(name, Change::BadMessageSkipped(Nothing {}));
        let warning = format!("{what} was skipped, so the outputs lack it");
        self.change_stream(name, Change::Warned(warning));
        Ok(())
    }

    fn skip_batch(&mut self, stream: &Stream) -> Result<()> {
        let name = &stream.name;
        let batch = stream.waiting.first().filter(|_| stream.batch_setback.is_some());
        let batch = batch.ok_or_else(|| {
            Code::Conflict
                .because(format!("{name} is not blocked, so there is nothing to skip"))
                .fix("Only a bad message, or a batch whose plan failed or was cancelled, can be skipped.")
        })?;
        if batch.is_load {
            return Err(Code::Conflict
                .because(format!("{name} is blocked by its full load, which cannot be skipped"))
                .fix(
                    "Fix the function and run `tdk fn update`, or add --reset-stage to load again.",
                ));
        }
        let rows: u64 = batch.rows.iter().map(|rows| rows.rows.rows()).sum();
        let warning = format!(
            "a batch of {rows} row(s) that ended at {} was skipped, so the outputs lack them; \
             `tdk fn update {} --reset-stage` starts as new",
            batch.position,
            name.flags()
        );
        self.change_stream(name, Change::Skipped(Nothing {}));
        self.change_stream(name, Change::Warned(warning));
        Ok(())
    }

    fn stream_in_epoch(&self, name: &Name, epoch: Epoch) -> Result<&'a Stream> {
        let stream = self.catalog.streams.get(name);
        stream
            .filter(|stream| stream.epoch == epoch && stream.worker.is_some())
            .ok_or_else(|| Code::Stale.because(format!("epoch {epoch} of {name} has ended")))
    }
}

/// Whether later readers will fail in the same place until someone steps in.
fn is_dead_end(failure: &Failure) -> bool {
    matches!(
        Code::from_text(&failure.code),
        Code::Value
            | Code::BadMessage
            | Code::Schema
            | Code::LostPosition
            | Code::SourceSetup
            | Code::SourceProtocol
    )
}
