use tabletide_common::{Code, Result};
use tabletide_proto::stored::event::Kind;
use tabletide_proto::stored::{Collection, Connection, Function, Nothing, function_event};

use super::Decision;
use crate::RegisterMode;

impl Decision<'_> {
    pub(super) fn save_collection(
        &mut self,
        name: String,
        connection: Option<Connection>,
        mode: RegisterMode,
    ) -> Result<()> {
        let before = match (self.catalog.collection(&name), mode) {
            (Ok(_), RegisterMode::Create) => {
                return Err(Code::AlreadyExists
                    .because(format!("collection {name} exists already"))
                    .fix("Add --update to replace its connection."));
            }
            (Ok(before), _) => before,
            (Err(missing), RegisterMode::Update) => return Err(missing),
            (Err(_), _) => {
                let collection = Collection { name, connection, created_at: self.now };
                self.events.push(Kind::CollectionSaved(collection));
                return Ok(());
            }
        };
        let Some(connection) = connection.filter(|new| before.connection.as_ref() != Some(new))
        else {
            return Ok(());
        };
        for Function { name, definition, .. } in self.catalog.functions_in(&name) {
            let Some(system) = definition.system() else { continue };
            if system != connection.system {
                return Err(Code::InvalidConnection
                    .because(format!("{name} needs a {system} connection"))
                    .fix("Delete that function first, or use another collection."));
            }
            if definition.external().is_some() {
                self.change_function(name, function_event::Change::Reconnected(Nothing {}));
                self.release_all_stuck_in(name);
            }
        }
        self.catalog.streams_through(&name).for_each(|stream| self.stop_reader(stream));
        let collection = Collection { connection: Some(connection), ..before.clone() };
        self.events.push(Kind::CollectionSaved(collection));
        Ok(())
    }

    pub(super) fn delete_collection(&mut self, name: String) -> Result<()> {
        self.catalog.collection(&name)?;
        let functions = self.catalog.functions_in(&name).count();
        let tables = self.catalog.tables_in(&name).count();
        if functions + tables > 0 {
            return Err(Code::Conflict
                .because(format!(
                    "{name} still holds {functions} function(s) and {tables} table(s)"
                ))
                .fix("Delete them first, with `tdk fn delete` and then `tdk table delete`."));
        }
        if let Some(stream) = self.catalog.streams_through(&name).next() {
            return Err(Code::Conflict
                .because(format!("{stream} reads through the connection of {name}"))
                .fix("Update or delete that function first."));
        }
        if let Some((plan, _)) = self.catalog.unconfirmed().find(|(_, it)| it.collection == name) {
            return Err(Code::Conflict
                .because(format!("plan {} is still delivering through {name}", plan.id))
                .fix(format!("Wait for it, or run `tdk plan cancel --plan {} --yes`.", plan.id)));
        }
        self.events.push(Kind::CollectionDeleted(name));
        Ok(())
    }
}
