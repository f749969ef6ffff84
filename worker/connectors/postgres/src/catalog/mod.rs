//! Questions to the source's system catalog, over an ordinary connection.

pub(crate) mod attributes;
pub(crate) mod partition;
pub(crate) mod publication;
pub(crate) mod server;
pub(crate) mod slot;
pub(crate) mod table;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tabletide_common::{Code, Context, Result};
use tokio::sync::Mutex;
use tokio_postgres::types::{FromSql, ToSql};
use tokio_postgres::{Row, Statement};

use crate::client::Client;
use crate::endpoint::Endpoint;
use crate::failure::{Failure, unexpected};
use crate::lsn::Lsn;

const QUERY_TIMEOUT: Duration = Duration::from_secs(120);

type Parameters<'a> = [&'a (dyn ToSql + Sync)];

/// Connects when asked something, and again after the connection has ended. A stream must outlive
/// this connection: Postgres closes it first at shutdown, and then waits for the stream.
pub(crate) struct Catalog {
    endpoint: Arc<Endpoint>,
    connection: Mutex<Option<Connection>>,
}

struct Connection {
    client: Client,
    /// By their text. A reader has few, and asks some many times a second.
    prepared: HashMap<String, Statement>,
}

impl Connection {
    async fn query(&mut self, sql: &str, parameters: &Parameters<'_>) -> Result<Vec<Row>, Failure> {
        if let Some(statement) = self.prepared.get(sql) {
            return Ok(self.client.query(statement, parameters).await?);
        }
        let statement = self.client.prepare(sql).await?;
        self.prepared.insert(sql.to_owned(), statement.clone());
        Ok(self.client.query(&statement, parameters).await?)
    }
}

impl Catalog {
    pub(crate) fn new(endpoint: Arc<Endpoint>) -> Self {
        Self { endpoint, connection: Mutex::new(None) }
    }

    pub(crate) async fn query(
        &self,
        sql: &str,
        parameters: &Parameters<'_>,
    ) -> Result<Vec<Row>, Failure> {
        let mut kept = self.connection.lock().await;
        let mut connection = match kept.take().filter(|open| !open.client.is_closed()) {
            Some(open) => open,
            None => {
                let client = Client::connect(&self.endpoint).await?;
                Connection { client, prepared: HashMap::new() }
            }
        };
        let rows = tokio::time::timeout(QUERY_TIMEOUT, connection.query(sql, parameters))
            .await
            .map_err(|_| {
            let secs = QUERY_TIMEOUT.as_secs();
            Code::SourceUnavailable
                .because(format!("Postgres has not answered in {secs} s"))
                .fix("Look in pg_stat_activity for a session that holds a lock on the tables.")
        })??;
        *kept = Some(connection);
        Ok(rows)
    }

    pub(crate) async fn query_row(
        &self,
        sql: &str,
        parameters: &Parameters<'_>,
    ) -> Result<Row, Failure> {
        Ok(self.query(sql, parameters).await?.pop().ok_or_else(|| unexpected("no row"))?)
    }
}

pub(crate) fn get<'a, T: FromSql<'a>>(row: &'a Row, column: usize) -> Result<T> {
    row.try_get(column).context(Code::SourceProtocol, "cannot read the catalog")
}

/// An LSN that the query cast to text.
pub(crate) fn get_lsn(row: &Row, column: usize) -> Result<Option<Lsn>> {
    get::<Option<&str>>(row, column)?.map(str::parse).transpose()
}
