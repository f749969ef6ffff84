//! Checks a registration against the catalog as it would be afterwards.
//!
//! So the functions of one file may refer to each other in any order, and an update may move a
//! table from one of them to another.

use std::collections::BTreeMap;

use tabletide_common::selector::Selector;
use tabletide_common::{Code, Name, Result};
use tabletide_proto::stored::{
    Collection, Connection, Definition, Mode, ModeKind, Output, StreamDefinition,
};

use crate::graph::dependency_order;
use crate::{Catalog, Declared, RegisterMode, Resets};

/// The catalog with the new definitions laid over it.
pub(super) struct Proposal<'a> {
    catalog: &'a Catalog,
    definitions: BTreeMap<&'a Name, &'a Definition>,
    writers: BTreeMap<&'a Name, &'a Name>,
    triggered: BTreeMap<&'a Name, Vec<&'a Name>>,
}

impl<'a> Proposal<'a> {
    pub(super) fn new(catalog: &'a Catalog, functions: &'a [Declared]) -> Result<Self> {
        let mut proposal = Self {
            catalog,
            definitions: BTreeMap::new(),
            writers: BTreeMap::new(),
            triggered: BTreeMap::new(),
        };
        for Declared { name, definition } in functions {
            if proposal.definitions.insert(name, definition).is_some() {
                return Err(Code::InvalidFunction.because(format!("{name} is given twice")));
            }
            for table in &definition.trigger_tables {
                proposal.triggered.entry(table).or_default().push(name);
            }
        }
        for Declared { name, definition } in functions {
            for table in definition.output_tables() {
                let today = catalog.tables.get(table).and_then(|table| table.writer.as_ref());
                let stays = today.filter(|writer| !proposal.definitions.contains_key(writer));
                if let Some(writer) = proposal.writers.insert(table, name).or(stays) {
                    return Err(Code::Conflict
                        .because(format!("{name} cannot write {table}: {writer} writes it already"))
                        .fix("A table has one writer. Rename the output, or delete the other function."));
                }
            }
        }
        Ok(proposal)
    }

    /// Returns the warnings.
    pub(super) fn check(&self, mode: RegisterMode, resets: Resets) -> Result<Vec<String>> {
        let mut warnings = Vec::new();
        for (name, definition) in &self.definitions {
            self.check_name(name, definition, mode, resets)?;
            self.check_tables(name, definition, &mut warnings)?;
            self.warn_of_repeats(name, definition, &mut warnings);
            if !resets.rebuild {
                self.check_modes(name, definition)?;
            }
            if let Some(system) = definition.system() {
                for warning in &self.connection_to(system, name)?.warnings {
                    warnings.push(format!("{name}: {warning}"));
                }
            }
            if let Some(stream) = &definition.stream {
                self.check_lenders(name, stream)?;
                self.check_scope(name, stream)?;
            }
        }
        Ok(warnings)
    }

    fn check_name(
        &self,
        name: &Name,
        definition: &Definition,
        mode: RegisterMode,
        resets: Resets,
    ) -> Result<()> {
        self.catalog.collection(&name.collection)?;
        match (self.catalog.functions.get(name), mode) {
            (Some(_), RegisterMode::Create) => Err(Code::AlreadyExists
                .because(format!("{name} is registered already"))
                .fix("Add --update to replace it.")),
            (None, RegisterMode::Update) => self.catalog.function(name).map(drop),
            (None, _) => Ok(()),
            (Some(before), _) if before.definition.kind() != definition.kind() => {
                Err(Code::Conflict
                    .because(format!("an update cannot change what kind of function {name} is"))
                    .fix(format!("Run `tdk fn delete {}` first; its tables stay.", name.flags())))
            }
            (Some(before), _) => match (&before.definition.stream, &definition.stream) {
                (Some(before), Some(after)) if !resets.stage => {
                    self.check_resumable(name, before, after)
                }
                _ => Ok(()),
            },
        }
    }

