//! Takes work back from a worker.
//!
//! A worker's death may be the doing of what it ran. Handing that straight to the next worker would
//! take them all down in turn, so work that loses too many has failed, and waits like any failure.

use std::collections::BTreeSet;

use tabletide_common::Code;
use tabletide_common::ids::Epoch;
use tabletide_proto::stored::{
    Failure, Nothing, Plan, RunEnded, Step, StepStatus, Stream, step_event, stream_event,
};

use super::Decision;
use crate::StepRef;

const MAX_WORKERS_LOST: u32 = 3;

impl Decision<'_> {
    pub(super) fn relieve(&mut self, worker: &str, keeps: &BTreeSet<Epoch>, was_lost: bool) {
        for stream in self.catalog.streams() {
            if stream.worker.as_deref() == Some(worker) && !keeps.contains(&stream.epoch) {
                self.take_back_reader(stream, worker, was_lost);
            }
        }
        for plan in self.catalog.unfinished_plans() {
            self.take_back_runs(plan, worker, was_lost);
        }
    }

    fn take_back_reader(&mut self, stream: &Stream, worker: &str, was_lost: bool) {
        if was_lost {
            self.change_stream(&stream.name, stream_event::Change::WorkerLost(Nothing {}));
        }
        match too_many(stream.workers_lost, worker).filter(|_| was_lost) {
            Some(failure) => self.back_off(stream, failure),
            None => self.stop_reader(&stream.name),
        }
    }

    fn take_back_runs(&mut self, plan: &Plan, worker: &str, was_lost: bool) {
        let is_there = |(_, step): &(usize, &Step)| {
            step.status() == StepStatus::Running
                && step.run.as_ref().is_some_and(|run| run.worker == worker)
        };
        let mut first_failure = None;
        for (index, step) in plan.steps.iter().enumerate().filter(is_there) {
            let change = match too_many(step.workers_lost, worker) {
                _ if !was_lost => step_event::Change::Lost(Nothing {}),
                None => step_event::Change::WorkerLost(Nothing {}),
                Some(failure) => {
                    first_failure.get_or_insert((&step.function, failure.clone()));
                    let failure = Some(failure);
                    step_event::Change::Ended(RunEnded { failure, ..RunEnded::default() })
                }
            };
            self.change_step(StepRef { plan: plan.id, index }, change);
        }
        if let Some((function, failure)) = first_failure {
            self.fail_plan(plan, function, failure);
        }
    }
}

/// The failure, if losing `worker` is one loss too many.
fn too_many(lost_before: u32, worker: &str) -> Option<Failure> {
    let lost = lost_before + 1;
    (lost >= MAX_WORKERS_LOST).then(|| {
        Code::WorkerLost
            .because(format!("it lost its worker {lost} times without progress, last {worker}"))
            .fix("See why the workers ended. If they ran out of memory, give them more.")
            .into()
    })
}
