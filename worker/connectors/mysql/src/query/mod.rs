//! `MySQLSrc`: queries from one snapshot.

mod arguments;
mod cancel;
pub(crate) mod pager;
mod reading;

use serde_json::Value;
use tabletide_common::descriptor::SlotsInfo;
use tabletide_common::{Code, Error, Result};
use tabletide_connector::sql_source::{Dialect, Parameter, Query, SqlSource};
use tabletide_connector::{Check, Chunk, FetchOutput, FetchRequest, Fetched};

use self::arguments::Argument;
use self::cancel::KillOnDrop;
use self::reading::Prepared;
use crate::endpoint::{Endpoint, Session};
use crate::failure::Failure;

pub(crate) const CLASS: &str = "MySQLSrc";

/// A query means what it means in the user's own client, so the server's `sql_mode` applies. Left
/// out are the mode that moves the end of quoted text, and the one that pads what a stream does not.
const SETUP: &str = "SET transaction_read_only = 1, sql_mode = \
    REPLACE(REPLACE(@@global.sql_mode, 'NO_BACKSLASH_ESCAPES', ''), 'PAD_CHAR_TO_FULL_LENGTH', '')";

const TABLE_DEFINITION_CHANGED: u16 = 1412;
const READ_ONLY_TRANSACTION: u16 = 1792;

pub(crate) fn describe(settings: &Value) -> Result<SlotsInfo> {
    Ok(SqlSource::parse(settings, Dialect::MySql)?.describe())
}

pub(crate) async fn check(connection: &Value, sources: &[Value]) -> Vec<Check> {
    let mut session = match async { connect(&Endpoint::parse(connection)?).await }.await {
        Ok(session) => session,
        Err(error) => return vec![Check::new("login", Err(error))],
    };
    let mut checks = vec![Check::new("login", Ok(()))];
    for source in SqlSource::to_check(sources, Dialect::MySql, &mut checks) {
        for query in &source.queries {
            let prepared = prepare(&mut session, query, &source.trial_values(query)).await;
            checks.push(Check::new(query.title(), prepared.map(drop).map_err(explain)));
        }
    }
    checks
}

pub(crate) async fn fetch(request: FetchRequest, output: FetchOutput) -> Result<()> {
    let source = SqlSource::parse(&request.settings, Dialect::MySql)?;
    let values = source.bind(&request.attributes, &output).await?;
    let endpoint = Endpoint::parse(request.connection.expose())?;
    let mut session = connect(&endpoint).await?;
    let on_cancel = KillOnDrop::new(endpoint, &mut session).await?;
    let read = async {
        session.run("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY").await?;
        for (query, values) in source.queries.iter().zip(&values) {
            let sent = send(&mut session, query, values, &output).await;
            sent.map_err(|failure| explain(failure).about(query))?;
        }
        Ok(session.run("COMMIT").await?)
    };
    let result = read.await;
    on_cancel.disarm();
    result
}

async fn connect(endpoint: &Endpoint) -> Result<Session> {
    let mut session = endpoint.connect().await?;
    session.run(SETUP).await?;
    Ok(session)
}

/// The statement, and the values for its `?`.
async fn prepare(
    session: &mut Session,
    query: &Query,
    values: &[Parameter],
) -> Result<(Prepared, Vec<mysql_async::Value>), Failure> {
    let argument = |(name, value)| Argument::new(value).map_err(|e| e.about(format!(":{name}")));
    let arguments = query.template.names().zip(values).map(argument).collect::<Result<Vec<_>>>()?;
    let sql = query.template.render(|place| arguments[place].placeholder.clone());
    let statement = Prepared::new(session, &sql, arguments.len()).await?;
    query.check_columns(&statement.column_names())?;
    Ok((statement, arguments.into_iter().map(|argument| argument.value).collect()))
}

async fn send(
    session: &mut Session,
    query: &Query,
    values: &[Parameter],
    output: &FetchOutput,
) -> Result<(), Failure> {
    let (statement, values) = prepare(session, query, values).await?;
    let mut reading = statement.read(session, values, |column| query.reads_as_text(column)).await?;
    while let Some(rows) = reading.next(|column, reason| query.value_error(column, reason)).await? {
        output.send(Fetched::Rows(Chunk { slot: query.slot, rows })).await?;
    }
    let zero_dates =
        |(column, count)| format!("column {column:?}: zero dates read as null: {count}");
    let mut warnings: Vec<_> = reading.zero_dates().into_iter().map(zero_dates).collect();
    warnings.extend(reading::server_warnings(session).await?);
    for warning in warnings {
        output.send(Fetched::Warning(format!("{query}: {warning}"))).await?;
    }
    Ok(())
}

/// The statement is the user's, so most of what the server refuses is a mistake in it.
fn explain(failure: Failure) -> Error {
    let is_denied = failure.is_denied();
    let invalid = |error| Error { code: Code::InvalidQuery, ..error };
    let Failure { number, error } = failure;
    match number {
        _ if is_denied => error.fix("GRANT the connection's user SELECT on what the query reads."),
        Some(TABLE_DEFINITION_CHANGED) => {
            error.fix("A table was truncated or rebuilt meanwhile. Run the function again.")
        }
        Some(READ_ONLY_TRANSACTION) => invalid(error).fix("A source only reads."),
        // Shutting down, a lock timeout, a deadlock, and a query or connection that was killed.
        None | Some(1053 | Failure::LOCK_WAIT_TIMEOUT | Failure::DEADLOCK | 1317 | 3169) => error,
        Some(_) => invalid(error),
    }
}