    fn check_resumable(
        &self,
        name: &Name,
        before: &StreamDefinition,
        after: &StreamDefinition,
    ) -> Result<()> {
        let stream = self.catalog.stream(name)?;
        let start_over = "add --reset-stage to `tdk fn update` to start as new";
        let same_log =
            (&before.system, &before.position_scope) == (&after.system, &after.position_scope);
        if stream.position.is_some() && !same_log {
            let scope = &before.position_scope;
            return Err(Code::Conflict
                .because(format!("the position of {name} belongs to {scope:?}"))
                .fix(format!("Keep that, or {start_over}.")));
        }
        match stream.uncommitted().find(|rows| !after.slots.contains(&rows.table)) {
            Some(removed) => Err(Code::Conflict
                .because(format!(
                    "{name} has waiting rows of {}, which it would no longer read",
                    removed.table
                ))
                .fix(format!("Run `tdk stream wait {}` first, or {start_over}.", name.flags()))),
            None => Ok(()),
        }
    }

    fn check_tables(
        &self,
        name: &Name,
        definition: &Definition,
        warnings: &mut Vec<String>,
    ) -> Result<()> {
        let missing = |table: &&Name| {
            !self.writers.contains_key(table) && !self.catalog.tables.contains_key(table)
        };
        // A trigger table that was deleted since must not stand in the way of a fix or a reset.
        let before =
            self.catalog.functions.get(name).map(|before| &before.definition.trigger_tables);
        let is_new = |table: &&Name| before.is_none_or(|before| !before.contains(table));
        if let Some(table) = definition.trigger_tables.iter().filter(is_new).find(missing) {
            return Err(Code::NotFound
                .because(format!("{name} is triggered by {table}, and there is no such table"))
                .fix("Register the function that writes it first, or leave it out with trigger_by=TablesTrigger([...])."));
        }
        for table in definition.inputs.iter().map(|input| &input.table).filter(missing) {
            warnings.push(format!(
                "{name} reads {table}, which does not exist yet; it gets None until then"
            ));
        }
        Ok(())
    }

    fn check_modes(&self, name: &Name, definition: &Definition) -> Result<()> {
        for output in &definition.outputs {
            let Some(table) = self.catalog.tables.get(&output.table) else { continue };
            if table.has_data() && !table.afresh && table.mode != output.mode {
                let (before, after) = (describe(&table.mode), describe(&output.mode));
                let fix = if self.catalog.functions.contains_key(name) {
                    format!(
                        "`tdk fn update {} --path FILE --rebuild` starts it afresh.",
                        name.flags()
                    )
                } else {
                    "Declare it as it is, then change it with `tdk fn update --rebuild`.".to_owned()
                };
                let cause =
                    format!("{} is {before}, and {name} would write it as {after}", table.name);
                return Err(Code::Conflict.because(cause).fix(fix));
            }
        }
        Ok(())
    }

    /// A table that only grows or changes gives the same rows again at any selector but `NEW`.
    fn warn_of_repeats(&self, name: &Name, definition: &Definition, warnings: &mut Vec<String>) {
        let appends = |output: &Output| output.mode.kind() == ModeKind::Append && !output.by_action;
        let sends = definition.destination.as_ref().is_some_and(|destination| destination.appends);
        if !sends && !definition.outputs.iter().any(appends) {
            return;
        }
        for input in
            definition.inputs.iter().filter(|input| input.selector.parse() != Ok(Selector::New))
        {
            let table = &input.table;
            let today = || self.catalog.tables.get(table)?.writer.as_ref();
            let Some(writer) = self.writers.get(table).copied().or_else(today) else { continue };
            let written = self.definition(writer);
            let grows =
                |output: &Output| output.table == *table && output.mode.kind() != ModeKind::Replace;
            if writer != name && (written.stream.is_some() || written.outputs.iter().any(grows)) {
                warnings.push(format!(
                    "{name} appends, and reads {table} at {}, so it would get the same rows \
                     again; read {table}@NEW",
                    input.selector
                ));
            }
        }
    }

