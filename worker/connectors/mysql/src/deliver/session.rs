//! The connection that holds a delivery's transaction.

use async_trait::async_trait;
use futures::TryStreamExt;
use mysql_async::prelude::Queryable;
use tabletide_common::{Code, Error, Result};
use tabletide_connector::sql_destination::{
    self, Column, Dialect, IDLE_LIMIT, KEEPALIVE, LOCK_WAIT, Load, Privilege, Table,
};
use tokio::time::timeout;

use super::{columns, grants};
use crate::MySql;
use crate::endpoint::{self, Endpoint};
use crate::failure::Failure;

/// The warnings by which even a strict server says that it has changed a value.
const VALUE_CHANGED: [u16; 4] = [1264, 1265, 1292, 1366];
const PACKET_TOO_LARGE: u16 = 1153;
/// The disk is full, the server shuts down, a deadlock, or it has ended the statement or session.
const PASSING: [u16; 7] = [1021, 1053, 1114, Failure::DEADLOCK, 1317, 3169, 4031];

pub(super) struct Session {
    connection: endpoint::Session,
    default_database: Option<String>,
}

impl Session {
    pub(super) async fn open(endpoint: &Endpoint) -> Result<Self> {
        let mut connection = endpoint.connect().await?;
        let (wait, idle) = (LOCK_WAIT.as_secs(), IDLE_LIMIT.as_secs());
        let setup = format!(
            "SET transaction_isolation = 'READ-COMMITTED', sql_notes = 1, \
             innodb_lock_wait_timeout = {wait}, lock_wait_timeout = {wait}, \
             wait_timeout = {idle}, net_read_timeout = {idle}"
        );
        connection.run(&setup).await.map_err(explain)?;
        Ok(Self { connection, default_database: endpoint.database.clone() })
    }

    pub(super) fn id(&self) -> u32 {
        self.connection.id()
    }

    async fn insert(&mut self, statement: Vec<u8>) -> Result<(), Failure> {
        self.connection.query_drop(statement).await?;
        if self.connection.get_warnings() == 0 {
            return Ok(());
        }
        let warnings: Vec<(String, u16, String)> = self.connection.rows("SHOW WARNINGS").await?;
        match warnings.into_iter().find(|(_, number, _)| VALUE_CHANGED.contains(number)) {
            Some((.., message)) => Err(Code::Value
                .because(format!("MySQL would change a value: {message}"))
                .fix("Change the value in the function, or give the column a type that holds it.")
                .into()),
            None => Ok(()),
        }
    }
}

#[async_trait]
impl sql_destination::Session for Session {
    type Dialect = MySql;

    fn resolve(&self, name: &str) -> Result<Table> {
        super::resolve(name, self.default_database.as_deref())
    }

    async fn execute(&mut self, sql: &str) -> Result<()> {
        self.connection.run(sql).await.map_err(explain)
    }

    async fn first(&mut self, sql: &str) -> Result<Option<String>> {
        let rows: Vec<Option<Vec<u8>>> = self.connection.rows(sql).await.map_err(explain)?;
        let value = rows.into_iter().next().flatten();
        Ok(value.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
    }

    async fn columns(&mut self, table: &Table) -> Result<Option<Vec<Column>>> {
        columns::read(&mut self.connection, table).await.map_err(explain)
    }

    async fn begin(&mut self) -> Result<()> {
        self.execute("START TRANSACTION").await
    }

    async fn load(&mut self, Load { into, mut pieces }: Load) -> Result<()> {
        let start = format!("INSERT INTO {into} VALUES ");
        loop {
            match timeout(KEEPALIVE, pieces.try_next()).await {
                Ok(piece) => {
                    let Some(piece) = piece? else { return Ok(()) };
                    let rows = piece.strip_suffix(b",").unwrap_or(&piece);
                    self.insert([start.as_bytes(), rows].concat()).await.map_err(explain)?;
                }
                // The rows may be slow to come from the store.
                Err(_) => self.execute("DO 0").await?,
            }
        }
    }

    async fn drop_unused(&mut self, tables: &[Table]) -> Result<()> {
        // Others queue behind a lock that is waited for.
        self.execute("SET lock_wait_timeout = 2").await?;
        self.execute("ROLLBACK").await?;
        for table in tables.iter().map(MySql::table).collect::<Vec<_>>() {
            self.execute(&format!("LOCK TABLES {table} WRITE")).await?;
            if self.first(&format!("SELECT 1 FROM {table} LIMIT 1")).await?.is_none() {
                self.execute(&format!("DROP TABLE {table}")).await?;
            }
            self.execute("UNLOCK TABLES").await?;
        }
        Ok(())
    }

    async fn is_read_only(&mut self) -> Result<bool> {
        let query = "SELECT @@read_only OR @@innodb_read_only OR @@transaction_read_only";
        Ok(self.first(query).await?.as_deref() == Some("1"))
    }

    async fn missing_grants(&mut self, table: &Table, needs: &[Privilege]) -> Result<Vec<String>> {
        grants::missing(&mut self.connection, table, needs).await.map_err(explain)
    }
}

fn explain(failure: Failure) -> Error {
    let is_denied = failure.is_denied();
    let Failure { number: Some(number), mut error } = failure else { return failure.error };
    error.code = match number {
        Failure::LOCK_WAIT_TIMEOUT => Code::Timeout,
        _ if PASSING.contains(&number) => Code::DestinationUnavailable,
        _ => Code::DestinationRefused,
    };
    match number {
        PACKET_TOO_LARGE => error.fix("Raise the server's max_allowed_packet."),
        _ if is_denied => error.fix("`tdk connection check` lists what is lacking."),
        _ => error,
    }
}
