//! Keeps one reader running for each enabled stream, and tells it what the catalog holds.
//!
//! All that goes to a reader waits for the log. An epoch must be durable before files are named
//! after it, and a position before the source is told that it may forget what came earlier.

use std::collections::BTreeSet;

use tabletide_catalog::Command;
use tabletide_common::ids::Epoch;
use tabletide_common::{Name, Result, Timestamp};
use tabletide_proto::stored::{Setback, Stream};
use tabletide_proto::worker::{
    ReaderStatus, StartStream, StreamReport, StreamUpdate, order, stream_report,
};

use super::Scheduler;
use super::spread::Spread;
use crate::cluster::Worker;

pub(super) struct Reader {
    pub worker: Worker,
    /// The last update sent, which names the epoch.
    told: StreamUpdate,
    /// `None` until it has reached the source.
    status: Option<ReaderStatus>,
}

/// Counts the times that someone has asked a stream to catch up with its source.
#[derive(Clone, Copy, Default)]
pub(super) struct CatchUp {
    asked: u64,
    reached: u64,
}

impl Scheduler {
    pub(crate) fn reader_status(&self, stream: &Name) -> Option<ReaderStatus> {
        self.readers.get(stream)?.status
    }

    pub(crate) fn readers_on(&self, worker: &Worker) -> usize {
        self.readers.values().filter(|reader| reader.worker.name == worker.name).count()
    }

    /// Asks the reader to close its batch once it has read all that the source holds now.
    /// Returns the ticket for [`Self::has_caught_up`].
    pub(crate) fn ask_to_catch_up(&mut self, stream: &Name) -> u64 {
        self.unsettled = true;
        let catch_up = self.catch_ups.entry(stream.clone()).or_default();
        // A reader may outlive its leader, and remembers the tickets of that one's term.
        catch_up.asked = catch_up.asked.max(self.catalog.term() << 32) + 1;
        catch_up.asked
    }

    pub(crate) fn has_caught_up(&self, stream: &Name, ticket: u64) -> bool {
        self.catch_ups.get(stream).is_some_and(|catch_up| catch_up.reached >= ticket)
    }

    pub(super) fn settle_readers(&mut self, now: Timestamp) {
        self.stop_ended_readers();
        self.make_room();
        let is_over = |setback: &Setback| setback.retry_at.is_some_and(|at| at <= now);
        let (mut to_retry, mut to_start) = (Vec::new(), Vec::new());
        for stream in self.catalog.streams() {
            if stream.batch_setback.as_ref().is_some_and(is_over) {
                to_retry.push(stream.name.clone());
            }
            let backs_off =
                stream.reader_setback.as_ref().and_then(|wait| wait.retry_at) > Some(now);
            if stream.worker.is_none() && !backs_off && self.catalog.wants_reader(stream) {
                to_start.push(stream.name.clone());
            }
        }
        to_retry.into_iter().for_each(|stream| self.submit(Command::RetryBatch(stream)));
        if !to_start.is_empty() {
            let mut spread = self.spread();
            for stream in to_start {
                let Some(worker) = spread.place() else { break };
                self.start_reader(stream, worker);
            }
        }
        self.update_readers();
    }

    /// Takes over the readers that a worker has kept going since its last session, and stops those
    /// whose epoch has ended meanwhile.
    pub(super) fn adopt_readers(&mut self, worker: &Worker, mut reading: BTreeSet<Epoch>) {
        for stream in self.catalog.streams() {
            if stream.worker.as_ref() == Some(&worker.name) && reading.remove(&stream.epoch) {
                let told = update_for(stream, self.catch_ups.get(&stream.name));
                self.journal.then(worker.deferred(order::Kind::UpdateStream(told)));
                let reader = Reader { worker: worker.clone(), told, status: None };
                self.readers.insert(stream.name.clone(), reader);
            }
        }
        for ended in reading {
            self.journal.then(worker.deferred(order::Kind::StopStream(ended)));
        }
    }

    /// Stops the readers of a worker that is draining, and those that another has more room for.
    fn make_room(&mut self) {
        // Until all are back, some look idle that are not.
        let may_shift = self.workers.len() > 1 && self.awaited.deadline().is_none();
        let mut spread = may_shift.then(|| self.spread());
        let must_move = |(_, reader): &(&Name, &Reader)| {
            let worker = &reader.worker.name;
            // A full load would have to start again.
            let is_movable = reader.status.is_some_and(|status| !status.loading);
            self.workers.get(worker).is_some_and(|worker| worker.draining)
                || (is_movable && spread.as_mut().is_some_and(|spread| spread.shift_from(worker)))
        };
        let moving: Vec<_> = self.readers.iter().filter(must_move).map(|it| it.0.clone()).collect();
        if !moving.is_empty() {
            moving.into_iter().for_each(|stream| self.submit(Command::StopReader(stream)));
            self.stop_ended_readers();
        }
    }

