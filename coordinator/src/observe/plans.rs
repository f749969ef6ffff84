//! Follows plans and their runs from start to end.
//!
//! The catalog cannot say how they ended: by the time a record has been applied, a lost run is
//! gone from it, and a failed plan may be queued again.

use std::collections::BTreeMap;

use tabletide_catalog::Catalog;
use tabletide_common::ids::{Attempt, BatchId, PlanId};
use tabletide_common::{Code, Name, Timestamp};
use tabletide_proto::stored::plan_event::Change;
use tabletide_proto::stored::{
    Plan, PlanEvent, PlanStatus, Run, StepEvent, StepStatus, TriggerKind, delivery_event,
    step_event,
};
use tabletide_telemetry::trace::Trace;

use super::{Delivered, Fact, Observer, code_of};

/// A plan from being queued to its end. A recovery or a retry is another try.
pub(super) struct Try {
    pub plan: PlanId,
    pub function: Name,
    pub trigger: TriggerKind,
    pub batch: Option<BatchId>,
    pub start: Start,
    /// Each step's function.
    steps: Vec<Name>,
    /// By step.
    running: BTreeMap<usize, Running>,
}

#[derive(Clone, Copy)]
pub(super) struct Start {
    pub queued_at: Timestamp,
    pub pinned_at: Option<Timestamp>,
}

pub(super) struct Running {
    pub attempt: Attempt,
    pub worker: String,
    pub started_at: Timestamp,
}

pub(super) struct EndedTry {
    pub what: Try,
    pub trace: Option<Trace>,
    pub ending: Ending,
    pub at: Timestamp,
}

pub(super) struct EndedRun {
    pub what: Running,
    pub plan: PlanId,
    pub function: Name,
    /// That of its plan's try.
    pub within: Start,
    pub trace: Option<Trace>,
    pub ending: Ending,
    pub at: Timestamp,
}

#[derive(Clone, Copy)]
pub(super) enum Ending {
    Committed,
    Succeeded,
    Failed(Code),
    Cancelled,
    /// A plan's definitions changed while it ran.
    Restarted,
    /// A run's worker is gone.
    Lost,
}

impl Ending {
    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::Committed => "committed",
            Self::Succeeded => "succeeded",
            Self::Failed(_) => "failed",
            Self::Cancelled => "cancelled",
            Self::Restarted => "restarted",
            Self::Lost => "lost",
        }
    }

    pub(super) fn failure(self) -> Option<Code> {
        match self {
            Self::Failed(code) => Some(code),
            Self::Lost => Some(Code::Unavailable),
            Self::Committed | Self::Succeeded | Self::Cancelled | Self::Restarted => None,
        }
    }
}

impl Observer {
    /// Takes over what the last term left unfinished.
    pub(super) fn inherit_tries(&mut self, catalog: &Catalog, now: Timestamp) {
        for plan in catalog.unfinished_plans() {
            // The catalog does not keep when a plan was queued again.
            let start = match plan.pinned_at {
                None => Start { queued_at: plan.created_at, pinned_at: None },
                Some(_) if plan.status() == PlanStatus::Queued => {
                    Start { queued_at: now, pinned_at: None }
                }
                Some(pinned_at) => Start { queued_at: pinned_at, pinned_at: Some(pinned_at) },
            };
            let steps = plan.steps.iter().enumerate();
            let running = steps
                .filter(|(_, step)| step.status() == StepStatus::Running)
                .filter_map(|(index, step)| Some((index, step.run.as_ref()?.into())));
            self.tries.insert(plan.id, Try { running: running.collect(), ..Try::new(plan, start) });
        }
    }

    pub(super) fn begin_try(&mut self, plan: &Plan, at: Timestamp) {
        self.tries.insert(plan.id, Try::new(plan, Start { queued_at: at, pinned_at: None }));
    }

