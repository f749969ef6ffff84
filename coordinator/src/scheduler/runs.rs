//! Gives ready steps to workers with a free slot, and takes their results to the catalog.
//!
//! Dispatch does not wait for the log. If a crash takes the record back, the run's attempt is
//! unknown to the next term, its report is refused, and the step runs again.

use std::collections::HashMap;

use tabletide_catalog::{Command, RunOutcome, RunSuccess, StepRef, StepView};
use tabletide_common::ids::Attempt;
use tabletide_common::{Code, Result};
use tabletide_proto::stored::Function;
use tabletide_proto::worker::{RunFinished, order};

use super::Scheduler;
use crate::cluster::Worker;
use crate::read::{Consumed, JobDraft, Private, ResolvedJob};

/// A run that holds a slot, until its worker reports it finished or is lost.
pub(super) struct Dispatched {
    pub worker: Worker,
    step: StepRef,
    /// `None` while its inputs are being resolved, before the worker knows of it.
    consumed: Option<Consumed>,
    cancelled: bool,
}

impl Scheduler {
    pub(crate) fn runs_on(&self, worker: &Worker) -> usize {
        self.runs.values().filter(|run| run.worker.name == worker.name).count()
    }

    pub(crate) fn dispatched_runs(&self) -> impl Iterator<Item = Attempt> {
        self.runs.keys().copied()
    }

    pub(super) fn settle_runs(&mut self) -> Vec<JobDraft> {
        for (&attempt, run) in &mut self.runs {
            if run.consumed.is_some() && !run.cancelled && !self.catalog.awaits(run.step, attempt) {
                run.cancelled = true;
                run.worker.send(order::Kind::CancelRun(attempt));
            }
        }
        std::iter::from_fn(|| self.start_next_run()).collect()
    }

    fn start_next_run(&mut self) -> Option<JobDraft> {
        let free_slots = |worker: &Worker| worker.slots.saturating_sub(self.runs_on(worker));
        let mut free = self.takers().filter(|worker| free_slots(worker) > 0).peekable();
        free.peek()?;
        let step = self.catalog.ready_steps().next()?;
        // The worker that ran the plan's first step, or read its batch, has the files at hand.
        let first = self.catalog.plan(step.plan)?.steps.first()?;
        let reader = || Some(&self.readers.get(&first.function)?.worker.name);
        let familiar = first.run.as_ref().map(|run| &run.worker).or_else(reader);
        let is_familiar = |worker: &Worker| familiar == Some(&worker.name);
        let worker = free.max_by_key(|worker| (is_familiar(worker), free_slots(worker)))?.clone();

        self.execute(Command::StartRun { step, worker: worker.name.clone() }, "").ok()?;
        let view: StepView<'_> = self.catalog.step(step)?;
        let attempt = view.step.run.as_ref()?.attempt;
        let private = self.decrypt(view.function);
        let draft = JobDraft::new(step.plan, attempt, &view, private);
        self.runs.insert(attempt, Dispatched { worker, step, consumed: None, cancelled: false });
        Some(draft)
    }

    fn decrypt(&self, Function { name, definition, .. }: &Function) -> Result<Private> {
        let options = &definition.options;
        let secrets = match &options.secrets {
            Some(secrets) => serde_json::from_str(&self.vault.open(&secrets.sealed)?)
                .map_err(|_| Code::Corrupt.because("a function's secrets are not JSON"))?,
            None => HashMap::new(),
        };
        let requirements = options.requirements.as_ref().map(|file| self.vault.open(&file.sealed));
        let connection = definition.source.as_ref().map(|_| self.open_connection(&name.collection));
        Ok(Private {
            secrets,
            requirements: requirements.transpose()?,
            connection: connection.transpose()?,
        })
    }

    /// Sends a run to its worker, unless it has become pointless while its inputs were resolved.
    pub(crate) fn dispatch(&mut self, attempt: Attempt, job: Result<ResolvedJob>) {
        let Some(run) = self.runs.get_mut(&attempt) else { return };
        match job {
            Ok(ResolvedJob { mut job, consumed }) if self.catalog.awaits(run.step, attempt) => {
                job.traceparent = self.observer.traceparent(run.step.plan, Some(attempt));
                run.consumed = Some(consumed);
                run.worker.send(order::Kind::Run(job));
            }
            Ok(_) => self.end_run(attempt, |_| Err(Code::Cancelled.because("not sent").into())),
            Err(error) => self.end_run(attempt, |_| Err(error.into())),
        }
    }

    pub(super) fn finish_run(&mut self, finished: RunFinished) {
        let RunFinished { attempt, failure, outputs, attributes, source_memory, parcels } =
            finished;
        self.end_run(attempt, |consumed| match failure {
            Some(failure) => Err(failure),
            None => Ok(RunSuccess {
                outputs: outputs.into_iter().map(|output| output.written).collect(),
                absorbed: consumed.absorbed.clone(),
                attributes,
                cursors: consumed.cursors.clone(),
                backlog: consumed.backlog,
                source_memory,
                parcels,
            }),
        });
    }

    fn end_run(&mut self, attempt: Attempt, outcome: impl FnOnce(&Consumed) -> RunOutcome) {
        let Some(run) = self.runs.remove(&attempt) else { return };
        // Even a report that the catalog refuses frees a slot.
        self.unsettled = true;
        let consumed = run.consumed.unwrap_or_default();
        let outcome = outcome(&consumed);
        self.submit(Command::FinishRun { step: run.step, attempt, reads: consumed.reads, outcome });
    }
}
