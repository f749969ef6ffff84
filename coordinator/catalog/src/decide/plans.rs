//! Commands on plans and their runs.

use tabletide_common::ids::{Attempt, PlanId};
use tabletide_common::{Code, Error, Name, Result, Timestamp};
use tabletide_proto::stored::event::Kind;
use tabletide_proto::stored::plan_event::Change;
use tabletide_proto::stored::{
    Failure, Function, Plan, PlanStatus, Run, RunEnded, Staged, StagedOutput, StepStatus, Steps,
    Trigger, TriggerKind, VersionRef, step_event, stream_event,
};

use super::Decision;
use crate::invariants::check_enabled;
use crate::{RunOutcome, RunSuccess, StepRef, StepView, no_plan};

impl<'a> Decision<'a> {
    pub(super) fn trigger(&mut self, name: &Name) -> Result<()> {
        let function = self.catalog.function(name)?;
        if function.definition.stream.is_some() {
            return Err(Code::Conflict
                .because(format!("{name} is a stream publisher, which only its batches trigger"))
                .fix(format!("`tdk stream wait {}` closes the open batch.", name.flags())));
        }
        check_enabled(function)?;
        self.receipt.plan =
            Some(self.create_plan(function, trigger_of(function, TriggerKind::Manual)));
        Ok(())
    }

    /// A tick is dropped if it has made a plan already, or the tick before it still waits.
    pub(super) fn tick(&mut self, name: &Name, tick: Timestamp) -> Result<()> {
        let function = self.catalog.function(name)?;
        let one_waits = self.catalog.unfinished_plans().any(|plan| {
            plan.status() == PlanStatus::Queued
                && plan.trigger.tick.is_some()
                && plan.trigger.function_id == function.id
        });
        if function.enabled && function.last_tick < Some(tick) && !one_waits {
            let trigger = Trigger { tick: Some(tick), ..trigger_of(function, TriggerKind::Cron) };
            self.create_plan(function, trigger);
        }
        Ok(())
    }

    pub(super) fn create_plan(&mut self, function: &Function, trigger: Trigger) -> PlanId {
        self.last_plan += 1;
        let id = PlanId(self.last_plan);
        self.events.push(Kind::PlanCreated(Plan {
            id,
            trigger,
            status: PlanStatus::Queued.into(),
            steps: self.catalog.plan_steps(function),
            created_at: self.now,
            ..Plan::default()
        }));
        id
    }

    /// Queues the plan with the steps that today's graph gives.
    pub(super) fn requeue(&mut self, plan: &Plan, root: &Function) {
        self.change_plan(plan.id, Change::Queued(Steps { steps: self.catalog.plan_steps(root) }));
    }

    pub(super) fn recover(&mut self, id: PlanId) -> Result<()> {
        let plan = self.plan_in_memory(id, "recovered")?;
        if !plan.has_ended() {
            plan.deliveries.iter().for_each(|delivery| self.release_delivery(plan, delivery));
            // Or a retry got there first, which is what the caller wants.
            return Ok(());
        }
        self.catalog.check_recoverable(plan, self.now)?;
        let root = self.catalog.function(&plan.trigger.function)?;
        check_enabled(root)?;
        self.requeue(plan, root);
        if let Some(stream) = self.catalog.streams.get(&root.name) {
            self.release(stream);
        }
        Ok(())
    }

    pub(super) fn cancel(&mut self, id: PlanId, abandon: bool) -> Result<()> {
        let plan = self.plan_in_memory(id, "cancelled")?;
        let reason = Failure::from(Code::Cancelled.because("the plan was cancelled by request"));
        match plan.status() {
            PlanStatus::Committed => {
                return Err(Code::Conflict.because(format!("plan {id} has committed already")));
            }
            PlanStatus::Delivering => self.abandon(plan, abandon)?,
            PlanStatus::Cancelled => {}
            PlanStatus::Failed => {
                self.catalog
                    .check_recoverable(plan, self.now)
                    .map_err(|_| too_late(id, "cancelled"))?;
                self.change_plan(id, Change::Cancelled(reason));
            }
            PlanStatus::Queued | PlanStatus::Running => {
                self.block_stream(plan, &reason, None);
                self.change_plan(id, Change::Cancelled(reason));
            }
        }
        Ok(())
    }

