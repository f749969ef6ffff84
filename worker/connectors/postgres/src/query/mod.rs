//! `PostgresSrc`: queries from one snapshot.
//!
//! A query is a prepared statement, not a `COPY`, which takes no parameters and would need the
//! query wrapped in another to print some of its columns. A statement's rows are in the form of a
//! binary `COPY`, and the server prints whichever columns we ask it to.

mod arguments;
mod client;
pub(crate) mod pager;
mod snapshot;

use serde_json::Value;
use tabletide_common::descriptor::SlotsInfo;
use tabletide_common::{Code, Error, Result};
use tabletide_connector::sql_source::{Dialect, Parameter, Query, SqlSource};
use tabletide_connector::{Check, Chunk, FetchOutput, FetchRequest, Fetched};
use tokio_postgres::error::SqlState;

use self::arguments::{Arguments, Sharing};
use self::client::{Client, Prepared};
use crate::endpoint::Endpoint;
use crate::failure::Failure;

pub(crate) const CLASS: &str = "PostgresSrc";

pub(crate) fn describe(settings: &Value) -> Result<SlotsInfo> {
    Ok(SqlSource::parse(settings, Dialect::Postgres)?.describe())
}

pub(crate) async fn check(connection: &Value, sources: &[Value]) -> Vec<Check> {
    let mut client = match async { Client::connect(Endpoint::parse(connection)?).await }.await {
        Ok(client) => client,
        Err(error) => return vec![Check::new("login", Err(error))],
    };
    let mut checks = vec![Check::new("login", Ok(()))];
    for source in SqlSource::to_check(sources, Dialect::Postgres, &mut checks) {
        for query in &source.queries {
            let outcome = try_out(&mut client, query, &source.trial_values(query)).await;
            checks.push(Check::new(query.title(), outcome.map_err(explain)));
        }
    }
    checks
}

/// Goes as far as a run does before it reads: only a plan shows a missing privilege.
async fn try_out(client: &mut Client, query: &Query, values: &[Parameter]) -> Result<(), Failure> {
    let opened = async {
        let (statement, values) = prepare(client, query, values).await?;
        client.run(snapshot::BEGIN).await?;
        client.open(&statement, &values).await
    };
    let outcome = opened.await;
    let cleared = client.run("ROLLBACK; DEALLOCATE ALL").await;
    outcome.and(cleared.map(drop))
}

pub(crate) async fn fetch(request: FetchRequest, output: FetchOutput) -> Result<()> {
    let source = SqlSource::parse(&request.settings, Dialect::Postgres)?;
    let values = source.bind(&request.attributes, &output).await?;
    let endpoint = Endpoint::parse(request.connection.expose())?;
    let mut client = Client::connect(endpoint).await?;
    let mut prepared = Vec::new();
    for (query, values) in source.queries.iter().zip(&values) {
        prepared.push(prepare(&mut client, query, values).await.map_err(about(query))?);
    }
    let queries = || source.queries.iter().zip(&prepared);
    for attempt in 1.. {
        client.run(snapshot::BEGIN).await?;
        for (query, (statement, values)) in queries() {
            client.open(statement, values).await.map_err(about(query))?;
        }
        if snapshot::keep_or_roll_back(&mut client, attempt).await? {
            break;
        }
    }
    for (query, (statement, _)) in queries() {
        send(&mut client, query, statement, &output).await.map_err(about(query))?;
    }
    snapshot::end(&mut client).await
}

/// The statement, and the values for its `$n`.
async fn prepare(
    client: &mut Client,
    query: &Query,
    values: &[Parameter],
) -> Result<(Prepared, Vec<Parameter>), Failure> {
    let mut arguments = Arguments::new(&query.template, values, Sharing::TypedValues);
    loop {
        let as_text = |column: &str| query.reads_as_text(column);
        match client.prepare(&query.to_string(), &arguments.sql, &arguments.types, as_text).await {
            Ok(statement) => {
                query.check_columns(&statement.column_names())?;
                return Ok((statement, arguments.values));
            }
            Err(failure) if arguments.declare_text(&failure) => {}
            Err(failure) if arguments.should_share(&failure) => {
                arguments = Arguments::new(&query.template, values, Sharing::All);
            }
            Err(failure) => return Err(failure),
        }
    }
}

async fn send(
    client: &mut Client,
    query: &Query,
    statement: &Prepared,
    output: &FetchOutput,
) -> Result<(), Failure> {
    let mut rows = client.read(statement).await?;
    while let Some(rows) = rows.next(|column, reason| query.value_error(column, reason)).await? {
        output.send(Fetched::Rows(Chunk { slot: query.slot, rows })).await?;
    }
    Ok(())
}

fn about(query: &Query) -> impl Fn(Failure) -> Error {
    move |failure| explain(failure).about(query)
}

/// The statement is the user's, so most of what the server refuses is a mistake in it.
fn explain(failure: Failure) -> Error {
    let Failure { state: Some(state), error } = failure else { return failure.error };
    let invalid = |error| Error { code: Code::InvalidQuery, ..error };
    match state {
        SqlState::INSUFFICIENT_PRIVILEGE => {
            error.fix("GRANT the connection's role SELECT on what the query reads.")
        }
        SqlState::READ_ONLY_SQL_TRANSACTION => invalid(error).fix("A source only reads."),
        _ => match state.code().get(..2) {
            Some("0A" | "21" | "22" | "2F" | "38" | "39" | "3F" | "42" | "54" | "P0") => {
                invalid(error)
            }
            _ => error,
        },
    }
}
