//! What a stream needs of the server, each with the statement that provides it.

use serde_json::Value;
use tabletide_common::{Code, Error, Result};
use tabletide_connector::Check;

use super::server::{LogStatus, Server, log_status};
use super::settings::Settings;
use super::table::Table;
use crate::endpoint::{Endpoint, Session};
use crate::failure::Failure;
use crate::table_name::quote;

const SETTINGS: [(&str, &str); 4] = [
    ("binlog_format", "ROW"),
    ("binlog_row_image", "FULL"),
    ("binlog_row_metadata", "FULL"),
    ("binlog_row_value_options", ""),
];

/// Earlier releases may give a `YEAR` no place among the signs in a table map, which would shift
/// those of the columns after it.
const OLDEST_VERSION: (u16, u16, u16) = (8, 0, 29);

/// Locking a table that does not exist shows whether that is allowed, and holds up no one.
const NO_TABLE: &str = "`tabletide checks its privileges`";

pub(crate) async fn check(connection: &Value, sources: &[Value]) -> Vec<Check> {
    let connect = async {
        let endpoint = Endpoint::parse(connection)?;
        let mut session = endpoint.connect().await?;
        Ok((Server::read(&mut session).await?, session, endpoint))
    };
    let (server, mut session, endpoint) = match connect.await {
        Ok(connected) => connected,
        Err(error) => return vec![Check::new("connection", Err(error))],
    };
    let mut checks = vec![Check::new("connection", Ok(()))];
    checks.extend(check_server(&mut session, &server).await);
    for source in sources {
        let parsed = Settings::parse(source).and_then(|settings| {
            Ok((Table::all(&settings.shared.tables, &endpoint, &server)?, settings.loads()))
        });
        match parsed {
            Ok((tables, loads)) => {
                let tables: Vec<_> = tables.iter().collect();
                checks.extend(check_tables(&mut session, &server, &tables, loads).await);
            }
            Err(error) => checks.push(Check::new("tables", Err(error))),
        }
    }
    checks
}

pub(super) fn require(checks: Vec<Check>) -> Result<()> {
    checks.into_iter().find_map(|check| check.problem).map_or(Ok(()), Err)
}

pub(super) async fn check_server(session: &mut Session, server: &Server) -> Vec<Check> {
    if session.server_version() < OLDEST_VERSION {
        let (major, minor, patch) = OLDEST_VERSION;
        let error = unmet(format!("a stream needs MySQL {major}.{minor}.{patch} or later"));
        return vec![Check::new("version", Err(error.fix("Upgrade the server.")))];
    }
    if server.variable("log_bin") != "ON" {
        let error = unmet("the server keeps no binary log")
            .fix("Remove skip-log-bin from the server's options, set log-bin, and restart it.");
        return vec![Check::new("log_bin", Err(error))];
    }
    let mut checks = vec![Check::new("log_bin", Ok(()))];
    checks.extend(SETTINGS.map(|(name, wanted)| {
        let result = match server.variable(name) {
            found if found == wanted => Ok(()),
            found => Err(unmet(format!("{name} is {found}, not '{wanted}'")).fix(format!(
                "Run: SET PERSIST {name} = '{wanted}'; and have the writers connect again."
            ))),
        };
        Check::new(name, result)
    }));
    let status = log_status(session).await.map(drop);
    let events = session.run("SHOW BINLOG EVENTS LIMIT 1").await;
    for (privilege, result) in [("REPLICATION CLIENT", status), ("REPLICATION SLAVE", events)] {
        let result = result.map_err(|failure| lacks(failure, privilege, "*.*", server));
        checks.push(Check::new(privilege, result));
    }
    checks
}

pub(super) async fn check_tables(
    session: &mut Session,
    server: &Server,
    tables: &[&Table],
    loads: bool,
) -> Vec<Check> {
    let status = log_status(session).await.ok();
    let (mut checks, mut databases) = (Vec::new(), Vec::new());
    for table in tables {
        let mut result = check_table(session, server, table, loads).await;
        if let (Ok(()), Some(status)) = (&result, &status) {
            result = check_logged(status, server, table);
        }
        checks.push(Check::new(format!("table {table}"), result));
        if loads && !databases.contains(&&table.database) {
            databases.push(&table.database);
        }
    }
    for database in databases {
        let result = check_locking(session, server, database).await;
        checks.push(Check::new(format!("LOCK TABLES on {database}"), result));
    }
    checks
}

async fn check_table(
    session: &mut Session,
    server: &Server,
    table: &Table,
    loads: bool,
) -> Result<()> {
    table.headings(session, server).await?.ok_or_else(|| missing(table))?;
    match table.engine(session).await?.as_deref() {
        None => Err(unmet(format!("{table} is a view")).fix("Follow the tables that it reads.")),
        Some("BLACKHOLE") => Err(unmet(format!(
            "{table} is a BLACKHOLE table, whose updates and deletes never reach the binary log"
        ))
        .fix(format!("Run: ALTER TABLE {} ENGINE = InnoDB;", table.sql()))),
        Some(engine) if loads && engine != "InnoDB" => {
            Err(unmet(format!("{table} is a {engine} table, which no snapshot covers"))
                .fix(format!("Run: ALTER TABLE {} ENGINE = InnoDB;", table.sql())))
        }
        Some(_) => Ok(()),
    }
}

fn check_logged(status: &LogStatus, server: &Server, table: &Table) -> Result<()> {
    let names = |list: &str| list.split(',').any(|name| server.fold(name) == table.database);
    let (is_logged, option) = match status.only.as_str() {
        "" => (!names(&status.ignored), "binlog-ignore-db"),
        only => (names(only), "binlog-do-db"),
    };
    if is_logged {
        return Ok(());
    }
    Err(unmet(format!("{option} keeps {table} out of the binary log"))
        .fix("Change that option of the server, and restart it."))
}

async fn check_locking(session: &mut Session, server: &Server, database: &str) -> Result<()> {
    let database = quote(database);
    match session.run(&format!("LOCK TABLES {database}.{NO_TABLE} READ")).await {
        // Only the want of LOCK TABLES is reported for the database as a whole.
        Err(failure) if failure.is(1044) => {
            let flush = session.run(&format!("FLUSH LOCAL TABLES {database}.{NO_TABLE}")).await;
            flush.map_err(|_| lacks(failure, "LOCK TABLES", &format!("{database}.*"), server))
        }
        _ => Ok(session.run("UNLOCK TABLES").await?),
    }
}

fn lacks(failure: Failure, privilege: &str, on: &str, server: &Server) -> Error {
    if !failure.is_denied() {
        return failure.error;
    }
    let account = &server.account;
    unmet(format!("{account} lacks {privilege}"))
        .fix(format!("Run: GRANT {privilege} ON {on} TO {account};"))
}

pub(super) fn missing(table: &Table) -> Error {
    unmet(format!("the table {table} does not exist"))
        .fix("Create it, or mend its name in the source's tables.")
}

fn unmet(cause: impl Into<String>) -> Error {
    Code::SourceSetup.because(cause)
}
