//! A followed table, as the server has it today.

use mysql_async::prelude::Queryable;
use tabletide_common::{Code, Result};

use super::server::Server;
use crate::binlog::charset::Charset;
use crate::binlog::table_map::unsupported;
use crate::endpoint::{Endpoint, Session};
use crate::failure::{Failure, failed};
use crate::table_name::{TableName, quote};
use crate::types::Kind;

/// Marks a load among the server's running statements.
pub(super) const LOAD_COMMENT: &str = "/* tabletide load */";

/// A table's name with its database.
#[derive(Clone, Debug)]
pub(super) struct Table {
    pub(super) database: String,
    pub(super) name: String,
}

/// What a stream needs to know of a column, wherever it has learnt that.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Heading {
    pub(super) name: String,
    pub(super) kind: Kind,
    pub(super) is_key: bool,
}

impl Table {
    pub(super) fn all(
        names: &[TableName],
        endpoint: &Endpoint,
        server: &Server,
    ) -> Result<Vec<Self>> {
        let mut tables: Vec<Self> = Vec::new();
        for name in names {
            let database = server.fold(name.database_or(endpoint.database.as_deref())?);
            let table = Self { database, name: server.fold(&name.table) };
            if tables.iter().any(|t| t.name == table.name && t.database == table.database) {
                return Err(Code::InvalidFunction.because(format!("tables names {table} twice")));
            }
            tables.push(table);
        }
        Ok(tables)
    }

    pub(super) fn sql(&self) -> String {
        format!("{}.{}", quote(&self.database), quote(&self.name))
    }

    /// Reads every column, the invisible ones too.
    pub(super) fn select(&self, columns: impl IntoIterator<Item = impl AsRef<str>>) -> String {
        let columns: Vec<_> = columns.into_iter().map(|name| quote(name.as_ref())).collect();
        format!("SELECT {LOAD_COMMENT} {} FROM {}", columns.join(", "), self.sql())
    }

    /// `None` if there is no such table.
    pub(super) async fn headings(
        &self,
        session: &mut Session,
        server: &Server,
    ) -> Result<Option<Vec<Heading>>> {
        // The list below leaves out columns that the user may not read; this fails on them.
        match session.run(&format!("SELECT * FROM {} LIMIT 0", self.sql())).await {
            Err(failure) if failure.is(Failure::NO_SUCH_TABLE) || failure.is(1049) => {
                return Ok(None);
            }
            Err(failure) if failure.is_denied() => {
                let grant = format!("Run: GRANT SELECT ON {} TO {};", self.sql(), server.account);
                return Err(Code::SourceSetup.because(failure.error.cause).fix(grant));
            }
            result => result?,
        }
        // A primary key that the server made up is in the log, whatever the settings hide.
        if session.server_version() >= (8, 0, 30) {
            session.run("SET show_gipk_in_create_table_and_information_schema = ON").await?;
        }
        let query = "SELECT column_name, column_key = 'PRI', data_type, character_set_name \
            FROM information_schema.columns WHERE table_schema = ? AND table_name = ? \
            ORDER BY ordinal_position";
        let columns: Vec<(String, bool, String, Option<String>)> =
            session.rows_with(query, (&self.database, &self.name)).await?;
        let select = self.select(columns.iter().map(|column| &column.0));
        let statement = session.prep(select).await.map_err(failed)?;
        let kinds: Vec<_> = statement.columns().iter().map(Kind::of).collect();
        // The driver would keep the statement, and with it today's types.
        session.close(statement).await.map_err(failed)?;
        let heading = |((name, is_key, data_type, charset), kind): ((String, _, String, _), _)| {
            self.check_column(&name, &data_type, charset)?;
            let kind = if matches!(&*data_type, "enum" | "set") { Kind::Text } else { kind };
            Ok(Heading { name, kind, is_key })
        };
        columns.into_iter().zip(kinds).map(heading).collect::<Result<_>>().map(Some)
    }

    fn check_column(&self, name: &str, data_type: &str, charset: Option<String>) -> Result<()> {
        let error = match charset {
            Some(charset) if Charset::named(&charset).is_none() => unsupported(
                name,
                &format!("the character set {charset}"),
            )
            .fix(format!("Run: ALTER TABLE {} CONVERT TO CHARACTER SET utf8mb4;", self.sql())),
            _ if data_type == "vector" => unsupported(name, "the type VECTOR"),
            _ => return Ok(()),
        };
        Err(error.about(format!("table {self}")))
    }

    /// `None` for a view.
    pub(super) async fn engine(&self, session: &mut Session) -> Result<Option<String>> {
        let query = "SELECT engine FROM information_schema.tables WHERE table_schema = ? AND table_name = ?";
        let engines: Vec<Option<String>> =
            session.rows_with(query, (&self.database, &self.name)).await?;
        Ok(engines.into_iter().flatten().next())
    }

    /// The foreign keys by which a change to another row changes this table's.
    pub(super) async fn cascades(&self, session: &mut Session) -> Result<Vec<String>> {
        let query = "SELECT constraint_name FROM information_schema.referential_constraints \
            WHERE constraint_schema = ? AND table_name = ? \
            AND (delete_rule IN ('CASCADE', 'SET NULL') OR update_rule IN ('CASCADE', 'SET NULL'))";
        Ok(session.rows_with(query, (&self.database, &self.name)).await?)
    }

    /// `constraint` completes "table t has …".
    pub(super) fn cascade_warning(&self, constraint: &str) -> String {
        format!(
            "Table {self} has {constraint}, which cascades or sets null. MySQL does not log the \
             rows that it changes, so the stream misses them. Change such rows with statements of \
             their own, before their parent."
        )
    }
}

impl std::fmt::Display for Table {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        TableName { database: Some(self.database.clone()), table: self.name.clone() }.fmt(f)
    }
}