    fn connection_to(&self, system: &str, name: &Name) -> Result<&'a Connection> {
        let Collection { name: collection, connection, .. } =
            self.catalog.collection(&name.collection)?;
        if let Some(connection) = connection.as_ref().filter(|given| given.system == system) {
            return Ok(connection);
        }
        Err(Code::InvalidConnection
            .because(format!("{name} uses {system}, and {collection} has no {system} connection"))
            .fix(format!(
                "Fill in `tdk connection template --type {system}`, then run \
                 `tdk collection update --name {collection} --conn-file FILE`."
            )))
    }

    fn check_lenders(&self, name: &Name, stream: &StreamDefinition) -> Result<()> {
        for lender in stream.lenders.iter().flat_map(|lenders| &lenders.collections) {
            self.catalog.connection(lender).map_err(|error| error.about(name))?;
        }
        Ok(())
    }

    fn check_scope(&self, name: &Name, stream: &StreamDefinition) -> Result<()> {
        // Two readers of one slot would each acknowledge changes that the other has not seen.
        let scope = &stream.position_scope;
        let address_of = |function: &Name| {
            Some(&self.catalog.collections.get(&function.collection)?.connection.as_ref()?.address)
        };
        let shares_scope = |other: &&Name| {
            *other != name
                && address_of(other) == address_of(name)
                && self
                    .definition(other)
                    .stream
                    .as_ref()
                    .is_some_and(|s| s.position_scope == *scope)
        };
        let mut others = self.catalog.streams.keys().chain(self.definitions.keys().copied());
        match others.find(shares_scope).filter(|_| !scope.is_empty()) {
            Some(other) => Err(Code::Conflict
                .because(format!("{name} and {other} would both read from {scope:?}"))
                .fix("Give each stream its own.")),
            None => Ok(()),
        }
    }

    /// The proposed functions, each after those that trigger it.
    pub(super) fn dependency_order(&self, functions: &'a [Declared]) -> Result<Vec<&'a Name>> {
        let successors = |name: &'a Name| {
            self.definition(name)
                .output_tables()
                .flat_map(|table| self.triggered_by(table))
                .collect()
        };
        match dependency_order(functions.iter().map(|declared| &declared.name), successors) {
            Ok(order) => {
                Ok(order.into_iter().filter(|name| self.definitions.contains_key(name)).collect())
            }
            Err(cycle) => Err(Code::TriggerCycle
                .because(format!("triggers would form a cycle: {}", self.describe(&cycle)))
                .fix("Leave one of these tables out of trigger_by; it can stay an input.")),
        }
    }

    fn describe(&self, cycle: &[&Name]) -> String {
        let mut text = cycle[0].to_string();
        for pair in cycle.windows(2) {
            let triggers = &self.definition(pair[1]).trigger_tables;
            if let Some(table) =
                self.definition(pair[0]).output_tables().find(|t| triggers.contains(t))
            {
                text += &format!(" -> [{table}]");
            }
            text += &format!(" -> {}", pair[1]);
        }
        text
    }

    pub(super) fn definition(&self, name: &Name) -> &'a Definition {
        self.definitions
            .get(name)
            .copied()
            .unwrap_or_else(|| &self.catalog.functions[name].definition)
    }

    fn triggered_by(&self, table: &Name) -> Vec<&'a Name> {
        let staying =
            self.catalog.triggered_by(table).filter(|name| !self.definitions.contains_key(name));
        staying.chain(self.triggered.get(table).into_iter().flatten().copied()).collect()
    }
}

fn describe(mode: &Mode) -> String {
    match mode.kind() {
        ModeKind::Replace => "a plain table".to_owned(),
        ModeKind::Append => "an Append table".to_owned(),
        ModeKind::Merge => format!("a Merge table with keys {:?}", mode.keys),
    }
}