    fn spread(&self) -> Spread {
        Spread::new(self.takers(), self.readers.values().map(|reader| &reader.worker))
    }

    fn stop_ended_readers(&mut self) {
        self.readers.retain(|name, reader| {
            let epoch = reader.told.epoch;
            let current = self.catalog.stream(name).is_ok_and(|stream| stream.epoch == epoch);
            if !current {
                self.journal.then(reader.worker.deferred(order::Kind::StopStream(epoch)));
            }
            current
        });
    }

    fn start_reader(&mut self, name: Name, worker: Worker) {
        self.submit(Command::StartReader { stream: name.clone(), worker: worker.name.clone() });
        let Ok(stream) = self.catalog.stream(&name) else { return };
        match self.start_order(stream) {
            Ok(start) => {
                let told = start.update;
                self.journal.then(worker.deferred(order::Kind::StartStream(start)));
                self.readers.insert(name, Reader { worker, told, status: None });
            }
            Err(error) => {
                let epoch = stream.epoch;
                self.submit(Command::FailReader { stream: name, epoch, failure: error.into() });
            }
        }
    }

    fn start_order(&self, stream: &Stream) -> Result<StartStream> {
        let function = self.catalog.function(&stream.name)?;
        let open = || stream.open.iter().map(|open| &open.rows);
        let definition = function.definition.stream.clone().unwrap_or_default();
        let connections = definition.connections(&stream.name).iter();
        let connections = connections.map(|name| Ok((name.clone(), self.open_connection(name)?)));
        Ok(StartStream {
            name: stream.name.clone(),
            function: function.id,
            key: self.key_of(function.id),
            epoch: stream.epoch,
            connections: connections.collect::<Result<_>>()?,
            definition,
            position: stream.position.clone(),
            former_position: stream.former_position.clone(),
            published: stream.published.clone(),
            open_rows: open().map(|rows| rows.rows()).sum(),
            open_bytes: open().map(|rows| rows.bytes()).sum(),
            update: update_for(stream, self.catch_ups.get(&stream.name)),
        })
    }

    fn update_readers(&mut self) {
        for (name, reader) in &mut self.readers {
            let Ok(stream) = self.catalog.stream(name) else { continue };
            let update = update_for(stream, self.catch_ups.get(name));
            if update != reader.told {
                reader.told = update;
                self.journal.then(reader.worker.deferred(order::Kind::UpdateStream(update)));
            }
        }
    }

    pub(super) fn receive_from_reader(&mut self, report: StreamReport) {
        let StreamReport { name: stream, epoch, kind } = report;
        let reader = self.readers.get_mut(&stream).filter(|reader| reader.told.epoch == epoch);
        match kind {
            Some(stream_report::Kind::Ready(ready)) => {
                let reached = ready.caught_up;
                if let Some(status) = reader.and_then(|reader| reader.status.as_mut()) {
                    let rows = ready.rows.iter().map(|rows| rows.rows.rows()).sum();
                    status.unlogged_rows = status.unlogged_rows.saturating_sub(rows);
                    status.loading = false;
                }
                let command = Command::StageRows { stream: stream.clone(), epoch, ready };
                if self.execute(command, "").is_ok()
                    && let Some(catch_up) = self.catch_ups.get_mut(&stream)
                {
                    catch_up.reached = catch_up.reached.max(reached);
                }
            }
            Some(stream_report::Kind::Status(status)) => {
                if let Some(reader) = reader {
                    // From its first, it may be moved.
                    self.unsettled |= reader.status.replace(status).is_none();
                }
            }
            Some(stream_report::Kind::Warning(warning)) => {
                self.submit(Command::Warn { stream, epoch, warning });
            }
            Some(stream_report::Kind::BadMessage(message)) => {
                self.submit(Command::MeetBadMessage { stream, epoch, message });
            }
            Some(stream_report::Kind::Failed(failure)) => {
                tracing::warn!(%stream, code = failure.code, "reader failed: {}", failure.cause);
                self.submit(Command::FailReader { stream, epoch, failure });
            }
            None => {}
        }
    }
}

fn update_for(stream: &Stream, catch_up: Option<&CatchUp>) -> StreamUpdate {
    let pending = catch_up.filter(|catch_up| catch_up.asked > catch_up.reached);
    StreamUpdate {
        epoch: stream.epoch,
        sequence: stream.sequence,
        busy: !stream.waiting.is_empty(),
        catch_up: pending.map_or(0, |catch_up| catch_up.asked),
    }
}
