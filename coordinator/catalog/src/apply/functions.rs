use tabletide_common::{Name, Result, Timestamp};
use tabletide_proto::stored::function_event::Change;
use tabletide_proto::stored::{Function, FunctionSaved, ModeKind, Stream, Table};

use super::present;
use crate::{Catalog, Subject};

impl Catalog {
    pub(super) fn apply_to_function(
        &mut self,
        name: Name,
        change: Change,
        at: Timestamp,
    ) -> Result<()> {
        match change {
            Change::Saved(saved) => self.save_function(&name, saved, at),
            Change::Enabled(enabled) => self.revise(&name)?.enabled = enabled,
            Change::StateReset(_) => {
                let function = self.revise(&name)?;
                function.attributes.clear();
                function.cursors.clear();
                (function.source_memory, function.confirmed_delivery) = (None, 0);
            }
            Change::Reconnected(_) => self.revise(&name)?.reconnected = true,
            Change::Rebuilt(_) => self.start_outputs_afresh(&name)?,
            Change::Deleted(_) => {
                present(self.unlink(&name), &name)?;
                self.streams.remove(&name);
            }
        }
        self.agenda.insert(Subject::Batches(name));
        self.recheck_plans();
        Ok(())
    }

    pub(super) fn revise(&mut self, name: &Name) -> Result<&mut Function> {
        let function = present(self.functions.get_mut(name), name)?;
        function.revision += 1;
        Ok(function)
    }

    fn start_outputs_afresh(&mut self, name: &Name) -> Result<()> {
        let function = self.revise(name)?;
        function.rebuilt = true;
        let definition = function.definition.clone();
        for output in &definition.outputs {
            let table = present(self.tables.get_mut(&output.table), &output.table)?;
            table.afresh = table.has_data();
            // A stream's plain output is a log of changes, which no rebuild makes again.
            if definition.stream.is_none() || output.mode.kind() != ModeKind::Replace {
                table.superseded = table.head.as_ref().map_or(0, |head| head.ordinal);
            }
        }
        Ok(())
    }

    fn save_function(&mut self, name: &Name, saved: FunctionSaved, at: Timestamp) {
        let FunctionSaved { id, definition, outputs } = saved;
        let before = self.unlink(name).unwrap_or_else(|| Function {
            name: name.clone(),
            id,
            enabled: true,
            created_at: at,
            ..Function::default()
        });
        self.take_id(id.0);

        for (output, id) in definition.outputs.iter().zip(outputs) {
            self.take_id(id.0);
            let new =
                || Table { name: output.table.clone(), id, created_at: at, ..Table::default() };
            let table = self.tables.entry(output.table.clone()).or_insert_with(new);
            (table.writer, table.mode) = (Some(name.clone()), output.mode.clone());
        }
        for table in &definition.trigger_tables {
            self.triggered.entry(table.clone()).or_default().insert(name.clone());
        }
        if let Some(stream) = &definition.stream {
            // A load into a mirror that another stream left must first empty it of what has gone.
            let is_mirror =
                |table: &Table| table.has_data() && table.mode.kind() == ModeKind::Merge;
            let takes_over =
                definition.output_tables().filter_map(|name| self.tables.get(name)).any(is_mirror);
            let published = if takes_over { stream.slots.clone() } else { Vec::new() };
            let new =
                || Stream { name: name.clone(), enabled: true, published, ..Stream::default() };
            // With other settings, the message that stopped it may be good.
            self.streams.entry(name.clone()).or_insert_with(new).bad_message = None;
        }
        let revision = before.revision + 1;
        self.functions
            .insert(name.clone(), Function { definition, revision, updated_at: at, ..before });
    }

    /// Takes a function out of the graph.
    fn unlink(&mut self, name: &Name) -> Option<Function> {
        let function = self.functions.remove(name)?;
        for output in function.definition.output_tables() {
            // A function saved just before it, from the same file, may have taken the table over.
            if let Some(table) = self.tables.get_mut(output) {
                table.writer.take_if(|writer| writer == name);
            }
        }
        for table in &function.definition.trigger_tables {
            if let Some(triggered) = self.triggered.get_mut(table) {
                triggered.remove(name);
                if triggered.is_empty() {
                    self.triggered.remove(table);
                }
            }
        }
        Some(function)
    }
}
