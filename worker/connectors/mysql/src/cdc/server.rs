//! What the server says about itself and its log.

use std::collections::HashMap;

use tabletide_common::Result;

use crate::binlog::charset::Collations;
use crate::binlog::gtid::GtidSet;
use crate::binlog::place::Place;
use crate::endpoint::Session;
use crate::failure::{Failure, unexpected};
use crate::table_name::quote;

pub(super) struct Server {
    variables: HashMap<String, String>,
    pub(super) collations: Collations,
    /// The user, as `GRANT` wants it.
    pub(super) account: String,
}

impl Server {
    pub(super) async fn read(session: &mut Session) -> Result<Self> {
        let variables = "SHOW GLOBAL VARIABLES WHERE variable_name IN ('server_uuid', 'gtid_mode', \
            'log_bin', 'binlog_format', 'binlog_row_image', 'binlog_row_metadata', \
            'binlog_row_value_options', 'lower_case_table_names', 'log_slave_updates', \
            'log_replica_updates')";
        let collations = "SELECT id, character_set_name FROM information_schema.collations";
        let account: String = only(session.rows("SELECT current_user()").await?)?;
        let (user, host) = account.rsplit_once('@').unwrap_or((&account, "%"));
        Ok(Self {
            account: format!("{}@{}", quote(user), quote(host)),
            variables: session.rows(variables).await?.into_iter().collect(),
            collations: session.rows(collations).await?.into_iter().collect(),
        })
    }

    /// Empty if the server has no such variable.
    pub(super) fn variable(&self, name: &str) -> &str {
        self.variables.get(name).map_or("", String::as_str)
    }

    pub(super) fn uuid(&self) -> &str {
        self.variable("server_uuid")
    }

    pub(super) fn has_gtids(&self) -> bool {
        self.variable("gtid_mode") == "ON"
    }

    /// A database's or table's name, in a form that is equal when the server finds it equal.
    pub(super) fn fold(&self, name: &str) -> String {
        match self.variable("lower_case_table_names") {
            "0" => name.to_owned(),
            _ => name.to_lowercase(),
        }
    }
}

pub(super) struct LogStatus {
    pub(super) end: Place,
    /// `binlog-do-db` and `binlog-ignore-db`, each a list with commas.
    pub(super) only: String,
    pub(super) ignored: String,
}

pub(super) async fn log_status(session: &mut Session) -> Result<LogStatus, Failure> {
    let is_new = session.server_version() >= (8, 2, 0);
    let query = if is_new { "SHOW BINARY LOG STATUS" } else { "SHOW MASTER STATUS" };
    let (file, offset, only, ignored, _gtids): (_, _, _, _, String) =
        self::only(session.rows(query).await?)?;
    Ok(LogStatus { end: Place { file, offset }, only, ignored })
}

/// Where each file ends, oldest first.
pub(super) async fn log_files(session: &mut Session) -> Result<Vec<Place>> {
    let files: Vec<(_, _, String)> = session.rows("SHOW BINARY LOGS").await?;
    Ok(files.into_iter().map(|(file, offset, _encrypted)| Place { file, offset }).collect())
}

/// The transactions of all files before this one.
pub(super) async fn gtids_before(session: &mut Session, file: &str) -> Result<GtidSet> {
    let file = mysql_async::Value::from(file).as_sql(false);
    let query = format!("SHOW BINLOG EVENTS IN {file} LIMIT 1, 1");
    let events: Vec<(String, u64, String, u64, u64, String)> = session.rows(&query).await?;
    match only(events)? {
        (_, _, kind, _, _, gtids) if kind == "Previous_gtids" => gtid_set(&gtids),
        _ => Err(unexpected(&format!("the file {file} without the GTIDs before it"))),
    }
}

pub(super) struct Gtids {
    pub(super) executed: GtidSet,
    /// Those that are in no file.
    pub(super) purged: GtidSet,
}

pub(super) async fn gtids(session: &mut Session) -> Result<Gtids> {
    let query = "SELECT @@global.gtid_executed, @@global.gtid_purged";
    let (executed, purged): (String, String) = only(session.rows(query).await?)?;
    Ok(Gtids { executed: gtid_set(&executed)?, purged: gtid_set(&purged)? })
}

fn gtid_set(text: &str) -> Result<GtidSet> {
    GtidSet::parse(text).ok_or_else(|| unexpected("a malformed GTID set"))
}

pub(super) fn only<T>(rows: Vec<T>) -> Result<T> {
    rows.into_iter().next().ok_or_else(|| unexpected("no row where one was due"))
}
