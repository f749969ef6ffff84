//! What happens without being asked: plans are made, started, advanced and committed.
//!
//! A plan takes all its functions at once or none, so plans cannot deadlock, and it starts only if
//! no earlier plan wants one of them, so none starves. Holding a function makes it the only writer
//! of that function's tables. Its runs stage files under names that no reader knows, and one event
//! then moves every head. Moving heads run by run would let a reader join new orders to old
//! customers.

use std::collections::{BTreeMap, BTreeSet};

use tabletide_common::Name;
use tabletide_common::ids::PlanId;
use tabletide_proto::stored::plan_event::Change;
use tabletide_proto::stored::{
    Nothing, Pin, Plan, PlanStarted, PlanStatus, Trigger, TriggerKind, step_event,
};

use super::Decision;
use super::deliveries::senders;
use super::plans::trigger_of;
use crate::invariants::{pin_function, pin_table};
use crate::step::{is_done, ready_steps};

impl Decision<'_> {
    /// Definitions have changed under an unfinished plan.
    pub(super) fn revalidate(&mut self, id: PlanId) {
        if let Some(plan) = self.catalog.plan(id).filter(|plan| plan.is_undecided()) {
            self.is_valid_or_mend(plan);
        }
    }

    /// Cancels a plan that has lost its purpose, and starts over one that is out of date.
    fn is_valid_or_mend(&mut self, plan: &Plan) -> bool {
        let root = match self.catalog.runnable_root(plan) {
            Ok(root) => root,
            Err(reason) => {
                self.change_plan(plan.id, Change::Cancelled(reason.into()));
                return false;
            }
        };
        let valid = match plan.status() {
            PlanStatus::Running => self.catalog.pins_hold(plan),
            _ => plan.steps == self.catalog.plan_steps(root),
        };
        if !valid {
            self.requeue(plan, root);
        }
        valid
    }

    /// Settles the steps that need no run, and commits or packs once none is left.
    pub(super) fn advance(&mut self, id: PlanId) {
        let running = self.catalog.plan(id).filter(|plan| plan.status() == PlanStatus::Running);
        let Some(plan) = running else { return };
        if plan.steps.iter().rev().all(is_done) {
            if senders(plan).next().is_none() {
                self.commit(plan);
            } else if plan.deliveries.is_empty() {
                self.pack(plan);
            }
            return;
        }
        for at in ready_steps(plan) {
            match self.catalog.step(at) {
                Some(view) if !view.is_triggered() => {
                    self.change_step(at, step_event::Change::Skipped(Nothing {}));
                }
                Some(view) if view.is_reusable() => {
                    self.change_step(at, step_event::Change::Reused(Nothing {}));
                }
                _ => {}
            }
        }
    }

    pub(super) fn commit(&mut self, plan: &Plan) {
        if !self.is_valid_or_mend(plan) {
            return;
        }
        self.change_plan(plan.id, Change::Committed(Nothing {}));
        for step in &plan.steps {
            if step.staged.as_ref().is_some_and(|staged| staged.backlog) {
                let function = &self.catalog.functions[&step.function];
                self.create_plan(function, trigger_of(function, TriggerKind::Backlog));
            }
        }
    }

    /// Only a stream's first waiting batch has a plan, which keeps its batches in order.
    pub(super) fn plan_first_batch(&mut self, name: &Name) {
        let Some(stream) = self.catalog.streams.get(name) else { return };
        let Some(batch) = stream.waiting.first() else { return };
        let function = &self.catalog.functions[name];
        let backs_off = stream.batch_setback.as_ref().is_some_and(|wait| wait.retry_at.is_some());
        if backs_off || !function.enabled {
            return;
        }
        match batch.plan.and_then(|id| self.catalog.plan(id)) {
            Some(plan) if !plan.has_ended() => {}
            Some(plan) if plan.status() == PlanStatus::Failed => self.requeue(plan, function),
            _ => {
                let trigger = Trigger {
                    batch: Some(batch.id),
                    position: Some(batch.position.clone()),
                    ..trigger_of(function, TriggerKind::Stream)
                };
                self.create_plan(function, trigger);
            }
        }
    }

    /// Starts each queued plan that shares no function with a running or an earlier one.
    pub(super) fn admit(&mut self) {
        let catalog = self.catalog;
        let undecided = catalog.unfinished_plans().filter(|plan| plan.is_undecided());
        let (running, queued): (Vec<_>, Vec<_>) =
            undecided.partition(|plan| plan.status() == PlanStatus::Running);
        if queued.is_empty() {
            return;
        }
        let mut wanted: BTreeSet<&Name> = running.into_iter().flat_map(functions_of).collect();
        for plan in queued {
            if functions_of(plan).all(|function| !wanted.contains(function)) {
                self.start(plan);
            }
            wanted.extend(functions_of(plan));
        }
    }

    fn start(&mut self, plan: &Plan) {
        let mut functions = Vec::new();
        let mut tables = BTreeMap::new();
        for function in functions_of(plan).map(|name| &self.catalog.functions[name]) {
            functions.push(pin_function(function));
            let inputs = function.definition.inputs.iter().map(|input| &input.table);
            let names = inputs.chain(function.definition.output_tables());
            tables.extend(names.filter_map(|name| self.catalog.tables.get_key_value(name)));
        }
        let pin = |table| Pin { table: pin_table(table), horizon: table.horizon.mark };
        let tables = tables.into_values().map(pin).collect();
        self.change_plan(plan.id, Change::Started(PlanStarted { tables, functions }));
    }
}

fn functions_of(plan: &Plan) -> impl Iterator<Item = &Name> {
    plan.steps.iter().map(|step| &step.function)
}
