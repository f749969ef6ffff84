//! The connection that holds a delivery's transaction.

use std::pin::pin;

use async_trait::async_trait;
use futures::{SinkExt, TryStreamExt};
use tabletide_common::{Code, Error, Result};
use tabletide_connector::sql_destination::{
    self, Column, IDLE_LIMIT, LOCK_WAIT, Load, Piece, Privilege, Table,
};
use tokio_postgres::SimpleQueryMessage;
use tokio_postgres::error::SqlState;

use super::{columns, grants};
use crate::Postgres;
use crate::client::Client;
use crate::endpoint::Endpoint;
use crate::failure::{Failure, unexpected};

pub(super) struct Session {
    client: Client,
    pub(super) pid: i32,
}

impl Session {
    pub(super) async fn open(endpoint: &Endpoint) -> Result<Self> {
        let client = Client::connect(endpoint).await?;
        // A row security policy fails a merge instead of hiding rows from it, and a commit that
        // has been answered survives a crash.
        let setup = format!(
            "SET lock_timeout = {}; SET idle_in_transaction_session_timeout = {};
             SET row_security = off; SET client_min_messages = error;
             SELECT pg_backend_pid(), CASE current_setting('synchronous_commit')
                 WHEN 'off' THEN set_config('synchronous_commit', 'local', false) END",
            LOCK_WAIT.as_millis(),
            IDLE_LIMIT.as_millis(),
        );
        let pid = first(&client, &setup).await?.and_then(|pid| pid.parse().ok());
        Ok(Self { client, pid: pid.ok_or_else(|| unexpected("no process id"))? })
    }
}

#[async_trait]
impl sql_destination::Session for Session {
    type Dialect = Postgres;

    fn resolve(&self, name: &str) -> Result<Table> {
        super::resolve(name)
    }

    async fn execute(&mut self, sql: &str) -> Result<()> {
        self.client.batch_execute(sql).await.map_err(explain)
    }

    async fn first(&mut self, sql: &str) -> Result<Option<String>> {
        first(&self.client, sql).await
    }

    async fn columns(&mut self, table: &Table) -> Result<Option<Vec<Column>>> {
        columns::read(&self.client, table).await
    }

    async fn begin(&mut self) -> Result<()> {
        // Changes are applied as sets, so a constraint may hold only once all of them are in.
        self.execute("BEGIN ISOLATION LEVEL READ COMMITTED; SET CONSTRAINTS ALL DEFERRED").await
    }

    async fn load(&mut self, Load { into, mut pieces }: Load) -> Result<()> {
        let statement = format!("COPY {into} FROM STDIN");
        let mut copy = pin!(self.client.copy_in::<_, Piece>(&statement).await.map_err(explain)?);
        while let Some(piece) = pieces.try_next().await? {
            copy.send(piece).await.map_err(explain)?;
        }
        copy.finish().await.map(drop).map_err(explain)
    }

    async fn check_constraints(&mut self) -> Result<()> {
        self.execute("SET CONSTRAINTS ALL IMMEDIATE").await
    }

    async fn is_read_only(&mut self) -> Result<bool> {
        Ok(self.first("SHOW transaction_read_only").await?.as_deref() == Some("on"))
    }

    async fn missing_grants(&mut self, table: &Table, needs: &[Privilege]) -> Result<Vec<String>> {
        grants::missing(&self.client, table, needs).await
    }
}

async fn first(client: &Client, sql: &str) -> Result<Option<String>> {
    let messages = client.simple_query(sql).await.map_err(explain)?;
    let row = messages.iter().find_map(|message| match message {
        SimpleQueryMessage::Row(row) => Some(row),
        _ => None,
    });
    let value = row.map(|row| row.try_get(0)).transpose().map_err(explain)?;
    Ok(value.flatten().map(str::to_owned))
}

pub(super) fn explain(error: tokio_postgres::Error) -> Error {
    // Of a value that `COPY` refuses, only the context names the column.
    let context = error.as_db_error().and_then(|sent| sent.where_()?.lines().last());
    let context = context.map(|line| format!(", in {line}")).unwrap_or_default();
    let Failure { state, mut error } = error.into();
    let Some(state) = state else { return error };
    error.cause += &context;
    error.code = match state.code().get(..2) {
        _ if state == SqlState::LOCK_NOT_AVAILABLE => Code::Timeout,
        _ if state == SqlState::IDLE_IN_TRANSACTION_SESSION_TIMEOUT => Code::DestinationUnavailable,
        Some("08" | "40" | "53" | "57" | "58") => Code::DestinationUnavailable,
        _ => Code::DestinationRefused,
    };
    match state {
        SqlState::INSUFFICIENT_PRIVILEGE | SqlState::INVALID_SCHEMA_NAME
            if error.fix.is_empty() =>
        {
            error.fix("`tdk connection check` lists what is lacking.")
        }
        _ => error,
    }
}
