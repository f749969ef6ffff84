//! What a stream needs of its source. A reader stops at the first thing that is missing, before it
//! has changed anything; `tdk connection check` lists them all.

use std::sync::Arc;

use postgres_protocol::escape::escape_identifier;
use serde_json::Value;
use tabletide_common::{Code, Error, Result};
use tabletide_connector::Check;

use crate::catalog::Catalog;
use crate::catalog::publication::{self, Publication};
use crate::catalog::server::Server;
use crate::catalog::slot::Slot;
use crate::catalog::table::{self, Table};
use crate::endpoint::Endpoint;
use crate::settings::{Settings, Start};
use crate::table_name::TableName;
use crate::wire::Session;

pub(crate) async fn check(connection: &Value, sources: &[Value]) -> Vec<Check> {
    let mut checks = Vec::new();
    if let Err(problem) = check_all(connection, sources, &mut checks).await {
        checks.push(Check::new("connection", Err(problem)));
    }
    checks
}

async fn check_all(connection: &Value, sources: &[Value], checks: &mut Vec<Check>) -> Result<()> {
    let endpoint = Arc::new(Endpoint::parse(connection)?);
    let catalog = Catalog::new(endpoint.clone());
    let replication = Session::connect(&endpoint).await.map(drop);
    let server = match Server::read(&catalog).await {
        Ok(server) => server,
        Err(problem) => return replication.and(Err(problem)),
    };
    checks.extend([
        Check::new("login", Ok(())),
        Check::new("server version", server.check_version()),
        Check::new("wal_level", server.check_wal_level()),
        Check::new("replication connection", replication),
    ]);
    if sources.is_empty() {
        checks.push(Check::new("room for a slot", check_room(&server, "a slot")));
    }
    if server.check_version().is_ok() {
        for source in sources {
            let settings = Settings::parse(source)?;
            let survey = Survey::take(&catalog, &settings).await?;
            checks.extend(survey.checks(&endpoint, &server, &settings, settings.start));
        }
    }
    Ok(())
}

/// What the source has of the things that one stream's settings name.
pub(super) struct Survey {
    /// Those that exist, in the order of the settings.
    pub(super) tables: Vec<Table>,
    pub(super) publication: Option<Publication>,
    pub(super) slot: Option<Slot>,
}

impl Survey {
    pub(super) async fn take(catalog: &Catalog, settings: &Settings) -> Result<Self> {
        let tables = Table::read(catalog, &settings.shared.tables).await?;
        Ok(Self {
            tables: tables.into_iter().flatten().collect(),
            publication: Publication::read(catalog, settings).await?,
            slot: Slot::read(catalog, &settings.slot).await?,
        })
    }

    pub(super) fn checks(
        &self,
        endpoint: &Endpoint,
        server: &Server,
        settings: &Settings,
        start: Start,
    ) -> Vec<Check> {
        let mut checks = Vec::new();
        for name in &settings.shared.tables {
            let table = self.table(name, endpoint);
            let changes = table.clone().and_then(|table| table.check_changes(server.major_version));
            checks.push(Check::new(format!("table {name}"), changes));
            if let (Ok(table), Start::Full) = (table, start) {
                checks.extend(load_checks(table, endpoint));
            }
        }
        let publication = self.publication_change(endpoint, server, settings, start).map(drop);
        let slot = self.check_slot(server, settings, start);
        checks.push(Check::new(format!("publication {}", settings.publication), publication));
        checks.push(Check::new(format!("slot {}", settings.slot), slot));
        checks
    }

    pub(super) fn table(&self, name: &TableName, endpoint: &Endpoint) -> Result<&Table> {
        let table = self.tables.iter().find(|table| table.name == *name);
        table.ok_or_else(|| table::missing(name, &endpoint.database))
    }

