//! Registers the functions of one file, all or none.

use tabletide_common::ids::{FunctionId, TableId};
use tabletide_common::{Code, Name, Result};
use tabletide_proto::stored::{
    Change, Definition, Function, FunctionSaved, Nothing, Registered, RunOptions, function_event,
    stream_event,
};

use super::Decision;
use super::proposal::Proposal;
use crate::{Declared, RegisterMode, Resets};

impl Decision<'_> {
    pub(super) fn register(
        &mut self,
        functions: Vec<Declared>,
        mode: RegisterMode,
        resets: Resets,
    ) -> Result<()> {
        let proposal = Proposal::new(self.catalog, &functions)?;
        self.receipt.warnings = proposal.check(mode, resets)?;
        if resets.stage && functions.iter().all(|declared| declared.definition.stream.is_none()) {
            return Err(Code::InvalidArgument
                .because("--reset-stage applies only to a stream publisher")
                .fix("To forget attributes, files read and NEW cursors, use --reset-state."));
        }
        for name in proposal.dependency_order(&functions)? {
            self.save(name, proposal.definition(name).clone(), mode, resets);
        }
        if resets.rebuild {
            functions.iter().for_each(|declared| self.rebuild(declared));
        }
        Ok(())
    }

    fn rebuild(&mut self, Declared { name, definition }: &Declared) {
        let downstream = self.catalog.downstream_of(name, definition.output_tables());
        for name in [name].into_iter().chain(downstream.iter().map(|function| &function.name)) {
            self.change_function(name, function_event::Change::StateReset(Nothing {}));
            self.change_function(name, function_event::Change::Rebuilt(Nothing {}));
            self.release_batches_blocked_in(name);
        }
    }

    fn save(
        &mut self,
        name: &Name,
        mut definition: Definition,
        mode: RegisterMode,
        resets: Resets,
    ) {
        let before = self.catalog.functions.get(name);
        let kept = before.map(|before| before.definition.options.clone()).unwrap_or_default();
        definition.options = merge(definition.options, kept);
        let changed = before.is_none_or(|before| before.definition != definition);

        let change = match before {
            None => Change::Created,
            Some(before) => self.disturb(before, &definition, changed, mode, resets),
        };
        self.receipt.registered.push(Registered { function: name.clone(), change: change.into() });
        if changed {
            let id = before.map_or_else(|| FunctionId(self.next_id()), |before| before.id);
            let tables = &self.catalog.tables;
            let table_id =
                |name| tables.get(name).map_or_else(|| TableId(self.next_id()), |t| t.id);
            let outputs = definition.output_tables().map(table_id).collect();
            let saved = FunctionSaved { id, definition, outputs };
            self.change_function(name, function_event::Change::Saved(saved));
        }
    }

    /// Resets, restarts and retries what an update of `before` calls for.
    fn disturb(
        &mut self,
        before: &Function,
        after: &Definition,
        changed: bool,
        mode: RegisterMode,
        resets: Resets,
    ) -> Change {
        let name = &before.name;
        let stream = self.catalog.streams.get(name);
        let resets_stage = resets.stage && stream.is_some();
        let updated = changed || resets.state || resets.rebuild || resets_stage;
        let asked = mode == RegisterMode::Update;
        if updated || asked {
            self.release_all_stuck_in(name);
        }
        if resets.state {
            self.change_function(name, function_event::Change::StateReset(Nothing {}));
        }
        if let Some(stream) = stream {
            // A change to code alone leaves a healthy reader be: it may be hours into a load.
            let source_changed = before.definition.stream != after.stream;
            if settings_of(&before.definition) != settings_of(after) && !resets_stage {
                // Rows that were read under other settings may have other types.
                self.close_open_batch(stream);
            }
            if stream.finished && finite_scope_of(&before.definition) != finite_scope_of(after) {
                self.change_stream(name, stream_event::Change::Finished(false));
            }
            if asked || resets_stage || source_changed || (updated && stream.worker.is_none()) {
                self.stop_reader(name);
            }
        }
        if resets_stage {
            self.change_stream(name, stream_event::Change::Reset(Nothing {}));
        } else if resets.rebuild && stream.is_some() {
            let warning = format!(
                "{name} was rebuilt from its position on, so its Append and Merge outputs hold later \
                 changes only; `tdk fn update {} --reset-stage` loads everything again",
                name.flags()
            );
            self.receipt.warnings.push(warning.clone());
            self.change_stream(name, stream_event::Change::Warned(warning));
        }
        if updated { Change::Updated } else { Change::Unchanged }
    }
}

fn settings_of(definition: &Definition) -> Option<&str> {
    Some(&definition.stream.as_ref()?.settings_json)
}

fn finite_scope_of(definition: &Definition) -> Option<&str> {
    definition.stream.as_ref()?.finite_scope.as_deref()
}

/// What `given` leaves out is `kept`; what it gives as empty is removed.
fn merge(given: RunOptions, kept: RunOptions) -> RunOptions {
    RunOptions {
        requirements: given
            .requirements
            .or(kept.requirements)
            .filter(|file| !file.shown.is_empty()),
        secrets: given.secrets.or(kept.secrets).filter(|secrets| !secrets.names.is_empty()),
        timeout_secs: given.timeout_secs.or(kept.timeout_secs),
        memory_bytes: given.memory_bytes.or(kept.memory_bytes),
    }
}
