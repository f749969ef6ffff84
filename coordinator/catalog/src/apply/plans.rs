use std::mem;
use std::sync::Arc;

use tabletide_common::ids::PlanId;
use tabletide_common::{Name, Result, Timestamp};
use tabletide_proto::stored::plan_event::Change;
use tabletide_proto::stored::{
    Failure, Plan, PlanStatus, Run, Staged, Step, StepEvent, StepStatus, step_event,
};

use super::{known, present};
use crate::{Catalog, Subject};

impl Catalog {
    pub(super) fn create_plan(&mut self, plan: Plan) -> Result<()> {
        let name = &plan.trigger.function;
        let function = present(self.functions.get_mut(name), name)?;
        function.last_tick = function.last_tick.max(plan.trigger.tick);
        if let Some(batch) = plan.trigger.batch {
            let first = self.streams.get_mut(name).and_then(|stream| stream.waiting.first_mut());
            present(first, format_args!("batch {batch}"))?.plan = Some(plan.id);
        }
        self.counters.last_plan = plan.id.0;
        self.unfinished.insert(plan.id);
        self.plans.insert(plan.id, Arc::new(plan));
        self.agenda.insert(Subject::Queue);
        Ok(())
    }

    pub(super) fn apply_to_plan(
        &mut self,
        id: PlanId,
        change: Change,
        at: Timestamp,
    ) -> Result<()> {
        let plan = self.plan_mut(id)?;
        match change {
            Change::Queued(queued) => {
                requeue(plan, queued.steps);
                self.unfinished.insert(id);
                self.agenda.insert(Subject::Queue);
            }
            Change::Started(started) => {
                plan.set_status(PlanStatus::Running);
                (plan.pins, plan.pinned_at) = (started.tables, Some(at));
                for (step, pin) in plan.steps.iter_mut().zip(started.functions) {
                    step.pin = Some(pin);
                }
                self.agenda.extend([Subject::Progress(id), Subject::Queue]);
            }
            Change::Step(event) => {
                if let Some(step_event::Change::Started(run)) = &event.change {
                    self.counters.last_attempt = run.attempt.number;
                }
                change_step(self.plan_mut(id)?, event, at)?;
                self.agenda.insert(Subject::Progress(id));
            }
            Change::Committed(_) => self.commit(id, at)?,
            Change::Failed(failure) => self.end(id, PlanStatus::Failed, Some(failure), at)?,
            Change::Cancelled(reason) => self.end(id, PlanStatus::Cancelled, Some(reason), at)?,
            Change::Packed(_) => self.pack(id)?,
            Change::Delivery(event) => self.apply_to_delivery(id, event, at)?,
        }
        Ok(())
    }

    pub(super) fn plan_mut(&mut self, id: PlanId) -> Result<&mut Plan> {
        present(self.plans.get_mut(&id), format_args!("plan {id}")).map(Arc::make_mut)
    }

    /// Everything that the plan staged becomes visible in this one event.
    fn commit(&mut self, id: PlanId, at: Timestamp) -> Result<()> {
        let mut steps = mem::take(&mut self.plan_mut(id)?.steps);
        for step in &mut steps {
            let Some(staged) = step.staged.take() else { continue };
            let Staged { outputs, attributes, cursors, absorbed, source_memory, parcels, .. } =
                staged;
            for output in outputs {
                step.writes.push(self.add_version(output, &absorbed, id, at)?);
            }
            let function = self.revise(&step.function)?;
            if let Some(attributes) = attributes {
                function.attributes = attributes;
            }
            function.cursors.retain(|old| cursors.iter().all(|new| new.table != old.table));
            function.cursors.extend(cursors);
            function.rebuilt = false;
            function.source_memory = source_memory.or(function.source_memory.take());
            function.last_delivery += u64::from(!parcels.is_empty());
        }
        let plan = self.plan_mut(id)?;
        plan.steps = steps;
        plan.earlier.clear();
        plan.committed_at = Some(at);
        let stream: Option<Name> = plan.trigger.batch.map(|_| plan.trigger.function.clone());
        if let Some(stream) = stream {
            self.commit_batch(&stream)?;
        }
        if self.plan_mut(id)?.deliveries.is_empty() {
            return self.end(id, PlanStatus::Committed, None, at);
        }
        self.let_go(id, PlanStatus::Delivering)
    }

    /// Frees the plan's functions for the next.
    fn let_go(&mut self, id: PlanId, status: PlanStatus) -> Result<()> {
        let plan = self.plan_mut(id)?;
        plan.set_status(status);
        plan.pins.clear();
        let root = plan.trigger.function.clone();
        if let Some(function) = self.functions.get_mut(&root) {
            function.last_ended_plan = function.last_ended_plan.max(Some(id));
        }
        self.agenda.insert(Subject::Queue);
        Ok(())
    }

    pub(super) fn end(
        &mut self,
        id: PlanId,
        status: PlanStatus,
        failure: Option<Failure>,
        at: Timestamp,
    ) -> Result<()> {
        let plan = self.plan_mut(id)?;
        plan.failure = failure;
        plan.finished_at = Some(at);
        plan.deliveries.clear();
        for step in &mut plan.steps {
            if matches!(step.status(), StepStatus::Waiting | StepStatus::Running) {
                step.set_status(StepStatus::Cancelled);
                if let Some(run) = &mut step.run {
                    run.finished_at = Some(at);
                }
            }
        }
        self.unfinished.remove(&id);
        self.let_go(id, status)
    }
}

/// Starts the plan over, and sets aside what succeeded in case it can be reused.
fn requeue(plan: &mut Plan, steps: Vec<Step>) {
    for step in mem::replace(&mut plan.steps, steps) {
        if step.staged.is_some() {
            plan.earlier.retain(|earlier| earlier.function != step.function);
            plan.earlier.push(step);
        }
    }
    plan.set_status(PlanStatus::Queued);
    plan.pins.clear();
    plan.deliveries.clear();
    plan.finished_at = None;
    plan.failure = None;
}

fn change_step(plan: &mut Plan, event: StepEvent, at: Timestamp) -> Result<()> {
    let what = format_args!("step {} of plan {}", event.index, plan.id);
    let step = present(plan.steps.get_mut(event.index as usize), what)?;
    let status = match known(event.change)? {
        step_event::Change::Started(run) => {
            step.run = Some(run);
            StepStatus::Running
        }
        step_event::Change::Lost(_) => {
            step.run = None;
            StepStatus::Waiting
        }
        step_event::Change::WorkerLost(_) => {
            step.run = None;
            step.workers_lost += 1;
            StepStatus::Waiting
        }
        step_event::Change::Ended(ended) => {
            let run = present(step.run.as_mut(), what)?;
            (run.reads, run.failure, run.finished_at) = (ended.reads, ended.failure, Some(at));
            step.staged = ended.staged;
            if step.staged.is_some() { StepStatus::Succeeded } else { StepStatus::Failed }
        }
        step_event::Change::Reused(_) => {
            let found = plan.earlier.iter().position(|earlier| earlier.function == step.function);
            let earlier = plan.earlier.swap_remove(present(found, what)?);
            // Its destination may have refused it then.
            step.run = earlier.run.map(|run| Run { failure: None, ..run });
            step.staged = earlier.staged;
            StepStatus::Reused
        }
        step_event::Change::Skipped(_) => StepStatus::Skipped,
    };
    step.set_status(status);
    Ok(())
}
