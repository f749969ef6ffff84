//! The world as one step of a running plan sees it.

use tabletide_common::Name;
use tabletide_common::ids::Attempt;
use tabletide_proto::stored::{
    Basis, Batch, Function, Input, InputBasis, Mark, ModeKind, Pin, Plan, PlanStatus, StagedOutput,
    Step, StepStatus, Table, TablePin, Version, Written,
};

use crate::{Catalog, StepRef, TableHistory};

/// A step whose plan is running, so that its function is the one that the plan pinned.
#[derive(Clone, Copy)]
pub struct StepView<'a> {
    catalog: &'a Catalog,
    plan: &'a Plan,
    pub step: &'a Step,
    pub function: &'a Function,
}

/// All that is needed to turn an input's selector into versions, away from the catalog.
/// The default is a table with no versions.
#[derive(Clone, Debug, Default)]
pub struct InputView {
    /// The table as it was when the plan began.
    pub pin: TablePin,
    pub horizon: Mark,
    /// The ordinal up to which its versions are from before a rebuild.
    pub superseded: u64,
    /// Whether it is a Merge table.
    pub keyed: bool,
    /// Its version at the pin, if that is still the head; which saves searching for it.
    pub head: Option<Version>,
    /// What this plan has written: a version, with or without data.
    pub staged: Option<Option<Written>>,
    /// The ordinal up to which the function has consumed it through `NEW`, if it has run.
    pub cursor: Option<u64>,
    pub history: TableHistory,
}

impl Catalog {
    /// `None` unless the plan is running.
    pub fn step(&self, at: StepRef) -> Option<StepView<'_>> {
        let plan = self.plan(at.plan).filter(|plan| plan.status() == PlanStatus::Running)?;
        let step = plan.steps.get(at.index)?;
        Some(StepView { catalog: self, plan, step, function: self.functions.get(&step.function)? })
    }

    /// Steps that can be dispatched now, those of the oldest plan first.
    pub fn ready_steps(&self) -> impl Iterator<Item = StepRef> {
        self.unfinished_plans().flat_map(ready_steps)
    }

    /// Whether the catalog still waits for this attempt's result.
    pub fn awaits(&self, at: StepRef, attempt: Attempt) -> bool {
        self.step(at).is_some_and(|StepView { step, .. }| {
            step.status() == StepStatus::Running
                && step.run.as_ref().is_some_and(|run| run.attempt == attempt)
        })
    }
}

pub(crate) fn ready_steps(plan: &Plan) -> impl Iterator<Item = StepRef> {
    let steps = if plan.status() == PlanStatus::Running { &plan.steps[..] } else { &[] };
    let is_ready = |step: &Step| {
        step.status() == StepStatus::Waiting
            && step.after.iter().all(|&before| is_done(&plan.steps[before as usize]))
    };
    let ready = steps.iter().enumerate().filter(move |(_, step)| is_ready(step));
    ready.map(|(index, _)| StepRef { plan: plan.id, index })
}

pub(crate) fn is_done(step: &Step) -> bool {
    matches!(step.status(), StepStatus::Succeeded | StepStatus::Reused | StepStatus::Skipped)
}

pub(crate) fn pin_of<'a>(plan: &'a Plan, table: &Name) -> Option<&'a TablePin> {
    find_pin(plan, table).map(|pin| &pin.table)
}

fn find_pin<'a>(plan: &'a Plan, table: &Name) -> Option<&'a Pin> {
    plan.pins.binary_search_by(|pin| pin.table.name.cmp(table)).ok().map(|index| &plan.pins[index])
}

impl<'a> StepView<'a> {
    pub fn input(&self, input: &Input) -> InputView {
        // A function that starts its output afresh must not build on what that held.
        let is_visible =
            |table: &&Table| !(table.afresh && table.writer.as_ref() == Some(&self.function.name));
        let table = self.catalog.tables.get(&input.table).filter(is_visible);
        let Some((Pin { table: pin, horizon }, table)) =
            find_pin(self.plan, &input.table).zip(table)
        else {
            return InputView::default();
        };
        let cursor = self.function.cursors.iter().find(|cursor| cursor.table == pin.id);
        InputView {
            pin: pin.clone(),
            horizon: *horizon,
            superseded: table.superseded,
            keyed: table.mode.kind() == ModeKind::Merge,
            head: table.head.as_ref().filter(|head| head.number == pin.number).cloned(),
            staged: self.written(&input.table).map(|(_, output)| output.data.clone()),
            cursor: cursor.map(|cursor| cursor.ordinal),
            history: self.catalog.table_history(pin.id),
        }
    }

    /// No other plan can add a version to these while this one runs.
    pub fn outputs(&self) -> impl Iterator<Item = &'a Table> + use<'a> {
        let tables = &self.catalog.tables;
        self.function.definition.output_tables().map(|name| &tables[name])
    }

    /// The batch that a stream publisher's step consumes.
    pub fn batch(&self) -> Option<&'a Batch> {
        self.catalog.streams.get(&self.function.name)?.waiting.first()
    }

    /// The triggered function always runs; another, if one of its triggers got a version.
    pub(crate) fn is_triggered(&self) -> bool {
        let triggers = &self.function.definition.trigger_tables;
        self.function.name == self.plan.trigger.function
            || triggers.iter().any(|table| self.written(table).is_some())
    }

    /// Whether an earlier try of the plan ran this step on exactly what it would see now.
    pub(crate) fn is_reusable(&self) -> bool {
        let earlier = self.plan.earlier.iter().find(|step| step.function == self.step.function);
        earlier.and_then(|step| step.staged.as_ref()).is_some_and(|old| old.basis == self.basis())
    }

    pub(crate) fn basis(&self) -> Basis {
        let input_basis = |input: &Input| InputBasis {
            pin: pin_of(self.plan, &input.table).cloned(),
            written_by: self.written(&input.table).map(|(attempt, _)| attempt),
        };
        Basis {
            function: self.step.pin.unwrap_or_default(),
            inputs: self.function.definition.inputs.iter().map(input_basis).collect(),
        }
    }

    fn written(&self, table: &Name) -> Option<(Attempt, &'a StagedOutput)> {
        self.step.after.iter().find_map(|&before| {
            let step = &self.plan.steps[before as usize];
            let output = step.staged.as_ref()?.outputs.iter().find(|out| out.table == *table)?;
            Some((step.run.as_ref()?.attempt, output))
        })
    }
}
