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
use crate::wire::Session;

pub(crate) async fn check(connection: &Value, sources: &[Value]) -> Vec<Check> {
    let mut checks = Vec::new();
    if let Err(problem) = check_all(connection, sources, &mut checks).await {
        checks.push(outcome("connection", Err(problem)));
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
        outcome("login", Ok(())),
        outcome("server version", server.check_version()),
        outcome("wal_level", server.check_wal_level()),
        outcome("replication connection", replication),
    ]);
    if server.check_version().is_ok() {
        for source in sources {
            let settings = Settings::parse(source)?;
            let survey = Survey::take(&catalog, &settings).await?;
            checks.extend(survey.checks(&endpoint, &server, &settings, settings.start));
        }
    }
    Ok(())
}

fn outcome(name: impl Into<String>, result: Result<()>) -> Check {
    Check { name: name.into(), problem: result.err() }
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
        Ok(Self {
            tables: Table::read(catalog, &settings.tables).await?.into_iter().flatten().collect(),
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
        let table_checks = settings.tables.iter().map(|name| {
            let result = match self.tables.iter().find(|table| table.name == *name) {
                None => Err(table::missing(name, &endpoint.database)),
                Some(table) => table.check_changes(server.major_version).and(match start {
                    Start::Full => table.check_load(&endpoint.user),
                    _ => Ok(()),
                }),
            };
            outcome(format!("table {name}"), result)
        });
        let publication = self.publication_change(endpoint, server, settings, start).map(drop);
        let slot = self.check_slot(server, settings, start);
        table_checks
            .chain([
                outcome(format!("publication {}", settings.publication), publication),
                outcome(format!("slot {}", settings.slot), slot),
            ])
            .collect()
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
        } else if self.slot.is_none() && !server.has_free_slot {
            Err(setup(
                format!("there is no room for the slot {name}: max_replication_slots are in use"),
                "Drop a slot with pg_drop_replication_slot, or raise max_replication_slots with \
                 ALTER SYSTEM and restart Postgres.",
            ))
        } else {
            Ok(())
        }
    }
}

fn setup(cause: String, fix: impl Into<String>) -> Error {
    Code::SourceSetup.because(cause).fix(fix)
}