    pub(super) fn start_run(&mut self, at: StepRef, worker: String) -> Result<()> {
        let view = self.catalog.step(at).filter(|view| view.step.status() == StepStatus::Waiting);
        let view = view.ok_or_else(|| Code::Stale.because("the step is not waiting"))?;
        let counters = self.catalog.counters;
        let run = Run {
            attempt: Attempt { term: counters.term, number: counters.last_attempt + 1 },
            worker,
            code_hash: view.function.definition.code_hash.clone(),
            started_at: self.now,
            ..Run::default()
        };
        self.change_step(at, step_event::Change::Started(run));
        Ok(())
    }

    pub(super) fn finish_run(
        &mut self,
        at: StepRef,
        attempt: Attempt,
        reads: Vec<VersionRef>,
        outcome: RunOutcome,
    ) -> Result<()> {
        let view = self.catalog.step(at).filter(|_| self.catalog.awaits(at, attempt));
        let view =
            view.ok_or_else(|| Code::Stale.because(format!("attempt {attempt} has ended")))?;
        let (staged, failure) = match outcome {
            Ok(success) => (Some(stage(&view, success)), None),
            Err(failure) => (None, Some(failure)),
        };
        let ended = RunEnded { reads, staged, failure: failure.clone() };
        self.change_step(at, step_event::Change::Ended(ended));

        if let (Some(failure), Some(plan)) = (failure, self.catalog.plan(at.plan)) {
            self.fail_plan(plan, &view.function.name, failure);
        }
        Ok(())
    }

    pub(super) fn fail_plan(&mut self, plan: &Plan, at_fault: &Name, mut failure: Failure) {
        failure.cause = format!("{at_fault}: {}", failure.cause);
        self.block_stream(plan, &failure, Some(at_fault.clone()));
        self.change_plan(plan.id, Change::Failed(failure));
    }

    /// A batch outlives its plan, and is tried again after the backoff.
    pub(super) fn block_stream(&mut self, plan: &Plan, failure: &Failure, at_fault: Option<Name>) {
        if let Some(stream) = self.catalog.streams.get(&plan.trigger.function) {
            let setback = self.setback(stream.batch_setback.as_ref(), failure.clone(), at_fault);
            self.change_stream(&stream.name, stream_event::Change::Blocked(setback));
        }
    }

    fn plan_in_memory(&self, id: PlanId, verb: &str) -> Result<&'a Plan> {
        self.catalog.plan(id).ok_or_else(|| {
            if (1..=self.last_plan).contains(&id.0) { too_late(id, verb) } else { no_plan(id) }
        })
    }
}

fn too_late(id: PlanId, verb: &str) -> Error {
    Code::Conflict.because(format!("plan {id} cannot be {verb}: it has ended for good"))
}

pub(super) fn trigger_of(function: &Function, kind: TriggerKind) -> Trigger {
    let (function, function_id) = (function.name.clone(), function.id);
    Trigger { kind: kind.into(), function, function_id, ..Trigger::default() }
}

fn stage(view: &StepView<'_>, success: RunSuccess) -> Staged {
    let definition = &view.function.definition;
    // From a stream publisher, None is a version without data; from any other function, nothing.
    let outputs = definition.output_tables().zip(success.outputs);
    let outputs = outputs.filter(|(_, data)| data.is_some() || definition.stream.is_some());
    let sends = success.parcels.iter().any(|parcel| parcel.contents.is_some());
    Staged {
        basis: view.basis(),
        outputs: outputs.map(|(table, data)| StagedOutput { table: table.clone(), data }).collect(),
        attributes: success.attributes,
        cursors: success.cursors,
        backlog: success.backlog,
        absorbed: success.absorbed,
        source_memory: success.source_memory,
        parcels: if sends { success.parcels } else { Vec::new() },
    }
}