    pub(super) fn follow_plan(
        &mut self,
        catalog: &Catalog,
        PlanEvent { id, change }: &PlanEvent,
        at: Timestamp,
        facts: &mut Vec<Fact>,
    ) {
        let (Some(plan), Some(change)) = (catalog.plan(*id), change) else { return };
        match change {
            Change::Queued(_) => {
                // One that was waiting anyway goes on waiting, for other steps.
                let waiting = self.tries.get(id).filter(|it| it.start.pinned_at.is_none());
                let queued_at = waiting.map(|it| it.start.queued_at);
                if queued_at.is_none() {
                    self.end_try(*id, Ending::Restarted, at, facts);
                }
                self.begin_try(plan, queued_at.unwrap_or(at));
            }
            Change::Started(_) => {
                if let Some(current) = self.tries.get_mut(id) {
                    current.start.pinned_at = Some(at);
                }
            }
            Change::Step(event) => facts.extend(self.follow_step(*id, event, at)),
            Change::Failed(why) => self.end_try(*id, Ending::Failed(code_of(why)), at, facts),
            Change::Cancelled(_) => self.end_try(*id, Ending::Cancelled, at, facts),
            Change::Delivery(event) => {
                facts.extend(event.change.as_ref().and_then(delivered).map(Fact::DeliveryTried));
            }
            Change::Committed(_) | Change::Packed(_) => {}
        }
        // A plan ends with its commit or, if it has deliveries, with the last of those.
        if matches!(change, Change::Committed(_) | Change::Delivery(_))
            && plan.status() == PlanStatus::Committed
        {
            self.end_try(*id, Ending::Committed, at, facts);
        }
    }

    fn follow_step(&mut self, plan: PlanId, event: &StepEvent, at: Timestamp) -> Option<Fact> {
        let (trace, step) = (self.trace(plan), event.index as usize);
        let current = self.tries.get_mut(&plan)?;
        let ending = match event.change.as_ref()? {
            step_event::Change::Started(run) => {
                current.running.insert(step, run.into());
                return None;
            }
            step_event::Change::Ended(ended) => {
                ended.failure.as_ref().map_or(Ending::Succeeded, |it| Ending::Failed(code_of(it)))
            }
            step_event::Change::Lost(_) | step_event::Change::WorkerLost(_) => Ending::Lost,
            step_event::Change::Reused(_) | step_event::Change::Skipped(_) => return None,
        };
        current.end_run(step, trace, ending, at)
    }

    fn end_try(&mut self, plan: PlanId, ending: Ending, at: Timestamp, facts: &mut Vec<Fact>) {
        let Some(mut what) = self.tries.remove(&plan) else { return };
        let trace = self.trace(plan);
        let steps = 0..what.steps.len();
        facts.extend(steps.filter_map(|step| what.end_run(step, trace, Ending::Cancelled, at)));
        facts.push(Fact::TryEnded(EndedTry { what, trace, ending, at }));
    }
}

impl Try {
    fn new(plan: &Plan, start: Start) -> Self {
        Self {
            plan: plan.id,
            function: plan.trigger.function.clone(),
            trigger: plan.trigger.kind(),
            batch: plan.trigger.batch,
            start,
            steps: plan.steps.iter().map(|step| step.function.clone()).collect(),
            running: BTreeMap::new(),
        }
    }

    fn end_run(
        &mut self,
        step: usize,
        trace: Option<Trace>,
        ending: Ending,
        at: Timestamp,
    ) -> Option<Fact> {
        let what = self.running.remove(&step)?;
        let (plan, function, within) = (self.plan, self.steps.get(step)?.clone(), self.start);
        Some(Fact::RunEnded(EndedRun { what, plan, function, within, trace, ending, at }))
    }
}

impl From<&Run> for Running {
    fn from(run: &Run) -> Self {
        Self { attempt: run.attempt, worker: run.worker.clone(), started_at: run.started_at }
    }
}

impl EndedTry {
    pub(super) fn log(&self) {
        let Try { plan, function, batch, .. } = &self.what;
        let stream = batch.map(|_| tracing::field::display(function));
        let trace_id = || self.trace.map(Trace::id);
        match self.ending {
            Ending::Failed(code) => tracing::warn!(
                %plan, %function, stream, code = code.as_str(), trace_id = trace_id(), "plan failed"
            ),
            // A stream ends many a second.
            other => tracing::debug!(
                %plan, %function, stream, trace_id = trace_id(), "plan {}", other.as_str()
            ),
        }
    }
}

fn delivered(change: &delivery_event::Change) -> Option<Delivered> {
    use delivery_event::Change::{Abandoned, Confirmed, Failed, Refused, Released};
    match change {
        Confirmed(_) => Some(Delivered::Confirmed),
        Refused(failure) => Some(Delivered::Refused(code_of(failure))),
        Failed(setback) => Some(Delivered::Failed(code_of(&setback.failure))),
        Abandoned(_) => Some(Delivered::Abandoned),
        Released(_) => None,
    }
}
