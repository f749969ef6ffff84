//! A worker that follows the protocol, slowly, and never knows whether it has been given up.

use std::collections::{BTreeMap, VecDeque};

use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IteratorRandom;
use tabletide_common::ids::{Attempt, Epoch};
use tabletide_common::{Code, Result, Timestamp};
use tabletide_proto::stored::{Contents, Nothing};
use tabletide_proto::worker::{
    Chore, ChoreFinished, DeliveryJob, DeliveryReport, ReaderStatus, RunFinished, RunJob, chore,
    chore_finished, delivery_report, order, report, stream_report,
};

use super::outside::Outside;
use super::pipeline;
use super::reader::Reader;

/// All that a worker can touch in one step.
pub(super) struct Reach<'a> {
    pub outside: &'a mut Outside,
    pub rng: &'a mut StdRng,
    pub now: Timestamp,
    /// How likely each thing is to fail.
    pub trouble: f64,
}

#[derive(Default)]
pub(super) struct Worker {
    pub instance: u64,
    pub has_joined: bool,
    pub is_frozen: bool,
    /// On their way to the leader.
    pub reports: VecDeque<report::Kind>,
    readers: BTreeMap<Epoch, Reader>,
    runs: BTreeMap<Attempt, RunJob>,
    compactions: BTreeMap<Attempt, Contents>,
    deliveries: BTreeMap<Attempt, (DeliveryJob, Phase)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    ToPrepare,
    Held,
    ToConfirm,
}

impl Worker {
    pub(super) fn reading(&self) -> Vec<Epoch> {
        self.readers.keys().copied().collect()
    }

    /// Jobs end with their session. Readers go on, and repeat what may not have arrived.
    pub(super) fn leave_session(&mut self, outside: &mut Outside) {
        self.runs.clear();
        self.compactions.clear();
        for (attempt, _) in std::mem::take(&mut self.deliveries) {
            outside.destinations.values_mut().for_each(|it| it.discard(attempt));
        }
        self.reports.clear();
    }

    pub(super) fn repeat_reports(&mut self) {
        self.reports.extend(self.readers.values().flat_map(|reader| reader.unheard.clone()));
    }

    pub(super) fn hear(&mut self, order: order::Kind, outside: &mut Outside, now: Timestamp) {
        match order {
            order::Kind::StartStream(start) => {
                let (epoch, reader) = (start.epoch, Reader::new(start, outside, now));
                let status = stream_report::Kind::Status(ReaderStatus::default());
                self.reports.push_back(reader.report(status));
                self.readers.insert(epoch, reader);
            }
            order::Kind::UpdateStream(update) => {
                self.readers.entry(update.epoch).and_modify(|it| it.hear(update, outside));
            }
            order::Kind::StopStream(epoch) => drop(self.readers.remove(&epoch)),
            order::Kind::Run(job) => drop(self.runs.insert(job.attempt, job)),
            order::Kind::Chore(Chore { id, kind: Some(chore::Kind::Compact(contents)) }) => {
                self.compactions.insert(id, contents);
            }
            order::Kind::Prepare(job) => {
                self.deliveries.insert(job.attempt, (job, Phase::ToPrepare));
            }
            order::Kind::Confirm(attempt) => {
                self.deliveries.entry(attempt).and_modify(|(_, phase)| *phase = Phase::ToConfirm);
            }
            order::Kind::Discard(attempt) => {
                self.deliveries.remove(&attempt);
                outside.destinations.values_mut().for_each(|it| it.discard(attempt));
            }
            // A cancelled run may well finish first, which is the harder case.
            _ => {}
        }
    }

    pub(super) fn work(&mut self, mut reach: Reach<'_>) {
        let report = match reach.rng.random_range(0..3) {
            0 => self.readers.values_mut().choose(reach.rng).and_then(|it| it.read(&mut reach)),
            1 => self.compact(&mut reach).or_else(|| self.finish_run(reach)),
            _ => self.deliver(reach),
        };
        self.reports.extend(report);
    }

    fn finish_run(
        &mut self,
        Reach { outside, rng, trouble, .. }: Reach<'_>,
    ) -> Option<report::Kind> {
        let attempt = *self.runs.keys().choose(rng)?;
        let mut ran = pipeline::run(&self.runs.remove(&attempt)?, outside, rng.random());
        if rng.random_bool(trouble) {
            ran = ran.and(Err(Code::FunctionFailed.because("it raised")));
        }
        Some(report::Kind::RunFinished(ran.unwrap_or_else(|error| RunFinished {
            attempt,
            failure: Some(error.into()),
            ..RunFinished::default()
        })))
    }

    /// It takes long enough for merges to commit meanwhile.
    fn compact(&mut self, Reach { outside, rng, .. }: &mut Reach<'_>) -> Option<report::Kind> {
        let due = self.compactions.first_entry().filter(|_| rng.random_bool(0.2))?;
        let (id, contents) = due.remove_entry();
        let result = match outside.mirror.as_ref()?.compact(id, &contents) {
            Ok(compaction) => chore_finished::Result::Compacted(compaction),
            Err(error) => chore_finished::Result::Failed(error.into()),
        };
        Some(report::Kind::ChoreFinished(ChoreFinished { id, result: Some(result) }))
    }

    fn deliver(&mut self, Reach { outside, rng, trouble, .. }: Reach<'_>) -> Option<report::Kind> {
        let due = self.deliveries.values_mut().filter(|(_, phase)| *phase != Phase::Held);
        let (job, phase) = due.choose(rng)?;
        let (attempt, consignment) = (job.attempt, &job.consignments[0]);
        let collection = consignment.shipment.subscriber.collection.clone();
        let destination = outside.destinations.entry(collection).or_default();
        let outcome: Result<_> = if *phase == Phase::ToPrepare {
            let rows = outside.files.read(consignment.shipment.parcels[0].files());
            rows.and_then(|rows| destination.prepare(attempt, job.is_repeat, consignment, rows))
                .map(|()| delivery_report::Kind::Prepared(Nothing {}))
        } else {
            destination.confirm(attempt).and_then(|()| match rng.random_bool(trouble) {
                true => Err(Code::DestinationUnavailable.because("its answer was lost")),
                false => Ok(delivery_report::Kind::Confirmed(Nothing {})),
            })
        };
        *phase = Phase::Held;
        if !matches!(outcome, Ok(delivery_report::Kind::Prepared(_))) {
            self.deliveries.remove(&attempt);
        }
        let kind = outcome.unwrap_or_else(|error| delivery_report::Kind::Failed(error.into()));
        Some(report::Kind::Delivery(DeliveryReport { attempt, kind: Some(kind) }))
    }
}
