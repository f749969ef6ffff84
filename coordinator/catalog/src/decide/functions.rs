//! The life of a function after its registration.

use tabletide_common::{Name, Result};
use tabletide_proto::stored::function_event::Change;
use tabletide_proto::stored::{Definition, Nothing, RunOptions};

use super::Decision;
use crate::{Declared, RegisterMode, Resets};

impl Decision<'_> {
    pub(super) fn update(&mut self, name: Name, options: RunOptions, resets: Resets) -> Result<()> {
        let definition = Definition { options, ..self.catalog.function(&name)?.definition.clone() };
        self.register(vec![Declared { name, definition }], RegisterMode::Update, resets)
    }

    pub(super) fn set_function_enabled(&mut self, name: &Name, enabled: bool) -> Result<()> {
        let function = self.catalog.function(name)?;
        if function.definition.stream.is_some() {
            self.set_stream_enabled(name, enabled)?;
            if enabled {
                // Enabling a stream enables its function.
                return Ok(());
            }
        }
        if function.enabled != enabled {
            self.change_function(name, Change::Enabled(enabled));
            self.release_batches_blocked_in(name);
        }
        Ok(())
    }

    pub(super) fn delete_function(&mut self, name: &Name) -> Result<()> {
        let function = self.catalog.function(name)?;
        if function.definition.stream.is_none() {
            self.release_batches_blocked_in(name);
        }
        self.change_function(name, Change::Deleted(Nothing {}));
        Ok(())
    }

    /// A change to a function is likely the fix, so what has failed with it does not wait.
    pub(super) fn release_all_stuck_in(&mut self, function: &Name) {
        self.release_batches_blocked_in(function);
        for (plan, delivery) in self.catalog.unconfirmed() {
            if delivery.subscribers().any(|subscriber| subscriber == function) {
                self.release_delivery(plan, delivery);
            }
        }
    }

    pub(super) fn release_batches_blocked_in(&mut self, function: &Name) {
        for stream in self.catalog.streams().filter(|stream| stream.batch_setback.is_some()) {
            let plan = stream.waiting.first().and_then(|batch| self.catalog.plan(batch.plan?));
            if plan.is_some_and(|plan| plan.steps.iter().any(|step| step.function == *function)) {
                self.release(stream);
            }
        }
    }
}
