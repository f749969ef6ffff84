//! What must hold for a plan to go on, to commit, or to be tried again.

use std::time::Duration;

use tabletide_common::{Code, Result, Timestamp};
use tabletide_proto::stored::{Function, FunctionPin, Plan, PlanStatus, Step, Table, TablePin};

use crate::Catalog;
use crate::step::pin_of;

const RECOVERABLE_FOR: Duration = Duration::from_secs(7 * 24 * 3600);

pub(crate) fn pin_function(function: &Function) -> FunctionPin {
    FunctionPin { id: function.id, revision: function.revision }
}

pub(crate) fn pin_table(table: &Table) -> TablePin {
    let (number, ordinal) = table.head.as_ref().map_or((0, 0), |head| (head.number, head.ordinal));
    TablePin { name: table.name.clone(), id: table.id, number, ordinal }
}

impl Catalog {
    /// The function that triggered the plan, or why the plan has lost its purpose for good (C3).
    fn trigger_function(&self, plan: &Plan) -> Result<&Function> {
        let trigger = &plan.trigger;
        let function = self.functions.get(&trigger.function);
        let function = function.filter(|function| function.id == trigger.function_id);
        let function = function
            .ok_or_else(|| Code::Cancelled.because(format!("{} was deleted", trigger.function)))?;

        let first = self.streams.get(&function.name).and_then(|stream| stream.waiting.first());
        if trigger.batch.is_some() && first.and_then(|batch| batch.plan) != Some(plan.id) {
            let cause = "its batch was skipped, reset or taken over by a later plan";
            return Err(Code::Cancelled.because(cause));
        }
        Ok(function)
    }

    /// The function to build the plan from, or why it cannot run now.
    pub(crate) fn runnable_root(&self, plan: &Plan) -> Result<&Function> {
        let function = self.trigger_function(plan)?;
        check_enabled(function)
            .map_err(|error| Code::Cancelled.because(error.cause).fix(error.fix))?;
        Ok(function)
    }

    /// C1 and C2. An input may have moved on: the plan reads it as pinned.
    pub(crate) fn pins_hold(&self, plan: &Plan) -> bool {
        let same_table =
            |pin: &TablePin| self.tables.get(&pin.name).is_some_and(|table| table.id == pin.id);
        let unchanged = |step: &Step| {
            self.functions.get(&step.function).is_some_and(|function| {
                step.pin == Some(pin_function(function))
                    && function.definition.output_tables().all(|output| {
                        self.tables.get(output).map(pin_table).as_ref() == pin_of(plan, output)
                    })
            })
        };
        plan.pins.iter().map(|pin| &pin.table).all(same_table) && plan.steps.iter().all(unchanged)
    }

    /// Once this fails for an ended plan it fails for ever, so the plan may be sealed.
    pub fn check_recoverable(&self, plan: &Plan, now: Timestamp) -> Result<()> {
        let reason = match (plan.status(), self.trigger_function(plan)) {
            (PlanStatus::Queued | PlanStatus::Running, _) => "it has not ended".to_owned(),
            (PlanStatus::Delivering | PlanStatus::Committed, _) => "it has committed".to_owned(),
            (_, Err(error)) => error.cause,
            // A waiting batch stays recoverable however old it is.
            _ if plan.trigger.batch.is_some() => return Ok(()),
            (_, Ok(function)) if function.last_ended_plan > Some(plan.id) => {
                format!("a later plan of {} has ended", function.name)
            }
            _ if plan.finished_at.is_some_and(|ended| now.since(ended) > RECOVERABLE_FOR) => {
                "it ended more than 7 days ago".to_owned()
            }
            _ => return Ok(()),
        };
        Err(Code::Conflict.because(format!("plan {} cannot be recovered: {reason}", plan.id)))
    }
}

pub(crate) fn check_enabled(function: &Function) -> Result<()> {
    if function.enabled {
        return Ok(());
    }
    Err(Code::Conflict
        .because(format!("{} is disabled", function.name))
        .fix(format!("Run `tdk fn enable {}`.", function.name.flags())))
}
