//! Runs prepared statements with some values, into record batches.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use tabletide_common::{Error, Result};
use tabletide_connector::sql_source::Parameter;
use tokio_postgres::types::Oid;

use super::arguments::text_of;
use crate::catalog::Catalog;
use crate::catalog::table::Column;
use crate::copy::Batches;
use crate::endpoint::Endpoint;
use crate::failure::Failure;
use crate::types::{Kind, Types};
use crate::wire::Session;

/// Quoted text ends where the template says, and a slow store does not end the transaction. The
/// last, which older servers and some systems lack, stops a silent query whose run was cancelled.
const SETUP: [&str; 2] = [
    "SET standard_conforming_strings = on; SET idle_in_transaction_session_timeout = 0",
    "SELECT pg_catalog.set_config(name, '1s', false) FROM pg_catalog.pg_settings
     WHERE name = 'client_connection_check_interval'",
];

/// It can go on after the server has refused something, but not after an error amid rows.
pub(super) struct Client {
    session: Session,
    catalog: Catalog,
    types: Types,
}

pub(super) struct Prepared {
    name: String,
    pub(super) columns: Vec<Column>,
    pub(super) kinds: Vec<Kind>,
}

impl Prepared {
    pub(super) fn column_names(&self) -> Vec<&str> {
        self.columns.iter().map(|column| column.name.as_str()).collect()
    }
}

impl Client {
    pub(super) async fn connect(endpoint: Endpoint) -> Result<Self> {
        let session = Session::connect_plain(&endpoint).await?;
        let catalog = Catalog::new(Arc::new(endpoint));
        let mut client = Self { session, catalog, types: Types::default() };
        let [needed, wanted] = SETUP;
        client.run(needed).await?;
        match client.run(wanted).await {
            Err(failure) if failure.state.is_none() => Err(failure.error),
            _ => Ok(client),
        }
    }

    /// A command of our own, whose few rows come as text.
    pub(super) async fn run(&mut self, command: &str) -> Result<Vec<Vec<String>>, Failure> {
        let outcome = self.session.query(command).await;
        self.settle(outcome).await
    }

    /// A statement with an empty name lasts until the next command; any other, for the session.
    /// `as_text` is asked about each column's name.
    pub(super) async fn prepare(
        &mut self,
        name: &str,
        sql: &str,
        types: &[Oid],
        as_text: impl Fn(&str) -> bool,
    ) -> Result<Prepared, Failure> {
        let outcome = self.session.prepare(name, sql, types).await;
        let columns = self.settle(outcome).await?.columns;
        self.types.learn(&self.catalog, &columns).await?;
        let kind = |column: &Column| match as_text(&column.name) {
            true => Kind::Printed,
            false => self.types.kind(column.source_type),
        };
        Ok(Prepared { name: name.to_owned(), kinds: columns.iter().map(kind).collect(), columns })
    }

    /// Plans the statement for `values`, which locks its tables. It needs a transaction, in which
    /// it can then be read once.
    pub(super) async fn open(
        &mut self,
        statement: &Prepared,
        values: &[Parameter],
    ) -> Result<(), Failure> {
        let texts: Vec<_> = values.iter().map(text_of).collect();
        let outcome = self.session.bind(&statement.name, &texts, &statement.kinds).await;
        self.settle(outcome).await
    }

    pub(super) async fn read<'a>(
        &'a mut self,
        statement: &'a Prepared,
    ) -> Result<Reading<'a>, Failure> {
        let Prepared { name, columns, kinds } = statement;
        self.session.execute(name).await?;
        Ok(Reading { session: &mut self.session, columns, batches: Batches::new(columns, kinds) })
    }

    /// After a refusal, waits until the server is ready again.
    async fn settle<T>(&mut self, outcome: Result<T, Failure>) -> Result<T, Failure> {
        if outcome.as_ref().is_err_and(|failure| failure.state.is_some()) {
            // If the refusal has ended the session, it is the better error.
            self.session.skip_to(b'Z').await.ok();
        }
        outcome
    }
}

pub(super) struct Reading<'a> {
    session: &'a mut Session,
    columns: &'a [Column],
    batches: Batches,
}

impl Reading<'_> {
    /// There is at least one batch. `bad_value` is given a column's name, and why its value cannot
    /// be read. A query may be silent for hours, so it is the caller who sets a limit.
    pub(super) async fn next(
        &mut self,
        bad_value: impl Fn(&str, &str) -> Error,
    ) -> Result<Option<RecordBatch>, Failure> {
        let Self { session, columns, batches } = self;
        let bad_value = |column: usize, reason| bad_value(&columns[column].name, reason);
        batches.next(session, Duration::MAX, bad_value).await
    }
}