    /// The statements, if any, that make the publication right.
    pub(super) fn publication_change(
        &self,
        endpoint: &Endpoint,
        server: &Server,
        settings: &Settings,
        start: Start,
    ) -> Result<Option<String>> {
        let name = &settings.publication;
        let absent = match &self.publication {
            Some(publication) => publication.check(settings, &self.tables)?,
            None => self.tables.iter().collect(),
        };
        if absent.is_empty() {
            return Ok(None);
        }
        let statement = match self.publication {
            Some(_) => publication::add_statement(settings, &absent),
            None => publication::create_statement(settings, &absent),
        };
        let refuse = |cause: String| Err(setup(cause, format!("As the owner, run: {statement};")));
        if let Some(table) = absent.iter().find(|table| !table.is_ours && settings.may_create) {
            let (user, table) = (&endpoint.user, &table.name);
            return refuse(format!(
                "the role {user} does not own {table}, so it cannot publish it"
            ));
        }
        if self.publication.is_some() {
            return Ok(Some(statement));
        }
        if !settings.may_create {
            return refuse(format!("the publication {name} does not exist"));
        }
        if self.usable_slot().is_some() && matches!(start, Start::Head | Start::At(_)) {
            return Err(setup(
                format!("the publication {name} does not exist, so the slot's past cannot be read"),
                "Name a publication that is as old as the slot, or start from \"full\" or \"tail\".",
            ));
        }
        if !server.may_create {
            let database = escape_identifier(&endpoint.database);
            let role = escape_identifier(&endpoint.user);
            return Err(setup(
                format!("the role {} may not create the publication {name}", endpoint.user),
                format!("Run: GRANT CREATE ON DATABASE {database} TO {role};"),
            ));
        }
        Ok(Some(format!("{statement}; {}", publication::mark_statement(settings))))
    }

    pub(super) fn usable_slot(&self) -> Option<&Slot> {
        self.slot.as_ref().filter(|slot| slot.suits && !slot.invalidated)
    }

    fn check_slot(&self, server: &Server, settings: &Settings, start: Start) -> Result<()> {
        let name = &settings.slot;
        let create = format!("SELECT pg_create_logical_replication_slot('{name}', 'pgoutput');");
        let (state, statement) = match &self.slot {
            Some(slot) if !slot.suits => {
                return Err(setup(
                    format!("the slot {name} is not a plain pgoutput slot of this database"),
                    "Choose another replication_slot.",
                ));
            }
            Some(slot) if !slot.invalidated => return Ok(()),
            Some(_) => {
                ("has lost its log", format!("SELECT pg_drop_replication_slot('{name}'); {create}"))
            }
            None => ("does not exist", create),
        };
        if let Start::At(lsn) = start {
            Err(setup(
                format!("the slot {name} {state}, and a new one cannot go back to {lsn}"),
                "Name a slot that is at or before that LSN, or start from \"full\" or \"tail\".",
            ))
        } else if !settings.may_create {
            Err(setup(
                format!("the slot {name} {state}"),
                format!("Once the publication exists, run: {statement}"),
            ))
        } else if self.slot.is_none() {
            check_room(server, &format!("the slot {name}"))
        } else {
            Ok(())
        }
    }
}

pub(super) fn load_checks(table: &Table, endpoint: &Endpoint) -> [Check; 2] {
    let (name, user) = (&table.name, &endpoint.user);
    [
        Check::new(format!("SELECT on {name}"), table.check_privileges(user)),
        Check::new(format!("row security of {name}"), table.check_row_security(user)),
    ]
}

fn check_room(server: &Server, slot: &str) -> Result<()> {
    if server.has_free_slot {
        return Ok(());
    }
    Err(setup(
        format!("there is no room for {slot}: max_replication_slots are in use"),
        "Drop a slot with pg_drop_replication_slot, or raise max_replication_slots with \
         ALTER SYSTEM and restart Postgres.",
    ))
}

fn setup(cause: String, fix: impl Into<String>) -> Error {
    Code::SourceSetup.because(cause).fix(fix)
}
